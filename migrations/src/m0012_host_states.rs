//! Whether a segment's host can take a server now.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, boolean};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "segment_hosts", boolean("is_up").not_null().default(true)).await
    }
}
