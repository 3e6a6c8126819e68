//! External networks that are the pod's own.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::Value;
use trefoil_plugin::intent::{self, PodSubnet, WantedNetwork};
use trefoil_plugin::network::driver::Provider;
use trefoil_pods::RefusalKind;
use trefoil_store::value::{HostRoute, IpRange, Ipv6Mode, NetworkId, NetworkType};

use super::segmentation::Segmentation;
use crate::JobError;
use crate::error::Result;
use crate::runner::run::Run;

/// What a pod answers when it has a network on that segment already.
const SEGMENT_IN_USE: [RefusalKind; 3] =
    [RefusalKind::FlatNetworkInUse, RefusalKind::VlanIdInUse, RefusalKind::TunnelIdInUse];

#[derive(Deserialize)]
struct PodNetwork {
    id: String,
    description: String,
    shared: bool,
    #[serde(rename = "router:external")]
    is_external: bool,
    #[serde(flatten)]
    segment: Segmentation,
}

/// Adopts the pod's external network on the segment that `refusal` is about, if there is one.
pub(super) async fn adopt(run: &Run, wanted: &WantedNetwork, refusal: JobError) -> Result<()> {
    let is_taken = refusal.refusal().is_some_and(|r| SEGMENT_IN_USE.contains(&r.kind));
    if !is_taken || wanted.network.driver != NetworkType::Provider {
        return Err(refusal);
    }
    let external: Vec<PodNetwork> =
        run.neutron().list("networks", &[("router:external", "true")]).await?;
    let Some(found) = external.iter().find(|network| network.is_free_on(&wanted.provider)) else {
        return Err(refusal);
    };
    let (id, copy) = (wanted.network.id, &wanted.copy);
    match run
        .write(|op| async move { intent::adopt(&op, id, copy, &found.id, found.shared).await })
        .await
    {
        Err(JobError::Top(trefoil_plugin::Error::Conflict(_))) => Err(refusal),
        adopted => adopted,
    }?;
    mirror(run, id, &found.id).await
}

#[derive(Deserialize)]
struct ListedSubnet(#[serde(with = "SubnetFields")] PodSubnet);

#[derive(Deserialize)]
#[serde(remote = "PodSubnet")]
struct SubnetFields {
    id: String,
    name: String,
    cidr: IpNet,
    gateway_ip: Option<IpAddr>,
    enable_dhcp: bool,
    allocation_pools: Vec<IpRange>,
    dns_nameservers: Vec<IpAddr>,
    host_routes: Vec<HostRoute>,
    ipv6_ra_mode: Option<Ipv6Mode>,
    ipv6_address_mode: Option<Ipv6Mode>,
}

pub(super) async fn mirror(run: &Run, id: NetworkId, bottom_id: &str) -> Result<()> {
    let neutron = run.neutron();
    let gone = || JobError::Failed(format!("the pod has deleted the adopted network {bottom_id}"));
    let network: Value = neutron.show("networks", bottom_id).await?.ok_or_else(gone)?;
    let listed = neutron.list("subnets", &[("network_id", bottom_id)]).await?;
    let subnets = &Vec::from_iter(listed.into_iter().map(|ListedSubnet(it)| it));
    let (pod, mtu) = (run.pod.id, network["mtu"].as_i64().unwrap_or_default());
    run.write(|op| async move { intent::mirror_adopted(&op, id, pod, mtu, subnets).await }).await
}

impl PodNetwork {
    /// A copy that some trefoil has made is not the pod's to give away.
    fn is_free_on(&self, segment: &Provider) -> bool {
        self.is_external
            && !self.description.starts_with("trefoil:")
            && self.segment == segment.clone().into()
    }
}
