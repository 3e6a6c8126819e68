//! Which pod a new server or volume goes to.
//!
//! A project is *bound* to one pod for each zone and affinity tag, so that its servers and volumes
//! meet there. The binding moves only when that pod is full or in maintenance. A request that
//! cannot use the bound pod for any other reason goes elsewhere alone.

pub mod capacity;

mod binding;
mod candidate;
mod decision;
mod demand;
mod objection;
#[cfg(test)]
mod tests;

pub(crate) use binding::{bind, release_pod};
pub use candidate::Candidate;
pub use decision::Decision;
pub use demand::{Constraint, Demand, Health};
pub use objection::Objection;
use sea_orm::QuerySelect;
use trefoil_store::table::Pod;
use trefoil_store::{Db, DbErr, Tx};

use super::zone::{hosting, hosting_pods};
use crate::Error;

pub struct Destination {
    pub pod: Pod,
    /// The zone to ask the pod for. Empty leaves it to the pod.
    pub pod_zone: String,
}

/// Chooses a pod, and binds the project to it if that is due.
pub async fn choose(tx: &Tx, demand: &Demand) -> Result<Destination, Error> {
    // Until this transaction ends, no pod leaves its zone or the federation.
    let pods = hosting().lock_shared().all(tx.db()).await?;
    binding::lock(tx, &demand.project_id).await?;
    // A project's first request must not tie it to a pod that has turned the request away.
    for (&pod, &chosen_at) in &demand.tried {
        binding::take_back(tx, &demand.project_id, pod, chosen_at).await?;
    }
    let decision = decide(tx.db(), demand, pods).await?;
    let Candidate { pod, zone, .. } = decision.chosen()?;
    if decision.binds() {
        bind(tx, &demand.project_id, pod, zone.as_ref().map(|zone| &*zone.name)).await?;
    }
    capacity::read_soon(tx, pod.id);
    decision.destination()
}

/// What [`choose`] would do.
pub async fn explain(db: &Db, demand: &Demand) -> Result<Decision, DbErr> {
    decide(db, demand, hosting_pods(db).await?).await
}

/// Chooses one of `pods`, and leaves the project's bindings as they are.
pub(crate) async fn among(db: &Db, demand: &Demand, pods: Vec<Pod>) -> Result<Destination, Error> {
    decide(db, demand, pods).await?.destination()
}

async fn decide(db: &Db, demand: &Demand, pods: Vec<Pod>) -> Result<Decision, DbErr> {
    let capacities = capacity::all(db).await?;
    let bindings = binding::of_project(db, &demand.project_id).await?;
    let candidate = |pod: Pod| Candidate {
        capacities: capacities.iter().filter(|row| row.pod_id == pod.id).cloned().collect(),
        binding: bindings.iter().find(|row| row.pod_id == pod.id).cloned(),
        objections: Vec::new(),
        zone: None,
        pod,
    };
    Ok(Decision::reach(demand, pods.into_iter().map(candidate).collect()))
}
