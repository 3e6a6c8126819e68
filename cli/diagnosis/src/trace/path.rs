//! The way from one address to another in the tenant's own topology, which knows no pods.

use std::net::IpAddr;

use trefoil_plugin::{Error, Result};
use trefoil_store::value::HostRoute;

use super::top::{End, Nic, Party, Router, Top};
use crate::Finding;
use crate::finding::Check;

/// More routers in a row than this are a loop.
pub(super) const MAX_HOPS: usize = 16;

pub(super) enum Path<'a> {
    SameSubnet,
    Through(Vec<&'a Router>),
    /// It passes something that trefoil cannot see into, which the text names.
    Outside(String),
    Missing {
        finding: String,
        remedy: String,
    },
}

/// Where a router sends a packet.
#[derive(Debug, PartialEq)]
pub(super) enum Exit<T> {
    Attached(T),
    Via(IpAddr),
}

/// Of the parties' addresses, the two with the most direct way. The finding says why there are none.
pub(super) fn choose_ends(top: &Top, version: Option<u8>) -> Result<Result<[End<'_>; 2], Finding>> {
    if version.is_some_and(|version| version != 4 && version != 6) {
        return Err(Error::invalid_input("the IP version is 4 or 6"));
    }
    let (sources, targets) = (ends(&top.from, version), ends(&top.to, version));
    let kind = version.map_or("address".into(), |version| format!("IPv{version} address"));
    for (party, ends) in [(&top.from, &sources), (&top.to, &targets)] {
        let check = Check::new("intent", &party.label);
        if party.nics.is_empty() {
            return Ok(Err(check.failed("has no port", "Run `openstack server add network`.")));
        }
        if ends.is_empty() {
            let remedy = "Give its port one, with `openstack port set --fixed-ip subnet=SUBNET`.";
            return Ok(Err(check.failed(format!("has no {kind}"), remedy)));
        }
    }
    let pairs = sources.iter().flat_map(|&from| targets.iter().map(move |&to| [from, to]));
    let pairs = pairs.filter(|[from, to]| from.nic.port.id != to.nic.port.id);
    if pairs.clone().next().is_none() {
        return Err(Error::invalid_input("both ends are the same port"));
    }
    let distance = |&[from, to]: &[End; 2]| match find(top, from, to) {
        Path::SameSubnet => 0,
        Path::Through(_) => 1,
        Path::Outside(_) => 2,
        Path::Missing { .. } => 3,
    };
    let pairs = pairs.filter(|[from, to]| from.ip.is_ipv4() == to.ip.is_ipv4());
    Ok(pairs.min_by_key(|pair| (distance(pair), pair[0].ip.is_ipv6())).ok_or_else(|| {
        Check::new("intent", &top.from.label).failed(
            format!("has no IP version in common with {}", top.to.label),
            "Give one of them an address of the other's version.",
        )
    }))
}

