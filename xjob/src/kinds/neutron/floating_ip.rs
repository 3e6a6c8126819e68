//! A floating IP's copy, and the placeholder for a port that is in another pod.

use std::net::IpAddr;

use serde::Deserialize;
use serde_json::json;
use trefoil_plugin::intent::{self, FloatingIpIntent, Target};
use trefoil_store::table::{FloatingIpRow, PodCopy};
use trefoil_store::value::{
    FloatingIpId, JobKind, NetworkId, Presence, ResourceType, SubnetId, Timestamp,
};

use super::copy::{InPod, Seen};
use super::listed::Listed;
use super::{FixedIp, PLACEHOLDER, forwarding, owner, qos};
use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

#[derive(Deserialize)]
struct State {
    floating_ip_address: IpAddr,
    port_id: Option<String>,
    fixed_ip_address: Option<IpAddr>,
    status: String,
}

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let (id, pod) = (run.resource(), run.pod.id);
    let prepare = |op| async move { intent::prepare_floating_ip(&op, id, pod).await };
    let intent = run.intent(prepare, intent::floating_ip_intent(run.db(), id, pod)).await?;
    match &intent {
        Some(intent @ FloatingIpIntent { wanted: Some(row), .. }) => keep(run, intent, row).await,
        Some(intent) => remove(run, id, intent).await.map(|()| Next::Rest),
        None => Ok(Next::Rest),
    }
}

/// What is outdated goes before anything is waited for, since the router's job may be waiting for
/// just that.
async fn keep(run: &Run, intent: &FloatingIpIntent, row: &FloatingIpRow) -> Result<Next> {
    let in_pod = InPod::new(run, &intent.copy);
    let mut seen = match in_pod.observe().await? {
        Some(seen) => seen,
        None => create(run, &in_pod, row).await?,
    };
    let missing = forwarding::prune(run, &seen, &intent.forwardings).await?;
    seen = qos::attach(run, &in_pod, row.qos_policy_id, seen).await?;
    let address = row.fixed_ip_address.map(|address| *address);
    let placeholder = fitting_placeholder(run, intent, address).await?;
    let port = match &intent.target {
        Some(Target::Port { bottom_id }) => Some(bottom_id.clone()),
        _ => placeholder.as_ref().map(|port| port.id.clone()),
    };
    let state: State = seen.read()?;
    let is_associated =
        port.is_some() && (&state.port_id, state.fixed_ip_address) == (&port, address);
    if state.port_id.is_some() && !is_associated {
        seen = in_pod.set(json!({"port_id": null}), seen).await?;
    }
    if let Some(outdated) = intent.placeholder.as_ref().filter(|_| placeholder.is_none())
        && !is_reusable(outdated, intent)
    {
        remove_placeholder(run, outdated).await?;
        // Another one needs a ledger entry of its own, which the next run finds.
        if matches!(intent.target, Some(Target::Placeholder { .. })) {
            return Err(JobError::Waiting);
        }
    }
    let is_forwarding = row.has_forwardings() && missing.is_empty();
    let next = record(run, row, &state, is_associated || is_forwarding).await?;

    if let Some(router) = row.router_id.filter(|_| !missing.is_empty()) {
        let is_whole = forwarding::add(run, &seen.id, router, &missing).await?;
        let seen = in_pod.observe().await?.unwrap_or(seen);
        return record(run, row, &seen.read()?, is_whole).await;
    }
    let (Some(target), Some(router), false) = (&intent.target, row.router_id, is_associated) else {
        return Ok(next);
    };
    // The router may be ready for this address even if its job has failed over something else.
    let router = run.require(JobKind::Router, router).await;
    let port = match (port, target, &intent.placeholder) {
        (None, &Target::Placeholder { network, subnet }, Some(copy)) => {
            Some(create_placeholder(run, copy, network, subnet, address).await?.id)
        }
        (port, ..) => port,
    };
    let associated = in_pod.set(json!({"port_id": port, "fixed_ip_address": address}), seen).await;
    let seen = associated.map_err(|error| router.err().unwrap_or(error))?;
    record(run, row, &seen.read()?, true).await
}

