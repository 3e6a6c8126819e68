//! What gateways should hold beside what they do hold, for operators. Nothing here changes either.

use std::net::IpAddr;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;
use trefoil_l2gw_drivers::Error;
use trefoil_l2gw_protocol::{Held, Observed, ObservedLinks, Role, Wanted};
use trefoil_plugin::Plugin;
use trefoil_plugin::intent::{Population, connection_to};
use trefoil_store::table::{Connection, Gateway};
use trefoil_store::value::{GatewayId, PodId};

use super::port::Port;
use super::wanted::{settings, switch, whole};
use crate::lines::Lines;

const AT_ONCE: usize = 16;

/// One network at one gateway.
pub struct Inspection {
    pub connection: Connection,
    /// `None` while the network is being withdrawn. The port is nil until the pod has made it.
    pub wanted: Option<Wanted>,
    /// The role that it has while all the pod's gateways are well.
    pub preferred_role: Role,
    /// On a switch.
    pub vlan: Option<u16>,
    /// The gateways of the other pods.
    pub remotes: Vec<Remote>,
    /// The error says why the gateway could not be asked.
    pub observed: Result<Option<Observed>, String>,
}

pub struct Remote {
    pub id: GatewayId,
    pub pod_id: PodId,
    pub tunnel_ip: IpAddr,
    /// A switch answers no heartbeats.
    pub is_switch: bool,
}

/// Asks gateways what they hold. It runs no job, and writes nothing.
#[derive(Clone)]
pub struct Inspector {
    pub(crate) plugin: Plugin,
    pub(crate) lines: Lines,
    /// Shorter than the drivers' own.
    pub(crate) deadline: Option<Duration>,
}

impl Inspector {
    /// One that waits no longer than this for a gateway.
    #[must_use]
    pub fn within(&self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self.clone() }
    }

    async fn in_time<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, String> {
        let deadline = self.deadline.unwrap_or(Duration::MAX);
        let late = |_| format!("the gateway did not answer within {deadline:?}");
        timeout(deadline, call).await.map_err(late)?.map_err(|error| error.to_string())
    }

    /// The networks that a gateway says it holds, or why it does not say.
    pub async fn held_by(&self, gateway: &Gateway) -> Result<Vec<Held>, String> {
        let line = self.lines.to_gateway(gateway).map_err(|error| error.to_string())?;
        self.in_time(line.call(line.driver.networks())).await
    }

    pub async fn links_of(&self, agent: &Gateway) -> Result<ObservedLinks, Error> {
        let line = self.lines.to_gateway(agent)?;
        line.call(line.driver.links()).await
    }

    pub async fn inspect(
        &self,
        connections: Vec<Connection>,
    ) -> trefoil_plugin::Result<Vec<Inspection>> {
        let each = stream::iter(connections).map(|connection| self.inspect_one(connection));
        each.buffered(AT_ONCE).try_collect().await
    }

    async fn inspect_one(&self, connection: Connection) -> trefoil_plugin::Result<Inspection> {
        let Connection { network_id, gateway_id, pod_id, .. } = connection;
        let intent = self.plugin.gateway_intent(network_id, pod_id).await?;
        let place = intent.members().iter().position(|member| member.id == gateway_id);
        let member = intent.link.as_ref().zip(place).map(|(link, at)| (link, &link.members[at]));
        let ports = match member {
            Some((link, _)) => link.population(self.plugin.db()).await?,
            None => Population::default(),
        };
        let wanted = member.and_then(|(link, gateway)| {
            let port = intent.part_of(gateway_id).filter(|_| gateway.switch.is_none());
            let port = port.and_then(|port| Port::recorded(port, &connection));
            Some(whole(settings(link, gateway, port.as_ref(), 0).ok()?, link, gateway, &ports))
        });
        let wanted = wanted.map(|wanted| match wanted.population {
            true => wanted,
            false => Wanted { remote_macs: Vec::new(), ..wanted },
        });
        let switch = member.map(|(link, gateway)| switch(link, gateway, &connection));
        let remotes = member.into_iter().flat_map(|(link, _)| link.peers.iter().flatten());
        let remotes = remotes.map(|remote| Remote {
            id: remote.id,
            pod_id: remote.pod_id,
            tunnel_ip: *remote.tunnel_ip,
            is_switch: remote.switch.is_some(),
        });
        let remotes = remotes.collect();
        let vlan = switch.as_ref().and_then(|switch| switch.vlan);
        // Its settings may be newer than the job's last run.
        let current = member.map(|(_, gateway)| connection_to(gateway, network_id, None));
        let observed = async {
            let to = current.as_ref().unwrap_or(&connection);
            let line = self.lines.to(to, switch.unwrap_or_default())?;
            line.call(line.driver.observe(network_id.into())).await
        };
        let observed = self.in_time(observed).await;
        let preferred_role = if place == Some(0) { Role::Active } else { Role::Standby };
        Ok(Inspection { connection, wanted, preferred_role, vlan, remotes, observed })
    }
}
