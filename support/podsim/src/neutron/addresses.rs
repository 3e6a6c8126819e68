//! Giving ports their IP addresses.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::interfaces::is_interface;
use super::service_ports::METADATA_OWNER;
use super::{Kind, Neutron, invalid_input};
use crate::http::{Error, Result};
use crate::table::Row;

impl Neutron {
    /// The `fixed_ips` of a port that asks for `wanted`, or leaves the choice to Neutron.
    pub(super) fn allocate(&self, port: &Value, wanted: Option<&[Value]>) -> Result<Value> {
        let subnets = self.usable_subnets(port, wanted)?;
        let mut taken = self.taken(port);
        let mut granted = Vec::new();
        for request in wanted.unwrap_or_default() {
            let fixed_ip = self.grant(port, request, &subnets, &taken)?;
            taken.push(Cow::Owned(fixed_ip.clone()));
            granted.push(fixed_ip);
        }
        for version in [4, 6].into_iter().filter(|_| wanted.is_none()) {
            let mut family = subnets
                .iter()
                .filter(|it| it["ip_version"] == version && !is_automatic(it))
                .peekable();
            if family.peek().is_some() {
                let free = family.find_map(|subnet| first_free(subnet, &taken));
                granted.push(free.ok_or_else(|| exhausted(port))?);
            }
        }
        // Whatever a port asks for, it has the automatic addresses, unless it is for a router.
        for subnet in subnets.iter().filter(|subnet| is_automatic(subnet) && !is_interface(port)) {
            granted.retain(|fixed_ip| fixed_ip["subnet_id"] != subnet.id());
            granted.push(eui64(subnet, port));
        }
        granted.sort_by(|left, right| left.text("ip_address").cmp(right.text("ip_address")));
        Ok(granted.into())
    }

    fn grant(
        &self,
        port: &Value,
        request: &Value,
        subnets: &[&Value],
        taken: &[Cow<Value>],
    ) -> Result<Value> {
        let address = request.text("ip_address").parse::<IpAddr>().ok();
        let holds = |subnet: &Value| {
            address.is_some_and(|it| {
                let net = cidr(subnet);
                let is_anycast = it.is_ipv6() && it == net.network();
                net.contains(&it) && usable(net).contains(&number(it))
                    || is_anycast && is_interface(port)
            })
        };
        let subnet = match request["subnet_id"].as_str() {
            Some(id) => self.find(Kind::Subnet, id)?,
            None => subnets.iter().find(|subnet| holds(subnet)).ok_or_else(|| {
                let message =
                    format!("{} is on none of the network's subnets.", request["ip_address"]);
                Error::typed(400, "InvalidIpForNetwork", message)
            })?,
        };
        if !subnets.contains(&subnet) {
            return Err(invalid_input(format!(
                "subnet {} is on another network or segment",
                subnet.id()
            )));
        }
        let Some(address) = address else {
            return match is_automatic(subnet) {
                true => Ok(eui64(subnet, port)),
                false => first_free(subnet, taken).ok_or_else(|| exhausted(port)),
            };
        };
        let fixed_ip = json!({"subnet_id": subnet.id(), "ip_address": address.to_string()});
        let held = self[Kind::Port].get(port.id()).map_or(&[][..], |old| old.items("fixed_ips"));
        let is_derived = is_automatic(subnet) && !is_interface(port) && !held.contains(&fixed_ip);
        // A current pod lets a port name what it derives, and then gives that a second time.
        let is_repeated = is_derived && !self.backend.is_zed() && fixed_ip == eui64(subnet, port);
        if is_derived && !is_repeated {
            let message =
                format!("{address} cannot be assigned: the subnet's addresses are automatic.");
            Err(Error::typed(400, "AllocationOnAutoAddressSubnet", message))
        } else if !holds(subnet) {
            let message =
                format!("IP address {address} is not a valid IP for the specified subnet.");
            Err(Error::typed(400, "InvalidIpForSubnet", message))
        } else if is_repeated || taken.contains(&Cow::Borrowed(&fixed_ip)) {
            let message =
                format!("IP address {address} already allocated in subnet {}", subnet.id());
            Err(Error::typed(409, "IpAddressAlreadyAllocated", message))
        } else {
            Ok(fixed_ip)
        }
    }

    pub(crate) fn multiply_port(&mut self, id: &str, count: usize) {
        let mut port = self.find(Kind::Port, id).expect("no such port").clone();
        let first: IpAddr =
            port["fixed_ips"][0].text("ip_address").parse().expect("it has an address");
        for next in 1..=count {
            let [.., a, b, c] = next.to_be_bytes();
            port["id"] = crate::table::new_id().into();
            port["mac_address"] = format!("fa:16:3f:{a:02x}:{b:02x}:{c:02x}").into();
            port["fixed_ips"][0]["ip_address"] =
                spell(first.into(), number(first) + next as u128).into();
            self[Kind::Port].put(port.clone());
        }
    }

    pub(super) fn subnets_of(&self, port: &Value) -> impl Iterator<Item = &Value> {
        port.items("fixed_ips").iter().filter_map(|it| self[Kind::Subnet].get(it.text("subnet_id")))
    }

