//! What the L2 gateways said when this process last asked. Jobs watch only those that carry a network.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use futures::future::join_all;
use moka::future::Cache;
use trefoil_l2gw_protocol::Role;
use trefoil_store::table::Gateway;
use trefoil_store::value::GatewayId;
use trefoil_xjob::Inspector;

/// Within the time that a scrape gives its gauges.
const DEADLINE: Duration = Duration::from_secs(3);
const KEPT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct GatewayProbes(Cache<GatewayId, Probe>);

/// The tunnel addresses that it does not hear where it forwards. `None` if it did not answer.
pub(crate) type Probe = Option<BTreeSet<IpAddr>>;

impl GatewayProbes {
    pub(super) fn new() -> Self {
        Self(Cache::builder().time_to_live(KEPT).build())
    }

    pub(crate) async fn refresh(&self, inspector: &Inspector, gateways: &[Gateway]) {
        let inspector = &inspector.within(DEADLINE);
        let ask = async |gateway: &Gateway| {
            let probe = inspector.held_by(gateway).await.ok().map(|held| {
                let active = held.into_iter().filter(|it| it.role == Role::Active);
                active.flat_map(|it| it.unheard).collect()
            });
            self.0.insert(gateway.id, probe).await;
        };
        join_all(Vec::from_iter(gateways.iter().map(ask))).await;
    }

    pub(crate) async fn last(&self, gateway: GatewayId) -> Option<Probe> {
        self.0.get(&gateway).await
    }
}
