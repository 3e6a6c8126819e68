//! A routed network's copy, which has only its own pod's segments and their subnets.
//!
//! A segment needs neither routing nor marker: it is known by its network, physical network and
//! VLAN id. Any other segment of the copy has been deleted at the top.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use trefoil_plugin::intent::{self, PodPort, SegmentState, WantedNetwork};
use trefoil_plugin::network::lookup::physnet;
use trefoil_pods::agents::{Agent, reaching};
use trefoil_pods::{Error, Refusal, RefusalKind, StatusCode};
use trefoil_store::table::{Segment, SegmentHost};
use trefoil_store::value::{Mac, NetworkId, SegmentId};

use super::copy::InPod;
use super::{FixedIp, PORT_MAKERS, aggregate, subnet};
use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

/// By then a pod's Neutron has taken away the aggregate that went with a deleted subnet.
const AFTERMATH: Duration = Duration::from_secs(10);

#[derive(Clone, Deserialize)]
struct PodSegment {
    id: String,
    network_type: String,
    physical_network: Option<String>,
    segmentation_id: Option<i64>,
}

type Copies = BTreeMap<SegmentId, PodSegment>;

/// No step's failure keeps the later ones from doing what they can.
pub(super) async fn reconcile(run: &Run, wanted: &WantedNetwork, network_id: &str) -> Result<Next> {
    let agents = run.neutron().agents(&[]).await?;
    let mut outcome = subnet::remove_stale(run, wanted).await;
    let filter = [("network_id", network_id)];
    let (mut copies, stale) =
        pair(&wanted.segments, run.neutron().list("segments", &filter).await?);
    for PodSegment { id, .. } in &stale {
        let deleting = async { Ok(run.neutron().delete("segments", id).await?) };
        outcome = outcome.and(run.when_free(PORT_MAKERS, deleting).await);
    }
    for segment in &wanted.segments {
        if !copies.contains_key(&segment.id) {
            let created = create(run, segment, network_id, &copies, &agents).await;
            outcome = outcome.and(created.map(|copy| drop(copies.insert(segment.id, copy))));
        }
    }
    let ids = copies.iter().map(|(&id, copy)| (id, copy.id.clone())).collect();
    outcome = outcome.and(subnet::keep_all(run, wanted, network_id, &ids).await);
    if wanted.subnets.iter().any(|it| it.subnet.segment_id.is_some()) {
        outcome = outcome.and(survey_addresses(run, wanted.network.id, network_id).await);
    }
    for segment in &wanted.segments {
        if let Some(copy) = copies.get(&segment.id) {
            outcome = outcome.and(mirror(run, wanted, segment, copy, &agents).await);
        }
    }
    outcome?;
    Ok(if wanted.stale_subnets.is_empty() { Next::Rest } else { Next::LookAgain(AFTERMATH) })
}

/// Neutron keeps a SLAAC subnet on which its own metadata port has its only address. A copy that is
/// losing its last subnet can be deleted whole instead, and is then made again.
pub(super) async fn clear_if_stuck(run: &Run, wanted: &WantedNetwork) -> Result<()> {
    if wanted.subnets.is_empty()
        && let Err(error) = subnet::remove_stale(run, wanted).await
        && (matches!(error, JobError::Waiting)
            || error.refusal().is_some_and(|refusal| refusal.kind == RefusalKind::SubnetInUse))
    {
        run.when_free(PORT_MAKERS, InPod::new(run, &wanted.copy).delete()).await?;
    }
    Ok(())
}

/// Learns of the addresses that the pod has handed out by itself.
pub(super) async fn survey_addresses(run: &Run, network: NetworkId, bottom_id: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct Port {
        mac_address: Mac,
        description: Option<String>,
        fixed_ips: Vec<FixedIp>,
    }

    let fields = ["id", "mac_address", "description", "fixed_ips"].map(|field| ("fields", field));
    let filters = [&[("network_id", bottom_id)], &fields[..]].concat();
    let ports: Vec<Port> = run.neutron().list("ports", &filters).await?;
    let seen = |port: Port| PodPort {
        mac: port.mac_address,
        has_marker: port.description.is_some_and(|it| run.jobs.markers.read(&it).is_some()),
        addresses: port.fixed_ips.into_iter().filter_map(|ip| ip.ip_address).collect(),
    };
    let seen = &Vec::from_iter(ports.into_iter().map(seen));
    run.write(|op| async move { intent::addresses_seen(&op, network, run.pod.id, seen).await })
        .await
}

