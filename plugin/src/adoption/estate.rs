//! What a project has in a pod, under Neutron's and Nova's names and with the pod's ids.
//!
//! Serialised, each [`Part`] is its baseline, which is a stored format. That leaves out what the
//! pod changes by itself.

use std::collections::BTreeSet;
use std::net::IpAddr;

use chrono::{DateTime, Utc};
use ipnet::IpNet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trefoil_store::table::compute::GroupPolicy;
use trefoil_store::table::qos_policy::QosRule;
use trefoil_store::value::{
    AddressPair, DhcpOption, Direction, Ethertype, ForwardedProtocol, Grant, HostRoute,
    IpAllocation, IpRange, Ipv6Mode, Mac, PortRange, ResourceType,
};
use uuid::Uuid;

use crate::network::dns::Assignment;
use crate::network::trunk::SUBPORT;

#[derive(Default)]
pub struct Estate {
    pub pools: Vec<Pool>,
    pub networks: Vec<Network>,
    /// The external networks that the project can see. The pod stays in charge of them.
    pub external: Vec<Network>,
    pub address_groups: Vec<AddressGroup>,
    pub groups: Vec<Group>,
    pub qos_policies: Vec<QosPolicy>,
    pub ports: Vec<Port>,
    pub trunks: Vec<Trunk>,
    pub routers: Vec<Router>,
    pub floating_ips: Vec<FloatingIp>,
    /// The other ports on its networks, but for trefoil's: the pod's own, and other projects'.
    pub occupants: Vec<Port>,
    /// Each of the project's users, with their key pairs.
    pub key_pairs: Vec<(String, Vec<KeyPair>)>,
    pub server_groups: Vec<ServerGroup>,
}

/// A resource that has a ledger entry and a baseline.
pub trait Part: Clone + Serialize + DeserializeOwned + Send + Sync {
    const KIND: ResourceType;

    fn standard(&self) -> &Standard;

    /// What the top must have before it can have this.
    fn references(&self) -> Vec<(ResourceType, Uuid)> {
        Vec::new()
    }

    fn id(&self) -> Uuid {
        self.standard().id
    }

