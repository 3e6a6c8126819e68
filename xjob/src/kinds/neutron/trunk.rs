//! A trunk's copy. Its subports go down to the pod, and its status comes back up.

use std::collections::{BTreeSet, HashMap};

use futures::{TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trefoil_plugin::intent::{self, TrunkIntent, WantedTrunk};
use trefoil_plugin::ledger;
use trefoil_store::table::PodCopy;
use trefoil_store::value::{JobKind, PortId, ResourceType, Timestamp};

use super::copy::{InPod, Seen};
use super::is_conflict;
use super::listed::Listed;
use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

const SUBPORTS_PER_CALL: usize = 20;
const PORTS_AT_ONCE: usize = 4;

#[derive(Serialize, Deserialize)]
struct Attributes {
    name: String,
    admin_state_up: bool,
}

#[derive(Deserialize)]
struct State {
    port_id: String,
    admin_state_up: bool,
    status: String,
    sub_ports: BTreeSet<Subport>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Subport {
    port_id: String,
    segmentation_type: String,
    segmentation_id: i64,
}

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let id = run.resource();
    let Some(TrunkIntent { copy, wanted }) =
        &intent::trunk_intent(run.db(), id, run.pod.id).await?
    else {
        return Ok(Next::Rest);
    };
    let in_pod = InPod::new(run, copy);
    let mut seen = in_pod.observe().await?;
    // What is outdated goes before anything is waited for, since ports' jobs may wait for just that.
    let ports = match wanted {
        Some(wanted) => Some(Ports::read(run, wanted).await?),
        None => None,
    };
    if let Some(trunk) = &seen {
        let State { port_id, sub_ports, .. } = trunk.read()?;
        match ports.filter(|ports| ports.parent.as_ref() == Some(&port_id)) {
            Some(ports) => {
                let stale = sub_ports.difference(&ports.subports);
                let stale = stale.map(|it| json!({"port_id": it.port_id})).collect();
                if change(run, trunk, "remove_subports", stale).await? {
                    seen = in_pod.observe().await?;
                }
            }
            None => {
                unbinding(run, &port_id, || in_pod.delete()).await?;
                seen = None;
            }
        }
    }
    match (wanted, seen) {
        (Some(wanted), None) if copy.bottom_id.is_none() => keep(run, &in_pod, wanted, None).await,
        (Some(wanted), Some(seen)) => keep(run, &in_pod, wanted, Some(seen)).await,
        (wanted, _) => {
            run.write(async |op| intent::trunk_removed(&op, id, copy).await).await?;
            if wanted.is_some() { Err(JobError::Yielded) } else { Ok(Next::Rest) }
        }
    }
}

async fn keep(
    run: &Run,
    in_pod: &InPod<'_>,
    wanted: &WantedTrunk,
    seen: Option<Seen>,
) -> Result<Next> {
    let WantedTrunk { row, parent, subports } = wanted;
    let ids = subports.iter().chain([parent]).map(|port| port.id.into()).collect();
    let behind = run.outstanding(ids).await?.into_iter().filter(|job| job.kind == JobKind::Port);
    let finishing = stream::iter(behind.map(Ok::<_, JobError>));
    finishing.try_for_each_concurrent(PORTS_AT_ONCE, |job| run.jobs.finish(job)).await?;

    let ports = Ports::read(run, wanted).await?;
    let Some(port_id) = ports.parent.filter(|_| ports.subports.len() == subports.len()) else {
        return Err(JobError::Failed("the pod lacks one of the trunk's ports".into()));
    };
    let attributes = Attributes { name: row.name.clone(), admin_state_up: row.admin_state_up };
    let seen = match seen {
        Some(seen) => seen,
        None => {
            let create = || in_pod.create([json!(attributes), json!({"port_id": port_id})]);
            unbinding(run, &port_id, create).await?
        }
    };
    let held = seen.read::<State>()?.sub_ports;
    let missing = ports.subports.difference(&held).map(|it| json!(it)).collect();
    let is_changed = change(run, &seen, "add_subports", missing).await?;
    let seen = match is_changed {
        true => in_pod.observe().await?.unwrap_or(seen),
        false => seen,
    };
    let status = &in_pod.align(&attributes, seen).await?.read::<State>()?.status;
    if is_changed || *status != row.status {
        run.write(async |op| intent::trunk_realised(&op, wanted, run.pod.id, status).await).await?;
    }

    let is_plugged = parent.boot_id.is_some() || !parent.host.is_empty();
    let since = parent.placed_at.unwrap_or(row.updated_at).max(row.updated_at);
    Ok(match is_plugged && status != "ACTIVE" {
        true => Next::poll(Timestamp::now().since(since), run.jobs.settings.resync),
        false => Next::Rest,
    })
}

/// The trunk's ports, as far as the pod has copies of them that are to stay.
struct Ports {
    parent: Option<String>,
    subports: BTreeSet<Subport>,
}

impl Ports {
    async fn read(run: &Run, WantedTrunk { parent, subports, .. }: &WantedTrunk) -> Result<Self> {
        let ids = Vec::from_iter(subports.iter().chain([parent]).map(|port| port.id.to_string()));
        let copies = ledger::by_top_ids(run.db(), run.pod.id, &ids).await?;
        let living = copies
            .into_iter()
            .filter(|it| it.resource_type == ResourceType::Port && !it.is_doomed());
        let pair = |copy: PodCopy| Some((copy.top_id.parse::<PortId>().ok()?, copy.bottom_id?));
        let mut ids = HashMap::<_, _>::from_iter(living.filter_map(pair));
        let subports = subports.iter().filter_map(|port| {
            let (port_id, segmentation_id) = (ids.remove(&port.id)?, port.trunk_vlan?);
            Some(Subport { port_id, segmentation_type: "vlan".into(), segmentation_id })
        });
        Ok(Self { subports: subports.collect(), parent: ids.remove(&parent.id) })
    }
}

/// False if there was nothing to do.
async fn change(run: &Run, trunk: &Seen, action: &str, subports: Vec<Value>) -> Result<bool> {
    let (neutron, mut turn) = (run.neutron(), run.turn());
    if !subports.is_empty() && !trunk.read::<State>()?.admin_state_up {
        // The top may have enabled the trunk for this change, and disabled it again.
        neutron.update::<Value>("trunks", &trunk.id, &json!({"admin_state_up": true})).await?;
    }
    for batch in subports.chunks(SUBPORTS_PER_CALL) {
        turn.go_on()?;
        let request = neutron.client().put(&["trunks", &trunk.id, action]);
        request.body(&json!({"sub_ports": batch})).send().await?;
    }
    Ok(!subports.is_empty())
}

/// Open vSwitch's agent lets a trunk come or go only while its parent is unbound. So one that an
/// admin has bound is unbound for `act`, and its own job binds it again.
async fn unbinding<T, F>(run: &Run, parent: &str, act: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (neutron, outcome) = (run.neutron(), act().await);
    if !is_conflict(&outcome)
        || neutron.show::<Listed>("ports", parent).await?.is_none_or(|it| it.is_a_servers())
    {
        return outcome;
    }
    neutron.update::<Value>("ports", parent, &json!({"binding:host_id": ""})).await?;
    let outcome = act().await;
    for copy in ledger::by_bottom_ids(run.db(), run.pod.id, &[parent.into()]).await? {
        if let Some(job) = ledger::job_of(&copy) {
            run.jobs.enqueue(job, &copy.project_id).await?;
        }
    }
    outcome
}