pub(super) fn find<'a>(top: &'a Top, from: End, to: End) -> Path<'a> {
    let missing = |finding: String, remedy: String| Path::Missing { finding, remedy };
    let arrives = |nic: &Nic, path| match nic.network.id == to.nic.network.id {
        true => path,
        false => missing(
            format!(
                "{} is looked for on {}, which has the same prefix",
                to.ip,
                nic.network_label()
            ),
            "Subnets that overlap cannot reach each other. Renumber one.".into(),
        ),
    };
    let End { subnet, .. } = from;
    if subnet.cidr.contains(&to.ip) {
        return arrives(from.nic, Path::SameSubnet);
    }
    let Some(first) = first_hop(&subnet.host_routes, subnet.gateway_ip.map(|ip| *ip), to.ip) else {
        let remedy = format!("Run `openstack subnet set --gateway ADDRESS {}`.", subnet.id);
        return missing(format!("subnet {} has no gateway", subnet.cidr), remedy);
    };

    let (mut link, mut next, mut routers) = (from.nic, first, Vec::new());
    while routers.len() < MAX_HOPS {
        let Some((router, _)) = top.router_at((link.network.id, next)) else {
            let is_physical = link.addresses.iter().any(|(_, it)| it.segment_id.is_some());
            let is_held = top.other_hops.contains(&(link.network.id, next));
            if is_physical || link.network.external || is_held {
                return Path::Outside(format!("the next hop {next} is none of trefoil's routers"));
            }
            let finding = format!("no router has the next hop {next} on {}", link.network_label());
            let remedy = match routers.last() {
                None => format!("Run `openstack router add subnet ROUTER {}`.", subnet.id),
                Some(router) => format!("Correct the routes of {router}."),
            };
            return missing(finding, remedy);
        };
        let id = router.row.id;
        if !router.row.admin_state_up {
            let remedy = format!("Run `openstack router set --enable {id}`.");
            return missing(format!("{router} is disabled"), remedy);
        }
        routers.push(router);
        let attached = router.interfaces().filter_map(|nic| Some((nic.reach(to.ip)?, nic)));
        let outside = || Path::Outside(format!("{router} sends it to its external network"));
        match exit(attached, &router.row.routes, to.ip) {
            Some(Exit::Attached(nic)) => return arrives(nic, Path::Through(routers)),
            Some(Exit::Via(hop)) => match router.interfaces().find(|it| it.reach(hop).is_some()) {
                Some(nic) => (link, next) = (nic, hop),
                None => return outside(),
            },
            None if router.row.gateway_port_id.is_some() && to.nic.network.external => {
                return outside();
            }
            None => {
                return missing(
                    format!("{router} has no interface on {}, and no route to it", to.subnet.cidr),
                    format!("Run `openstack router add subnet {id} {}`.", to.subnet.id),
                );
            }
        }
    }
    missing(format!("the routes to {} form a loop", to.ip), "Correct the routers' routes.".into())
}

/// Where a server sends what is not for its own subnet.
pub(super) fn first_hop(
    routes: &[HostRoute],
    gateway: Option<IpAddr>,
    to: IpAddr,
) -> Option<IpAddr> {
    best(routes, to).map(|route| route.nexthop).or(gateway)
}

/// `attached` has the ports on whose link `to` is, each with the length of that prefix. A route wins
/// only if it is longer.
pub(super) fn exit<T>(
    attached: impl Iterator<Item = (u8, T)>,
    routes: &[HostRoute],
    to: IpAddr,
) -> Option<Exit<T>> {
    let attached = attached.max_by_key(|(length, _)| *length);
    let shortest = attached.as_ref().map(|(length, _)| *length);
    match best(routes, to).filter(|route| Some(route.destination.prefix_len()) > shortest) {
        Some(route) => Some(Exit::Via(route.nexthop)),
        None => attached.map(|(_, port)| Exit::Attached(port)),
    }
}

fn best(routes: &[HostRoute], to: IpAddr) -> Option<&HostRoute> {
    let fitting = routes.iter().filter(|route| route.destination.contains(&to));
    fitting.max_by_key(|route| route.destination.prefix_len())
}

fn ends(party: &Party, version: Option<u8>) -> Vec<End<'_>> {
    let label = party.label.as_str();
    let all = party.nics.iter().flat_map(|nic| {
        nic.addresses.iter().map(move |(ip, subnet)| End { label, nic, ip: *ip, subnet })
    });
    all.filter(|end| version.is_none_or(|version| end.ip.is_ipv4() == (version == 4))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_wins_and_an_attached_subnet_wins_a_tie() {
        let [to, near, far] = ["10.0.0.5", "10.9.0.1", "10.9.0.2"].map(|ip| ip.parse().unwrap());
        let route = |to: &str, nexthop| HostRoute { destination: to.parse().unwrap(), nexthop };
        for (attached, routes, wanted) in [
            (None, vec![], None),
            (None, vec![route("10.1.0.0/16", far), route("::/0", far)], None),
            (None, vec![route("10.0.0.0/8", near), route("0.0.0.0/0", far)], Some(Exit::Via(near))),
            (Some(24), vec![route("10.0.0.0/24", far)], Some(Exit::Attached(()))),
            (Some(24), vec![route("10.0.0.0/25", far)], Some(Exit::Via(far))),
        ] {
            let attached = attached.into_iter().map(|length| (length, ()));
            assert_eq!(exit(attached, &routes, to), wanted, "{routes:?}");
        }
    }
}
