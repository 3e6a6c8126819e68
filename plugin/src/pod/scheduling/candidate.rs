//! What is known of one pod when the choice is made.

use std::collections::BTreeSet;

use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::{Binding, Capacity, Usage, Workload};
use trefoil_store::value::Timestamp;

use super::binding;
use super::demand::Demand;
use super::objection::Objection;
use crate::pod::zone::{self, Zone};

#[derive(Clone, Debug)]
pub struct Candidate {
    pub pod: Pod,
    /// Where in the pod the request would go. `None` leaves that to the pod.
    pub zone: Option<Zone>,
    pub(super) capacities: Vec<Capacity>,
    /// That of the project which is asking.
    pub(super) binding: Option<Binding>,
    pub objections: Vec<Objection>,
}

impl Candidate {
    pub fn is_bound(&self) -> bool {
        self.binding.as_ref().is_some_and(|binding| {
            let is_held =
                |zone: &Zone| binding.zones.as_ref().is_none_or(|it| it.contains(&zone.name));
            binding.active && self.zone.as_ref().is_none_or(is_held)
        })
    }

    pub(super) fn bound_since(&self) -> Option<Timestamp> {
        self.binding.as_ref().filter(|_| self.is_bound()).map(|binding| binding.created_at)
    }

    /// Whether the two compete for the project's binding where `other` would take the request.
    pub(super) fn is_peer_of(&self, other: &Self) -> bool {
        self.pod.id == other.pod.id || other.would_use(&self.pod, &zone::all_names(&self.pod))
    }

    /// Whether this pod has that binding.
    pub(super) fn holds_binding_for(&self, other: &Self) -> bool {
        if self.pod.id == other.pod.id {
            return self.is_bound();
        }
        let held = self.binding.as_ref().map(|it| binding::zones_held(it, &self.pod));
        held.is_some_and(|held| other.would_use(&self.pod, &held))
    }

    fn would_use(&self, peer: &Pod, zones: &BTreeSet<String>) -> bool {
        let overlaps = match &self.zone {
            Some(zone) => zones.contains(&zone.name),
            None => !zone::all_names(&self.pod).is_disjoint(zones),
        };
        overlaps && peer.resource_affinity_tag == self.pod.resource_affinity_tag
    }

    /// Settles on one of the pod's zones, if the request has to. `wanted` is the one that it names.
    pub(super) fn choose_zone(
        &mut self,
        demand: &Demand,
        wanted: Option<&str>,
    ) -> Result<(), Objection> {
        let all = zone::accepted(&self.pod, demand.main_workload());
        let mut left = all.clone();
        left.retain(|zone| wanted.is_none_or(|wanted| zone.name == wanted));
        if !self.pod.own_zones {
            self.zone = all.into_iter().next().map(|zone| self.as_guests_call_it(zone, demand));
            return if left.is_empty() { Err(Objection::Zone) } else { Ok(()) };
        }
        if left.is_empty() {
            return if wanted.is_some() { Err(Objection::Zone) } else { Ok(()) };
        }
        for constraint in &demand.constraints {
            left.retain(|zone| constraint.allows_zone(self.pod.id, &zone.name));
            if left.is_empty() {
                return Err(Objection::Constraint(constraint.reason.clone()));
            }
        }
        // Asking for a zone pins a server to it, and could contradict an admin's choice of host.
        if wanted.is_none() && (left.len() == all.len() || demand.names_host) {
            return Ok(());
        }
        let rank = |zone: &Zone| {
            let is_preferred = demand.preferred_zone.as_ref() == Some(&zone.pod_name);
            (
                !zone.is_available,
                !is_preferred,
                self.scarcest_in(Some(zone), Workload::ALL).map(|it| it.0),
            )
        };
        self.zone = left.into_iter().min_by_key(rank);
        let is_open = demand.names_host || self.zone.as_ref().is_some_and(|zone| zone.is_available);
        if is_open { Ok(()) } else { Err(Objection::ZoneDisabled) }
    }

    /// A pod that is one zone to users may have several, and a guest means the one that it is in.
    fn as_guests_call_it(&self, zone: Zone, demand: &Demand) -> Zone {
        let own = self.pod.zones_of(demand.main_workload());
        let is_own =
            |name: &&String| **name != zone.name && own.is_some_and(|it| it.contains_key(*name));
        match demand.zone.as_ref().filter(is_own) {
            Some(name) if zone.pod_name.is_empty() => Zone { pod_name: name.clone(), ..zone },
            _ => zone,
        }
    }

    /// What stands against the pod whatever the other pods are like.
    pub(super) fn own_objections(&self, demand: &Demand) -> Vec<Objection> {
        let (pod, mut objections) = (&self.pod, Vec::new());
        let broken = demand.constraints.iter().filter(|constraint| !constraint.allows(pod.id));
        objections.extend(broken.map(|broken| Objection::Constraint(broken.reason.clone())));
        let missing = demand.affinity_tag.clone().filter(|tag| *tag != pod.resource_affinity_tag);
        objections.extend(missing.map(Objection::LacksTag));
        let absent = self.capacities(&demand.workloads).filter(|capacity| !capacity.offered);
        objections.extend(absent.map(|capacity| Objection::NotOffered(capacity.workload)));
        if pod.maintenance {
            objections.push(Objection::Maintenance);
        }
        if !demand.workloads.iter().all(|&workload| (demand.health)(pod, workload)) {
            objections.push(Objection::Unhealthy);
        }
        if demand.tried.contains_key(&pod.id) {
            objections.push(Objection::Tried);
        }
        objections
    }

    /// Whether only things that pass stand against the pod.
    pub(super) fn fits(&self) -> bool {
        self.objections.iter().all(Objection::is_passing)
    }

    /// The resource that `workloads` have least of, if it has reached the pod's threshold.
    pub(super) fn shortage(&self, workloads: &[Workload]) -> Option<Objection> {
        let (percent, resource) = self.scarcest(workloads)?;
        let threshold = self.pod.capacity_threshold;
        (i128::from(percent) >= threshold.into()).then(|| Objection::Full {
            resource: resource.into(),
            percent,
            threshold,
        })
    }

    /// Servers and volumes share a binding, so a shortage of either moves both.
    pub(super) fn is_full(&self) -> bool {
        self.shortage(Workload::ALL).is_some()
    }

    /// A percentage. A pod that has not been measured counts as empty.
    pub fn load(&self) -> u64 {
        self.scarcest(Workload::ALL).map_or(0, |(percent, _)| percent)
    }

    fn scarcest<'a>(&'a self, workloads: &'a [Workload]) -> Option<(u64, &'a str)> {
        self.scarcest_in(self.zone.as_ref(), workloads)
    }

    /// A zone without figures of its own counts as the whole pod.
    fn scarcest_in<'a>(
        &'a self,
        zone: Option<&Zone>,
        workloads: &'a [Workload],
    ) -> Option<(u64, &'a str)> {
        let usages = self.capacities(workloads).flat_map(|capacity| {
            let own = zone.and_then(|zone| capacity.zone_usage.as_ref()?.get(&zone.pod_name));
            own.unwrap_or(&capacity.usage.0)
        });
        usages.map(|(resource, usage)| (percent_used(*usage), resource.as_str())).max()
    }

    fn capacities(&self, workloads: &[Workload]) -> impl Iterator<Item = &Capacity> {
        self.capacities.iter().filter(|capacity| workloads.contains(&capacity.workload))
    }
}

/// Having none of a resource is being out of it.
fn percent_used(Usage { used, total }: Usage) -> u64 {
    used.saturating_mul(100).checked_div(total).unwrap_or(100)
}
