//! What a pod has said of a gateway's port.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, string, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        for mut column in [string("port_id"), word("port_mac"), word("port_status")] {
            add_column(manager, "gateway_connections", &mut column).await?;
        }
        Ok(())
    }
}
