//! Where a server's interfaces on routed networks can be, and who chooses their addresses.
//!
//! A pod's Nova keeps a port with an address on that address's segment, but counts no addresses. So
//! the host is left to it only while every segment that it might choose has room. Otherwise the
//! top *pins* a segment by giving the port an address there.

use std::collections::BTreeSet;

use trefoil_store::table::compute::GroupPolicy;
use trefoil_store::value::{IpAllocation, NetworkId, PodId, SegmentId};

use super::Nic;
use crate::network::port::Choice;
use crate::network::supply::{Supply, supplies};
use crate::network::view::{Network, Port};
use crate::network::{ipam, lookup};
use crate::{Operation, Result};

/// An open claim counts against all of a pod's segments, though it will use one. The last few
/// addresses are pinned instead, so that a burst of boots can have every one of them.
const SPARE: i64 = 4;

/// What is known of a server's host before its pod has chosen one.
#[derive(Clone, Debug, Default)]
pub(crate) struct HostLimits {
    pub(crate) only: Option<String>,
    pub(crate) except: BTreeSet<String>,
    /// That of the server's group.
    pub(crate) policy: Option<GroupPolicy>,
}

impl HostLimits {
    /// Takes into account a member of the group that is on `host`.
    pub(crate) fn add_member(&mut self, host: String) {
        match self.policy {
            Some(GroupPolicy::Affinity) => _ = self.only.get_or_insert(host),
            Some(GroupPolicy::AntiAffinity) => _ = self.except.insert(host),
            _ => {}
        }
    }
}

/// The routed networks of one server, as they are now.
#[derive(Clone)]
pub(crate) struct Options {
    /// One for each interface; `None` unless its network is routed.
    needs: Vec<Option<(NetworkId, Need)>>,
    supplies: Vec<Supply>,
    limits: HostLimits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Need {
    /// It has an address, or names one.
    Segment(SegmentId),
    Address,
    /// It wants no address, and any segment will do.
    Link,
}

/// For each interface that needs an address, the index of the supply that it comes from.
type Picks = Vec<Option<usize>>;

impl Options {
    /// It holds until the transaction ends.
    pub(crate) async fn read(op: &Operation, nics: &[Nic], limits: HostLimits) -> Result<Self> {
        let mut options = Self { needs: Vec::new(), supplies: Vec::new(), limits };
        for &nic in nics {
            let (network, address, wants_one) = match nic {
                Nic::Network { id, fixed_ip } => (op.lock::<Network>(id).await?, fixed_ip, true),
                Nic::Port(id) => {
                    let port = op.lock::<Port>(id).await?;
                    let address = ipam::of_port(op.db(), id).await?.first().map(|ip| *ip.address);
                    let is_deferred = port.ip_allocation == IpAllocation::Deferred;
                    (lookup::network(op.db(), port.network_id).await?, address, is_deferred)
                }
            };
            if options.of_network(network.id).next().is_none() {
                options.supplies.extend(supplies(op.db(), &network).await?);
            }
            let need = match address {
                // Making the port will refuse an address that is on no subnet.
                Some(ip) => (options.of_network(network.id))
                    .find(|supply| supply.subnets.iter().any(|subnet| subnet.cidr.contains(&ip)))
                    .map_or(Need::Link, |supply| Need::Segment(supply.segment)),
                None if wants_one => Need::Address,
                None => Need::Link,
            };
            let is_routed = options.of_network(network.id).next().is_some();
            options.needs.push(is_routed.then_some((network.id, need)));
        }
        Ok(options)
    }

    pub(crate) fn is_routed(&self) -> bool {
        !self.supplies.is_empty()
    }

    /// How many such servers the pod has addresses for, counting no further than `most`.
    pub(crate) fn capacity(&self, pod: PodId, most: i64) -> i64 {
        if !self.is_routed() {
            return most;
        }
        let (mut left, mut rooms) = (self.clone(), self.rooms());
        let mut take =
            || left.take_best(pod, &mut rooms).map(|(host, _)| left.limits.add_member(host));
        (0..most).take_while(|_| take().is_some()).count() as i64
    }

    /// Why the pod cannot take `count` such servers, in words for tenants.
    pub(crate) fn obstacle(&self, pod: PodId, count: i64) -> Option<String> {
        if self.capacity(pod, count) == count {
            return None;
        }
        let own = self.needs.iter().flatten().find_map(|&(network, need)| {
            let in_pod = self.of_network(network).filter(|it| it.pod == pod && it.meets(need));
            let in_pod: Vec<_> = in_pod.collect();
            let reached =
                in_pod.iter().filter(|it| it.compute_hosts.iter().any(|h| self.allows(h)));
            let room = reached.map(|supply| supply.room.max(0)).reduce(i64::saturating_add);
            let segment = match need {
                Need::Segment(_) => format!("the segment of the address on network {network}"),
                _ => format!("a segment of network {network}"),
            };
            match (room, need) {
                (None, Need::Segment(_)) if in_pod.is_empty() => {
                    Some(format!("{segment} is in another pod"))
                }
                (None, _) if in_pod.is_empty() => {
                    Some(format!("network {network} has no subnet in the pod"))
                }
                (None, _) if self.limits.only.is_some() => {
                    Some(format!("the server's host does not reach {segment}"))
                }
                (None, _) => Some(format!("no host for the server reaches {segment}")),
                (Some(0), Need::Address) => {
                    Some(format!("network {network} has no free addresses"))
                }
                (Some(room), Need::Address) if room < count => {
                    Some(format!("network {network} has free addresses for only {room}"))
                }
                _ => None,
            }
        });
        let apart = "no host reaches a fitting segment, with free addresses, for every interface";
        Some(own.unwrap_or_else(|| apart.into()))
    }