/// The copies of `wanted` among `seen`, and the rest of `seen`.
fn pair(wanted: &[Segment], mut seen: Vec<PodSegment>) -> (Copies, Vec<PodSegment>) {
    // One that has left its VLAN id to the pod takes what the others leave over.
    let mut wanted: Vec<_> = wanted.iter().collect();
    wanted.sort_by_key(|segment| segment.segmentation_id.is_none());
    let mut copies = Copies::new();
    for segment in wanted {
        let is_copy = |it: &PodSegment| {
            it.is_beside(segment)
                && it.network_type == segment.network_type
                && segment.segmentation_id.is_none_or(|id| it.segmentation_id == Some(id))
        };
        if let Some(at) = seen.iter().position(is_copy) {
            copies.insert(segment.id, seen.remove(at));
        }
    }
    (copies, seen)
}

async fn create(
    run: &Run,
    segment: &Segment,
    network_id: &str,
    copies: &Copies,
    agents: &[Agent],
) -> Result<PodSegment> {
    let physnet = physnet(segment);
    let mut body = json!({
        "network_id": network_id,
        "network_type": segment.network_type,
        "physical_network": physnet,
    });
    if let Some(id) = segment.segmentation_id {
        body["segmentation_id"] = id.into();
    }
    if !copies.values().any(|copy| copy.is_beside(segment)) {
        return Ok(run.neutron().create("segments", &body).await?);
    }

    let unsupported = |cause: &str| {
        let message = format!(
            "The pod cannot have several segments of a network on physical network {physnet}: \
             {cause}. That needs Neutron 2023.1 or later with the Open vSwitch agent."
        );
        let kind = "SeveralSegmentsPerHostUnsupported".into();
        JobError::Pod(Error::Refused(Refusal { status: StatusCode::CONFLICT, kind, message }))
    };
    if let Some(other) =
        agents.iter().find(|it| it.reaches(physnet) && !it.takes_several_segments())
    {
        return Err(unsupported(&format!("host {} has the {}", other.host, other.agent_type)));
    }
    // No API tells Neutron's release. An older one tries for minutes before it refuses.
    run.neutron().create("segments", &body).await.map_err(|error| match error {
        _ if error.is_kind(RefusalKind::NeutronDbObjectDuplicateEntry) => {
            unsupported("its Neutron refuses")
        }
        Error::Unknown(_) => unsupported("its Neutron did not confirm the second one"),
        error => error.into(),
    })
}

async fn mirror(
    run: &Run,
    wanted: &WantedNetwork,
    segment: &Segment,
    copy: &PodSegment,
    agents: &[Agent],
) -> Result<()> {
    let hosts = reaching(agents, physnet(segment));
    let mut subnets = Vec::from_iter(&wanted.subnets);
    subnets.retain(|it| it.subnet.segment_id == Some(segment.id));
    let in_nova = aggregate::keep(run, &copy.id, &subnets, &hosts).await;
    let members = in_nova.as_ref().ok().and_then(Option::as_ref);
    let host = |host: &&str| SegmentHost {
        segment_id: segment.id,
        host: (*host).into(),
        runs_servers: members.is_none_or(|members| members.contains_key(*host)),
        is_up: members.is_none_or(|members| members.get(*host) != Some(&false)),
        serves_dhcp: agents.iter().any(|agent| agent.host == *host && agent.serves_dhcp()),
    };
    let seen = &SegmentState {
        id: segment.id,
        segmentation_id: copy.segmentation_id,
        hosts: hosts.iter().map(host).collect(),
        has_heard_nova: in_nova.is_ok(),
    };
    let record = |op: trefoil_plugin::Operation| async move {
        intent::segment_realised(&op, segment.network_id, seen).await
    };
    for warning in run.write(record).await? {
        tracing::warn!(segment = %segment.id, physical_network = physnet(segment), "{warning}");
    }
    in_nova.map(drop)
}

impl PodSegment {
    fn is_beside(&self, segment: &Segment) -> bool {
        self.physical_network.as_deref() == Some(physnet(segment))
    }
}
