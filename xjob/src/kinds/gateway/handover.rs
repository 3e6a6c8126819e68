//! Has a VXLAN pod's networking-l2gw bring a network onto a VLAN, where a switch takes it over.
//!
//! Each network gets an `l2-gateway` of its own with one connection, so no two jobs share anything.
//! Neither resource has a description: the marker is the gateway's name.

use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::intent::Link;
use trefoil_plugin::ledger::Key;
use trefoil_store::table::gateway::Handover;
use trefoil_store::table::{Connection, PodCopy};
use trefoil_store::value::Presence;

use crate::JobError;
use crate::error::Result;
use crate::runner::run::Run;

const GATEWAYS: &str = "l2-gateways";
const CONNECTIONS: &str = "l2-gateway-connections";

#[derive(Deserialize)]
struct PodGateway {
    id: String,
    name: String,
    devices: Vec<Device>,
}

#[derive(Deserialize)]
struct Device {
    device_name: String,
    interfaces: Vec<Interface>,
}

#[derive(Deserialize)]
struct Interface {
    name: String,
}

#[derive(Deserialize)]
struct PodConnection {
    id: String,
    l2_gateway_id: String,
    network_id: String,
    /// A number, or an empty string.
    segmentation_id: Value,
}

/// The ledger entry has a bottom id only while the pod is known to have the connection.
pub(super) async fn keep(
    run: &Run,
    binding: &PodCopy,
    link: &Link,
    handover: &Handover,
    Connection { vlan, .. }: &Connection,
) -> Result<()> {
    let neutron = run.neutron();
    let mut gateways = gateways(run, binding).await?;
    let fitting = gateways.iter().position(|gateway| gateway.fits(handover));
    let fitting = fitting.map(|index| gateways.swap_remove(index));
    for other in gateways {
        delete(run, &other).await?;
    }
    let gateway: PodGateway = match fitting {
        Some(gateway) => gateway,
        None => {
            record(run, binding, Presence::Uncertain, None).await?;
            let interfaces = handover.interfaces.iter().map(|name| json!({ "name": name }));
            let device =
                json!({"device_name": handover.device, "interfaces": Value::from_iter(interfaces)});
            let body = json!({"name": marker(run, binding), "devices": [device]});
            neutron.create(GATEWAYS, &body).await?
        }
    };

    let mut is_connected = false;
    for connection in connections(run, &gateway).await? {
        if connection.network_id == link.bottom_network_id
            && connection.segmentation_id.as_i64() == *vlan
        {
            is_connected = true;
        } else {
            neutron.delete(CONNECTIONS, &connection.id).await?;
        }
    }
    if !is_connected {
        let body = json!({
            "l2_gateway_id": gateway.id,
            "network_id": link.bottom_network_id,
            "segmentation_id": vlan.map(|vlan| vlan.to_string()),
        });
        neutron.create::<Value>(CONNECTIONS, &body).await?;
    }
    if binding.bottom_id.as_ref() != Some(&gateway.id) {
        record(run, binding, Presence::Present, Some(&gateway.id)).await?;
    }
    Ok(())
}

/// Calls the pod only if it was ever asked for anything: a VLAN pod has no such API.
pub(super) async fn remove(run: &Run, binding: &PodCopy) -> Result<()> {
    if binding.presence != Presence::Absent {
        for gateway in gateways(run, binding).await? {
            delete(run, &gateway).await?;
        }
    }
    Ok(())
}

async fn delete(run: &Run, gateway: &PodGateway) -> Result<()> {
    for connection in connections(run, gateway).await? {
        run.neutron().delete(CONNECTIONS, &connection.id).await?;
    }
    Ok(run.neutron().delete(GATEWAYS, &gateway.id).await?)
}

/// Like the next, it does not rely on the pod to apply the filter.
async fn gateways(run: &Run, binding: &PodCopy) -> Result<Vec<PodGateway>> {
    let marker = marker(run, binding);
    let found: Vec<PodGateway> = match run.neutron().list(GATEWAYS, &[("name", &marker)]).await {
        Err(error) if error.is_not_found() => {
            return Err(JobError::Failed("the pod's Neutron has no networking-l2gw".into()));
        }
        found => found?,
    };
    Ok(found.into_iter().filter(|gateway| gateway.name == marker).collect())
}

async fn connections(run: &Run, of: &PodGateway) -> Result<Vec<PodConnection>> {
    let filters = [("l2_gateway_id", of.id.as_str())];
    let found: Vec<PodConnection> = run.neutron().list(CONNECTIONS, &filters).await?;
    Ok(found.into_iter().filter(|connection| connection.l2_gateway_id == of.id).collect())
}

async fn record(run: &Run, binding: &PodCopy, presence: Presence, id: Option<&str>) -> Result<()> {
    run.write(|op| async move { Key::from(binding).record(&op.tx, presence, id).await }).await
}

fn marker(run: &Run, binding: &PodCopy) -> String {
    run.jobs.markers.sign(&binding.top_id)
}

impl PodGateway {
    fn fits(&self, handover: &Handover) -> bool {
        let [Device { device_name, interfaces }] = &self.devices[..] else { return false };
        *device_name == handover.device
            && interfaces.len() == handover.interfaces.len()
            && interfaces.iter().all(|interface| handover.interfaces.contains(&interface.name))
    }
}
