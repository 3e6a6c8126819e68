//! A port on the wire. Lists of ports are the largest answers, so it borrows all that it shows.

use serde::Serialize;
use serde_json::{Map, Value};
use trefoil_plugin::network::dns::Assignment;
use trefoil_plugin::network::view::{FixedIp, Port};
use trefoil_store::value::{
    AddressPair, DhcpOption, GroupId, IpAllocation, Mac, NetworkId, PortId, QosPolicyId, SegmentId,
};

use super::trunk;
use crate::network::wire::view::time;

#[derive(Serialize)]
pub(super) struct View<'a> {
    id: PortId,
    name: &'a str,
    description: &'a str,
    project_id: &'a str,
    tenant_id: &'a str,
    network_id: NetworkId,
    status: &'a str,
    admin_state_up: bool,
    mac_address: Mac,
    fixed_ips: &'a [FixedIp],
    ip_allocation: IpAllocation,
    device_id: &'a str,
    device_owner: &'a str,
    port_security_enabled: bool,
    security_groups: &'a [GroupId],
    allowed_address_pairs: &'a [AddressPair],
    extra_dhcp_opts: &'a [DhcpOption],
    #[serde(rename = "binding:vnic_type")]
    vnic_type: &'a str,
    qos_policy_id: Option<QosPolicyId>,
    dns_name: &'a str,
    dns_assignment: Vec<Assignment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trunk_details: Option<Value>,
    #[serde(flatten)]
    for_admins: Option<ForAdmins<'a>>,
    tags: &'a [String],
    revision_number: i64,
    created_at: String,
    updated_at: String,
}

#[derive(Serialize)]
struct ForAdmins<'a> {
    #[serde(rename = "binding:host_id")]
    host: &'a str,
    #[serde(rename = "binding:profile")]
    profile: &'a Map<String, Value>,
    #[serde(rename = "binding:vif_type")]
    vif_type: &'a str,
    #[serde(rename = "binding:vif_details")]
    vif_details: &'a Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    segment_id: Option<SegmentId>,
}

impl<'a> View<'a> {
    pub(super) fn of(port: &'a Port, is_for_admin: bool) -> Self {
        let row = &port.row;
        Self {
            id: row.id,
            name: &row.name,
            description: &row.description,
            project_id: port.project_id(),
            tenant_id: port.project_id(),
            network_id: row.network_id,
            status: &row.status,
            admin_state_up: row.admin_state_up,
            mac_address: row.mac_address,
            fixed_ips: &port.fixed_ips,
            ip_allocation: row.ip_allocation,
            device_id: &row.device_id,
            device_owner: &row.device_owner,
            port_security_enabled: row.port_security_enabled,
            security_groups: &port.security_groups,
            allowed_address_pairs: &row.allowed_address_pairs,
            extra_dhcp_opts: &row.extra_dhcp_opts,
            vnic_type: &row.vnic_type,
            qos_policy_id: row.qos_policy_id,
            dns_name: &row.dns_name,
            dns_assignment: port
                .fixed_ips
                .iter()
                .map(|ip| Assignment::new(row, ip.ip_address))
                .collect(),
            trunk_details: row.own_trunk().map(|id| trunk::details(id, &port.subports)),
            for_admins: is_for_admin.then(|| ForAdmins {
                host: &row.host,
                profile: &row.profile,
                vif_type: &row.vif_type,
                vif_details: &row.vif_details,
                segment_id: port.segment_id,
            }),
            tags: &port.tags,
            revision_number: row.revision,
            created_at: time(row.created_at),
            updated_at: time(row.updated_at),
        }
    }
}
