//! The row that every port starts from, be it a tenant's or trefoil's own.

use trefoil_store::table::{NetworkRow, PortRow};
use trefoil_store::value::{IpAllocation, Json, Mac, PortId, PortRole};

use super::ipam;
use crate::{Operation, Result};

pub(crate) const UNBOUND: &str = "unbound";

/// A port that is yet to be inserted. Its MAC is taken already.
pub(crate) async fn blank(
    op: &Operation,
    network: &NetworkRow,
    mac: Option<Mac>,
) -> Result<PortRow> {
    let (id, now) = (PortId::random(), op.tx.now());
    let mac_address = ipam::take_mac(&op.tx, network.id, id, mac).await?;
    Ok(PortRow {
        id,
        project_id: network.project_id.clone(),
        name: String::new(),
        network_id: network.id,
        role: PortRole::Tenant,
        mac_address,
        admin_state_up: true,
        status: "DOWN".into(),
        device_id: String::new(),
        device_owner: String::new(),
        ip_allocation: IpAllocation::Immediate,
        address_claim: None,
        port_security_enabled: false,
        allowed_address_pairs: Json::default(),
        extra_dhcp_opts: Json::default(),
        host: String::new(),
        vnic_type: "normal".into(),
        vif_type: UNBOUND.into(),
        vif_details: Json::default(),
        profile: Json::default(),
        pod_id: None,
        placed_at: None,
        boot_id: None,
        qos_policy_id: None,
        trunk_id: None,
        trunk_vlan: None,
        dns_name: String::new(),
        has_own_dns_name: false,
        dns_suffix: op.settings.dns_domain.clone(),
        description: String::new(),
        revision: 1,
        created_at: now,
        updated_at: now,
    })
}
