//! Rows to lock, for an engine that has no other locks which end with a transaction.

use sea_orm_migration::prelude::*;

use crate::schema::{integer, table};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "locks").required([integer("bucket")]).key(&["bucket"]).create().await
    }
}
