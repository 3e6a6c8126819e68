use sea_orm::entity::prelude::*;
use serde_json::Map;

use crate::value::{
    AddressClaim, AddressPair, BootId, DhcpOption, IpAllocation, Json, Mac, NetworkId, PodId,
    PortId, PortRole, Timestamp,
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
}
