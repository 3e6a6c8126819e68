//! Nova's quotas for one user of a project.

use sea_orm_migration::prelude::*;

use crate::schema::{integer, string, table, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "compute_user_quotas")
            .required([string("project_id"), string("user_id")])
            .required([word("resource"), integer("maximum")])
            .key(&["project_id", "user_id", "resource"])
            .create()
            .await
    }
}
