//! Compares a pod's servers with the records, to notice what was done behind the top's back.

use std::collections::HashMap;

use trefoil_plugin::compute::{self, server};
use trefoil_plugin::{Operation, Result, moves};
use trefoil_pods::Versioned;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::Server;

use super::server::PodServer;
use crate::runner::run::Run;
use crate::{JobError, Jobs};

const BATCH: usize = 500;

/// A list is no proof, so a server that differs or is missing only gets its own job.
pub(super) async fn survey(run: &Run, nova: &Versioned) -> Result<(), JobError> {
    let mut listed = nova.list::<PodServer>("servers", &[("all_tenants", "1")]).await?;
    listed.retain(PodServer::is_a_tenants);
    let servers = server::in_pod(run.db(), run.pod.id).await?;
    let mut unseen: HashMap<_, _> =
        servers.iter().filter_map(|server| Some((*server.server_id?, server))).collect();
    let mut doubtful = Vec::new();
    for batch in listed.chunks(BATCH) {
        let wirings =
            compute::wiring(run.db(), batch.iter().map(|found| found.id).collect()).await?;
        for found in batch {
            let Some(server) = unseen.remove(&found.id) else {
                run.write(async |op| adopt(&run.jobs, &op, &run.pod, found).await).await?;
                continue;
            };
            let mut macs = wirings.get(&found.id).into_iter().flat_map(|it| it.networks.keys());
            if found.seen().applied_to(server) != *server
                || !macs.all(|mac| found.has_address_on(mac))
            {
                doubtful.push(server);
            }
        }
    }
    doubtful.extend(unseen.into_values());
    run.write(async |op| {
        doubtful.iter().for_each(|server| op.tx.enqueue(server.job(), &server.project_id));
        Ok(())
    })
    .await
}

/// Records a server that has no record under its id. It may be one that is just being booted.
pub(super) async fn adopt(jobs: &Jobs, op: &Operation, pod: &Pod, found: &PodServer) -> Result<()> {
    op.lock_project(&found.tenant_id).await?;
    let mark = found.marker().and_then(|marker| jobs.markers.read(marker)?.parse().ok());
    if moves::is_spare(op.db(), &found.tenant_id, found.id, mark).await? {
        return Ok(());
    }
    let is_its = |server: &Server| {
        server.pod_id == pod.id
            && server.server_id.is_none()
            && found.is_marked(&jobs.markers.sign(server.id))
    };
    match server::of_project(op.db(), &found.tenant_id).await?.into_iter().find(is_its) {
        Some(server) => server::created(op, &server, pod, found.id).await,
        None => server::adopt(op, pod.id, &found.seen()).await,
    }
}