    /// The addresses of the other ports on this port's network.
    fn taken(&self, port: &Value) -> Vec<Cow<'_, Value>> {
        let ports = self[Kind::Port].with("network_id", port.text("network_id"));
        let id = port.id();
        let others = ports.filter(|other| other.id() != id);
        others.flat_map(|other| other.items("fixed_ips")).map(Cow::Borrowed).collect()
    }

    /// OVN serves metadata from one address of each subnet that has DHCP.
    pub(super) fn address_metadata_port(&mut self, subnet: &Value) {
        let mut ports = self[Kind::Port].with("network_id", subnet.text("network_id"));
        let port = ports.find(|port| port["device_owner"] == METADATA_OWNER).cloned();
        drop(ports);
        let Some(port) = port.filter(|_| !is_automatic(subnet)) else { return };
        let fixed_ips = port.items("fixed_ips").iter().cloned();
        let (own, mut others): (Vec<_>, _) =
            fixed_ips.partition(|it| it["subnet_id"] == subnet.id());
        if subnet["enable_dhcp"] == true {
            others
                .extend(own.into_iter().next().or_else(|| first_free(subnet, &self.taken(&port))));
        }
        self.amend(Kind::Port, port.id(), &json!({"fixed_ips": others}));
    }

    /// A new SLAAC subnet reaches the ports that exist already.
    pub(super) fn add_automatic_addresses(&mut self, subnet: &Value) {
        let gets_one = |port: &&Value| {
            let usable =
                self.usable_subnets(port, Some(port.items("fixed_ips"))).unwrap_or_default();
            is_automatic(subnet)
                && !is_interface(port)
                && port.items("fixed_ips").iter().all(|it| it["subnet_id"] != subnet.id())
                && usable.iter().any(|it| it.id() == subnet.id())
        };
        let ports = self[Kind::Port].with("network_id", subnet.text("network_id")).filter(gets_one);
        let ids: Vec<_> = ports.map(|port| port.id().to_owned()).collect();
        for id in ids {
            if let Some(port) = self[Kind::Port].get_mut(&id) {
                let address = eui64(subnet, port);
                port.append("fixed_ips", address);
            }
        }
    }
}

fn exhausted(port: &Value) -> Error {
    let message = format!("No more IP addresses available on network {}.", port.text("network_id"));
    Error::typed(409, "IpAddressGenerationFailure", message)
}

fn first_free(subnet: &Value, taken: &[Cow<Value>]) -> Option<Value> {
    let net = cidr(subnet);
    let candidates = pools(subnet).into_iter().flatten();
    let mut candidates =
        candidates.map(|it| json!({"subnet_id": subnet.id(), "ip_address": spell(net, it)}));
    candidates.find(|candidate| !taken.contains(&Cow::Borrowed(candidate)))
}

fn eui64(subnet: &Value, port: &Value) -> Value {
    let mac =
        u128::from_str_radix(&port.text("mac_address").replace(':', ""), 16).unwrap_or_default();
    let interface = ((mac >> 24) << 40 | 0xfffe << 24 | mac & 0xff_ffff) ^ 1 << 57;
    let net = cidr(subnet);
    json!({"subnet_id": subnet.id(), "ip_address": spell(net, number(net.network()) | interface)})
}

pub(super) fn ipv4_addresses(port: &Value) -> impl Iterator<Item = &Value> {
    port.items("fixed_ips").iter().filter(|fixed_ip| !fixed_ip.text("ip_address").contains(':'))
}

/// Whether addresses follow from MACs.
pub(super) fn is_automatic(subnet: &Value) -> bool {
    let modes = [subnet.text("ipv6_address_mode"), subnet.text("ipv6_ra_mode")];
    modes.iter().any(|mode| matches!(*mode, "slaac" | "dhcpv6-stateless"))
}

pub(super) fn cidr(subnet: &Value) -> IpNet {
    subnet.text("cidr").parse().expect("a subnet's cidr is checked first")
}

pub(super) fn pools(subnet: &Value) -> Vec<RangeInclusive<u128>> {
    let bound = |pool: &Value, field| pool.text(field).parse().map_or(0, number);
    let pools = subnet.items("allocation_pools").iter();
    pools.map(|pool| bound(pool, "start")..=bound(pool, "end")).collect()
}

/// The addresses that ports may have.
pub(super) fn usable(net: IpNet) -> RangeInclusive<u128> {
    let (first, last) = (number(net.network()), number(net.broadcast()));
    match net {
        _ if last - first < 2 => first..=last,
        IpNet::V4(_) => first + 1..=last - 1,
        IpNet::V6(_) => first + 1..=last,
    }
}

pub(super) fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// The address with this number, in the family of `net`.
pub(super) fn spell(net: IpNet, number: u128) -> String {
    match net {
        IpNet::V4(_) => Ipv4Addr::from_bits(number as u32).to_string(),
        IpNet::V6(_) => Ipv6Addr::from_bits(number).to_string(),
    }
}
