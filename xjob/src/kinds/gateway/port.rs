//! An agent's Neutron port on the pod's copy of a network.

use serde::{Deserialize, Serialize};
use serde_json::json;
use trefoil_plugin::intent::{self, Link};
use trefoil_store::table::{Connection, PodCopy};
use trefoil_store::value::{Extension, Mac};

use crate::JobError;
use crate::error::Result;
use crate::kinds::neutron::{InPod, qos};
use crate::runner::run::Run;

pub(super) const DEVICE_OWNER: &str = "trefoil:l2gw";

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

impl Port {
    /// As far as it is known without asking the pod.
    pub(super) fn recorded(copy: &PodCopy, connection: &Connection) -> Option<Self> {
        let mac = connection.port_mac.filter(|_| connection.port_id == copy.bottom_id);
        Some(Self { id: copy.bottom_id.clone()?, mac })
    }
}

pub(super) async fn keep(
    run: &Run,
    copy: &PodCopy,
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
    let port = InPod::new(run, copy).converge(&attributes, fixed).await?;
    let policy = match copy.network_id.filter(|_| run.pod.offers(Extension::Qos)) {
        Some(network) => intent::gateways_qos_policy(run.db(), network, run.pod.id).await?,
        None => None,
    };
    let port = qos::attach(run, &InPod::new(run, copy), policy, port).await?;
    let Binding { mac_address, vif_type } = port.read()?;
    if vif_type.as_deref() == Some("binding_failed") {
        // A pod tries again only when the host changes, which the next run will then do.
        InPod::new(run, copy).set(json!({"binding:host_id": ""}), port).await?;
        return Err(JobError::Failed(format!(
            "the pod cannot bind a port to host {host}; if its Neutron knows the host by another \
             name, run `trefoil gateways set` with --host, and if the host is in another pod, remove \
             the gateway and add it there"
        )));
    }
    let id = &port.id;
    if (connection.port_id.as_ref(), connection.port_mac) != (Some(id), Some(mac_address)) {
        run.write(
            |op| async move { intent::gateway_port_seen(&op, connection, id, mac_address).await },
        )
        .await?;
    }
    Ok(Port { id: port.id, mac: Some(mac_address) })
}
