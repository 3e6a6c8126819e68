//! Pods that offer their own zones, and the zone that each thing is in.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, boolean, json, string};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "pods", boolean("own_zones").not_null().default(false)).await?;
        add_column(manager, "pods", &mut json("zones")).await?;
        add_column(manager, "bindings", &mut json("zones")).await?;
        add_column(manager, "capacities", &mut json("zone_usage")).await?;
        for table in ["boots", "volume_records"] {
            add_column(manager, table, string("pod_zone").not_null().default("")).await?;
        }
        add_column(manager, "volume_records", &mut string("server_zone")).await
    }
}
