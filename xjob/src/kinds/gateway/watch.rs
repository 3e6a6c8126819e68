//! Whether the ports of a pod's gateways are up, as the pod's Neutron and the gateways tell it.
//!
//! Neutron sends no event for this, so poll. It takes both: a port stays `ACTIVE` in Neutron after
//! its host has died, and a gateway cannot see the flows that the pod has yet to install.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde::Deserialize;
use trefoil_l2gw_drivers::Switch;
use trefoil_l2gw_protocol::Held;
use trefoil_plugin::Operation;
use trefoil_plugin::intent::{self, gateway_of};
use trefoil_plugin::ledger::{Key, job_of};
use trefoil_plugin::pod::links;
use trefoil_store::job::Job;
use trefoil_store::table::{Connection, PodCopy};
use trefoil_store::value::{
    GatewayId, GatewayPortStatus as Status, JobKind, NetworkId, Presence, ResourceType, Timestamp,
};

use super::port::DEVICE_OWNER;
use crate::error::Result;
use crate::runner::run::{Next, Run};

/// The least pause, and how many times longer it is than the pod took to list its ports.
const ROUTINE: (Duration, u32) = (Duration::from_secs(10), 20);
const WHILE_COMING_UP: (Duration, u32) = (Duration::from_secs(1), 4);
/// How long a new port may take to come up before that counts as a fault.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Listed {
    id: String,
    status: String,
}

/// What a gateway holds. One that does not answer has no entry.
type Holdings = HashMap<GatewayId, HashMap<NetworkId, Held>>;

fn job(run: &Run) -> Job {
    Job::new(JobKind::GatewayWatch, run.pod.id, run.pod.id)
}

pub(super) fn start(run: &Run, op: &Operation) {
    op.tx.schedule(job(run), "", op.tx.now() + ROUTINE.0);
}

pub(super) async fn look_now(run: &Run) -> Result<()> {
    run.write(async |op| {
        op.tx.enqueue(job(run), "");
        Ok(())
    })
    .await
}

pub(crate) async fn watch(run: &Run) -> Result<Next> {
    let next = observe(run).await;
    remove_abandoned_probes(run).await.and(next)
}

async fn observe(run: &Run) -> Result<Next> {
    let parts = run.plugin().gateway_parts(run.pod.id).await?;
    if parts.is_empty() {
        return Ok(Next::Rest);
    }
    let connections = run.plugin().gateway_connections(run.pod.id).await?;
    let switches = run.plugin().switch_addresses().await?;
    let ((active, listing_took), holdings) =
        tokio::join!(list_ports(run, &parts), ask_gateways(run, &connections));

    let part_of: HashMap<_, _> =
        parts.iter().map(|part| ((part.network_id, gateway_of(part)), part)).collect();
    let (mut changes, mut is_coming_up) = (Vec::new(), false);
    for connection @ &Connection { network_id, gateway_id, port_status: before, .. } in &connections
    {
        let Some(part) = part_of.get(&(Some(network_id), Some(gateway_id))) else { continue };
        let is_active = match &active {
            _ if part.resource_type == ResourceType::SwitchBinding => true,
            Ok(active) => part.bottom_id.as_ref().and_then(|id| active.get(id)) == Some(&true),
            // Frames flow without the pod's API, so its last word stands.
            Err(_) => before.is_some_and(|status| status != Status::Down),
        };
        let held = holdings.get(&gateway_id).map(|all| all.get(&network_id));
        let status = judge(is_active, held, part.resource_type, &switches);
        let is_new = before.is_none() && Timestamp::now().since(part.updated_at) < GRACE;
        if is_new && status != Status::Up {
            is_coming_up = true;
        } else if before != Some(status) {
            changes.push((connection, status));
        }
    }
    record(run, &changes).await?;
    replace_deleted(run, &parts, &active?).await?;

    let (least, share) = if is_coming_up { WHILE_COMING_UP } else { ROUTINE };
    Ok(Next::LookAgain(least.max(listing_took * share).min(run.jobs.settings.resync)))
}

/// `held` is `None` if the gateway did not answer.
fn judge(
    is_active: bool,
    held: Option<Option<&Held>>,
    part: ResourceType,
    switches: &BTreeSet<IpAddr>,
) -> Status {
    match held {
        _ if !is_active => Status::Down,
        None => Status::Unknown,
        Some(None) => Status::NotReady,
        Some(Some(_)) if part == ResourceType::SwitchBinding => Status::Up,
        Some(Some(Held { ready: None, .. })) => Status::Unknown,
        Some(Some(Held { ready: Some(false), .. })) => Status::NotReady,
        // A switch answers no heartbeats.
        Some(Some(held)) if held.unheard.iter().any(|it| !switches.contains(it)) => Status::CutOff,
        Some(Some(_)) => Status::Up,
    }
}

