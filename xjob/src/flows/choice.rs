//! Which pods are answering, for the choice of one.

use std::sync::Arc;

use futures::future::join_all;
use trefoil_plugin::pod::scheduling::{self, Demand, Health};
use trefoil_pods::Service;
use trefoil_store::DbErr;
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload;

use super::afterwards;
use crate::Jobs;

/// A request that fits nowhere must not keep every pod of a large federation busy.
const MOST_PODS_TRIED: usize = 10;

/// As the circuit breakers see it.
pub fn health(jobs: &Jobs) -> Health {
    let clients = jobs.clients.clone();
    Arc::new(move |pod, workload| {
        services(workload).iter().all(|&service| clients.of(pod).is_healthy(service))
    })
}

/// A breaker opens only after minutes if its pod hangs. So while another pod could take
/// `demand`, the chosen one has to answer first.
pub(super) async fn pass_over_silent_pods(jobs: &Jobs, demand: &mut Demand) -> Result<(), DbErr> {
    let db = jobs.plugin.db();
    let mut decision = scheduling::explain(db, demand).await?;
    while let Ok(pod) = decision.pod() {
        let (chosen, health) = (pod.id, demand.health.clone());
        let health: Health = Arc::new(move |pod, work| pod.id != chosen && health(pod, work));
        let without = Demand { health, ..demand.clone() };
        let next = scheduling::explain(db, &without).await?;
        if next.pod().is_err() || is_answering(jobs, pod, &demand.workloads).await {
            break;
        }
        (*demand, decision) = (without, next);
    }
    Ok(())
}

/// Whether there is a pod to ask after those that `demand` has tried.
pub(super) async fn may_try_again(jobs: &Jobs, demand: &Demand) -> bool {
    let next = afterwards(scheduling::explain(jobs.plugin.db(), demand)).await;
    demand.tried.len() < MOST_PODS_TRIED && next.is_some_and(|next| next.pod().is_ok())
}

async fn is_answering(jobs: &Jobs, pod: &Pod, workloads: &[Workload]) -> bool {
    let needed = workloads.iter().flat_map(|&workload| services(workload));
    let asking: Vec<_> = needed.map(|&it| jobs.client(pod).is_answering(it)).collect();
    !join_all(asking).await.contains(&false)
}

fn services(workload: Workload) -> &'static [Service] {
    match workload {
        Workload::Server => &[Service::Compute, Service::Network],
        Workload::Volume => &[Service::Volume],
    }
}
