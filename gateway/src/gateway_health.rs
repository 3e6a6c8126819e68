//! How the L2 gateways and their tunnels stand, by the jobs' last look and this process's own.

use std::collections::BTreeSet;

use trefoil_admin::HealthStatus;
use trefoil_plugin::Result;
use trefoil_plugin::pod::links::Mesh;
use trefoil_store::table::Gateway;
use trefoil_store::value::{GatewayPortStatus, PodId};

use crate::App;

pub(crate) struct GatewayHealth(Vec<Seen>);

struct Seen {
    gateway: Gateway,
    status: HealthStatus,
    unreachable: BTreeSet<PodId>,
}

impl GatewayHealth {
    /// With `probe`, it asks the gateways first.
    pub(crate) async fn read(app: &App, probe: bool) -> Result<Self> {
        let gateways = Mesh::read(app.plugin.db()).await?.gateways;
        if probe {
            app.gateway_probes.refresh(&app.inspector, &gateways).await;
        }
        let (mut ports, mut all) = (app.plugin.gateway_port_statuses().await?, Vec::new());
        for gateway in &gateways {
            let probe = app.gateway_probes.last(gateway.id).await;
            let answers = probe.as_ref().map(Option::is_some);
            let status = judge(answers, &ports.remove(&gateway.id).unwrap_or_default());
            let unheard = probe.flatten().unwrap_or_default();
            // A switch answers no heartbeats.
            let agents = gateways.iter().filter(|peer| peer.switch.is_none());
            let lost = agents.filter(|peer| unheard.contains(&peer.tunnel_ip));
            let unreachable = lost.map(|peer| peer.pod_id).collect();
            all.push(Seen { gateway: gateway.clone(), status, unreachable });
        }
        Ok(Self(all))
    }

    pub(crate) fn of(&self, pod: PodId) -> impl Iterator<Item = (&Gateway, HealthStatus)> {
        self.in_pod(pod).map(|seen| (&seen.gateway, seen.status))
    }

    pub(crate) fn unreachable_from(&self, pod: PodId) -> BTreeSet<PodId> {
        self.in_pod(pod).flat_map(|seen| &seen.unreachable).copied().collect()
    }

    /// A gateway that has been drained may be down, as long as another does its work.
    pub(crate) fn is_impaired(&self, pod: PodId) -> bool {
        let has_good = self.of(pod).any(|(_, status)| status == HealthStatus::Up);
        let is_bad = |(gateway, status): (&Gateway, _)| {
            matches!(status, HealthStatus::Degraded | HealthStatus::Down)
                && !(gateway.drained && has_good)
        };
        self.of(pod).any(is_bad) || !self.unreachable_from(pod).is_empty()
    }

    fn in_pod(&self, pod: PodId) -> impl Iterator<Item = &Seen> {
        self.0.iter().filter(move |seen| seen.gateway.pod_id == pod)
    }
}

/// `answers` is `None` if this process has not asked of late. `ports` has each status once.
fn judge(answers: Option<bool>, ports: &[GatewayPortStatus]) -> HealthStatus {
    match (answers, ports) {
        (Some(false), _) | (None, [GatewayPortStatus::Unknown]) => HealthStatus::Down,
        (None, []) => HealthStatus::Unknown,
        (_, [] | [GatewayPortStatus::Up]) => HealthStatus::Up,
        _ => HealthStatus::Degraded,
    }
}
