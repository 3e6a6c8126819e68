//! Who has made and changed a flavor or volume type: the top, or a pod's operator.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, json};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        for table in ["flavors", "volume_types"] {
            // MySQL's text columns take no default.
            add_column(manager, table, &mut json("provenance")).await?;
            manager
                .exec_stmt(Query::update().table(table).value("provenance", "{}").to_owned())
                .await?;
        }
        Ok(())
    }
}
