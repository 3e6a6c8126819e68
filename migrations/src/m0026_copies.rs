//! Drops what the ledger has taken in, and gives the ledger its name.

use sea_orm_migration::prelude::*;

use crate::schema::once;

const TAKEN_IN: [(&str, &str); 4] = [
    ("routings", "uncertain"),
    ("routings", "adopted"),
    ("flavors", "copies"),
    ("volume_types", "copies"),
];

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        for (table, column) in TAKEN_IN {
            once(
                manager.alter_table(Table::alter().table(table).drop_column(column).take()).await,
            )?;
        }
        manager.drop_table(Table::drop().table("compute_copies").if_exists().take()).await?;
        once(manager.rename_table(Table::rename().table("routings", "copies").take()).await)
    }
}
