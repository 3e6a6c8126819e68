//! Pods, their gateways, the record of what they hold, and the job queue.

use sea_orm_migration::prelude::*;

use crate::schema::{boolean, integer, json, string, table, text, time, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "deployment")
            .required([uuid("id"), word("marker_key")])
            .key(&["id"])
            .create()
            .await?;

        table(manager, "pods")
            .required([uuid("id"), string("region_name"), string("az_name")])
            .required([string("pod_az_name"), string("dc_name")])
            .required([json("vlan_ranges"), json("vni_ranges"), integer("service_addresses")])
            .required([boolean("maintenance"), string("resource_affinity_tag")])
            .required([integer("capacity_threshold"), boolean("asymmetric_routing")])
            .required([time("created_at")])
            .key(&["id"])
            .unique(&["region_name"])
            .create()
            .await?;

        table(manager, "l2_gateways")
            .required([uuid("id"), uuid("pod_id"), word("driver"), text("url")])
            .required([text("credential"), string("host"), word("tunnel_ip")])
            .required([boolean("population")])
            .key(&["id"])
            .refers("pod_id", "pods")
            .unique(&["tunnel_ip"])
            .create()
            .await?;

        table(manager, "l2_connections")
            .required([uuid("network_id"), uuid("pod_id"), uuid("gateway_id")])
            .required([word("driver"), text("url"), text("credential"), string("host")])
            .key(&["network_id", "pod_id"])
            .refers("gateway_id", "l2_gateways")
            .index(&["gateway_id"])
            .create()
            .await?;

        table(manager, "routings")
            .required([integer("id").auto_increment().primary_key().take()])
            .required([word("resource_type"), string("top_id"), uuid("pod_id")])
            .required([string("project_id"), boolean("uncertain"), boolean("adopted")])
            .required([time("created_at"), time("updated_at")])
            .optional([string("bottom_id"), uuid("network_id"), time("expires_at")])
            .optional([string("parent_id")])
            .refers("pod_id", "pods")
            .unique(&["top_id", "pod_id", "resource_type"])
            .index(&["network_id", "pod_id"])
            .index(&["pod_id", "bottom_id"])
            .index(&["parent_id"])
            .index(&["project_id"])
            .create()
            .await?;

        table(manager, "manual_routings")
            .required([integer("id").auto_increment().primary_key().take()])
            .required([word("resource_type"), string("top_id"), string("bottom_id")])
            .required([uuid("pod_id"), string("project_id")])
            .required([time("created_at"), time("updated_at")])
            .refers("pod_id", "pods")
            .unique(&["top_id", "pod_id", "resource_type"])
            .create()
            .await?;

        table(manager, "jobs")
            .required([uuid("id"), word("kind"), uuid("resource_id"), uuid("pod_id")])
            .required([string("project_id"), integer("requested"), integer("completed")])
            .required([integer("fence"), integer("failures"), time("updated_at")])
            .optional([time("due_at"), time("leased_until"), text("error")])
            .key(&["id"])
            .belongs("pod_id", "pods")
            .unique(&["resource_id", "pod_id", "kind"])
            .index(&["due_at"])
            .index(&["leased_until"])
            .create()
            .await?;

        table(manager, "quotas")
            .required([string("project_id"), word("resource"), integer("maximum")])
            .key(&["project_id", "resource"])
            .create()
            .await
    }
}
