//! Which raises a pod has granted, so that one which its operator takes back can be told.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, json};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "pod_quotas", &mut json("granted")).await
    }
}
