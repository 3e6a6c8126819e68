//! IP protocols, which rules name by word or by number.

use trefoil_store::value::Ethertype;

pub(super) const ICMP: u8 = 1;

pub(super) const ICMPV6: u8 = 58;

/// TCP, UDP, DCCP, SCTP and UDP-Lite.
pub(super) const WITH_PORTS: [u8; 5] = [6, 17, 33, 132, 136];

pub(super) const IPV6_ONLY: [u8; 6] = [41, 43, 44, ICMPV6, 59, 60];

/// The words that Neutron knows.
const NAMES: &[(&str, u8)] = &[
    ("ah", 51),
    ("dccp", 33),
    ("egp", 8),
    ("esp", 50),
    ("gre", 47),
    ("hopopt", 0),
    ("icmp", ICMP),
    ("icmpv6", ICMPV6),
    ("igmp", 2),
    ("ip", 0),
    ("ipip", 4),
    ("ipv6-encap", 41),
    ("ipv6-frag", 44),
    ("ipv6-icmp", ICMPV6),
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

/// `None` if it is no protocol. In a rule for IPv6, ICMP means ICMPv6.
pub fn protocol_number(protocol: &str, ethertype: Ethertype) -> Option<u8> {
    let named = NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(protocol));
    match named.map(|(_, number)| *number).or_else(|| protocol.parse().ok())? {
        ICMP if ethertype == Ethertype::Ipv6 => Some(ICMPV6),
        number => Some(number),
    }
}
