//! The attributes that requests may give each resource.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::schema::text;
use crate::table::{Row, fields};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Required,
    CreateOnly,
    Mutable,
    UpdateOnly,
    Derived,
}
use Access::{CreateOnly, Derived, Mutable, Required, UpdateOnly};

/// A name, a check of its value, and when it may be given.
pub(super) type Attribute = (&'static str, fn(&Value) -> bool, Access);

pub(super) const OWNER: &[Attribute] =
    &[("id", id, Derived), ("project_id", text, CreateOnly), ("tenant_id", text, CreateOnly)];

pub(super) const NETWORK: &[Attribute] = &[
    ("name", text, Mutable),
    ("description", text, Mutable),
    ("admin_state_up", Value::is_boolean, Mutable),
    ("shared", Value::is_boolean, Mutable),
    ("router:external", Value::is_boolean, Mutable),
    ("is_default", Value::is_boolean, Mutable),
    ("port_security_enabled", Value::is_boolean, Mutable),
    ("mtu", Value::is_u64, Mutable),
    ("dns_domain", super::dns::is_domain, Mutable),
    ("qos_policy_id", |it| it.is_null() || id(it), Mutable),
    ("availability_zone_hints", |it| each(it, text), CreateOnly),
    ("provider:network_type", text, CreateOnly),
    ("provider:physical_network", text, CreateOnly),
    ("provider:segmentation_id", Value::is_u64, CreateOnly),
];

pub(super) const SEGMENT: &[Attribute] = &[
    ("name", text, Mutable),
    ("description", text, Mutable),
    ("network_id", id, Required),
    ("network_type", text, Required),
    ("physical_network", text, CreateOnly),
    ("segmentation_id", Value::is_u64, CreateOnly),
];

pub(super) const SUBNET: &[Attribute] = &[
    ("segment_id", |it| it.is_null() || id(it), Mutable),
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

pub(super) const PORT: &[Attribute] = &[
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
    ("dns_name", super::dns::is_name, Mutable),
    ("qos_policy_id", |it| it.is_null() || id(it), Mutable),
    ("binding:profile", |it| it.is_null() || it.is_object(), Mutable),
];

pub(super) const GROUP: &[Attribute] = &[
    ("name", text, Mutable),
    ("description", text, Mutable),
    ("stateful", Value::is_boolean, Mutable),
];

pub(super) const RULE: &[Attribute] = &[
    ("description", text, CreateOnly),
    ("security_group_id", text, Required),
    ("direction", |it| it == "ingress" || it == "egress", Required),
    ("ethertype", |it| it == "IPv4" || it == "IPv6", CreateOnly),
    ("protocol", |it| it.is_null() || it.is_u64() || text(it), CreateOnly),
    ("port_range_min", |it| it.is_null() || it.is_i64(), CreateOnly),
    ("port_range_max", |it| it.is_null() || it.is_i64(), CreateOnly),
    ("remote_ip_prefix", |it| it.is_null() || prefix(it) || address(it), CreateOnly),
    ("remote_group_id", |it| it.is_null() || text(it), CreateOnly),
    ("remote_address_group_id", |it| it.is_null() || text(it), CreateOnly),
];

pub(super) const ADDRESS_GROUP: &[Attribute] = &[
    ("name", text, Mutable),
    ("description", text, Mutable),
    ("addresses", |it| each(it, prefix), CreateOnly),
];

pub(super) const POLICY: &[Attribute] = &[
    ("object_type", |it| super::sharing::object_kind(it).is_some(), Required),
    ("object_id", id, Required),
    ("action", text, Required),
    ("target_tenant", text, Mutable),
];

pub(super) const ROUTER: &[Attribute] = &[
    ("name", text, Mutable),
    ("description", text, Mutable),
    ("admin_state_up", Value::is_boolean, Mutable),
    ("distributed", Value::is_boolean, Mutable),
    ("ha", Value::is_boolean, Mutable),
    ("external_gateway_info", |it| it.is_null() || *it == json!({}) || gateway_info(it), Mutable),
    ("routes", |it| it.is_null() || each(it, route), UpdateOnly),
];

pub(super) const FLOATING_IP: &[Attribute] = &[
    ("description", text, Mutable),
    ("floating_network_id", id, Required),
    ("subnet_id", |it| it.is_null() || id(it), CreateOnly),
    ("floating_ip_address", |it| it.is_null() || address(it), CreateOnly),
    ("port_id", |it| it.is_null() || id(it), Mutable),
    ("fixed_ip_address", |it| it.is_null() || address(it), Mutable),
    ("qos_policy_id", |it| it.is_null() || id(it), Mutable),
    ("router_id", id, Derived),
];

pub(super) const FORWARDING: &[Attribute] = &[
    ("description", text, Mutable),
    ("protocol", text, Required),
    ("internal_port_id", id, Required),
    ("internal_ip_address", address, Required),
    ("internal_port", Value::is_u64, CreateOnly),
    ("external_port", Value::is_u64, CreateOnly),
    ("internal_port_range", text, CreateOnly),
    ("external_port_range", text, CreateOnly),
];

pub(super) const QOS_POLICY: &[Attribute] = &[
    ("name", text, Mutable),
    ("description", text, Mutable),
    ("shared", Value::is_boolean, Mutable),
    ("is_default", Value::is_boolean, Mutable),
];

pub(super) const TRUNK: &[Attribute] = &[
    ("name", text, Mutable),
    ("description", text, Mutable),
    ("admin_state_up", Value::is_boolean, Mutable),
    ("port_id", id, Required),
    ("sub_ports", |it| each(it, |it| id(&it["port_id"])), CreateOnly),
];

/// Lists may not repeat an item.
fn each(list: &Value, accepts: fn(&Value) -> bool) -> bool {
    list.as_array().is_some_and(|items| {
        items.iter().enumerate().all(|(at, item)| accepts(item) && !items[..at].contains(item))
    })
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

fn gateway_info(value: &Value) -> bool {
    id(&value["network_id"])
        && fields(value).all(|(field, value)| match field {
            "enable_snat" => value.is_boolean(),
            "external_fixed_ips" => each(value, fixed_ip),
            _ => field == "network_id",
        })
}

fn address_pair(value: &Value) -> bool {
    let ip = &value["ip_address"];
    (address(ip) || prefix(ip))
        && (value.text("mac_address").is_empty() || mac(&value["mac_address"]))
}
