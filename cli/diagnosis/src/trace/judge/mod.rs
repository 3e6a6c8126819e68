//! Follows a packet and its answer through what has been observed, a layer at a time.

mod copies;
mod gateways;
mod groups;
mod intent;
mod routers;
mod tunnel;

use std::fmt::Display;
use std::net::IpAddr;

use serde::de::DeserializeOwned;
use trefoil_store::job::Job;
use trefoil_store::table::Pod;
use trefoil_store::value::{JobKind, ResourceType};
use uuid::Uuid;

use super::bottom::{Bottom, Seen};
use super::flow::Flow;
use super::top::{End, Nic, Top};
use crate::finding::{Check, resync};
use crate::{Finding, Status};

/// A step has failed, so those after it would tell nothing.
struct Stop;

type Step<T = ()> = Result<T, Stop>;

struct Walk<'a> {
    flow: Flow,
    top: &'a Top,
    bottom: &'a Bottom,
    steps: Vec<Finding>,
}

/// An end that is in a pod.
#[derive(Clone, Copy)]
struct Placed<'a> {
    end: End<'a>,
    pod: &'a Pod,
}

/// A frame on its way to a port, over that port's network.
#[derive(Clone, Copy)]
struct Crossing<'a> {
    from: &'a Pod,
    to: &'a Pod,
    target: &'a Nic,
    /// The address that the sender resolves.
    ip: IpAddr,
}

/// The job that looks after something in a pod.
#[derive(Clone, Copy)]
struct Keeper<'a> {
    job: Job,
    region: &'a str,
}

pub(super) fn walk(flow: Flow, top: &Top, bottom: &Bottom, ends: [End; 2]) -> Vec<Finding> {
    let mut walk = Walk { flow, top, bottom, steps: Vec::new() };
    // The last step says why it has stopped.
    let _ = walk.layers(ends);
    walk.steps
}

impl<'a> Walk<'a> {
    fn layers(&mut self, [from, to]: [End<'a>; 2]) -> Step {
        let (from, to) = (self.intended_port(from)?, self.intended_port(to)?);
        let is_known = self.intended_path(from.end, to.end)?;

        let (source, target) = (self.copies(from)?, self.copies(to)?);
        self.groups([from, to], [source.as_ref(), target.as_ref()])?;
        if is_known {
            let mut crossings = self.route(from, to)?;
            crossings.extend(self.route(to, from)?);
            crossings.retain(|crossing| crossing.from.id != crossing.to.id);
            self.gateways(&crossings)?;
        }
        Ok(())
    }

    /// The two directions have many steps in common, and each is told once.
    fn add(&mut self, step: Finding) -> Step {
        let has_failed = step.status == Status::Failed;
        if !self.steps.contains(&step) {
            self.steps.push(step);
        }
        if has_failed { Err(Stop) } else { Ok(()) }
    }

    fn stop(&mut self, failure: Finding) -> Stop {
        self.steps.push(failure);
        Stop
    }

    /// Names the keeper's job, if something is amiss and that is failing.
    fn blamed(&self, step: Finding, keeper: Keeper) -> Finding {
        match self.top.failure_of(keeper.job) {
            Some(job) if step.remedy.is_some() => step.because_of(job),
            _ => step,
        }
    }

    /// The pod differs from the top.
    fn drifted(&mut self, check: &Check, finding: impl Display, keeper: Keeper) -> Stop {
        self.stop(self.blamed(check.failed(finding, resync(keeper.region)), keeper))
    }

    /// A copy that must exist. `None` if its pod has not told, which is then a step of its own.
    fn copy<T: DeserializeOwned>(
        &mut self,
        check: &Check,
        (kind, id): (ResourceType, impl Display),
        keeper: Keeper,
    ) -> Step<Option<T>> {
        let (pod, region) = (keeper.job.pod, keeper.region);
        let missing = match self.top.copy_of(kind, id, pod).map(|id| self.bottom.get(pod, id)) {
            Some(Seen::Present(copy)) => return Ok(Some(copy)),
            Some(Seen::Unknown(why)) => return self.add(check.unchecked(why)).map(|()| None),
            Some(Seen::Gone) => format!("the {kind} is gone from {region}"),
            None => format!("{region} has no copy of the {kind} yet"),
        };
        Err(self.drifted(check, missing, keeper))
    }

    /// A copy that an earlier step has dealt with.
    fn known<T: DeserializeOwned>(
        &self,
        kind: ResourceType,
        id: impl Display,
        pod: &Pod,
    ) -> Option<T> {
        match self.bottom.get(pod.id, self.top.copy_of(kind, id, pod.id)?) {
            Seen::Present(copy) => Some(copy),
            Seen::Gone | Seen::Unknown(_) => None,
        }
    }
}

impl<'a> Keeper<'a> {
    fn new(kind: JobKind, resource: impl Into<Uuid>, pod: &'a Pod) -> Self {
        Self { job: Job::new(kind, resource, pod.id), region: &pod.region_name }
    }
}
