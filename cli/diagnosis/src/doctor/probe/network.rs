//! The throw-away network and its ports, through the top's Neutron API.

use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;
use trefoil_l2gw_protocol::Mac;
use trefoil_plugin::intent::PROBE_DESCRIPTION;
use trefoil_plugin::network::driver::uses_gateways;
use trefoil_pods::{Cloud, Error, Neutron, RefusalKind};
use trefoil_store::value::NetworkType;
use uuid::Uuid;

use super::PAUSE;
use crate::doctor::Setup;

const NAME: &str = "trefoil-probe";
const DELETE_TRIES: usize = 4;

/// It has no subnet, so no pod starts a DHCP server for it.
pub(super) struct Network {
    top: Neutron,
    pub(super) id: Uuid,
    pub(super) mtu: u16,
}

#[derive(Deserialize)]
pub(super) struct Port {
    pub(super) id: Uuid,
    pub(super) mac_address: Mac,
    pub(super) status: String,
    #[serde(rename = "binding:vif_type")]
    vif_type: Option<String>,
}

impl Network {
    pub(super) async fn create(setup: &Setup, cloud: &Cloud) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Created {
            id: Uuid,
            mtu: u16,
        }

        let kind = Some(setup.network.tenant_network_type).filter(|&kind| uses_gateways(kind));
        let wanted = json!({
            "name": NAME,
            "description": PROBE_DESCRIPTION,
            "provider:network_type": kind.unwrap_or(NetworkType::MixedVlanVxlan),
            "port_security_enabled": false,
        });
        let top = cloud.region(&setup.region).neutron();
        let Created { id, mtu } = top.create("networks", &wanted).await?;
        Ok(Self { top, id, mtu })
    }

    /// Binding the port brings the network into the host's pod.
    pub(super) async fn add_port(&self, host: &str) -> Result<Port, Error> {
        let wanted = json!({"name": NAME, "network_id": self.id, "binding:host_id": host});
        self.top.create("ports", &wanted).await
    }

    /// It tries again, since a port whose request was cut short may still appear.
    pub(super) async fn delete(&self) -> Result<(), Error> {
        for _ in 1..DELETE_TRIES {
            match self.try_to_delete().await {
                Err(error) if error.is_kind(RefusalKind::NetworkInUse) => sleep(PAUSE).await,
                outcome => return outcome,
            }
        }
        self.try_to_delete().await
    }

    async fn try_to_delete(&self) -> Result<(), Error> {
        let id = self.id.to_string();
        let ports: Vec<Port> = self.top.list("ports", &[("network_id", &id)]).await?;
        let ports = Vec::from_iter(ports.iter().map(|port| port.id.to_string()));
        futures::future::try_join_all(ports.iter().map(|id| self.top.delete("ports", id))).await?;
        self.top.delete("networks", &id).await
    }
}

impl Port {
    pub(super) fn is_unbindable(&self) -> bool {
        self.vif_type.as_deref() == Some("binding_failed")
    }
}
