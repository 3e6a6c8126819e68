//! Arithmetic on IP addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use trefoil_store::value::{IpRange, Mac};

use super::search::Span;

pub(crate) fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// The address with that number, in the family of `cidr`.
pub(crate) fn address(cidr: IpNet, number: u128) -> IpAddr {
    match cidr {
        IpNet::V4(_) => Ipv4Addr::from_bits(number as u32).into(),
        IpNet::V6(_) => Ipv6Addr::from_bits(number).into(),
    }
}

pub(crate) fn version(address: IpAddr) -> i64 {
    if address.is_ipv4() { 4 } else { 6 }
}

/// Text that sorts as the addresses do, on every database engine.
pub(super) fn ordinal(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => format!("4{:08x}", address.to_bits()),
        IpAddr::V6(address) => format!("6{:032x}", address.to_bits()),
    }
}

pub(super) fn span(range: &IpRange) -> Span {
    Span { first: number(range.start), last: number(range.end) }
}

/// The addresses that hosts can have: all but the network's own and IPv4's broadcast, unless the
/// prefix is too small to spare them.
pub(super) fn hosts(cidr: IpNet) -> Span {
    let (first, last) = (number(cidr.network()), number(cidr.broadcast()));
    match cidr {
        IpNet::V4(_) if last - first > 1 => Span { first: first + 1, last: last - 1 },
        IpNet::V6(_) if last > first => Span { first: first + 1, last },
        _ => Span { first, last },
    }
}

pub(crate) fn is_host(cidr: IpNet, address: IpAddr) -> bool {
    let Span { first, last } = hosts(cidr);
    cidr.contains(&address) && (first..=last).contains(&number(address))
}

pub(crate) fn overlap(a: IpNet, b: IpNet) -> bool {
    a.contains(&b) || b.contains(&a)
}

/// The address that a host gives itself on a /64 (RFC 4291, appendix A).
pub(crate) fn eui64(cidr: IpNet, Mac([a, b, c, d, e, f]): Mac) -> IpAddr {
    let interface = u64::from_be_bytes([a ^ 0x02, b, c, 0xff, 0xfe, d, e, f]);
    address(cidr, number(cidr.network()) | u128::from(interface))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_slaac_address_follows_from_the_mac() {
        let address = eui64("2001:db8::/64".parse().unwrap(), "fa:16:3e:01:02:03".parse().unwrap());
        assert_eq!(address.to_string(), "2001:db8::f816:3eff:fe01:203");
    }

    proptest! {
        #[test]
        fn ordinals_sort_as_addresses_do(a: IpAddr, b: IpAddr) {
            prop_assert_eq!(ordinal(a).cmp(&ordinal(b)), a.cmp(&b));
        }
    }
}
