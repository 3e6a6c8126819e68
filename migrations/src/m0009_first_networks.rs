//! The network that a project is given when it has none, and the highest VNI that a pod takes.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, boolean, integer, string, table, uuid};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "pods", integer("max_vni").not_null().default(0xff_ffff)).await?;
        add_column(manager, "networks", boolean("is_default").not_null().default(false)).await?;

        table(manager, "first_networks")
            .required([string("project_id"), uuid("network_id"), uuid("router_id")])
            .key(&["project_id"])
            .belongs("network_id", "networks")
            .index(&["network_id"])
            .create()
            .await
    }
}
