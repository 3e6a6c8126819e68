//! The UDP port that a gateway was given for a network.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, integer};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "gateway_connections", &mut integer("udp_port")).await
    }
}
