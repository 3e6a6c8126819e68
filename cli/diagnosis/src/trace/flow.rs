//! The kind of packet that is traced, and which rules are about it.

use std::net::IpAddr;

use ipnet::IpNet;
use trefoil_plugin::network::security_group::protocol_number;
use trefoil_plugin::{Error, Result};
use trefoil_store::table;
use trefoil_store::value::{Direction, Ethertype};
use trefoil_xjob::SeenRule;

use super::Question;

const WITH_PORTS: [&str; 3] = ["tcp", "udp", "sctp"];
/// The ports from which Linux connects.
const CLIENTS_FIRST: i64 = 32768;
const CLIENTS_LAST: i64 = 60999;

#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
pub(super) enum Flow {
    #[display("ICMP echo")]
    Echo,
    #[display("{} port {port}", protocol.to_uppercase())]
    To { protocol: &'static str, port: u16 },
    #[display("ICMP echo replies")]
    EchoReply,
    #[display("{} answers to ports {CLIENTS_FIRST} to {CLIENTS_LAST}", protocol.to_uppercase())]
    Answer { protocol: &'static str },
}

/// The other end, as one that holds the rules sees it.
pub(super) struct Peer {
    pub(super) ip: IpAddr,
    /// Its security groups, and the address groups that hold its address.
    pub(super) groups: Vec<String>,
}

impl Flow {
    pub(super) fn of(question: &Question) -> Result<Self> {
        let usual = if question.port.is_some() { "tcp" } else { "icmp" };
        let name = question.protocol.as_deref().unwrap_or(usual).to_lowercase();
        let refusal = match (WITH_PORTS.into_iter().find(|&it| it == name), question.port) {
            (Some(_), Some(0)) => "a port is a number from 1 to 65535".into(),
            (Some(protocol), Some(port)) => return Ok(Self::To { protocol, port }),
            (Some(protocol), None) => format!("{protocol} needs a port number, such as 443"),
            (None, None) if name == "icmp" => return Ok(Self::Echo),
            (None, Some(_)) if name == "icmp" => "icmp has no ports".into(),
            (None, _) => format!("protocol '{name}' is not one of icmp, tcp, udp, sctp"),
        };
        Err(Error::invalid_input(refusal))
    }

    /// What comes back.
    pub(super) fn answer(self) -> Self {
        match self {
            Self::Echo | Self::EchoReply => Self::EchoReply,
            Self::To { protocol, .. } | Self::Answer { protocol } => Self::Answer { protocol },
        }
    }

    /// The options with which `openstack security group rule create` admits it.
    pub(super) fn as_options(self) -> String {
        match self {
            Self::Echo | Self::EchoReply => "--protocol icmp".into(),
            Self::Answer { protocol } => {
                format!("--protocol {protocol} --dst-port {CLIENTS_FIRST}:{CLIENTS_LAST}")
            }
            Self::To { protocol, port } => format!("--protocol {protocol} --dst-port {port}"),
        }
    }

    pub(super) fn is_admitted_by(self, rule: &SeenRule, direction: Direction, peer: &Peer) -> bool {
        let has_peer = |prefix: &str| match prefix.parse::<IpNet>() {
            Ok(prefix) => prefix.contains(&peer.ip),
            Err(_) => prefix.parse() == Ok(peer.ip),
        };
        rule.direction == direction
            && rule.ethertype == ethertype(peer.ip)
            && self.is_named_by(rule)
            && rule.remote_ip_prefix.as_deref().is_none_or(has_peer)
            && (rule.remote_group_id.iter().chain(&rule.remote_address_group_id))
                .all(|group| peer.groups.contains(group))
    }

    fn is_named_by(self, rule: &SeenRule) -> bool {
        let (min, max) = (rule.port_range_min, rule.port_range_max);
        let has_port = |port| (min.unwrap_or(0)..=max.unwrap_or(i64::MAX)).contains(&port);
        // For ICMP the two are a type and a code.
        let has_type = |ipv4, ipv6| {
            let own = if rule.ethertype == Ethertype::Ipv4 { ipv4 } else { ipv6 };
            min.is_none_or(|it| it == own) && max.is_none_or(|it| it == 0)
        };
        let (protocol, is_in_range) = match self {
            Self::Echo => ("icmp", has_type(8, 128)),
            Self::EchoReply => ("icmp", has_type(0, 129)),
            Self::To { protocol, port } => (protocol, has_port(port.into())),
            Self::Answer { protocol } => {
                (protocol, has_port(CLIENTS_FIRST) && has_port(CLIENTS_LAST))
            }
        };
        let number = |name: &str| protocol_number(name, rule.ethertype);
        rule.protocol.as_deref().is_none_or(|own| number(own) == number(protocol) && is_in_range)
    }
}

pub(super) fn ethertype(ip: IpAddr) -> Ethertype {
    if ip.is_ipv4() { Ethertype::Ipv4 } else { Ethertype::Ipv6 }
}

/// So that the top's rules are judged as the pods' are.
pub(super) fn as_in_a_pod(rule: &table::Rule) -> SeenRule {
    SeenRule {
        id: rule.id.to_string(),
        direction: rule.direction,
        ethertype: rule.ethertype,
        protocol: rule.protocol.clone(),
        port_range_min: rule.port_range_min,
        port_range_max: rule.port_range_max,
        remote_ip_prefix: rule.remote_ip_prefix.map(|prefix| prefix.to_string()),
        remote_group_id: rule.remote_group_id.map(|group| group.to_string()),
        remote_address_group_id: rule.remote_address_group_id.map(|group| group.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const SSH: Flow = Flow::To { protocol: "tcp", port: 22 };

    fn admits(mut rule: Value, flow: Flow, peer: &str) -> bool {
        let usual = json!({"id": "", "direction": "ingress", "ethertype": "IPv4"});
        for (name, value) in usual.as_object().unwrap() {
            rule.as_object_mut().unwrap().entry(name).or_insert(value.clone());
        }
        let peer = Peer { ip: peer.parse().unwrap(), groups: vec!["web".into()] };
        flow.is_admitted_by(&serde_json::from_value(rule).unwrap(), Direction::Ingress, &peer)
    }

    #[test]
    fn a_rule_admits_what_neutron_would() {
        let range = |protocol, min: i64, max: Option<i64>| json!({"protocol": protocol, "port_range_min": min, "port_range_max": max});
        for (rule, echo, ssh) in [
            (json!({}), true, true),
            (json!({"direction": "egress"}), false, false),
            (json!({"ethertype": "IPv6"}), false, false),
            (json!({"protocol": "icmp"}), true, false),
            (json!({"protocol": "6"}), false, true),
            (json!({"protocol": "udp"}), false, false),
            (range("tcp", 20, Some(22)), false, true),
            (range("tcp", 23, Some(80)), false, false),
            (range("icmp", 8, None), true, false),
            (range("icmp", 8, Some(1)), false, false),
            (range("icmp", 0, None), false, false),
            (json!({"remote_ip_prefix": "10.0.0.0/29"}), true, true),
            (json!({"remote_ip_prefix": "10.0.0.5"}), true, true),
            (json!({"remote_ip_prefix": "10.0.0.8/29"}), false, false),
            (json!({"remote_group_id": "web"}), true, true),
            (json!({"remote_group_id": "db"}), false, false),
            (json!({"remote_address_group_id": "offices"}), false, false),
        ] {
            let found = [Flow::Echo, SSH].map(|flow| admits(rule.clone(), flow, "10.0.0.5"));
            assert_eq!(found, [echo, ssh], "{rule}");
        }
    }

    #[test]
    fn icmp_has_other_numbers_over_ipv6() {
        for (protocol, kind, is_echo) in [("icmp", 128, true), ("58", 128, true), ("58", 8, false)]
        {
            let rule = json!({"ethertype": "IPv6", "protocol": protocol, "port_range_min": kind});
            assert_eq!(admits(rule, Flow::Echo, "fd00::5"), is_echo, "{protocol} {kind}");
        }
    }
}
