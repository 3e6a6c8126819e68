//! Neutron's resources, their attributes, and the checks that a body must pass.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::http::{Error, Result};
use crate::table::{Row, fields};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Network,
    Subnet,
    Port,
    Group,
    Rule,
    Policy,
}

impl Kind {
    pub(crate) const ALL: [Self; 6] =
        [Self::Network, Self::Subnet, Self::Port, Self::Group, Self::Rule, Self::Policy];

    pub(crate) fn of(collection: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.collection() == collection)
    }

    /// As in URLs.
    pub(crate) fn collection(self) -> &'static str {
        self.names().0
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
            Self::Subnet => ("subnets", "subnet", "Subnet"),
            Self::Port => ("ports", "port", "Port"),
            Self::Group => ("security-groups", "security_group", "SecurityGroup"),
            Self::Rule => ("security-group-rules", "security_group_rule", "SecurityGroupRule"),
            Self::Policy => ("rbac-policies", "rbac_policy", "RbacPolicy"),
        }
    }

    fn attributes(self) -> impl Iterator<Item = &'static Attribute> {
        let own = match self {
            Self::Network => NETWORK,
            Self::Subnet => SUBNET,
            Self::Port => PORT,
            Self::Group => GROUP,
            Self::Rule => RULE,
            Self::Policy => POLICY,
        };
        own.iter().chain(OWNER)
    }

    /// Whether only admins see the field.
    pub(super) fn hides(self, field: &str) -> bool {
        field.starts_with("provider:")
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
        self.check(body, |access| access != Derived)
    }

    pub(super) fn check_update(self, body: &Value) -> Result<()> {
        self.check(body, |access| access == Mutable)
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
                "ipv4_address_scope": null, "ipv6_address_scope": null,
            }),
            Self::Subnet => json!({
                "name": "", "enable_dhcp": true, "dns_nameservers": [], "host_routes": [],
                "ipv6_ra_mode": null, "ipv6_address_mode": null, "subnetpool_id": null,
                "segment_id": null, "service_types": [],
            }),
            Self::Port => json!({
                "name": "", "admin_state_up": true, "status": "DOWN", "device_id": "",
                "device_owner": "", "allowed_address_pairs": [], "extra_dhcp_opts": [],
                "binding:host_id": "", "binding:vnic_type": "normal", "binding:profile": {},
                "binding:vif_type": "unbound", "binding:vif_details": {},
            }),
            Self::Group => json!({"name": "", "stateful": true, "shared": false}),
            Self::Rule => json!({
                "ethertype": "IPv4", "protocol": null, "port_range_min": null,
                "port_range_max": null, "remote_ip_prefix": null, "remote_group_id": null,
                "remote_address_group_id": null,
            }),
            Self::Policy => json!({}),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Required,
    CreateOnly,
    Mutable,
    Derived,
}
use Access::{CreateOnly, Derived, Mutable, Required};

