//! Finding the VLAN ids, VNIs and addresses that a pod uses and that the top must withhold.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use futures::future::join_all;
use serde::Deserialize;
use trefoil_plugin::Caller;
use trefoil_plugin::ledger::Key;
use trefoil_plugin::pod::withheld::{self, Pool, Use};
use trefoil_store::table::Withheld;
use trefoil_store::value::{NetworkId, PodId, ResourceType};

use super::listed::Listed;
use super::segmentation::Segmentation;
use crate::error::Result;
use crate::runner::run::Run;

/// How long a gateway has to answer. The other pods' gateways know its VNIs too.
const GATEWAY_TICKS: u32 = 40;

#[derive(Deserialize)]
struct PodNetwork {
    id: String,
    description: Option<String>,
    #[serde(flatten)]
    only: Segmentation,
    #[serde(default)]
    segments: Vec<Segmentation>,
}

/// All that the `forgotten` copies have. Beyond that, whatever has no allocation at the top, if
/// the pod `is_unchecked` or it was withheld before.
pub(super) async fn find(
    run: &Run,
    forgotten: &HashSet<&str>,
    is_unchecked: bool,
) -> Result<BTreeSet<Withheld>> {
    let earlier = withheld::in_pod(run.db(), run.pod.id).await?;
    if !is_unchecked && forgotten.is_empty() && earlier.is_empty() {
        return Ok(earlier);
    }
    let search = Search { run, forgotten, is_unchecked, earlier };
    let first = search.look().await?;
    if first.is_subset(&search.earlier) {
        return Ok(first);
    }
    // What was given back just after it was listed only seems to have no allocation.
    Ok(&first & &search.look().await?)
}

struct Search<'a> {
    run: &'a Run,
    /// By the pod's ids.
    forgotten: &'a HashSet<&'a str>,
    is_unchecked: bool,
    earlier: BTreeSet<Withheld>,
}

impl Search<'_> {
    async fn look(&self) -> Result<BTreeSet<Withheld>> {
        let (run, pod) = (self.run, self.run.pod.id);
        let (of_forgotten, mut others) = self.in_neutron().await?;
        let (at_gateways, is_whole) = self.at_gateways(|it| it == pod).await?;
        others.extend(at_gateways);

        let mut unrecorded = withheld::unrecorded(run.db(), others).await?;
        // A foreign gateway could claim the whole pool. A VNI that is in use has another end.
        let is_number = |it: &Use| matches!(it, Use::Number(..));
        if run.pod.is_foreign()
            && unrecorded.iter().any(is_number)
            && let (elsewhere, true) = self.at_gateways(|it| it != pod).await?
        {
            unrecorded.retain(|it| !is_number(it) || elsewhere.contains(it));
        }
        let mut rows: BTreeSet<_> = unrecorded.iter().map(|it| it.row(pod)).collect();
        rows.retain(|row| self.is_unchecked || self.earlier.contains(row) || is_vni(row));
        rows.extend(of_forgotten.iter().map(|it| it.row(pod)));
        rows.extend(self.earlier.iter().filter(|row| !is_whole && is_vni(row)).cloned());
        Ok(rows)
    }

    /// What the forgotten copies have, and the other ports' addresses on the top's networks.
    async fn in_neutron(&self) -> Result<(BTreeSet<Use>, BTreeSet<Use>)> {
        let (neutron, markers) = (self.run.neutron(), &self.run.jobs.markers);
        let fields = ["id", "name", "network_id", "fixed_ips"].map(|field| ("fields", field));
        let ports: Vec<Listed> = neutron.list("ports", &fields).await?;
        let networks: Vec<PodNetwork> = neutron.list("networks", &[]).await?;

        let (mut of_forgotten, mut others) = (BTreeSet::new(), BTreeSet::new());
        let mut top_ids = HashMap::new();
        for network in &networks {
            let top_id = network.description.as_ref().and_then(|it| markers.read(it));
            let Some(id) = top_id.and_then(|id| id.parse::<NetworkId>().ok()) else { continue };
            // A foreign pod holds back nothing of a network that it has not been given.
            let copy = Key::new(ResourceType::Network, id, self.run.pod.id);
            if self.run.pod.is_foreign()
                && copy.bottom_id(self.run.db()).await?.as_ref() != Some(&network.id)
            {
                continue;
            }
            top_ids.insert(&network.id, id);
            if self.forgotten.contains(network.id.as_str()) {
                let segments = network.segments.iter().chain([&network.only]);
                of_forgotten.extend(segments.filter_map(|segment| number(segment, id)));
            }
        }
        for port in &ports {
            let Some(&network) = top_ids.get(&port.network_id) else { continue };
            let addresses = port.fixed_ips.iter().filter_map(|ip| ip.ip_address);
            let uses = addresses.filter(|ip| !is_from_mac(ip)).map(|ip| Use::Address(network, ip));
            // A placeholder only repeats the address of a port in another pod.
            match self.forgotten.contains(port.id.as_str()) && !port.is_placeholder() {
                true => of_forgotten.extend(uses),
                false => others.extend(uses),
            }
        }
        Ok((of_forgotten, others))
    }

    /// The VNIs between the pods, and whether all of the chosen pods' gateways have answered.
    async fn at_gateways(
        &self,
        is_chosen: impl Fn(PodId) -> bool,
    ) -> Result<(BTreeSet<Use>, bool)> {
        let jobs = &self.run.jobs;
        let mut gateways = jobs.plugin.admin(Caller::system())?.gateways().await?;
        gateways.retain(|gateway| is_chosen(gateway.pod_id));
        let deadline = jobs.settings.tick * GATEWAY_TICKS;
        let inspector = jobs.inspector();
        let asking =
            gateways.iter().map(|it| tokio::time::timeout(deadline, inspector.held_by(it)));
        let answers: Vec<_> = join_all(asking).await.into_iter().flatten().flatten().collect();
        let held = answers.iter().flatten();
        let uses = held.map(|it| Use::Number(it.network.into(), Pool::Vni, it.vni));
        Ok((uses.collect(), answers.len() == gateways.len()))
    }
}

fn number(segment: &Segmentation, network: NetworkId) -> Option<Use> {
    let pool = match segment.network_type.as_deref()? {
        "vlan" => Pool::Vlan(segment.physical_network.clone()?),
        "vxlan" => Pool::Vni,
        _ => return None,
    };
    Some(Use::Number(network, pool, segment.segmentation_id?))
}

fn is_vni(row: &Withheld) -> bool {
    row.pool == Pool::Vni.to_string()
}

/// A pod gives its own ports such addresses unasked, and no other port can get the same.
fn is_from_mac(ip: &IpAddr) -> bool {
    matches!(ip, IpAddr::V6(ip) if ip.octets()[11..13] == [0xff, 0xfe])
}
