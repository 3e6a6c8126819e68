//! Drops the flag that the previous migration has turned into policies.

use sea_orm_migration::prelude::*;

use crate::schema::once;

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let drop = Table::alter().table("subnet_pools").drop_column("shared").take();
        once(manager.alter_table(drop).await)
    }
}
