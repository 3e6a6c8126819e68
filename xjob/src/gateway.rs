//! A network's connection to one pod's L2 gateway: a port in the pod, and the gateway's tables.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use trefoil_l2gw::{Driver, Mac, RemoteMac, Wanted};
use trefoil_plugin::copy::{GatewayIntent, Link, RemotePort};
use trefoil_store::table::{Connection, Routing};
use trefoil_store::value::{NetworkId, Secret};

use crate::JobError;
use crate::error::Result;
use crate::neutron::BottomCopy;
use crate::run::{Next, Run};

pub(crate) const DEADLINE: Duration = Duration::from_secs(30);
const DEVICE_OWNER: &str = "trefoil:l2gw";
const IPV6_MIN_MTU: i64 = 1280;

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
    #[serde(rename = "binding:vif_type")]
    vif_type: Option<String>,
}

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let network = run.resource();
    let intent = run.plugin().gateway_intent(network, run.pod.id).await?;
    match &intent.link {
        Some(link) => connect(run, &intent, link).await?,
        None => disconnect(run, network, &intent).await?,
    }
    if intent.is_stretched && intent.link.is_none() {
        let region = &run.pod.region_name;
        return Err(JobError::Failed(format!(
            "pod {region} has no L2 gateway, so its part of the network is cut off"
        )));
    }
    Ok(Next::Rest)
}

async fn connect(run: &Run, intent: &GatewayIntent, link: &Link) -> Result<()> {
    let gateway = &link.gateway;
    let driver = driver(run, &gateway.driver, &gateway.url, &gateway.credential)?;
    // Moving the port cuts the old host off, so one that is dead need not hold the move up.
    if let Some(old) = intent.connection.as_ref().filter(|old| old.host != gateway.host)
        && let Err(error) = withdraw(run, old).await
    {
        tracing::warn!(host = old.host, error = error.detail(), "cannot clear the former gateway");
    }
    let routing = match &intent.port {
        Some(port) if intent.connection == Some(link.connection()) => port.clone(),
        _ => {
            let project = &run.jobs.cloud.service_identity().await?.project_id;
            run.write(|op| async move { op.connect_gateway(link, project).await }).await?
        }
    };

    let apply = async |port_id: &str| {
        let wanted = wanted(link, port_id, generation(run) + 1)?;
        match &driver.apply(link.network.id.into(), &wanted).await?.pending[..] {
            [] => Ok(()),
            pending => {
                Err(JobError::Failed(format!("the gateway has yet to {}", pending.join(", "))))
            }
        }
    };
    // The tables come first where they can: they must follow even while the pod's API is down.
    let early = match &routing.bottom_id {
        Some(port_id) => Some((port_id, apply(port_id).await)),
        None => None,
    };
    let port_id = keep_port(run, &routing, link).await?;
    match early {
        Some((applied_to, outcome)) if *applied_to == port_id => outcome,
        _ => apply(&port_id).await,
    }
}

async fn keep_port(run: &Run, routing: &Routing, link: &Link) -> Result<String> {
    let host = &link.gateway.host;
    let attributes = PortAttributes {
        admin_state_up: true,
        port_security_enabled: false,
        device_owner: DEVICE_OWNER.into(),
        host: Some(host.clone()),
    };
    let fixed = json!({
        "name": "trefoil-l2gw",
        "network_id": link.bottom_network_id,
        "fixed_ips": [],
        "security_groups": [],
    });
    let port = BottomCopy::new(run, routing).converge(&attributes, fixed).await?;
    if port.read::<Binding>()?.vif_type.as_deref() == Some("binding_failed") {
        // A pod tries again only when the host changes, which the next run will then do.
        BottomCopy::new(run, routing).set(json!({"binding:host_id": ""}), port).await?;
        return Err(JobError::Failed(format!("the pod cannot bind a port to host {host}")));
    }
    Ok(port.id)
}

async fn disconnect(run: &Run, network: NetworkId, intent: &GatewayIntent) -> Result<()> {
    if let Some(connection) = &intent.connection {
        withdraw(run, connection).await?;
        run.write(|op| async move { op.disconnect_gateway(network, run.pod.id).await }).await?;
    }
    if let Some(port) = &intent.port {
        BottomCopy::new(run, port).delete().await?;
        run.write(|op| async move { op.gateway_port_removed(network, port).await }).await?;
    }
    Ok(())
}

async fn withdraw(run: &Run, from: &Connection) -> Result<()> {
    let driver = driver(run, &from.driver, &from.url, &from.credential)?;
    Ok(driver.withdraw(from.network_id.into(), generation(run)).await?)
}

fn driver(run: &Run, kind: &str, url: &str, credential: &Secret) -> Result<Arc<dyn Driver>> {
    Ok(run.jobs.drivers.connect(kind, url, &credential.expose().into())?)
}

/// Each run has two generations, since it may withdraw and then apply. A gateway refuses those
/// of a run that has been superseded.
fn generation(run: &Run) -> u64 {
    run.lease.fence.unsigned_abs() * 2
}

fn wanted(link: &Link, port_id: &str, generation: u64) -> Result<Wanted> {
    let network = &link.network;
    let remote_mac = |RemotePort { mac, addresses, peer }: &RemotePort| {
        let passable = addresses.iter().filter(|ip| ip.is_ipv4() || network.mtu >= IPV6_MIN_MTU);
        RemoteMac { mac: Mac(mac.0), ips: passable.copied().collect(), peer: *peer }
    };
    let invalid = |what| JobError::Failed(format!("the network's {what} is not valid"));
    let vni = network.segmentation_id.and_then(|vni| vni.try_into().ok());
    Ok(Wanted {
        generation,
        vni: vni.ok_or_else(|| invalid("VNI"))?,
        mtu: network.mtu.try_into().map_err(|_| invalid("MTU"))?,
        port_id: port_id.parse().map_err(|_| invalid("gateway port id"))?,
        tunnel_ip: *link.gateway.tunnel_ip,
        peers: link.peers.clone(),
        population: link.gateway.population,
        remote_macs: link.remote_ports.iter().map(remote_mac).collect(),
        members: Vec::new(),
        standbys: Default::default(),
        udp_port: None,
    })
}
