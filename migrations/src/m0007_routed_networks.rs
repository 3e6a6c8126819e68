//! Segments that admins declare, the hosts that reach them, and the subnets and ports on them.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, boolean, string, table, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "segments", boolean("declared").not_null().default(false)).await?;
        add_column(manager, "subnets", &mut uuid("segment_id")).await?;
        add_column(manager, "ports", &mut word("address_claim")).await?;

        table(manager, "segment_hosts")
            .required([uuid("segment_id"), string("host")])
            .required([boolean("runs_servers"), boolean("serves_dhcp")])
            .key(&["segment_id", "host"])
            .belongs("segment_id", "segments")
            .index(&["host"])
            .create()
            .await
    }
}
