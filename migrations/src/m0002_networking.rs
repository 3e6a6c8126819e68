//! The top's Neutron resources, and the pools that they draw from.

use sea_orm_migration::prelude::*;

use crate::schema::{boolean, integer, json, string, table, time, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        networks(manager).await?;
        subnets(manager).await?;
        ports(manager).await?;
        security_groups(manager).await?;
        allocations(manager).await?;
        annotations(manager).await
    }
}

async fn networks(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    table(manager, "networks")
        .standard()
        .required([string("project_id"), string("name"), boolean("admin_state_up")])
        .required([integer("mtu"), boolean("port_security_enabled"), boolean("external")])
        .required([json("availability_zone_hints"), word("driver"), word("network_type")])
        .optional([word("physical_network"), integer("segmentation_id"), uuid("home_pod_id")])
        .refers("home_pod_id", "pods")
        .index(&["project_id"])
        .index(&["name"])
        .create()
        .await?;

    table(manager, "segments")
        .standard()
        .required([uuid("network_id"), uuid("pod_id"), word("network_type")])
        .required([string("physical_network")])
        .optional([string("name"), integer("segmentation_id")])
        .belongs("network_id", "networks")
        .refers("pod_id", "pods")
        .index(&["network_id"])
        .create()
        .await
}

async fn subnets(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    table(manager, "subnet_pools")
        .standard()
        .required([string("project_id"), string("name"), integer("ip_version"), json("prefixes")])
        .required([integer("min_prefixlen"), integer("max_prefixlen")])
        .required([integer("default_prefixlen"), boolean("shared"), boolean("is_default")])
        .optional([integer("default_quota")])
        .index(&["project_id"])
        .create()
        .await?;

    table(manager, "subnets")
        .standard()
        .required([string("project_id"), string("name"), uuid("network_id")])
        .required([integer("ip_version"), word("cidr"), boolean("enable_dhcp")])
        .required([json("allocation_pools"), json("dns_nameservers"), json("host_routes")])
        .optional([word("gateway_ip"), word("ipv6_ra_mode"), word("ipv6_address_mode")])
        .optional([uuid("subnetpool_id"), word("last_allocated")])
        .refers("network_id", "networks")
        .refers("subnetpool_id", "subnet_pools")
        .index(&["network_id"])
        .index(&["project_id"])
        .index(&["subnetpool_id"])
        .create()
        .await
}

async fn ports(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    table(manager, "ports")
        .standard()
        .required([string("project_id"), string("name"), uuid("network_id"), word("role")])
        .required([word("mac_address"), boolean("admin_state_up"), word("status")])
        .required([string("device_id"), string("device_owner"), word("ip_allocation")])
        .required([boolean("port_security_enabled"), json("allowed_address_pairs")])
        .required([json("extra_dhcp_opts"), string("host"), word("vnic_type")])
        .required([word("vif_type"), json("vif_details"), json("profile")])
        .optional([uuid("pod_id"), uuid("boot_id"), time("placed_at")])
        .refers("network_id", "networks")
        .refers("pod_id", "pods")
        .index(&["network_id", "pod_id"])
        .index(&["project_id"])
        .index(&["device_id"])
        .index(&["boot_id"])
        .index(&["mac_address"])
        .index(&["name"])
        .create()
        .await
}

async fn security_groups(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    table(manager, "security_groups")
        .standard()
        .required([string("project_id"), string("name")])
        .optional([string("default_for")])
        .unique(&["default_for"])
        .index(&["project_id"])
        .create()
        .await?;

    table(manager, "security_group_rules")
        .standard()
        .required([string("project_id"), uuid("security_group_id")])
        .required([word("direction"), word("ethertype")])
        .optional([word("protocol"), integer("port_range_min"), integer("port_range_max")])
        .optional([word("remote_ip_prefix"), uuid("remote_group_id")])
        .belongs("security_group_id", "security_groups")
        .belongs("remote_group_id", "security_groups")
        .index(&["security_group_id"])
        .index(&["remote_group_id"])
        .index(&["project_id"])
        .create()
        .await?;

    table(manager, "memberships")
        .required([uuid("port_id"), uuid("security_group_id")])
        .key(&["port_id", "security_group_id"])
        .belongs("port_id", "ports")
        .refers("security_group_id", "security_groups")
        .index(&["security_group_id"])
        .create()
        .await
}

/// These have no foreign keys: an allocation outlives its owner until every pod has let go.
async fn allocations(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    table(manager, "ip_allocations")
        .required([uuid("network_id"), word("ordinal"), word("address"), uuid("subnet_id")])
        .required([uuid("port_id"), boolean("released")])
        .key(&["network_id", "ordinal"])
        .index(&["port_id"])
        .index(&["address"])
        .index(&["subnet_id"])
        .create()
        .await?;

    table(manager, "mac_allocations")
        .required([uuid("network_id"), word("address"), uuid("port_id"), boolean("released")])
        .key(&["network_id", "address"])
        .index(&["port_id"])
        .create()
        .await?;

    table(manager, "segment_allocations")
        .required([string("pool"), integer("number"), uuid("network_id")])
        .key(&["pool", "number"])
        .index(&["network_id"])
        .create()
        .await
}

async fn annotations(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    table(manager, "rbac_policies")
        .required([uuid("id"), string("project_id"), word("object_type"), uuid("object_id")])
        .required([word("action"), string("target_tenant")])
        .key(&["id"])
        .unique(&["object_id", "action", "target_tenant"])
        .index(&["target_tenant"])
        .index(&["project_id"])
        .create()
        .await?;

    table(manager, "tags")
        .required([uuid("resource_id"), string("tag")])
        .key(&["resource_id", "tag"])
        .index(&["tag"])
        .create()
        .await
}
