//! An agent's Neutron port on the pod's copy of a network.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;
use trefoil_plugin::Operation;
use trefoil_plugin::copy::{Link, Presence, job_of};
use trefoil_store::job::Job;
use trefoil_store::table::{Connection, Routing};
use trefoil_store::value::{JobKind, Mac};

use crate::JobError;
use crate::error::Result;
use crate::neutron::BottomCopy;
use crate::run::{Next, Run};

const DEVICE_OWNER: &str = "trefoil:l2gw";
const WATCH_INTERVAL: Duration = Duration::from_secs(10);
/// A pod that is slow to list its ports spends at most one part in this many on it.
const WATCH_SHARE: u32 = 20;

/// What an agent needs to plug its port.
#[derive(Clone, PartialEq)]
pub(super) struct Port {
    pub(super) id: String,
    pub(super) mac: Option<Mac>,
}

#[derive(Serialize, Deserialize)]
struct PortAttributes {
    admin_state_up: bool,
    /// Off, so that the other pods' MACs may pass.
    port_security_enabled: bool,
    device_owner: String,
    #[serde(rename = "binding:host_id")]
    host: Option<String>,
}

#[derive(Deserialize)]
struct Binding {
    mac_address: Mac,
    #[serde(rename = "binding:vif_type")]
    vif_type: Option<String>,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Listed {
    id: String,
}

impl Port {
    /// As far as it is known without asking the pod.
    pub(super) fn recorded(routing: &Routing, connection: &Connection) -> Option<Self> {
        let mac = connection.port_mac.filter(|_| connection.port_id == routing.bottom_id);
        Some(Self { id: routing.bottom_id.clone()?, mac })
    }
}

pub(super) async fn keep(
    run: &Run,
    routing: &Routing,
    link: &Link,
    connection: &Connection,
) -> Result<Port> {
    let host = &connection.host;
    let attributes = PortAttributes {
        admin_state_up: true,
        port_security_enabled: false,
        device_owner: DEVICE_OWNER.into(),
        host: Some(host.into()),
    };
    let fixed = json!({
        "name": "trefoil-l2gw",
        "network_id": link.bottom_network_id,
        "fixed_ips": [],
        "security_groups": [],
    });
    let port = BottomCopy::new(run, routing).converge(&attributes, fixed).await?;
    let Binding { mac_address, vif_type } = port.read()?;
    if vif_type.as_deref() == Some("binding_failed") {
        // A pod tries again only when the host changes, which the next run will then do.
        BottomCopy::new(run, routing).set(json!({"binding:host_id": ""}), port).await?;
        return Err(JobError::Failed(format!("the pod cannot bind a port to host {host}")));
    }
    let id = &port.id;
    if (connection.port_id.as_ref(), connection.port_mac) != (Some(id), Some(mac_address)) {
        run.write(|op| async move { op.gateway_port_seen(connection, id, mac_address).await })
            .await?;
    }
    Ok(Port { id: port.id, mac: Some(mac_address) })
}

pub(super) fn start_watch(run: &Run, op: &Operation) {
    let job = Job::new(JobKind::GatewayWatch, run.pod.id, run.pod.id);
    op.tx.schedule(job, "", op.tx.now() + WATCH_INTERVAL);
}

/// Neutron lets a network's owner delete any port on it, and the next resync is too long to be cut
/// off for. One call finds all such ports of a pod.
pub(crate) async fn watch(run: &Run) -> Result<Next> {
    let mut ports = run.plugin().gateway_ports(run.pod.id).await?;
    if ports.is_empty() {
        return Ok(Next::Rest);
    }
    let (started, filters) = (Instant::now(), [("device_owner", DEVICE_OWNER), ("fields", "id")]);
    let present: HashSet<Listed> =
        run.neutron().list("ports", &filters).await?.into_iter().collect();
    let pause = WATCH_INTERVAL.max(started.elapsed() * WATCH_SHARE);

    ports.retain(|port| port.bottom_id.clone().is_some_and(|id| !present.contains(&Listed { id })));
    let missing = &ports;
    if !missing.is_empty() {
        run.write(|op| async move {
            for (port, job) in missing.iter().filter_map(|port| Some((port, job_of(port)?))) {
                // Or the job would take this for a change of the tables alone.
                op.record_presence(port.id, &Presence::Uncertain).await?;
                op.tx.enqueue(job, &port.project_id);
            }
            Ok(())
        })
        .await?;
    }
    Ok(Next::LookAgain(pause.min(run.jobs.settings.resync)))
}
