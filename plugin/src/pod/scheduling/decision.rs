//! The choice itself, which reads and writes nothing.

use trefoil_store::table::Pod;
use trefoil_store::value::Timestamp;

use super::Destination;
use super::candidate::Candidate;
use super::demand::Demand;
use super::objection::Objection;
use crate::pod::zone;
use crate::{Error, Reason};

#[derive(Debug)]
pub struct Decision {
    /// Every pod that hosts anything, with what stands against it.
    pub candidates: Vec<Candidate>,
    chosen: Result<usize, Refusal>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    /// The request contradicts itself or the federation.
    Impossible(String),
    NotNow(String),
}

impl Decision {
    /// Of equally good candidates, the first wins.
    pub(super) fn reach(demand: &Demand, mut candidates: Vec<Candidate>) -> Self {
        let wanted = wanted_zone(demand, &candidates);
        let name = wanted.as_ref().map_or(demand.zone.as_deref(), Option::as_deref);
        for candidate in &mut candidates {
            candidate.objections = Vec::from_iter(candidate.choose_zone(demand, name).err());
            let others = candidate.own_objections(demand);
            candidate.objections.extend(others);
        }
        if let Err(refusal) = &wanted {
            return Self { chosen: Err(refusal.clone()), candidates };
        }
        // An outage of the general pods does not open the tagged ones to everybody.
        avoid(&mut candidates, Candidate::fits, |Candidate { pod, .. }| {
            let tag = &pod.resource_affinity_tag;
            let is_set_aside = demand.affinity_tag.is_none() && !tag.is_empty();
            is_set_aside.then(|| Objection::SetAside(tag.clone()))
        });
        // A threshold leaves room, which is better used than a request refused.
        avoid(&mut candidates, is_left, |candidate| candidate.shortage(&demand.workloads));

        let rank = |candidate: &Candidate| {
            let (since, own) = (bound_since(&candidates, candidate), candidate.bound_since());
            (candidate.is_full(), since.is_none(), since, own.is_none(), own, candidate.load())
        };
        let left = (0..candidates.len()).filter(|&at| is_left(&candidates[at]));
        let chosen = left.min_by_key(|&at| rank(&candidates[at]));
        Self { chosen: chosen.ok_or_else(|| refusal(demand, &candidates)), candidates }
    }

    pub fn pod(&self) -> Result<&Pod, Error> {
        self.chosen().map(|chosen| &chosen.pod)
    }

    pub(super) fn destination(&self) -> Result<Destination, Error> {
        let Candidate { pod, zone, .. } = self.chosen()?;
        let pod_zone = zone.as_ref().map(|zone| zone.pod_name.clone()).unwrap_or_default();
        Ok(Destination { pod: pod.clone(), pod_zone })
    }

    pub fn chosen(&self) -> Result<&Candidate, Error> {
        match &self.chosen {
            Ok(at) => Ok(&self.candidates[*at]),
            Err(Refusal::Impossible(message)) => Err(Error::invalid("NoFittingPod", message)),
            Err(Refusal::NotNow(message)) => {
                Err(Error::Exhausted(Reason::new("NoPodAvailable", message)))
            }
        }
    }

    /// Whether the project is to be bound to the chosen pod from now on, and is not yet.
    pub fn binds(&self) -> bool {
        let Ok(at) = self.chosen else { return false };
        let chosen = &self.candidates[at];
        let bound = self.candidates.iter().find(|it| it.holds_binding_for(chosen));
        let is_given_up = |it: &Candidate| it.pod.maintenance || it.is_full() && !chosen.is_full();
        !chosen.is_bound() && bound.is_none_or(is_given_up)
    }
}

/// The top's name for the zone that the request names.
fn wanted_zone(demand: &Demand, candidates: &[Candidate]) -> Result<Option<String>, Refusal> {
    let Some(name) = &demand.zone else { return Ok(None) };
    let pods: Vec<_> = candidates.iter().map(|candidate| candidate.pod.clone()).collect();
    zone::resolve(&pods, demand.main_workload(), name).map(Some).map_err(|meant| {
        Refusal::Impossible(format!(
            "The requested availability zone {name} is not available. \
             It is what guests call each of {}: name one of those.",
            meant.join(", ")
        ))
    })
}

fn is_left(candidate: &Candidate) -> bool {
    candidate.objections.is_empty()
}

/// Rules out the pods that have a `drawback`, provided that an `alternative` is without one.
fn avoid(
    candidates: &mut [Candidate],
    alternative: impl Fn(&Candidate) -> bool,
    drawback: impl Fn(&Candidate) -> Option<Objection>,
) {
    if candidates.iter().any(|candidate| alternative(candidate) && drawback(candidate).is_none()) {
        for candidate in candidates {
            let objection = drawback(candidate);
            candidate.objections.extend(objection);
        }
    }
}

/// Since when the project has been bound in `own`'s zone. Requests that name no zone stay in the
/// project's first, also after a rebinding there.
fn bound_since(candidates: &[Candidate], own: &Candidate) -> Option<Timestamp> {
    let peers = || candidates.iter().filter(|peer| peer.is_peer_of(own));
    let first = peers().filter_map(|peer| Some(peer.binding.as_ref()?.created_at)).min();
    first.filter(|_| peers().any(|peer| peer.holds_binding_for(own)))
}

/// Names the causes in the pods that came closest.
fn refusal(demand: &Demand, candidates: &[Candidate]) -> Refusal {
    let in_zone = candidates.iter().filter(|pod| !pod.objections.contains(&Objection::Zone));
    let (fitting, unfit): (Vec<_>, Vec<_>) = in_zone.partition(|candidate| candidate.fits());
    let place = demand.zone.as_ref().map(|zone| format!(" in availability zone {zone}"));
    let place = place.unwrap_or_default();
    let what = demand.workloads.first().map_or("request", |workload| workload.as_str());
    let is_unread = |Candidate { pod, .. }: &Candidate| {
        pod.own_zones && pod.zones_of(demand.main_workload()).is_none()
    };
    match &demand.zone {
        _ if !fitting.is_empty() => {
            let causes = causes(fitting.iter().flat_map(|candidate| &candidate.objections));
            Refusal::NotNow(format!("No pod{place} can take the {what} at present: {causes}."))
        }
        _ if !unfit.is_empty() => {
            let objections = unfit.iter().flat_map(|candidate| &candidate.objections);
            let causes = causes(objections.filter(|objection| !objection.is_passing()));
            Refusal::Impossible(format!("No pod{place} can take the {what}: {causes}."))
        }
        Some(zone) if candidates.iter().any(is_unread) => Refusal::NotNow(format!(
            "Availability zone {zone} may be in a pod that has not answered yet."
        )),
        Some(zone) => {
            Refusal::Impossible(format!("The requested availability zone {zone} is not available."))
        }
        None => Refusal::NotNow("No pod has been registered.".into()),
    }
}

fn causes<'a>(objections: impl Iterator<Item = &'a Objection>) -> String {
    let mut causes = Vec::new();
    for cause in objections.map(Objection::to_string) {
        if !causes.contains(&cause) {
            causes.push(cause);
        }
    }
    causes.join("; ")
}
