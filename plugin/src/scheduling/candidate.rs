//! What is known of one pod when the choice is made.

use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::{Binding, Capacity, Usage, Workload};

use super::{Demand, Objection};

#[derive(Clone, Debug)]
pub struct Candidate {
    pub pod: Pod,
    pub(super) capacities: Vec<Capacity>,
    /// That of the project which is asking.
    pub(super) binding: Option<Binding>,
    pub objections: Vec<Objection>,
}

impl Candidate {
    pub fn is_bound(&self) -> bool {
        self.binding.as_ref().is_some_and(|binding| binding.active)
    }

    /// What stands against the pod whatever the other pods are like.
    pub(super) fn own_objections(&self, demand: &Demand) -> Vec<Objection> {
        let (pod, mut objections) = (&self.pod, Vec::new());
        if demand.zone.as_ref().is_some_and(|zone| *zone != pod.az_name) {
            objections.push(Objection::Zone);
        }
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
        let usages = self.capacities(workloads).flat_map(|capacity| capacity.usage.iter());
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
