use std::net::IpAddr;

use ipnet::IpNet;
use sea_orm::entity::prelude::*;

use crate::value::{
    HostRoute, IpRange, Ipv6Mode, Json, NetworkId, SegmentId, SubnetId, SubnetPoolId, Text,
    Timestamp,
};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "subnets")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: SubnetId,
    pub project_id: String,
    pub name: String,
    pub network_id: NetworkId,
    /// Set on all subnets of a routed network.
    pub segment_id: Option<SegmentId>,
    pub ip_version: i64,
    pub cidr: Text<IpNet>,
    pub gateway_ip: Option<Text<IpAddr>>,
    pub enable_dhcp: bool,
    pub allocation_pools: Json<Vec<IpRange>>,
    pub dns_nameservers: Json<Vec<IpAddr>>,
    pub host_routes: Json<Vec<HostRoute>>,
    pub ipv6_ra_mode: Option<Ipv6Mode>,
    pub ipv6_address_mode: Option<Ipv6Mode>,
    pub subnetpool_id: Option<SubnetPoolId>,
    /// The search for a free address starts after this one.
    pub last_allocated: Option<Text<IpAddr>>,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Model {
    /// Whether ports derive their addresses from their MACs.
    pub fn is_automatic(&self) -> bool {
        [self.ipv6_ra_mode, self.ipv6_address_mode]
            .iter()
            .any(|mode| matches!(mode, Some(Ipv6Mode::Slaac | Ipv6Mode::Stateless)))
    }
}

plain_entity!();
