//! The volumes, snapshots or backups of all pods as one list.

use std::collections::HashMap;

use axum::http::Method;
use futures::future::join_all;
use serde_json::Value;
use trefoil_plugin::moves;
use trefoil_plugin::pod::zone;
use trefoil_plugin::volume::record;
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::volume::{Kind, Record};
use uuid::Uuid;

use super::locate::{self, locate};
use super::sorting;
use super::view::{self, View};
use crate::error::Fault;
use crate::relay::{Call, Merge, Outcome, Query, marker};

const ZONE: &str = "availability_zone";
const VOLUME: &str = "volume_id";
const STATUS: &str = "status";
const LIKE_ZONE: &str = "availability_zone~";

/// The parameters that the top can apply to its own records, for a pod that is down.
const STUB_PARAMETERS: [&str; 7] =
    ["all_tenants", ZONE, LIKE_ZONE, "name", "project_id", VOLUME, "with_count"];

pub(super) async fn list(call: &Call, kind: Kind, is_detailed: bool) -> Outcome {
    let (view, paging) = (View::load(call).await?, sorting::paging(call)?);
    let mut pods = call.pods().await?;
    let zones = &Zones::read(call, &pods).await?;
    pods.retain(|pod| pod.own_zones || zones.admit(&pod.az_name));
    if let Some(project_id) = project(call)? {
        let mut used = record::pods_of(call.app.plugin.db(), project_id).await?;
        used.extend(view.moves.pods());
        call.narrow(&mut pods, &used);
    }
    // A backup keeps the id that its volume had then, and a pod filters by only one.
    let ids = volume_ids(call).await?.filter(|ids| kind == Kind::Backup && ids.len() > 1);
    let dropped: &[&str] = if ids.is_some() { &[VOLUME] } else { &[] };
    let with_query = |pod: &Pod| (pod.clone(), query(call, &view, pod).without(dropped));
    let queries: Vec<_> = pods.iter().map(with_query).collect();
    let status = call.query.get(STATUS);

    let adapt = |pod: &Pod, item: &mut Value| {
        let is_of_another =
            ids.as_ref().is_some_and(|ids| ids.iter().all(|id| item[VOLUME] != *id));
        if is_of_another || marker::is_concealed(call, &view.moves, item) {
            return false;
        }
        let volume = zones.volume(&item[if kind == Kind::Snapshot { VOLUME } else { "id" }]);
        view.adapt(kind, pod, volume, item);
        let is_its_status = |it: &str| item[STATUS] == it.to_lowercase();
        (!view.moves.touch(pod.id) || status.is_none_or(is_its_status))
            && (item[ZONE].as_str())
                .map_or_else(|| zones.admit_volume(pod, volume), |it| zones.admit(it))
    };
    let (envelope, order) = (kind.plural(), sorting::order(&call.query)?);
    let path = &[envelope, "detail"];
    let merge = Merge { call, path, envelope, order, paging: &paging, adapt: &adapt };
    let mut merging = merge.clone().open(queries.clone()).await?;
    for pod in merging.down() {
        let records = zones.stand_ins(call, kind, &pod).await?;
        merging.stand_in(&pod, records.iter().filter_map(|it| view.stub(call, &pod, it)).collect());
    }
    let marked = async {
        let found = locate(call, kind, paging.marker.as_deref().unwrap_or_default()).await?;
        let mut answer =
            view.present(&found.pod, &found.record, locate::fetch(call, &found).await)?;
        Ok(answer.body[kind.as_str()].take())
    };
    let page = merging.page(marked).await?.into_iter();
    let page = page.map(|(_, item)| if is_detailed { item } else { view::brief(kind, &item) });

    let mut answer = paging.answer(call, envelope, page.collect());
    if call.since(45) && call.query.flag("with_count")? == Some(true) {
        let counts = queries.into_iter().map(|(pod, query)| {
            let is_filtered_here = ids.is_some()
                || pod.is_foreign()
                || pod.own_zones && zones.is_filter()
                || view.moves.touch(pod.id);
            count(&merge, kind, zones, (pod, query), is_filtered_here)
        });
        let counts = join_all(counts).await;
        answer.body["count"] = counts.into_iter().sum::<Result<u64, _>>()?.into();
    }
    Ok(answer)
}

/// The records that speak for a pod that is down. Fails if one may match and they cannot tell.
pub(super) async fn stand_ins(
    call: &Call,
    kind: Kind,
    pod: &Pod,
    is_in_zone: impl Fn(&Record) -> bool,
) -> Result<Vec<Record>, Fault> {
    let (query, ids) = (&call.query, volume_ids(call).await?);
    let mut records = record::list(call.app.plugin.db(), Some(pod.id), project(call)?).await?;
    records.retain(|it| {
        it.kind == kind
            && query.get("name").is_none_or(|name| it.name.as_deref() == Some(name))
            && (ids.as_ref())
                .is_none_or(|ids| it.volume_id.is_some_and(|id| ids.contains(&id.to_string())))
            && (it.bottom_id.is_none() || is_in_zone(it))
    });
    let can_tell = query.clone().without(&sorting::PARAMETERS).only(&STUB_PARAMETERS).is_ok();
    // A request whose answer never came may or may not have made something.
    match records.iter().all(|it| can_tell && it.bottom_id.is_some()) {
        true => Ok(records),
        false => Err(Fault::incomplete(&format!("matching {}", kind.plural()), pod)),
    }
}

