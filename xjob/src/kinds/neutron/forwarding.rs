//! A floating IP's port forwardings, and the placeholders that they lead to.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::intent::{self, Target, WantedTarget};
use trefoil_plugin::ledger::Key;
use trefoil_store::table::{Forwarding, PodCopy};
use trefoil_store::value::{JobKind, PortRange, ResourceType, RouterId, TargetId};

use super::FixedIp;
use super::copy::{InPod, Seen};
use super::floating_ip::create_placeholder;
use super::listed::Listed;
use crate::error::Result;
use crate::runner::run::{Next, Run};

type Wanted = (Forwarding, Option<Target>);

#[derive(Deserialize)]
struct FloatingIp {
    id: String,
    #[serde(default)]
    port_forwardings: Vec<Value>,
}

/// A port forwarding as a pod shows it.
#[derive(Deserialize)]
struct Held {
    id: String,
    internal_port_id: String,
    internal_ip_address: std::net::IpAddr,
    protocol: String,
    description: Option<String>,
    #[serde(flatten)]
    ports: Value,
}

/// The ports on one `side` of a pod's forwarding. A pod without ranges shows only a number.
pub(super) fn range_of(forwarding: &Value, side: &str) -> Option<PortRange> {
    let (range, port) =
        (&forwarding[format!("{side}_port_range")], &forwarding[format!("{side}_port")]);
    range.as_str().map_or_else(|| port.to_string(), String::from).parse().ok()
}

pub(super) fn collection(floating_ip: &str) -> String {
    format!("floatingips/{floating_ip}/port_forwardings")
}

/// Deletes those that are not wanted as they are, and returns the wanted ones that are missing.
pub(super) async fn prune<'a>(
    run: &Run,
    floating_ip: &Seen,
    wanted: &'a [Wanted],
) -> Result<Vec<&'a Wanted>> {
    let mut missing = Vec::from_iter(wanted);
    if floating_ip.read::<FloatingIp>()?.port_forwardings.is_empty() {
        return Ok(missing);
    }
    let (neutron, path, mut turn) = (run.neutron(), collection(&floating_ip.id), run.turn());
    let ports = ports_of(run, wanted.iter()).await?;
    for held in neutron.list::<Held>(&path, &[]).await? {
        let is_it = |(it, _): &&Wanted| {
            (Some(&held.internal_port_id), held.internal_ip_address)
                == (ports.get(&it.target_id), *it.address)
                && held.protocol == it.protocol.as_str()
                && range_of(&held.ports, "external") == Some(it.external)
                && range_of(&held.ports, "internal") == Some(it.internal)
        };
        let Some(at) = missing.iter().position(is_it) else {
            turn.go_on()?;
            neutron.delete(&path, &held.id).await?;
            continue;
        };
        let description = &missing.swap_remove(at).0.description;
        if held.description.unwrap_or_default() != *description {
            turn.go_on()?;
            neutron.update::<Value>(&path, &held.id, &json!({"description": description})).await?;
        }
    }
    Ok(missing)
}

/// Makes all that the pod has a port for. True if none is left.
pub(super) async fn add(
    run: &Run,
    floating_ip: &str,
    router: RouterId,
    missing: &[&Wanted],
) -> Result<bool> {
    // The router may be ready for these addresses even if its job has failed over something else.
    let router = run.require(JobKind::Router, router).await;
    let mut outcome = Ok(());
    for (it, _) in missing.iter().filter(|it| matches!(it.1, Some(Target::Placeholder { .. }))) {
        outcome = outcome.and(run.require(JobKind::ForwardingTarget, it.target_id).await);
    }
    let (ports, mut turn) = (ports_of(run, missing.iter().copied()).await?, run.turn());
    for (it, _) in missing {
        let Some(port) = ports.get(&it.target_id) else { continue };
        turn.go_on()?;
        let made = run.neutron().create::<Value>(&collection(floating_ip), &body(it, port)).await;
        outcome = outcome.and(made.map(drop).map_err(Into::into));
    }
    outcome.map_err(|error| router.err().unwrap_or(error))?;
    Ok(missing.iter().all(|(it, _)| ports.contains_key(&it.target_id)))
}

