use sea_orm::entity::prelude::*;
use serde_json::Map;

use crate::value::{
    AddressClaim, AddressPair, BootId, DhcpOption, IpAllocation, Json, Mac, NetworkId, PodId,
    PortId, PortRole, QosPolicyId, Timestamp, TrunkId,
};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "ports")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: PortId,
    pub project_id: String,
    pub name: String,
    pub network_id: NetworkId,
    pub role: PortRole,
    pub mac_address: Mac,
    pub admin_state_up: bool,
    pub status: String,
    pub device_id: String,
    pub device_owner: String,
    pub ip_allocation: IpAllocation,
    pub address_claim: Option<AddressClaim>,
    pub port_security_enabled: bool,
    pub allowed_address_pairs: Json<Vec<AddressPair>>,
    pub extra_dhcp_opts: Json<Vec<DhcpOption>>,
    pub host: String,
    pub vnic_type: String,
    pub vif_type: String,
    pub vif_details: Json<Map<String, serde_json::Value>>,
    pub profile: Json<Map<String, serde_json::Value>>,
    /// The pod that the port is in, if any, and since when.
    pub pod_id: Option<PodId>,
    pub placed_at: Option<Timestamp>,
    /// The server that has the port. The pod then decides its device and its binding.
    pub boot_id: Option<BootId>,
    pub qos_policy_id: Option<QosPolicyId>,
    /// Of a parent, and of a subport, which also has a VLAN there.
    pub trunk_id: Option<TrunkId>,
    pub trunk_vlan: Option<i64>,
    pub dns_name: String,
    /// Whether its tenant has chosen the name. Otherwise it is what the pod shows, as Nova has set it.
    pub has_own_dns_name: bool,
    /// The domain that completes the name: that of its latest pod, or else the configured one.
    pub dns_suffix: String,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();

impl Model {
    pub fn is_tenants(&self) -> bool {
        PortRole::TENANTS.contains(&self.role)
    }

    pub fn is_subport(&self) -> bool {
        self.trunk_vlan.is_some()
    }

    /// The trunk whose parent it is.
    pub fn own_trunk(&self) -> Option<TrunkId> {
        self.trunk_id.filter(|_| !self.is_subport())
    }
}
