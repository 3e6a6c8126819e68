//! Security group rules.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::{Kind, Neutron};
use crate::http::{Error, Result};
use crate::keystone::Caller;
use crate::table::Row;

const PROTOCOLS: &[(&str, u8)] = &[
    ("ah", 51),
    ("dccp", 33),
    ("egp", 8),
    ("esp", 50),
    ("gre", 47),
    ("hopopt", 0),
    ("icmp", 1),
    ("icmpv6", 58),
    ("igmp", 2),
    ("ip", 0),
    ("ipip", 4),
    ("ipv6-encap", 41),
    ("ipv6-frag", 44),
    ("ipv6-icmp", 58),
    ("ipv6-nonxt", 59),
    ("ipv6-opts", 60),
    ("ipv6-route", 43),
    ("ospf", 89),
    ("pgm", 113),
    ("rsvp", 46),
    ("sctp", 132),
    ("tcp", 6),
    ("udp", 17),
    ("udplite", 136),
    ("vrrp", 112),
];

impl Neutron {
    pub(super) fn create_rule(&mut self, mut rule: Value, caller: &Caller) -> Result<()> {
        normalize(&mut rule);
        check(&rule)
            .map_err(|error| Error::typed(400, error, format!("Invalid rule: {error}.")))?;
        let group = rule.text("security_group_id");
        if !self.backend.is_zed() {
            let owner = self.find(Kind::Group, group)?.text("project_id");
            super::authorize(caller.controls(owner), "security_group_rule")?;
        }
        self.owned(Kind::Group, group, caller)?;
        if let Some(remote) = rule["remote_group_id"].as_str() {
            self.visible(Kind::Group, remote, caller)?;
        }
        if let Some(remote) = rule["remote_address_group_id"].as_str() {
            self.visible(Kind::AddressGroup, remote, caller)?;
        }
        let is_same = |other: &&Value| meaning(other) == meaning(&rule);
        if let Some(twin) = self[Kind::Rule].with("security_group_id", group).find(is_same) {
            let message = format!("Security group rule already exists. Rule id is {}.", twin.id());
            return Err(Error::typed(409, "SecurityGroupRuleExists", message));
        }
        self.amend(Kind::Group, group, &Value::Null);
        self[Kind::Rule].put(rule);
        Ok(())
    }
}

/// A rule does not read back exactly as it was sent.
fn normalize(rule: &mut Value) {
    rule["protocol"] = match &rule["protocol"] {
        Value::Number(number) => number.to_string().into(),
        Value::String(name) => name.to_lowercase().into(),
        _ => Value::Null,
    };
    match (rule.text("ethertype"), rule.text("protocol")) {
        ("IPv6", "icmp" | "icmpv6") => rule["protocol"] = "ipv6-icmp".into(),
        ("IPv6", "1") => rule["protocol"] = "58".into(),
        _ => {}
    }
    if let Ok(address) = rule.text("remote_ip_prefix").parse::<IpAddr>() {
        rule["remote_ip_prefix"] = IpNet::from(address).to_string().into();
    }
    if ports(rule) == (Some(1), Some(65535)) {
        rule.merge(&json!({"port_range_min": null, "port_range_max": null}));
    }
}

/// Fails with the type of Neutron's error.
fn check(rule: &Value) -> std::result::Result<(), &'static str> {
    let is_v4 = rule["ethertype"] == "IPv4";
    let remotes = ["remote_ip_prefix", "remote_group_id", "remote_address_group_id"];
    if remotes.iter().filter(|&remote| !rule[remote].is_null()).count() > 1 {
        return Err("SecurityGroupMultipleRemoteEntites");
    } else if prefix(rule).is_some_and(|prefix| prefix.addr().is_ipv4() != is_v4) {
        return Err("SecurityGroupRuleParameterConflict");
    }
    let (min, max) = ports(rule);
    if [min, max].iter().flatten().any(|port| !(0..=65535).contains(port)) {
        return Err("SecurityGroupInvalidPortValue");
    }
    match (protocol(rule), min, max) {
        (None, ..) if !rule["protocol"].is_null() => Err("SecurityGroupRuleInvalidProtocol"),
        (Some(41 | 43 | 44 | 58..=60), ..) if is_v4 => {
            Err("SecurityGroupEthertypeConflictWithProtocol")
        }
        (_, None, None) => Ok(()),
        (None, ..) => Err("SecurityGroupProtocolRequiredWithPorts"),
        (Some(1 | 58), None, _) => Err("SecurityGroupMissingIcmpType"),
        (Some(1 | 58), ..) if min.max(max) > Some(255) => Err("SecurityGroupInvalidIcmpValue"),
        (Some(1 | 58), ..) => Ok(()),
        (Some(6 | 17 | 33 | 132 | 136), ..) => match (min, max) {
            (Some(0), _) | (_, Some(0)) => Err("SecurityGroupInvalidPortValue"),
            (Some(min), Some(max)) if min <= max => Ok(()),
            _ => Err("SecurityGroupInvalidPortRange"),
        },
        _ => Err("SecurityGroupInvalidProtocolForPort"),
    }
}

/// What two rules of a group may not have in common.
fn meaning(rule: &Value) -> impl PartialEq {
    let texts = ["direction", "ethertype", "remote_group_id", "remote_address_group_id"]
        .map(|field| rule.text(field));
    (texts, protocol(rule), ports(rule), prefix(rule).filter(|prefix| prefix.prefix_len() > 0))
}

fn protocol(rule: &Value) -> Option<u8> {
    let name = rule.text("protocol");
    PROTOCOLS.iter().find(|(known, _)| *known == name).map(|it| it.1).or(name.parse().ok())
}

fn ports(rule: &Value) -> (Option<i64>, Option<i64>) {
    (rule.number("port_range_min"), rule.number("port_range_max"))
}

fn prefix(rule: &Value) -> Option<IpNet> {
    rule.text("remote_ip_prefix").parse().ok()
}
