//! What makes a subnet valid, and its defaults.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use trefoil_store::table::SubnetRow;

use crate::network::ipam;
use crate::{Error, Result, Settings};

/// For IPv6 it is the subnet's own address, which routers answer to (RFC 4291), except that
/// Neutron takes the next one when a subnet pool has chosen the prefix.
pub(super) fn default_gateway(cidr: IpNet, is_from_pool: bool) -> IpAddr {
    let offset = u128::from(cidr.addr().is_ipv4() || is_from_pool);
    ipam::address(cidr, ipam::number(cidr.network()).saturating_add(offset))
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
