//! Whether security groups let the packet out of one port and into the other. Its answer needs
//! rules only of groups that are stateless.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;
use trefoil_store::value::{Direction, GroupId, JobKind, ResourceType};
use trefoil_xjob::SeenRule;

use super::{Keeper, Placed, Step, Walk};
use crate::Finding;
use crate::finding::{Check, listed, resync};
use crate::trace::bottom::{PodPort, Seen};
use crate::trace::flow::{Flow, Peer, as_in_a_pod, ethertype};
use crate::trace::top::Nic;

#[derive(Deserialize)]
struct PodGroup {
    security_group_rules: Vec<SeenRule>,
}

#[derive(Deserialize)]
struct PodAddressGroup {
    addresses: BTreeSet<IpNet>,
}

/// What one port's groups are asked.
struct Passage<'a> {
    flow: Flow,
    direction: Direction,
    own: Placed<'a>,
    other: Placed<'a>,
    own_copy: Option<&'a PodPort>,
    other_copy: Option<&'a PodPort>,
}

impl Walk<'_> {
    pub(super) fn groups(&mut self, ends: [Placed; 2], copies: [Option<&PodPort>; 2]) -> Step {
        let is_stateless = |nic: &Nic| {
            self.top.groups.iter().any(|it| !it.row.stateful && nic.groups.contains(&it.row.id))
        };
        let there = [(Direction::Egress, 0), (Direction::Ingress, 1)].map(|it| (self.flow, it));
        let back = [(Direction::Egress, 1), (Direction::Ingress, 0)].into_iter();
        let back = back.filter(|&(_, own)| is_stateless(ends[own].end.nic));
        let back = Vec::from_iter(back.map(|it| (self.flow.answer(), it)));
        for (flow, (direction, own)) in there.into_iter().chain(back) {
            let (own_copy, other_copy) = (copies[own], copies[1 - own]);
            let (own, other) = (ends[own], ends[1 - own]);
            self.add(self.passage(&Passage { flow, direction, own, other, own_copy, other_copy }))?;
        }
        Ok(())
    }

    fn passage(&self, passage: &Passage) -> Finding {
        let Passage { direction, own: Placed { end, pod }, .. } = *passage;
        let check = Check::new("groups", format!("{direction} of {}", end.label));
        let region = &pod.region_name;
        match (self.top_admits(passage), self.pod_admits(passage)) {
            (Some((_, why)), Ok(true)) => check.ok(format!("{why}, and {region} agrees")),
            (Some((_, why)), Err(cause)) => check.unchecked(format!("{why}, but: {cause}")),
            (Some((group, why)), Ok(false)) => {
                let in_pod = |group| self.top.copy_of(ResourceType::SecurityGroup, group, pod.id);
                let is_member = |id: &str| {
                    passage
                        .own_copy
                        .is_some_and(|it| it.security_groups.iter().any(|own| own == id))
                };
                let (flaw, keeper) = match group.filter(|&it| in_pod(it).is_none_or(is_member)) {
                    Some(group) => {
                        ("lacks the rule", Keeper::new(JobKind::SecurityGroup, group, pod))
                    }
                    None => (
                        "has the port in other groups",
                        Keeper::new(JobKind::Port, end.nic.port.id, pod),
                    ),
                };
                self.blamed(
                    check.failed(format!("{why}, but {region} {flaw}"), resync(region)),
                    keeper,
                )
            }
            (None, Ok(true)) => check.warning(
                format!("no rule admits it at the top, but {region} does until it has caught up"),
                self.rule_to_add(passage),
            ),
            (None, Ok(false) | Err(_)) => {
                let own = self.top.groups.iter().filter(|it| end.nic.groups.contains(&it.row.id));
                let finding = match listed(own.map(|group| &group.row.name)) {
                    _ if end.nic.groups.is_empty() => "the port is in no security group".into(),
                    names => {
                        let word = if direction == Direction::Egress { "to" } else { "from" };
                        format!(
                            "no rule of {names} admits {} {word} {}",
                            passage.flow, passage.other.end.ip
                        )
                    }
                };
                check.failed(finding, self.rule_to_add(passage))
            }
        }
    }

    /// Why the top lets it pass, with the group that does.
    fn top_admits(&self, passage: &Passage) -> Option<(Option<GroupId>, String)> {
        let (own, other) = (passage.own.end.nic, passage.other.end);
        if !own.port.port_security_enabled {
            return Some((None, "port security is off".into()));
        }
        let holders = self.top.address_groups.iter().filter(|it| holds(&it.addresses, other.ip));
        let groups = other.nic.groups.iter().map(ToString::to_string);
        let peer = Peer {
            ip: other.ip,
            groups: groups.chain(holders.map(|it| it.id.to_string())).collect(),
        };
        self.top.groups.iter().filter(|group| own.groups.contains(&group.row.id)).find_map(
            |group| {
                let mut rules = group.rules.iter().map(as_in_a_pod);
                let rule = rules
                    .find(|rule| passage.flow.is_admitted_by(rule, passage.direction, &peer))?;
                Some((
                    Some(group.row.id),
                    format!("rule {} of {} admits it", rule.id, group.row.name),
                ))
            },
        )
    }

    /// The error says why that is not known.
    fn pod_admits(&self, passage: &Passage) -> Result<bool, String> {
        let Passage { direction, own, other, .. } = *passage;
        let copy = passage.own_copy.ok_or("the pod has not shown the port")?;
        if !copy.port_security_enabled {
            return Ok(true);
        }
        // A pod's groups have only its own ports as members.
        let mut groups = match passage.other_copy {
            _ if own.pod.id != other.pod.id => Vec::new(),
            other => other.ok_or("the pod has not shown the other port")?.security_groups.clone(),
        };
        let mut answer = Ok(false);
        for id in self.top.address_groups_in(own.pod.id) {
            match self.bottom.get::<PodAddressGroup>(own.pod.id, id) {
                Seen::Present(it) if holds(&it.addresses, other.end.ip) => groups.push(id.into()),
                Seen::Unknown(why) => answer = Err(why),
                Seen::Present(_) | Seen::Gone => {}
            }
        }
        let peer = Peer { ip: other.end.ip, groups };
        for id in &copy.security_groups {
            match self.bottom.get(own.pod.id, id) {
                Seen::Present(PodGroup { security_group_rules: rules }) => {
                    if rules.iter().any(|rule| passage.flow.is_admitted_by(rule, direction, &peer))
                    {
                        return Ok(true);
                    }
                }
                Seen::Unknown(why) => answer = Err(why),
                Seen::Gone => {}
            }
        }
        answer
    }

    fn rule_to_add(&self, Passage { flow, direction, own, other, .. }: &Passage) -> String {
        let (nic, peer) = (own.end.nic, other.end.ip);
        let Some(group) = nic.groups.first() else {
            return format!("Run `openstack port set --security-group GROUP {}`.", nic.port.id);
        };
        format!(
            "Run `openstack security group rule create --{direction} --ethertype {} {} \
             --remote-ip {} {group}`.",
            ethertype(peer),
            flow.as_options(),
            IpNet::from(peer),
        )
    }
}

fn holds(prefixes: &BTreeSet<IpNet>, ip: IpAddr) -> bool {
    prefixes.iter().any(|prefix| prefix.contains(&ip))
}
