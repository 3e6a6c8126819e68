//! Follows a packet from router to router in the pods, by the routes that they really have.

use std::net::IpAddr;

use serde::Deserialize;
use trefoil_store::table::Pod;
use trefoil_store::value::{HostRoute, JobKind, ResourceType};

use super::copies::difference;
use super::{Crossing, Keeper, Placed, Step, Walk};
use crate::finding::Check;
use crate::trace::bottom::{PodPort, Seen};
use crate::trace::path::{Exit, MAX_HOPS, exit, first_hop};
use crate::trace::top::{End, Nic, Router};

#[derive(Deserialize)]
struct PodSubnet {
    gateway_ip: Option<IpAddr>,
    host_routes: Vec<HostRoute>,
}

#[derive(Deserialize)]
struct PodRouter {
    id: String,
    admin_state_up: bool,
    routes: Vec<HostRoute>,
}

/// A packet that has left a port.
struct Sent<'a> {
    link: &'a Nic,
    pod: &'a Pod,
    /// `None` if it is on the link of its destination.
    next: Option<IpAddr>,
    /// Who has chosen that, and the job that answers for the choice.
    check: Check,
    keeper: Keeper<'a>,
}

impl<'a> Walk<'a> {
    /// Returns the links that the packet passes, as far as the pods have shown their routers.
    pub(super) fn route(&mut self, from: Placed<'a>, to: Placed<'a>) -> Step<Vec<Crossing<'a>>> {
        let mut crossings = Vec::new();
        let mut packet = self.leave(from, to.end)?;
        while let Some(Sent { link, pod: sender, next, check, keeper }) = packet {
            let Some(next) = next else {
                crossings.push(Crossing {
                    from: sender,
                    to: to.pod,
                    target: to.end.nic,
                    ip: to.end.ip,
                });
                break;
            };
            if crossings.len() == MAX_HOPS {
                let finding = format!("the pods' routes to {} form a loop", to.end.ip);
                return Err(self.drifted(&check, finding, keeper));
            }
            let Some((router, entry)) = self.top.router_at((link.network.id, next)) else {
                let finding = format!("sends it to {next}, which no router has");
                return Err(self.drifted(&check, finding, keeper));
            };
            let Some(pod) = &entry.pod else {
                let (check, finding) =
                    (Check::new("routers", router), format!("{next} is in no pod yet"));
                return Err(self.drifted(
                    &check,
                    finding,
                    Keeper::new(JobKind::Router, router.row.id, sender),
                ));
            };
            crossings.push(Crossing { from: sender, to: pod, target: entry, ip: next });
            packet = self.forward(router, (entry, next), pod, to.end)?;
        }
        Ok(crossings)
    }

    /// A server has its next hops from its own pod, whose gateway may be a local one.
    fn leave(&mut self, Placed { end, pod }: Placed<'a>, to: End) -> Step<Option<Sent<'a>>> {
        let check =
            Check::new("routers", format!("subnet {} in {}", end.subnet.cidr, pod.region_name));
        let keeper = Keeper::new(JobKind::Network, end.nic.network.id, pod);
        let mut next = None;
        if !end.subnet.cidr.contains(&to.ip) {
            let subnet = self.known::<PodSubnet>(ResourceType::Subnet, end.subnet.id, pod);
            let Some(PodSubnet { gateway_ip, host_routes }) = subnet else { return Ok(None) };
            next = first_hop(&host_routes, self.advertiser(end, pod).or(gateway_ip), to.ip);
            if next.is_none() {
                return Err(self.drifted(&check, "has no gateway", keeper));
            }
        }
        Ok(Some(Sent { link: end.nic, pod, next, check, keeper }))
    }

    /// Advertisements do not cross between pods, so a server takes the router in its own.
    fn advertiser(&self, end: End, pod: &Pod) -> Option<IpAddr> {
        end.subnet.ipv6_ra_mode?;
        let nics = self.top.routers.iter().flat_map(|router| &router.nics);
        let local = nics.filter(|nic| nic.port.pod_id == Some(pod.id));
        let mut addresses = local.flat_map(|nic| &nic.addresses);
        addresses.find(|(_, subnet)| subnet.id == end.subnet.id).map(|(ip, _)| *ip)
    }

    /// One router in one pod, which the packet enters by `entry`.
    fn forward(
        &mut self,
        router: &'a Router,
        (entry, entry_ip): (&Nic, IpAddr),
        pod: &'a Pod,
        to: End,
    ) -> Step<Option<Sent<'a>>> {
        let check = Check::new("routers", format!("{router} in {}", pod.region_name));
        let (keeper, part) =
            (Keeper::new(JobKind::Router, router.row.id, pod), router.part_with(entry));
        let copy = self.copy::<PodRouter>(&check, (ResourceType::Router, &part), keeper)?;
        let Some(copy) = copy else { return Ok(None) };
        if !copy.admin_state_up {
            return Err(self.drifted(&check, "is disabled in the pod", keeper));
        }
        self.interface(&check, (entry, entry_ip), &copy, pod, keeper)?;

        // By the ports that it should have, so that a missing one is named.
        let is_own = |nic: &&Nic| nic.port.pod_id == Some(pod.id) && router.part_with(nic) == part;
        let towards = |ip| {
            router.nics.iter().filter(is_own).filter_map(move |nic| Some((nic.reach(ip)?, nic)))
        };
        let (link, next) = match exit(towards(to.ip), &copy.routes, to.ip) {
            // A hub's stand-in has the prefix, but leads nowhere.
            Some(Exit::Attached(nic)) => {
                (Some(nic).filter(|it| it.network.id == to.nic.network.id), None)
            }
            Some(Exit::Via(next)) => (towards(next).next().map(|(_, nic)| nic), Some(next)),
            None => (None, None),
        };
        let target = next.unwrap_or(to.ip);
        let own =
            link.and_then(|link| link.addresses.iter().find(|(_, it)| it.cidr.contains(&target)));
        let Some((link, (own_ip, subnet))) = link.zip(own) else {
            return Err(self.drifted(
                &check,
                format!("has no route to {}", to.subnet.cidr),
                keeper,
            ));
        };
        self.interface(&check, (link, *own_ip), &copy, pod, keeper)?;
        self.add(check.ok(match next {
            Some(next) => format!("routes {} via {next}", to.ip),
            None => format!("reaches {} on {}", to.ip, subnet.cidr),
        }))?;
        Ok(Some(Sent { link, pod, next, check, keeper }))
    }

    fn interface(
        &mut self,
        check: &Check,
        (nic, ip): (&Nic, IpAddr),
        router: &PodRouter,
        pod: &Pod,
        keeper: Keeper,
    ) -> Step {
        let id = self.top.copy_of(ResourceType::Port, nic.port.id, pod.id);
        let flaw = match id.map(|id| self.bottom.get::<PodPort>(pod.id, id)) {
            Some(Seen::Unknown(why)) => return self.add(check.unchecked(why)),
            _ if !nic.port.admin_state_up => {
                let remedy = format!("Run `openstack port set --enable {}`.", nic.port.id);
                return self.add(check.failed(format!("its interface {ip} is disabled"), remedy));
            }
            Some(Seen::Present(port)) if port.device_id == router.id => {
                let Some(flaw) = difference(&port, &nic.port, ip) else { return Ok(()) };
                format!("its interface {ip} {flaw}")
            }
            _ => format!("lacks its interface {ip} on {}", nic.network_label()),
        };
        Err(self.drifted(check, flaw, keeper))
    }
}
