//! Routers, what the top makes to spread them over pods, and floating IPs.

use sea_orm_migration::prelude::*;

use crate::schema::{boolean, json, string, table, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "routers")
            .standard()
            .required([string("project_id"), string("name"), boolean("admin_state_up")])
            .required([json("availability_zone_hints"), json("routes"), boolean("enable_snat")])
            .required([json("pending_subnets"), json("avoided_pods")])
            .optional([uuid("gateway_port_id")])
            .index(&["project_id"])
            .create()
            .await?;

        table(manager, "router_legs")
            .required([uuid("port_id"), uuid("router_id"), word("purpose")])
            .optional([uuid("interface_id")])
            .key(&["port_id"])
            .belongs("port_id", "ports")
            .refers("router_id", "routers")
            .index(&["router_id"])
            .index(&["interface_id"])
            .create()
            .await?;

        table(manager, "floating_ips")
            .standard()
            .required([string("project_id"), uuid("floating_network_id")])
            .required([uuid("floating_port_id"), word("status")])
            .optional([word("floating_ip_address"), uuid("subnet_id")])
            .optional([uuid("port_id"), word("fixed_ip_address"), uuid("router_id")])
            .refers("floating_network_id", "networks")
            .refers("port_id", "ports")
            .refers("router_id", "routers")
            .index(&["project_id"])
            .index(&["floating_network_id"])
            .index(&["port_id"])
            .index(&["router_id"])
            .create()
            .await
    }
}
