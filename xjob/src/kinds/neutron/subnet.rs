//! The subnets of a network's copy.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::json;
use trefoil_plugin::intent::{self, SubnetIntent, WantedNetwork};
use trefoil_store::table::PodCopy;
use trefoil_store::value::{HostRoute, IpRange, JobKind, SegmentId};

use super::copy::InPod;
use super::{PORT_MAKERS, adoption};
use crate::error::Result;
use crate::runner::run::Run;

#[derive(Serialize, Deserialize)]
struct Attributes {
    name: String,
    gateway_ip: Option<IpAddr>,
    enable_dhcp: bool,
    allocation_pools: BTreeSet<IpRange>,
    dns_nameservers: Vec<IpAddr>,
    host_routes: BTreeSet<HostRoute>,
    #[serde(skip_serializing_if = "Option::is_none")]
    segment_id: Option<String>,
}

/// Deletions go first, since a new subnet may have an old one's prefix. One subnet's failure does
/// not stop the others.
pub(super) async fn reconcile(run: &Run, wanted: &WantedNetwork, network_id: &str) -> Result<()> {
    let removed = remove_stale(run, wanted).await;
    removed.and(keep_all(run, wanted, network_id, &BTreeMap::new()).await)
}

pub(super) async fn remove_stale(run: &Run, wanted: &WantedNetwork) -> Result<()> {
    let mut outcome = Ok(());
    for copy in &wanted.stale_subnets {
        outcome = outcome.and(remove(run, copy).await);
    }
    outcome
}

/// Leaves out the subnets of segments that the pod does not have yet.
pub(super) async fn keep_all(
    run: &Run,
    wanted: &WantedNetwork,
    network_id: &str,
    segments: &BTreeMap<SegmentId, String>,
) -> Result<()> {
    let mut outcome = Ok(());
    for intent in &wanted.subnets {
        let segment = intent.subnet.segment_id.map(|id| segments.get(&id).cloned());
        if segment != Some(None) {
            outcome = outcome.and(keep(run, intent, network_id, segment.flatten()).await);
        }
    }
    outcome
}

async fn keep(
    run: &Run,
    wanted: &SubnetIntent,
    network_id: &str,
    segment_id: Option<String>,
) -> Result<()> {
    let SubnetIntent { copy, subnet, gateway_ip, pools } = wanted;
    let attributes = Attributes {
        name: subnet.name.clone(),
        gateway_ip: *gateway_ip,
        enable_dhcp: subnet.enable_dhcp,
        allocation_pools: pools.iter().copied().collect(),
        dns_nameservers: subnet.dns_nameservers.0.clone(),
        host_routes: subnet.host_routes.iter().copied().collect(),
        segment_id,
    };
    let mut fixed =
        json!({"network_id": network_id, "ip_version": subnet.ip_version, "cidr": *subnet.cidr});
    let modes =
        [("ipv6_ra_mode", subnet.ipv6_ra_mode), ("ipv6_address_mode", subnet.ipv6_address_mode)];
    for (name, mode) in modes.into_iter().filter(|(_, mode)| mode.is_some()) {
        fixed[name] = json!(mode);
    }
    if copy.bottom_id.is_none()
        && let Some(pool) = adoption::pools::for_copy(run, subnet, network_id).await?
    {
        fixed["subnetpool_id"] = pool.into();
    }
    // The gateway address cannot change while a router has the old one.
    let in_pod = InPod::new(run, copy);
    run.when_free(&[JobKind::Router], async { in_pod.converge(&attributes, fixed).await.map(drop) })
        .await
}

async fn remove(run: &Run, copy: &PodCopy) -> Result<()> {
    run.delete_when_free(PORT_MAKERS, copy).await?;
    run.write(|op| async move { intent::record_removal(&op, copy, false).await }).await
}