type Attribute = (&'static str, fn(&Value) -> bool, Access);

const OWNER: &[Attribute] =
    &[("id", id, Derived), ("project_id", text, CreateOnly), ("tenant_id", text, CreateOnly)];

const NETWORK: &[Attribute] = &[
    ("name", text, Mutable),
    ("description", text, Mutable),
    ("admin_state_up", Value::is_boolean, Mutable),
    ("shared", Value::is_boolean, Mutable),
    ("router:external", Value::is_boolean, Mutable),
    ("is_default", Value::is_boolean, Mutable),
    ("port_security_enabled", Value::is_boolean, Mutable),
    ("mtu", Value::is_u64, Mutable),
    ("availability_zone_hints", |it| each(it, text), CreateOnly),
    ("provider:network_type", text, CreateOnly),
    ("provider:physical_network", text, CreateOnly),
    ("provider:segmentation_id", Value::is_u64, CreateOnly),
];

const SUBNET: &[Attribute] = &[
    ("name", text, Mutable),
    ("description", text, Mutable),
    ("network_id", id, Required),
    ("ip_version", |it| it == 4 || it == 6, Required),
    ("cidr", prefix, CreateOnly),
    ("gateway_ip", |it| it.is_null() || address(it), Mutable),
    ("allocation_pools", |it| each(it, pool), Mutable),
    ("dns_nameservers", |it| it.is_null() || each(it, address), Mutable),
    ("host_routes", |it| it.is_null() || each(it, route), Mutable),
    ("enable_dhcp", Value::is_boolean, Mutable),
    ("ipv6_ra_mode", ipv6_mode, CreateOnly),
    ("ipv6_address_mode", ipv6_mode, CreateOnly),
    ("service_types", |it| each(it, text), Mutable),
];

const PORT: &[Attribute] = &[
    ("name", text, Mutable),
    ("description", text, Mutable),
    ("network_id", id, Required),
    ("admin_state_up", Value::is_boolean, Mutable),
    ("mac_address", mac, Mutable),
    ("fixed_ips", |it| each(it, fixed_ip), Mutable),
    ("device_id", text, Mutable),
    ("device_owner", text, Mutable),
    ("port_security_enabled", Value::is_boolean, Mutable),
    ("security_groups", |it| it.is_null() || each(it, id), Mutable),
    ("allowed_address_pairs", |it| it.is_null() || each(it, address_pair), Mutable),
    ("extra_dhcp_opts", |it| it.is_null() || each(it, |it| text(&it["opt_name"])), Mutable),
    ("binding:host_id", |it| it.is_null() || text(it), Mutable),
    ("binding:vnic_type", text, Mutable),
    ("binding:profile", |it| it.is_null() || it.is_object(), Mutable),
];

const GROUP: &[Attribute] = &[
    ("name", text, Mutable),
    ("description", text, Mutable),
    ("stateful", Value::is_boolean, Mutable),
];

const RULE: &[Attribute] = &[
    ("description", text, CreateOnly),
    ("security_group_id", text, Required),
    ("direction", |it| it == "ingress" || it == "egress", Required),
    ("ethertype", |it| it == "IPv4" || it == "IPv6", CreateOnly),
    ("protocol", |it| it.is_null() || it.is_u64() || text(it), CreateOnly),
    ("port_range_min", |it| it.is_null() || it.is_i64(), CreateOnly),
    ("port_range_max", |it| it.is_null() || it.is_i64(), CreateOnly),
    ("remote_ip_prefix", |it| it.is_null() || prefix(it) || address(it), CreateOnly),
    ("remote_group_id", |it| it.is_null() || text(it), CreateOnly),
];

const POLICY: &[Attribute] = &[
    ("object_type", |it| it == "network" || it == "security_group", Required),
    ("object_id", id, Required),
    ("action", text, Required),
    ("target_tenant", text, Mutable),
];

/// Lists may not repeat an item.
fn each(list: &Value, accepts: fn(&Value) -> bool) -> bool {
    list.as_array().is_some_and(|items| {
        items.iter().enumerate().all(|(at, item)| accepts(item) && !items[..at].contains(item))
    })
}

fn text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.chars().count() <= 255)
}

fn id(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.parse::<uuid::Uuid>().is_ok())
}

fn address(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.parse::<IpAddr>().is_ok())
}

fn prefix(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.parse::<IpNet>().is_ok())
}

fn mac(value: &Value) -> bool {
    let octets: Vec<_> = value.as_str().unwrap_or_default().split(':').collect();
    octets.len() == 6 && octets.iter().all(|it| it.len() == 2 && u8::from_str_radix(it, 16).is_ok())
}

fn ipv6_mode(value: &Value) -> bool {
    matches!(value.as_str(), Some("slaac" | "dhcpv6-stateful" | "dhcpv6-stateless"))
}

fn pool(value: &Value) -> bool {
    address(&value["start"]) && address(&value["end"])
}

fn route(value: &Value) -> bool {
    prefix(&value["destination"]) && address(&value["nexthop"])
}

fn fixed_ip(value: &Value) -> bool {
    value.is_object()
        && fields(value).all(|(field, value)| match field {
            "ip_address" => address(value),
            "subnet_id" => id(value),
            _ => false,
        })
}

fn address_pair(value: &Value) -> bool {
    let ip = &value["ip_address"];
    (address(ip) || prefix(ip))
        && (value.text("mac_address").is_empty() || mac(&value["mac_address"]))
}