/// Whether each is `ACTIVE`, by id, and how long the pod took to say.
async fn list_ports(run: &Run, parts: &[PodCopy]) -> (Result<HashMap<String, bool>>, Duration) {
    let started = Instant::now();
    let filters = [("device_owner", DEVICE_OWNER), ("fields", "id"), ("fields", "status")];
    let listed = match parts.iter().any(|part| part.resource_type == ResourceType::GatewayPort) {
        true => run.neutron().list("ports", &filters).await,
        false => Ok(Vec::new()),
    };
    let by_id =
        |ports: Vec<Listed>| ports.into_iter().map(|it| (it.id, it.status == "ACTIVE")).collect();
    (listed.map(by_id).map_err(Into::into), started.elapsed())
}

async fn ask_gateways(run: &Run, connections: &[Connection]) -> Holdings {
    let ways: HashMap<_, _> = connections.iter().map(|it| (it.gateway_id, it)).collect();
    let ask = async |(id, to): (GatewayId, &Connection)| {
        let line = run.jobs.lines.to(to, Switch::default()).ok()?;
        let held = line.call(line.driver.networks()).await.ok()?;
        Some((id, held.into_iter().map(|it| (it.network.into(), it)).collect()))
    };
    let mut asking = Vec::new();
    for way in ways {
        asking.push(ask(way));
    }
    join_all(asking).await.into_iter().flatten().collect()
}

async fn record(run: &Run, changes: &[(&Connection, Status)]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    run.write(|op| async move {
        for &(connection, status) in changes {
            intent::set_gateway_port_status(&op, connection, status).await?;
            // Its agent may have lost its state, and made a new key.
            if matches!(status, Status::CutOff | Status::NotReady) {
                op.tx.schedule(links::job(run.pod.id), "", op.tx.now());
            }
        }
        Ok(())
    })
    .await
}

/// Neutron lets a network's owner delete any port on it, and the next resync is too long to be cut
/// off for.
async fn replace_deleted(
    run: &Run,
    parts: &[PodCopy],
    listed: &HashMap<String, bool>,
) -> Result<()> {
    let is_deleted = |part: &&PodCopy| {
        part.resource_type == ResourceType::GatewayPort
            && part.bottom_id.as_ref().is_some_and(|id| !listed.contains_key(id))
    };
    let deleted = &Vec::from_iter(parts.iter().filter(is_deleted));
    if deleted.is_empty() {
        return Ok(());
    }
    run.write(|op| async move {
        for port in deleted {
            // Or the job would take this for a change of the tables alone.
            Key::from(*port).record(&op.tx, Presence::Uncertain, None).await?;
            job_of(port).into_iter().for_each(|job| op.tx.enqueue(job, &port.project_id));
        }
        Ok(())
    })
    .await
}

async fn remove_abandoned_probes(run: &Run) -> Result<()> {
    // They can wait for Keystone, whose outage other jobs report.
    let Ok(identity) = run.jobs.cloud().service_identity().await else { return Ok(()) };
    for network in run.plugin().abandoned_probes(&identity.project_id).await? {
        tracing::info!(%network, "deleting the network of a probe that did not end");
        run.write(|op| async move { intent::remove_probe(&op, network).await }).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use trefoil_l2gw_protocol::Role;
    use uuid::Uuid;

    use super::*;

    #[test]
    fn a_port_is_up_only_if_the_pod_and_the_gateway_both_say_so() {
        let (agent, switch) = (IpAddr::from([192, 0, 2, 2]), IpAddr::from([192, 0, 2, 3]));
        let held = |ready, unheard: &[IpAddr]| {
            let (network, role, unheard) = (Uuid::nil(), Role::Active, unheard.into());
            Some(Some(Held { network, generation: 1, vni: 1, role, ready, unheard }))
        };
        for (is_active, held, status) in [
            (true, held(Some(true), &[]), Status::Up),
            (true, held(Some(true), &[switch]), Status::Up),
            (true, held(Some(true), &[switch, agent]), Status::CutOff),
            (false, held(Some(true), &[]), Status::Down),
            (true, held(Some(false), &[]), Status::NotReady),
            (true, Some(None), Status::NotReady),
            (true, held(None, &[]), Status::Unknown),
            (true, None, Status::Unknown),
        ] {
            let held = held.as_ref().map(Option::as_ref);
            assert_eq!(judge(is_active, held, ResourceType::GatewayPort, &[switch].into()), status);
        }
    }
}
