//! QoS policies, trunks, port forwardings, stateless groups, and which pods can have them.

use sea_orm::DbBackend;
use sea_orm_migration::prelude::*;

use crate::schema::{add_column, boolean, integer, json, resumable, string, table, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "pods", &mut json("extensions")).await?;
        add_column(manager, "security_groups", boolean("stateful").not_null().default(true))
            .await?;

        table(manager, "qos_policies")
            .standard()
            .required([string("project_id"), string("name"), boolean("is_default"), json("rules")])
            .index(&["project_id"])
            .create()
            .await?;
        for users in ["networks", "ports", "floating_ips"] {
            add_rare_id(manager, users, "qos_policy_id").await?;
        }

        table(manager, "trunks")
            .standard()
            .required([string("project_id"), string("name"), uuid("port_id")])
            .required([boolean("admin_state_up"), word("status")])
            .index(&["project_id"])
            .unique(&["port_id"])
            .refers("port_id", "ports")
            .create()
            .await?;
        add_rare_id(manager, "ports", "trunk_id").await?;
        add_column(manager, "ports", &mut integer("trunk_vlan")).await?;

        table(manager, "port_forwardings")
            .required([uuid("id"), uuid("floating_ip_id"), uuid("port_id"), uuid("target_id")])
            .required([word("address"), word("protocol"), word("external"), word("internal")])
            .required([string("description")])
            .key(&["id"])
            .index(&["floating_ip_id"])
            .index(&["port_id"])
            .index(&["target_id"])
            .belongs("floating_ip_id", "floating_ips")
            .refers("port_id", "ports")
            .create()
            .await
    }
}

/// Few rows have it, so only those pay for its index, on the engines that allow that.
async fn add_rare_id(
    manager: &SchemaManager<'_>,
    table: &'static str,
    column: &'static str,
) -> Result<(), DbErr> {
    add_column(manager, table, &mut uuid(column)).await?;
    let mut index = Index::create();
    index.table(table).name(format!("{table}_by_{column}")).col(column);
    if manager.get_database_backend() != DbBackend::MySql {
        index.and_where(Expr::col(column).is_not_null());
    }
    resumable(manager.create_index(index).await)
}
