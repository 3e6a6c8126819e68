//! Compares a pod's servers with the records, to notice what was done behind the top's back.

use std::collections::HashMap;

use trefoil_plugin::compute::{self, server};
use trefoil_plugin::{Operation, Result};
use trefoil_pods::Versioned;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::Boot;

use super::server::PodServer;
use crate::runner::run::Run;
use crate::{JobError, Jobs};

const BATCH: usize = 500;

/// A list is no proof, so a server that differs or is missing only gets its own job.
pub(super) async fn survey(run: &Run, nova: &Versioned) -> Result<(), JobError> {
    let servers = nova.list::<PodServer>("servers", &[("all_tenants", "1")]).await?;
    let boots = server::in_pod(run.db(), run.pod.id).await?;
    let mut unseen: HashMap<_, _> =
        boots.iter().filter_map(|boot| Some((*boot.server_id?, boot))).collect();
    let mut doubtful = Vec::new();
    for batch in servers.chunks(BATCH) {
        let wirings =
            compute::wiring(run.db(), batch.iter().map(|found| found.id).collect()).await?;
        for found in batch {
            let Some(boot) = unseen.remove(&found.id) else {
                run.write(async |op| adopt(&run.jobs, &op, &run.pod, found).await).await?;
                continue;
            };
            let mut macs = wirings.get(&found.id).into_iter().flat_map(|it| it.networks.keys());
            if found.seen().applied_to(boot) != *boot || !macs.all(|mac| found.has_address_on(mac))
            {
                doubtful.push(boot);
            }
        }
    }
    doubtful.extend(unseen.into_values());
    run.write(async |op| {
        doubtful.iter().for_each(|boot| op.tx.enqueue(boot.job(), &boot.project_id));
        Ok(())
    })
    .await
}

/// Records a server that has no record under its id. It may be one that is just being booted.
pub(super) async fn adopt(jobs: &Jobs, op: &Operation, pod: &Pod, found: &PodServer) -> Result<()> {
    op.lock_project(&found.tenant_id).await?;
    let is_its = |boot: &Boot| {
        boot.pod_id == pod.id
            && boot.server_id.is_none()
            && found.is_marked(&jobs.markers.sign(boot.id))
    };
    match server::of_project(op.db(), &found.tenant_id).await?.into_iter().find(is_its) {
        Some(boot) => server::created(op, &boot, pod, found.id).await,
        None => server::adopt(op, pod.id, &found.seen()).await,
    }
}
