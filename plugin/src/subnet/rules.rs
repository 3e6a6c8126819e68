//! What makes a subnet valid, and its defaults.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use trefoil_store::table::SubnetRow;
use trefoil_store::value::IpRange;

use crate::ipam::{self, Span};
use crate::{Error, Result, Settings};

/// For IPv6 it is the subnet's own address, which routers answer to (RFC 4291), except that
/// Neutron takes the next one when a subnet pool has chosen the prefix.
pub(super) fn default_gateway(cidr: IpNet, is_from_pool: bool) -> IpAddr {
    let offset = u128::from(cidr.addr().is_ipv4() || is_from_pool);
    ipam::address(cidr, ipam::number(cidr.network()).saturating_add(offset))
}

/// Every host address but the gateway's.
pub(super) fn default_pools(cidr: IpNet, gateway: Option<IpAddr>) -> Vec<IpRange> {
    let Span { first, last } = ipam::hosts(cidr);
    let range =
        |start, end| IpRange { start: ipam::address(cidr, start), end: ipam::address(cidr, end) };
    match gateway.filter(|&gateway| ipam::is_host(cidr, gateway)).map(ipam::number) {
        Some(gateway) => {
            let below = (gateway > first).then(|| range(first, gateway - 1));
            let above = (gateway < last).then(|| range(gateway + 1, last));
            below.into_iter().chain(above).collect()
        }
        None => vec![range(first, last)],
    }
}

/// `old` is the subnet before a change.
pub(super) fn check(
    settings: &Settings,
    subnet: &SubnetRow,
    old: Option<&SubnetRow>,
) -> Result<()> {
    check_prefix(subnet)?;
    check_gateway(subnet)?;
    check_counts(settings, subnet, old)?;
    check_options(subnet)?;
    check_ipv6_modes(subnet)?;
    check_pools(subnet)
}

/// Checks a new subnet against the others of its network.
pub(super) fn check_neighbours(new: &SubnetRow, others: &[SubnetRow]) -> Result<()> {
    if let Some(other) = others.iter().find(|other| ipam::overlap(*other.cidr, *new.cidr)) {
        return fail(format!("{} overlaps with another subnet, {}", new.cidr, other.cidr));
    }
    let mut same_family = others.iter().filter(|other| other.ip_version == new.ip_version);
    if same_family.any(|other| other.subnetpool_id != new.subnetpool_id) {
        let message = "A network's subnets of one IP version must come from one subnet pool.";
        return Err(Error::invalid("NetworkSubnetPoolAffinityError", message));
    }
    Ok(())
}

fn check_prefix(subnet: &SubnetRow) -> Result<()> {
    let cidr = *subnet.cidr;
    check_version(subnet, "cidr", cidr.addr())?;
    if cidr.prefix_len() == 0 {
        fail("a subnet's prefix length cannot be 0")
    } else if !subnet.enable_dhcp {
        Ok(())
    } else if cidr.prefix_len() > cidr.max_prefix_len() - 2 {
        fail(format!("{cidr} is too small for DHCP"))
    } else if cidr.addr().is_multicast() || cidr.addr().is_loopback() {
        fail(format!("DHCP cannot be enabled on {cidr}, a multicast or loopback prefix"))
    } else if cidr.addr() == Ipv4Addr::UNSPECIFIED {
        fail("DHCP cannot be enabled on a subnet that starts at 0.0.0.0")
    } else {
        Ok(())
    }
}

fn check_gateway(subnet: &SubnetRow) -> Result<()> {
    let Some(gateway) = subnet.gateway_ip.map(|gateway| *gateway) else { return Ok(()) };
    check_version(subnet, "gateway_ip", gateway)?;
    if gateway.is_ipv4() && [subnet.cidr.network(), subnet.cidr.broadcast()].contains(&gateway) {
        return fail(format!("gateway {gateway} is not valid on subnet {}", subnet.cidr));
    }
    Ok(())
}

/// A subnet from before a limit was lowered may keep as many as it has.
fn check_counts(settings: &Settings, subnet: &SubnetRow, old: Option<&SubnetRow>) -> Result<()> {
    let most = settings.max_dns_nameservers;
    if subnet.dns_nameservers.len() > most.max(old.map_or(0, |old| old.dns_nameservers.len())) {
        let message = format!("A subnet can have at most {most} DNS servers.");
        return Err(Error::invalid("DNSNameServersExhausted", message));
    }
    let most = settings.max_subnet_host_routes;
    if subnet.host_routes.len() > most.max(old.map_or(0, |old| old.host_routes.len())) {
        let message = format!("A subnet can have at most {most} host routes.");
        return Err(Error::invalid("HostRoutesExhausted", message));
    }
    Ok(())
}

