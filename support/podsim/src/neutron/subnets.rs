//! Subnets.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::addresses::{cidr, is_automatic, number, pools, spell, usable};
use super::service_ports::{DHCP_OWNER, METADATA_OWNER};
use super::{Kind, Neutron, authorize, bad_request, invalid_input};
use crate::http::{Error, Result};
use crate::keystone::Caller;
use crate::table::Row;

impl Neutron {
    pub(super) fn create_subnet(&mut self, mut row: Value, caller: &Caller) -> Result<()> {
        self.visible(Kind::Network, row.text("network_id"), caller)?;
        authorize(self.owns_network(&row, caller), "subnets")?;
        authorize(caller.is_admin() || row["segment_id"].is_null(), "segment_id")?;
        let Ok(net) = row.text("cidr").parse::<IpNet>().map(|net| net.trunc()) else {
            return Err(bad_request("a subnet needs a cidr"));
        };
        row["cidr"] = net.to_string().into();
        let siblings = self[Kind::Subnet].with("network_id", row.text("network_id"));
        if siblings.map(cidr).any(|other| other.contains(&net) || net.contains(&other)) {
            return Err(invalid_input(format!("{net} overlaps with another subnet")));
        }
        check_family(&row)?;
        if row.get("gateway_ip").is_none() {
            let first = number(net.network()) + u128::from(net.addr().is_ipv4());
            row["gateway_ip"] = spell(net, first).into();
        }
        if row.items("allocation_pools").is_empty() {
            row["allocation_pools"] = default_pools(&row);
        }
        self.save_subnet(row.clone())?;
        self.add_automatic_addresses(&row);
        Ok(())
    }

    pub(super) fn update_subnet(&mut self, row: Value) -> Result<()> {
        check_family(&row)?;
        let old = &self.find(Kind::Subnet, row.id())?["gateway_ip"];
        if (row["gateway_ip"].is_string() || !self.backend.is_zed())
            && row["gateway_ip"] != *old
            && self.interfaces_on(row.id()).any(|(_, ip)| ip == old)
        {
            let message = format!("Current gateway ip {old} is in use by a router.");
            return Err(Error::typed(409, "GatewayIpInUse", message));
        }
        self.save_subnet(row)
    }

    fn save_subnet(&mut self, mut row: Value) -> Result<()> {
        check_pools(&row)?;
        self.check_segment(&row)?;
        for (list, most, error) in [
            ("dns_nameservers", 5, "DNSNameServersExhausted"),
            ("host_routes", 20, "HostRoutesExhausted"),
        ] {
            if row.items(list).len() > most {
                return Err(Error::typed(
                    400,
                    error,
                    format!("A subnet has at most {most} {list}."),
                ));
            }
            row[list] = row.items(list).into();
        }
        let is_new = self[Kind::Subnet].get(row.id()).is_none();
        self[Kind::Subnet].put(row.clone());
        // An IPv6 subnet is left out until it is first updated.
        if !is_new || row["ip_version"] == 4 {
            self.address_metadata_port(&row);
        }
        self.follow_subnets(row.text("network_id"), None);
        self.address_dhcp_ports(row.text("network_id"));
        Ok(())
    }

    pub(super) fn release_subnet(&mut self, subnet: &Value) -> Result<()> {
        let is_on_it = |fixed_ip: &Value| fixed_ip["subnet_id"] == subnet.id();
        let is_in_the_way = |port: &Value| {
            port.items("fixed_ips").iter().any(is_on_it)
                && !matches!(port.text("device_owner"), METADATA_OWNER | DHCP_OWNER)
        };
        let is_routed = self.interfaces_on(subnet.id()).next().is_some();
        let has_no_other =
            |port: &Value| matches!(port.items("fixed_ips"), [only] if is_on_it(only));
        let ties_a_port = is_automatic(subnet)
            && subnet["segment_id"].is_string()
            && self[Kind::Port].iter().any(has_no_other);
        if is_routed
            || ties_a_port
            || !is_automatic(subnet) && self[Kind::Port].iter().any(is_in_the_way)
        {
            let message = format!("Ports have addresses on subnet {}.", subnet.id());
            return Err(Error::typed(409, "SubnetInUse", message));
        }
        for port in self[Kind::Port].iter_mut() {
            let others = port.items("fixed_ips").iter().filter(|fixed_ip| !is_on_it(fixed_ip));
            port["fixed_ips"] = others.cloned().collect();
        }
        for port in self[Kind::Port].clone().with("device_owner", DHCP_OWNER) {
            if port.items("fixed_ips").is_empty() {
                self[Kind::Port].remove(port.id());
            }
        }
        self.follow_subnets(subnet.text("network_id"), Some(subnet));
        Ok(())
    }
}

fn check_family(subnet: &Value) -> Result<()> {
    let net = cidr(subnet);
    let (is_v4, has_dhcp) = (net.addr().is_ipv4(), subnet["enable_dhcp"] == true);
    let (ra, addressing) = (&subnet["ipv6_ra_mode"], &subnet["ipv6_address_mode"]);
    let has_mode = !ra.is_null() || !addressing.is_null();
    let flaw = if is_v4 != (subnet["ip_version"] == 4) {
        "the cidr does not match the ip_version"
    } else if gateway(subnet).is_some_and(|gateway| gateway.is_ipv4() != is_v4) {
        "the gateway does not match the ip_version"
    } else if has_dhcp && net.max_prefix_len() - net.prefix_len() < 2 {
        "the prefix is too long for DHCP"
    } else if has_mode && (is_v4 || !has_dhcp) {
        "IPv6 modes need IPv6 and DHCP"
    } else if !ra.is_null() && !addressing.is_null() && ra != addressing {
        "the IPv6 modes differ"
    } else if is_automatic(subnet) && net.prefix_len() != 64 {
        "automatic addresses need a /64"
    } else {
        return Ok(());
    };
    Err(invalid_input(flaw))
}

fn check_pools(subnet: &Value) -> Result<()> {
    let (pools, usable) = (pools(subnet), usable(cidr(subnet)));
    for (at, pool) in pools.iter().enumerate() {
        let (status, error) = if pool.is_empty() {
            (400, "InvalidAllocationPool")
        } else if !usable.contains(pool.start()) || !usable.contains(pool.end()) {
            (400, "OutOfBoundsAllocationPool")
        } else if pools[..at].iter().any(|it| it.start() <= pool.end() && pool.start() <= it.end())
        {
            (409, "OverlappingAllocationPools")
        } else if gateway(subnet).is_some_and(|gateway| pool.contains(&number(gateway))) {
            (409, "GatewayConflictWithAllocationPools")
        } else {
            continue;
        };
        let message = format!("Allocation pool {} is not valid.", subnet["allocation_pools"][at]);
        return Err(Error::typed(status, error, message));
    }
    Ok(())
}

/// Every usable address but the gateway's.
fn default_pools(subnet: &Value) -> Value {
    let net = cidr(subnet);
    let (first, last) = usable(net).into_inner();
    let ranges = match gateway(subnet).map(number).filter(|it| (first..=last).contains(it)) {
        Some(gateway) => {
            vec![(first, gateway.saturating_sub(1)), (gateway.saturating_add(1), last)]
        }
        None => vec![(first, last)],
    };
    let ranges = ranges.into_iter().filter(|(start, end)| start <= end);
    ranges.map(|(start, end)| json!({"start": spell(net, start), "end": spell(net, end)})).collect()
}

fn gateway(subnet: &Value) -> Option<IpAddr> {
    subnet.text("gateway_ip").parse().ok()
}