    /// A choice for each interface of the next of `remaining` servers. `None` if it does not fit.
    /// If it is pinned, `limits` become those of the server after it.
    pub(crate) fn choose(
        &self,
        pod: PodId,
        remaining: i64,
        limits: &mut HostLimits,
    ) -> Option<Vec<Option<Choice>>> {
        if !self.is_routed() {
            return Some(vec![None; self.needs.len()]);
        }
        let choice = |pick: Option<usize>| {
            let supply = &self.supplies[pick?];
            Some(match self.may_leave_to_pod(supply.network, pod, remaining) {
                true => Choice::LeaveToPod,
                false => Choice::Pin(supply.segment),
            })
        };
        let (host, picks) = self.take_best(pod, &mut self.rooms())?;
        let choices: Vec<_> = picks.into_iter().map(choice).collect();
        if choices.iter().any(|choice| matches!(choice, Some(Choice::Pin(_)))) {
            limits.add_member(host);
        }
        Some(choices)
    }

    fn may_leave_to_pod(&self, network: NetworkId, pod: PodId, servers: i64) -> bool {
        let wanted = Some((network, Need::Address));
        let ports = servers * self.needs.iter().filter(|&&need| need == wanted).count() as i64;
        let mut usable =
            self.of_network(network).filter(|it| it.pod == pod && !it.compute_hosts.is_empty());
        // Where a host has several segments, its pod knows no better than the top which has room.
        let mut seen = BTreeSet::new();
        self.limits.only.is_none()
            && usable.all(|supply| {
                supply.room >= ports + SPARE && supply.hosts.iter().all(|host| seen.insert(host))
            })
    }

    /// Fits a server onto the living host that leaves the most room, and takes that out of `rooms`.
    fn take_best(&self, pod: PodId, rooms: &mut Vec<i64>) -> Option<(String, Picks)> {
        let in_pod = self.supplies.iter().filter(|supply| supply.pod == pod);
        let hosts: BTreeSet<_> = in_pod.flat_map(|supply| &supply.compute_hosts).collect();
        let hosts = hosts.into_iter().rev().filter(|host| self.allows(host));
        let fits = hosts.filter_map(|host| Some((host, self.fit(pod, host, rooms.clone())?)));
        // A host may be back by now, so one that was down is still the last resort.
        let (host, (picks, left)) = fits.max_by_key(|(host, (picks, left))| {
            let is_up = self.supplies.iter().all(|supply| !supply.down_hosts.contains(*host));
            (is_up, picks.iter().flatten().map(|&at| left[at]).min())
        })?;
        *rooms = left;
        Some((host.clone(), picks))
    }

    fn fit(&self, pod: PodId, host: &str, mut rooms: Vec<i64>) -> Option<(Picks, Vec<i64>)> {
        let mut picks = vec![None; self.needs.len()];
        for (pick, need) in picks.iter_mut().zip(&self.needs) {
            let Some((network, need)) = *need else { continue };
            let reached = (0..self.supplies.len()).rev().filter(|&at| {
                let supply = &self.supplies[at];
                (supply.network, supply.pod) == (network, pod)
                    && supply.compute_hosts.contains(host)
                    && supply.meets(need)
            });
            let roomiest = reached.max_by_key(|&at| rooms[at])?;
            if need == Need::Address {
                rooms[roomiest] = Some(rooms[roomiest] - 1).filter(|&left| left >= 0)?;
                *pick = Some(roomiest);
            }
        }
        Some((picks, rooms))
    }

    fn of_network(&self, network: NetworkId) -> impl Iterator<Item = &Supply> {
        self.supplies.iter().filter(move |supply| supply.network == network)
    }

    fn rooms(&self) -> Vec<i64> {
        self.supplies.iter().map(|supply| supply.room).collect()
    }

    fn allows(&self, host: &str) -> bool {
        let HostLimits { only, except, .. } = &self.limits;
        only.as_ref().is_none_or(|only| only == host) && !except.contains(host)
    }
}

impl Supply {
    fn meets(&self, need: Need) -> bool {
        !matches!(need, Need::Segment(segment) if segment != self.segment)
    }
}