fn check_options(subnet: &SubnetRow) -> Result<()> {
    for &server in subnet.dns_nameservers.iter() {
        check_version(subnet, "dns_nameserver", server)?;
    }
    for route in subnet.host_routes.iter() {
        check_version(subnet, "nexthop", route.nexthop)?;
        check_version(subnet, "destination", route.destination.addr())?;
    }
    Ok(())
}

fn check_ipv6_modes(subnet: &SubnetRow) -> Result<()> {
    match (subnet.ipv6_ra_mode, subnet.ipv6_address_mode) {
        (None, None) => Ok(()),
        _ if subnet.ip_version == 4 => fail("an IPv4 subnet cannot have IPv6 modes"),
        _ if !subnet.enable_dhcp => fail("ipv6_ra_mode and ipv6_address_mode need enable_dhcp"),
        (Some(ra), Some(address)) if ra != address => {
            fail(format!("ipv6_ra_mode {ra} differs from ipv6_address_mode {address}"))
        }
        _ if subnet.is_automatic() && subnet.cidr.prefix_len() != 64 => {
            fail(format!("addresses are derived from MACs only on a /64, not on {}", subnet.cidr))
        }
        _ => Ok(()),
    }
}

fn check_pools(subnet: &SubnetRow) -> Result<()> {
    let (cidr, mut pools) = (*subnet.cidr, subnet.allocation_pools.0.clone());
    pools.sort();
    for pool in &pools {
        let is_foreign = |end| ipam::version(end) != subnet.ip_version;
        if pool.start > pool.end || is_foreign(pool.start) || is_foreign(pool.end) {
            let message = format!("The allocation pool {pool} is not valid.");
            return Err(Error::invalid("InvalidAllocationPool", message));
        }
        if !ipam::is_host(cidr, pool.start) || !ipam::is_host(cidr, pool.end) {
            let message = format!("The allocation pool {pool} reaches beyond {cidr}.");
            return Err(Error::invalid("OutOfBoundsAllocationPool", message));
        }
    }
    if let Some([a, b]) = pools.array_windows().find(|[a, b]| b.start <= a.end) {
        let message = format!("The allocation pools {a} and {b} overlap.");
        return Err(Error::conflict("OverlappingAllocationPools", message));
    }
    if let Some(gateway) = subnet.gateway_ip
        && let Some(pool) = pools.iter().find(|pool| pool.contains(*gateway))
    {
        let message = format!("Gateway {gateway} lies in the allocation pool {pool}.");
        return Err(Error::conflict("GatewayConflictWithAllocationPools", message));
    }
    Ok(())
}

fn check_version(subnet: &SubnetRow, attribute: &str, address: IpAddr) -> Result<()> {
    if ipam::version(address) == subnet.ip_version {
        return Ok(());
    }
    fail(format!("{attribute} '{address}' does not match the ip_version {}", subnet.ip_version))
}

fn fail(cause: impl std::fmt::Display) -> Result<()> {
    Err(Error::invalid_input(cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_pools_leave_out_the_gateway() {
        for (cidr, gateway, expected) in [
            ("10.0.0.0/24", "10.0.0.1", "10.0.0.2-10.0.0.254"),
            ("10.0.0.0/24", "10.0.0.9", "10.0.0.1-10.0.0.8 10.0.0.10-10.0.0.254"),
            ("10.0.0.0/24", "10.0.0.254", "10.0.0.1-10.0.0.253"),
            ("10.0.0.0/24", "10.9.9.9", "10.0.0.1-10.0.0.254"),
            ("10.0.0.0/31", "", "10.0.0.0-10.0.0.1"),
            ("10.0.0.7/32", "", "10.0.0.7-10.0.0.7"),
            ("fd00::/112", "fd00::", "fd00::1-fd00::ffff"),
        ] {
            let pools = default_pools(cidr.parse().unwrap(), gateway.parse().ok());
            let pools: Vec<_> = pools.iter().map(IpRange::to_string).collect();
            assert_eq!(pools.join(" "), expected, "{cidr} with gateway {gateway}");
        }
    }
}