/// An association carries packets only once the pod's L3 agent has taken it up.
async fn record(run: &Run, row: &FloatingIpRow, state: &State, is_as_wanted: bool) -> Result<Next> {
    let (address, status) = (state.floating_ip_address, is_as_wanted.then_some(&*state.status));
    run.write(|op| async move { intent::floating_ip_realised(&op, row, address, status).await })
        .await?;
    Ok(match status {
        None | Some("ACTIVE") => Next::Rest,
        Some(_) => Next::poll(Timestamp::now().since(row.updated_at), run.jobs.settings.resync),
    })
}

async fn create(run: &Run, in_pod: &InPod<'_>, row: &FloatingIpRow) -> Result<Seen> {
    let network_id = run.ready_network(row.floating_network_id).await?;
    let address = match (row.floating_ip_address, row.subnet_id) {
        (Some(address), _) => json!({"floating_ip_address": *address}),
        (None, Some(id)) => json!({"subnet_id": run.needed(ResourceType::Subnet, id).await?}),
        (None, None) => json!({}),
    };
    in_pod.create([json!({"floating_network_id": network_id}), address]).await
}

async fn remove(run: &Run, id: FloatingIpId, intent: &FloatingIpIntent) -> Result<()> {
    InPod::new(run, &intent.copy).delete().await?;
    if let Some(placeholder) = &intent.placeholder {
        remove_placeholder(run, placeholder).await?;
    }
    run.write(|op| async move { intent::floating_ip_removed(&op, id, &intent.copy).await }).await
}

/// The pod's placeholder, if it has one and that is the one wanted.
async fn fitting_placeholder(
    run: &Run,
    intent: &FloatingIpIntent,
    address: Option<IpAddr>,
) -> Result<Option<Seen>> {
    let (Some(Target::Placeholder { network, subnet }), Some(copy), Some(address)) =
        (&intent.target, &intent.placeholder, address)
    else {
        return Ok(None);
    };
    let Some(seen) = InPod::new(run, copy).observe().await? else { return Ok(None) };
    let subnet_id = run.bottom_id(ResourceType::Subnet, *subnet).await?.unwrap_or_default();
    let Listed { fixed_ips, device_owner, .. } = seen.read()?;
    // Replacing a placeholder interrupts its floating IP. So one with another owner, as earlier
    // versions made them, stays until an address pair would make it a virtual port.
    let fits = fixed_ips.contains(&FixedIp { subnet_id, ip_address: Some(address) })
        && (device_owner == owner::FLOATING_IP
            || !run.plugin().is_in_address_pair(*network, address).await?);
    Ok(fits.then_some(seen))
}

/// Whether the ledger entry is for the wanted network, and nothing has been made under it yet.
fn is_reusable(copy: &PodCopy, intent: &FloatingIpIntent) -> bool {
    let fits = matches!(
        intent.target, Some(Target::Placeholder { network, .. }) if copy.network_id == Some(network)
    );
    fits && copy.presence == Presence::Absent
}

/// Its owner keeps it out of OVN, which then finds the address by ARP, in whichever pod it is.
/// Any other port turns into a virtual port once an address pair in the pod names its address, and
/// OVN then looks for the address among the pod's own servers alone.
pub(super) async fn create_placeholder(
    run: &Run,
    copy: &PodCopy,
    network: NetworkId,
    subnet: SubnetId,
    ip_address: Option<IpAddr>,
) -> Result<Seen> {
    let network_id = run.ready_network(network).await?;
    let subnet_id = run.needed(ResourceType::Subnet, subnet).await?;
    let inert = json!({
        "name": PLACEHOLDER,
        "device_owner": owner::FLOATING_IP,
        "port_security_enabled": false,
        "security_groups": [],
    });
    let place = json!({"network_id": network_id, "fixed_ips": [FixedIp { subnet_id, ip_address }]});
    InPod::new(run, copy).create([inert, place]).await
}

async fn remove_placeholder(run: &Run, copy: &PodCopy) -> Result<()> {
    InPod::new(run, copy).delete().await?;
    run.write(|op| async move { intent::record_removal(&op, copy, false).await }).await
}