    fn baseline(&self) -> String {
        json!(self).to_string()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Standard {
    pub id: Uuid,
    pub project_id: String,
    pub name: String,
    pub description: String,
    pub tags: BTreeSet<String>,
    #[serde(skip_serializing)]
    pub revision_number: i64,
    #[serde(skip_serializing)]
    pub created_at: DateTime<Utc>,
    #[serde(skip_serializing)]
    pub updated_at: DateTime<Utc>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Pool {
    #[serde(flatten)]
    pub standard: Standard,
    pub ip_version: i64,
    pub prefixes: BTreeSet<IpNet>,
    pub min_prefixlen: i64,
    pub max_prefixlen: i64,
    pub default_prefixlen: i64,
    pub default_quota: Option<i64>,
    pub is_default: bool,
    /// In the order of their ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    #[serde(flatten)]
    pub standard: Standard,
    pub admin_state_up: bool,
    pub mtu: i64,
    pub port_security_enabled: bool,
    pub availability_zone_hints: Vec<String>,
    #[serde(rename = "router:external")]
    pub is_external: bool,
    pub is_default: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub qos_policy_id: Option<Uuid>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub dns_domain: String,
    #[serde(rename = "provider:network_type", skip_serializing)]
    pub network_type: String,
    #[serde(rename = "provider:physical_network", skip_serializing)]
    pub physical_network: Option<String>,
    #[serde(rename = "provider:segmentation_id", skip_serializing)]
    pub segmentation_id: Option<u32>,
    /// This and the next two are in the order of their ids. Only a routed network has segments.
    #[serde(rename = "own_segments")]
    pub segments: Vec<Segment>,
    #[serde(rename = "own_subnets")]
    pub subnets: Vec<Subnet>,
    pub policies: Vec<Policy>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Segment {
    #[serde(flatten)]
    pub standard: Standard,
    pub network_id: Uuid,
    pub network_type: String,
    pub physical_network: Option<String>,
    pub segmentation_id: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Subnet {
    #[serde(flatten)]
    pub standard: Standard,
    pub network_id: Uuid,
    pub segment_id: Option<Uuid>,
    pub subnetpool_id: Option<Uuid>,
    pub cidr: IpNet,
    pub gateway_ip: Option<IpAddr>,
    pub enable_dhcp: bool,
    pub allocation_pools: BTreeSet<IpRange>,
    pub dns_nameservers: Vec<IpAddr>,
    pub host_routes: BTreeSet<HostRoute>,
    pub ipv6_ra_mode: Option<Ipv6Mode>,
    pub ipv6_address_mode: Option<Ipv6Mode>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub id: Uuid,
    pub project_id: String,
    pub object_id: Uuid,
    pub action: Grant,
    pub target_tenant: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AddressGroup {
    #[serde(flatten)]
    pub standard: Standard,
    pub addresses: BTreeSet<IpNet>,
    /// In the order of their ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Group {
    #[serde(flatten)]
    pub standard: Standard,
    /// In the order of their ids.
    #[serde(default)]
    pub rules: Vec<Rule>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stateless: bool,
    /// In the order of their ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct QosPolicy {
    #[serde(flatten)]
    pub standard: Standard,
    #[serde(default)]
    pub is_default: bool,
    pub rules: BTreeSet<QosRule>,
    /// In the order of their ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Trunk {
    #[serde(flatten)]
    pub standard: Standard,
    pub port_id: Uuid,
    pub admin_state_up: bool,
    pub sub_ports: BTreeSet<Subport>,
    #[serde(default, skip_serializing)]
    pub status: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subport {
    pub port_id: Uuid,
    pub segmentation_id: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    #[serde(flatten)]
    pub standard: Standard,
    pub direction: Direction,
    pub ethertype: Ethertype,
    pub protocol: Option<String>,
    pub port_range_min: Option<i64>,
    pub port_range_max: Option<i64>,
    pub remote_ip_prefix: Option<IpNet>,
    pub remote_group_id: Option<Uuid>,
    pub remote_address_group_id: Option<Uuid>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Port {
    #[serde(flatten)]
    pub standard: Standard,
    pub network_id: Uuid,
    pub mac_address: Mac,
    pub admin_state_up: bool,
    pub fixed_ips: BTreeSet<FixedIp>,
    #[serde(default)]
    pub port_security_enabled: bool,
    #[serde(default)]
    pub security_groups: BTreeSet<Uuid>,
    #[serde(default)]
    pub allowed_address_pairs: BTreeSet<AddressPair>,
    #[serde(default)]
    pub extra_dhcp_opts: BTreeSet<DhcpOption>,
    #[serde(rename = "binding:vnic_type")]
    pub vnic_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub qos_policy_id: Option<Uuid>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub dns_name: String,
    #[serde(default, skip_serializing)]
    pub dns_assignment: Vec<Assignment>,
    #[serde(flatten)]
    pub attachment: Attachment,
    #[serde(skip_serializing)]
    pub ip_allocation: Option<IpAllocation>,
    #[serde(default, skip_serializing)]
    pub status: String,
    #[serde(default, skip_serializing, rename = "binding:vif_type")]
    pub vif_type: String,
    #[serde(default, skip_serializing, rename = "binding:vif_details")]
    pub vif_details: Map<String, Value>,
    /// What its owner makes of it, which the reader works out.
    #[serde(default)]
    pub purpose: Purpose,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    pub device_id: String,
    pub device_owner: String,
    #[serde(rename = "binding:host_id")]
    pub host: String,
    #[serde(rename = "binding:profile")]
    pub profile: Map<String, Value>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    #[default]
    Tenant,
    Interface,
    /// It holds the address of a router's gateway or of a floating IP.
    External,
    /// The pod has made it unasked, as for DHCP.
    Service,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FixedIp {
    pub subnet_id: Uuid,
    pub ip_address: IpAddr,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Router {
    #[serde(flatten)]
    pub standard: Standard,
    pub admin_state_up: bool,
    #[serde(default)]
    pub availability_zone_hints: Vec<String>,
    #[serde(default)]
    pub routes: BTreeSet<HostRoute>,
    pub external_gateway_info: Option<Gateway>,
    #[serde(default)]
    pub interfaces: BTreeSet<Uuid>,
    #[serde(skip)]
    pub gateway_port: Option<Port>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Gateway {
    pub network_id: Uuid,
    pub enable_snat: bool,
    pub external_fixed_ips: BTreeSet<FixedIp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FloatingIp {
    #[serde(flatten)]
    pub standard: Standard,
    pub floating_network_id: Uuid,
    pub floating_ip_address: IpAddr,
    pub port_id: Option<Uuid>,
    pub fixed_ip_address: Option<IpAddr>,
    pub router_id: Option<Uuid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub qos_policy_id: Option<Uuid>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub forwardings: BTreeSet<Forwarding>,
    #[serde(default, skip_serializing)]
    pub status: String,
    #[serde(skip)]
    pub holder: Option<Port>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Forwarding {
    pub id: Uuid,
    pub internal_port_id: Uuid,
    pub internal_ip_address: IpAddr,
    pub protocol: ForwardedProtocol,
    pub external_port_range: PortRange,
    pub internal_port_range: PortRange,
    #[serde(default)]
    pub description: String,
}

#[derive(Clone, Deserialize)]
pub struct KeyPair {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub public_key: String,
    pub fingerprint: String,
}

#[derive(Clone, Deserialize)]
pub struct ServerGroup {
    pub id: Uuid,
    pub project_id: String,
    pub user_id: String,
    pub name: String,
    pub policy: GroupPolicy,
    pub rules: Map<String, Value>,
    pub members: Vec<Uuid>,
}

impl Port {
    /// The server that has it.
    pub fn server(&self) -> Option<Uuid> {
        let Attachment { device_id, device_owner, .. } = &self.attachment;
        device_id.parse().ok().filter(|_| device_owner.starts_with("compute:"))
    }

    /// The attachment, as far as it is not Nova's, a trunk's or a router's to change.
    pub fn own_attachment(&self) -> Attachment {
        match self.purpose {
            _ if self.server().is_some() || self.attachment.device_owner == SUBPORT => {
                Attachment::default()
            }
            Purpose::Tenant => self.attachment.clone(),
            _ => Attachment { host: String::new(), profile: Map::new(), ..self.attachment.clone() },
        }
    }

    /// The DNS name, unless it is Nova's to change.
    pub fn own_dns_name(&self) -> String {
        if self.server().is_some() { String::new() } else { self.dns_name.clone() }
    }

    fn place(&self) -> impl Iterator<Item = (ResourceType, Uuid)> {
        let subnets = self.fixed_ips.iter().map(|ip| (ResourceType::Subnet, ip.subnet_id));
        subnets.chain([(ResourceType::Network, self.network_id)])
    }
}

fn qos(policy: Option<Uuid>) -> Option<(ResourceType, Uuid)> {
    policy.map(|id| (ResourceType::QosPolicy, id))
}

macro_rules! part {
    ($type:ident: $kind:ident $(, $method:item)*) => {
        impl Part for $type {
            const KIND: ResourceType = ResourceType::$kind;

            fn standard(&self) -> &Standard {
                &self.standard
            }

            $($method)*
        }
    };
}

part!(Pool: SubnetPool);
part!(AddressGroup: AddressGroup);
part!(QosPolicy: QosPolicy);
part! { Trunk: Trunk,
    fn references(&self) -> Vec<(ResourceType, Uuid)> {
        let ports = self.sub_ports.iter().map(|it| it.port_id).chain([self.port_id]);
        ports.map(|id| (ResourceType::Port, id)).collect()
    }
}
part! { Network: Network,
    fn references(&self) -> Vec<(ResourceType, Uuid)> {
        let pools = self.subnets.iter().filter_map(|subnet| subnet.subnetpool_id);
        pools.map(|id| (ResourceType::SubnetPool, id)).chain(qos(self.qos_policy_id)).collect()
    }
}
part! { Group: SecurityGroup,
    fn references(&self) -> Vec<(ResourceType, Uuid)> {
        let remote = |rule: &Rule| {
            let addresses = rule.remote_address_group_id.map(|id| (ResourceType::AddressGroup, id));
            rule.remote_group_id.map(|id| (ResourceType::SecurityGroup, id)).or(addresses)
        };
        self.rules.iter().filter_map(remote).collect()
    }
}
part! { Port: Port,
    fn references(&self) -> Vec<(ResourceType, Uuid)> {
        let groups = self.security_groups.iter().map(|&id| (ResourceType::SecurityGroup, id));
        let router = self.attachment.device_id.parse().ok();
        let router = router.filter(|_| self.purpose == Purpose::Interface);
        let router = router.map(|id| (ResourceType::Router, id));
        self.place().chain(groups).chain(router).chain(qos(self.qos_policy_id)).collect()
    },
    fn baseline(&self) -> String {
        let (attachment, dns_name) = (self.own_attachment(), self.own_dns_name());
        json!(Self { attachment, dns_name, ..self.clone() }).to_string()
    }
}
part! { Router: Router,
    fn references(&self) -> Vec<(ResourceType, Uuid)> {
        let interfaces = self.interfaces.iter().map(|&id| (ResourceType::Port, id));
        interfaces.chain(self.gateway_port.iter().flat_map(Port::place)).collect()
    }
}
part! { FloatingIp: FloatingIp,
    fn references(&self) -> Vec<(ResourceType, Uuid)> {
        let ports = self.forwardings.iter().map(|it| it.internal_port_id).chain(self.port_id);
        let ports = ports.map(|id| (ResourceType::Port, id));
        let router = self.router_id.map(|id| (ResourceType::Router, id));
        let place = self.holder.iter().flat_map(Port::place);
        place.chain(ports).chain(router).chain(qos(self.qos_policy_id)).collect()
    }
}