fn body(it: &Forwarding, port: &str) -> Value {
    let mut body = json!({
        "internal_port_id": port,
        "internal_ip_address": *it.address,
        "protocol": it.protocol,
        "description": it.description,
    });
    for (side, range) in [("external", it.external), ("internal", it.internal)] {
        match range.single() {
            Some(port) => body[format!("{side}_port")] = json!(port),
            None => body[format!("{side}_port_range")] = json!(range),
        }
    }
    body
}

/// The pod's ids of the ports that are there.
async fn ports_of(
    run: &Run,
    all: impl Iterator<Item = &Wanted>,
) -> Result<BTreeMap<TargetId, String>> {
    let mut ports = BTreeMap::new();
    for (id, target) in BTreeMap::from_iter(all.map(|(it, target)| (it.target_id, target))) {
        let port = match target {
            Some(Target::Port { bottom_id }) => Some(bottom_id.clone()),
            Some(Target::Placeholder { .. }) => {
                run.bottom_id(ResourceType::ForwardingTarget, id).await?
            }
            None => None,
        };
        ports.extend(port.map(|port| (id, port)));
    }
    Ok(ports)
}

/// To be called before a port's copy is deleted, since its floating IPs' jobs may come too late.
pub(super) async fn release_port(run: &Run, copy: &PodCopy) -> Result<()> {
    match &copy.bottom_id {
        Some(port) if intent::may_forward_to(run.db(), &run.pod, copy).await? => {
            delete_those_to(run, copy.project_id.as_str(), port).await
        }
        _ => Ok(()),
    }
}

/// A pod deletes the forwardings to a port with it, but its L3 agent may then go on forwarding.
async fn delete_those_to(run: &Run, project_id: &str, port: &str) -> Result<()> {
    let neutron = run.neutron();
    let all = neutron.list::<FloatingIp>("floatingips", &[("project_id", project_id)]).await?;
    for floating_ip in all.iter().filter(|it| !it.port_forwardings.is_empty()) {
        let path = collection(&floating_ip.id);
        let held = match neutron.list::<Held>(&path, &[]).await {
            Err(error) if error.is_not_found() => continue,
            held => held?,
        };
        for held in held.iter().filter(|it| it.internal_port_id == port) {
            neutron.delete(&path, &held.id).await?;
        }
    }
    Ok(())
}

pub(crate) async fn reconcile_target(run: &Run) -> Result<Next> {
    let (id, pod): (TargetId, _) = (run.resource(), run.pod.id);
    let Some(copy) = &Key::new(ResourceType::ForwardingTarget, id, pod).find(run.db()).await?
    else {
        return Ok(Next::Rest);
    };
    let in_pod = InPod::new(run, copy);
    if let Some(WantedTarget { network, subnet, address }) =
        intent::wanted_forwarding_target(run.db(), id, copy).await?
    {
        let Some(seen) = in_pod.observe().await? else {
            create_placeholder(run, copy, network, subnet, Some(address)).await?;
            run.write(async |op| intent::wake_forwarders(&op, id, pod).await).await?;
            return Ok(Next::Rest);
        };
        let subnet_id = run.needed(ResourceType::Subnet, subnet).await?;
        if seen
            .read::<Listed>()?
            .fixed_ips
            .contains(&FixedIp { subnet_id, ip_address: Some(address) })
        {
            return Ok(Next::Rest);
        }
    }
    if let Some(port) = &copy.bottom_id {
        delete_those_to(run, copy.project_id.as_str(), port).await?;
    }
    in_pod.delete().await?;
    run.write(async |op| intent::forwarding_target_removed(&op, id, copy).await).await?;
    Ok(Next::Rest)
}