/// Each id that a pod has had for the volume that a filter names.
async fn volume_ids(call: &Call) -> Result<Option<Vec<String>>, Fault> {
    let Some(named) = call.query.get(VOLUME) else { return Ok(None) };
    let Ok(id) = named.parse() else { return Ok(Some(Vec::new())) };
    Ok(Some(moves::all_ids(call.app.plugin.db(), id).await?.iter().map(Uuid::to_string).collect()))
}

/// `None` stands for all.
pub(super) fn project(call: &Call) -> Result<Option<&str>, Fault> {
    Ok(match call.user.caller().sees_all() && call.query.flag("all_tenants")? == Some(true) {
        true => call.query.get("project_id"),
        false => Some(call.project_id()),
    })
}

/// The request's filters on zones, which the top applies since only it knows their names.
struct Zones {
    exact: Option<String>,
    part: Option<String>,
    /// By the pods' ids, where the pod does not settle a volume's zone.
    volumes: HashMap<Uuid, Record>,
}

impl Zones {
    async fn read(call: &Call, pods: &[Pod]) -> Result<Self, Fault> {
        let mut volumes = HashMap::new();
        if pods.iter().any(|pod| pod.own_zones) {
            let records = record::list(call.app.plugin.db(), None, project(call)?).await?;
            volumes.extend(records.into_iter().filter_map(|it| Some((*it.bottom_id?, it))));
        }
        let meant = |name: &str| zone::resolve(pods, Workload::Volume, name).unwrap_or(name.into());
        let (exact, part) = (call.query.get(ZONE), call.query.get(LIKE_ZONE));
        Ok(Self { exact: exact.map(meant), part: part.map(String::from), volumes })
    }

    fn is_filter(&self) -> bool {
        self.exact.is_some() || self.part.is_some()
    }

    fn admit(&self, zone: &str) -> bool {
        self.exact.as_ref().is_none_or(|exact| exact == zone)
            && self.part.as_ref().is_none_or(|part| zone.contains(part.as_str()))
    }

    /// A snapshot is in its volume's zone.
    fn admit_volume(&self, pod: &Pod, volume: Option<&Record>) -> bool {
        !pod.own_zones
            || !self.is_filter()
            || volume.is_some_and(|volume| self.admit(&zone::of_volume(pod, volume)))
    }

    fn volume(&self, id: &Value) -> Option<&Record> {
        self.volumes.get(&id.as_str()?.parse::<Uuid>().ok()?)
    }

    async fn stand_ins(&self, call: &Call, kind: Kind, pod: &Pod) -> Result<Vec<Record>, Fault> {
        let is_in_zone = |it: &Record| {
            let id = if kind == Kind::Snapshot { it.volume_id } else { it.bottom_id };
            self.admit_volume(pod, id.and_then(|id| self.volumes.get(&id.0)))
        };
        stand_ins(call, kind, pod, is_in_zone).await
    }
}

/// The request's filters in the terms of `pod`.
fn query(call: &Call, View { types, moves, .. }: &View, pod: &Pod) -> Query {
    let query = call.query.clone().without(&[ZONE, LIKE_ZONE]);
    // A volume on its way shows another status than its pod has.
    let query = if moves.touch(pod.id) { query.without(&[STATUS]) } else { query };
    let named = types.iter().find(|it| query.get("volume_type_id") == Some(&it.id.to_string()));
    match named.and_then(|it| it.copies.get(&pod.id)?.id.as_ref()) {
        Some(id) => query.with("volume_type_id", id),
        None => query,
    }
}

async fn count(
    merge: &Merge<'_>,
    kind: Kind,
    zones: &Zones,
    (pod, query): (Pod, Query),
    is_filtered_here: bool,
) -> Result<u64, Fault> {
    let call = merge.call;
    let counted = if is_filtered_here {
        merge.count(pod.clone(), query).await
    } else {
        let query = query.without(&["marker", "offset"]).with("limit", 1);
        let request = call.request(&pod, Method::GET, &[kind.plural()]).query(&query.0);
        call.send(request).await.map(|answer| answer.body["count"].as_u64().unwrap_or(0))
    };
    match counted {
        Err(fault) if fault.is_outage() => {
            Ok(zones.stand_ins(call, kind, &pod).await?.len() as u64)
        }
        counted => counted,
    }
}
