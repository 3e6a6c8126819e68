//! Neutron's resources, and the checks that a body must pass.

use serde_json::{Value, json};

use super::attributes::Access::{self, Derived, Mutable, Required, UpdateOnly};
use super::attributes::{self, Attribute};
use crate::http::{Error, Result};
use crate::table::fields;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Network,
    Segment,
    Subnet,
    Port,
    Group,
    Rule,
    AddressGroup,
    Policy,
    Router,
    FloatingIp,
    Forwarding,
    QosPolicy,
    Trunk,
}

impl Kind {
    pub(crate) const ALL: [Self; 13] = [
        Self::Network,
        Self::Segment,
        Self::Subnet,
        Self::Port,
        Self::Group,
        Self::Rule,
        Self::AddressGroup,
        Self::Policy,
        Self::Router,
        Self::FloatingIp,
        Self::Forwarding,
        Self::QosPolicy,
        Self::Trunk,
    ];

    pub(crate) fn of(collection: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.collection() == collection)
    }

    /// As in URLs.
    pub(crate) fn collection(self) -> &'static str {
        self.names().0
    }

    /// The one that a pod must have to serve it.
    pub(super) fn extension(self) -> Option<&'static str> {
        match self {
            Self::Forwarding => Some("floating-ip-port-forwarding"),
            Self::QosPolicy => Some("qos"),
            Self::Trunk => Some("trunk"),
            _ => None,
        }
    }

    /// The envelope of one resource, and the name of its quota.
    pub(super) fn singular(self) -> &'static str {
        self.names().1
    }

    pub(super) fn plural(self) -> String {
        self.collection().replace('-', "_")
    }

    pub(super) fn not_found(self, id: &str) -> Error {
        let name = self.names().2;
        Error::typed(404, &format!("{name}NotFound"), format!("{name} {id} could not be found."))
    }

    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Network => ("networks", "network", "Network"),
            Self::Segment => ("segments", "segment", "Segment"),
            Self::Subnet => ("subnets", "subnet", "Subnet"),
            Self::Port => ("ports", "port", "Port"),
            Self::Group => ("security-groups", "security_group", "SecurityGroup"),
            Self::Rule => ("security-group-rules", "security_group_rule", "SecurityGroupRule"),
            Self::AddressGroup => ("address-groups", "address_group", "AddressGroup"),
            Self::Policy => ("rbac-policies", "rbac_policy", "RbacPolicy"),
            Self::Router => ("routers", "router", "Router"),
            Self::FloatingIp => ("floatingips", "floatingip", "FloatingIP"),
            Self::Forwarding => ("port_forwardings", "port_forwarding", "PortForwarding"),
            Self::QosPolicy => ("policies", "policy", "QosPolicy"),
            Self::Trunk => ("trunks", "trunk", "Trunk"),
        }
    }

    fn attributes(self) -> impl Iterator<Item = &'static Attribute> {
        let own = match self {
            Self::Network => attributes::NETWORK,
            Self::Segment => attributes::SEGMENT,
            Self::Subnet => attributes::SUBNET,
            Self::Port => attributes::PORT,
            Self::Group => attributes::GROUP,
            Self::Rule => attributes::RULE,
            Self::AddressGroup => attributes::ADDRESS_GROUP,
            Self::Policy => attributes::POLICY,
            Self::Router => attributes::ROUTER,
            Self::FloatingIp => attributes::FLOATING_IP,
            Self::Forwarding => attributes::FORWARDING,
            Self::QosPolicy => attributes::QOS_POLICY,
            Self::Trunk => attributes::TRUNK,
        };
        own.iter().chain(attributes::OWNER)
    }

    /// Whether only admins see the field.
    pub(super) fn hides(self, field: &str) -> bool {
        field.starts_with("provider:")
            || field == "segments"
            || field.starts_with("binding:") && field != "binding:vnic_type"
            || self == Self::Subnet && field == "segment_id"
    }

    pub(super) fn is_filter(self, field: &str) -> bool {
        matches!(field, "status" | "tags" | "revision_number" | "shared")
            || self.attributes().any(|(name, ..)| *name == field)
    }

    pub(super) fn check_create(self, body: &Value) -> Result<()> {
        let mut required = self.attributes().filter(|(.., access)| *access == Required);
        if let Some((name, ..)) = required.find(|(name, ..)| body.get(name).is_none()) {
            let message =
                format!("Failed to parse request. Required attribute '{name}' not specified");
            return Err(Error::bad_request(message));
        }
        self.check(body, |access| !matches!(access, Derived | UpdateOnly))
    }

    pub(super) fn check_update(self, body: &Value) -> Result<()> {
        self.check(body, |access| matches!(access, Mutable | UpdateOnly))
    }

    fn check(self, body: &Value, is_writable: impl Fn(Access) -> bool) -> Result<()> {
        for (field, value) in fields(body) {
            let flaw = match self.attributes().find(|(name, ..)| *name == field) {
                None => format!("Unrecognized attribute(s) '{field}'"),
                Some(&(.., access)) if !is_writable(access) => {
                    format!("Attribute '{field}' is read-only here")
                }
                Some((_, accepts, _)) if !accepts(value) => {
                    format!("Invalid input for {field}. Reason: {value} is not valid.")
                }
                Some(_) => continue,
            };
            return Err(Error::bad_request(flaw));
        }
        Ok(())
    }

    /// A new resource, before its request is applied.
    pub(super) fn defaults(self) -> Value {
        match self {
            Self::Network => json!({
                "name": "", "admin_state_up": true, "status": "ACTIVE", "shared": false,
                "router:external": false, "port_security_enabled": true, "l2_adjacency": true,
                "availability_zone_hints": [], "availability_zones": [],
                "ipv4_address_scope": null, "ipv6_address_scope": null, "qos_policy_id": null,
            }),
            Self::Segment => json!({"name": null, "physical_network": null}),
            Self::Subnet => json!({
                "name": "", "enable_dhcp": true, "dns_nameservers": [], "host_routes": [],
                "ipv6_ra_mode": null, "ipv6_address_mode": null, "subnetpool_id": null,
                "segment_id": null, "service_types": [],
            }),
            Self::Port => json!({
                "name": "", "admin_state_up": true, "status": "DOWN", "device_id": "",
                "device_owner": "", "allowed_address_pairs": [], "extra_dhcp_opts": [],
                "binding:host_id": "", "binding:vnic_type": "normal", "binding:profile": {},
                "binding:vif_type": "unbound", "binding:vif_details": {}, "qos_policy_id": null,
            }),
            Self::Group => json!({"name": "", "stateful": true, "shared": false}),
            Self::Rule => json!({
                "ethertype": "IPv4", "protocol": null, "port_range_min": null,
                "port_range_max": null, "remote_ip_prefix": null, "remote_group_id": null,
                "remote_address_group_id": null,
            }),
            Self::AddressGroup => json!({"name": "", "addresses": []}),
            Self::Policy => json!({}),
            Self::Router => json!({
                "name": "", "admin_state_up": true, "status": "ACTIVE", "routes": [],
                "external_gateway_info": null, "availability_zone_hints": [],
            }),
            Self::FloatingIp => json!({
                "port_id": null, "fixed_ip_address": null, "router_id": null, "status": "DOWN",
            }),
            Self::Forwarding => json!({}),
            Self::QosPolicy => json!({"name": "", "is_default": false, "rules": []}),
            Self::Trunk => json!({"name": "", "admin_state_up": true, "sub_ports": []}),
        }
    }
}
