//! Last looks before a removal, for users of a copy that the top does not know of.
//!
//! A database that was restored from a backup has forgotten the latest servers and interfaces.

use trefoil_plugin::compute::nic;
use trefoil_plugin::intent::orphan;
use trefoil_plugin::ledger;
use trefoil_store::value::{NetworkId, PortId};

use super::copy::Seen;
use super::listed::Listed;
use super::owner::NAMED_BY_TENANT;
use crate::JobError;
use crate::error::Result;
use crate::runner::run::Run;

/// Keeps a network in the pod, gateway and all, for as long as an unknown server is on it.
pub(super) async fn spare_network(run: &Run, id: NetworkId) -> Result<()> {
    let Some(copy) = orphan::idle_copy(run.db(), id, run.pod.id).await? else { return Ok(()) };
    let mut ports: Vec<Listed> = run.neutron().list("ports", &[("network_id", &copy)]).await?;
    ports.retain(Listed::is_a_servers);
    if let Some(port) = first_unknown(run, &ports).await? {
        tracing::warn!(port = port.id, "keeping a network for a port that the top does not know");
        let time = run.jobs.settings.resync;
        run.write(async |op| orphan::prolong_copy(&op, id, run.pod.id, time).await).await?;
    }
    Ok(())
}

/// Gives a port that the top holds to be free back to the server that has it. True if there is one.
pub(super) async fn spare_port(run: &Run, id: PortId, seen: &Seen) -> Result<bool> {
    let port = Some(seen.read::<Listed>()?)
        .filter(|port| port.is_a_servers() && !port.device_owner.starts_with(NAMED_BY_TENANT));
    let Some(server) = port.and_then(|port| port.device_id.parse().ok()) else { return Ok(false) };
    if run.jobs.is_dry_run() {
        return Ok(true);
    }
    run.jobs.adopt_server(&run.pod, server).await?;
    run.write(async |op| nic::reattach(&op, id, &run.pod, server).await).await
}

/// Fails if any of a router's interfaces is the top's work and has no record.
pub(super) async fn spare_router(run: &Run, interfaces: &[Listed]) -> Result<()> {
    let is_marked = |port: &&Listed| port.top_id(run).is_some();
    match first_unknown(run, interfaces.iter().filter(is_marked)).await? {
        Some(port) => Err(JobError::Failed(format!(
            "the router is left as it is, since the database has no record of its interface {}; \
             remove that in the pod, and attach its subnet again at the top",
            port.id
        ))),
        None => Ok(()),
    }
}

async fn first_unknown<'a>(
    run: &Run,
    ports: impl IntoIterator<Item = &'a Listed>,
) -> Result<Option<&'a Listed>> {
    let mut ports = Vec::from_iter(ports);
    if !ports.is_empty() {
        let ids: Vec<_> = ports.iter().map(|port| port.id.clone()).collect();
        let known = ledger::by_bottom_ids(run.db(), run.pod.id, &ids).await?;
        ports.retain(|port| known.iter().all(|it| it.bottom_id.as_ref() != Some(&port.id)));
    }
    // One that was deleted just after it was listed only seems to have no record.
    for port in ports {
        if run.neutron().show::<Listed>("ports", &port.id).await?.is_some() {
            return Ok(Some(port));
        }
    }
    Ok(None)
}
