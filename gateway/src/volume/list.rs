//! The volumes or snapshots of all pods as one list.

use axum::http::Method;
use futures::future::join_all;
use serde_json::Value;
use trefoil_plugin::volume::record;
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Kind, Record};

use super::locate::locate;
use super::view::{self, View};
use super::{item, sorting};
use crate::relay::{Call, Fault, Merge, Outcome, Query};

const ZONE: &str = "availability_zone";
const LIKE_ZONE: &str = "availability_zone~";

/// The parameters that the top can apply to its own records, for a pod that is down.
const STUB_PARAMETERS: [&str; 7] =
    ["all_tenants", ZONE, LIKE_ZONE, "name", "project_id", "volume_id", "with_count"];

pub(super) async fn list(call: &Call, kind: Kind, is_detailed: bool) -> Outcome {
    let (view, paging) = (View::load(call).await?, sorting::paging(call)?);
    let mut pods = call.pods().await?;
    pods.retain(|pod| is_in_zone(call, pod));
    let queries: Vec<_> = pods.iter().map(|pod| (pod.clone(), query(call, &view, pod))).collect();

    let adapt = |pod: &Pod, item: &mut Value| {
        view.adapt(pod, item);
        true
    };
    let (envelope, order) = (kind.plural(), sorting::order(&call.query)?);
    let path = &[envelope, "detail"];
    let merge = Merge { call, path, envelope, order, paging: &paging, adapt: &adapt };
    let mut merging = merge.open(queries.clone()).await?;
    for pod in merging.down() {
        let records = stand_ins(call, kind, &pod).await?;
        merging.stand_in(&pod, records.iter().filter_map(|it| view.stub(call, &pod, it)).collect());
    }
    let marked = async {
        let marker = locate(call, kind, paging.marker.as_deref().unwrap_or_default()).await?;
        let mut answer = view.present(&marker.pod, item::fetch(call, &marker).await)?;
        Ok(answer.body[kind.as_str()].take())
    };
    let page = merging.page(marked).await?.into_iter();
    let page = page.map(|(_, item)| if is_detailed { item } else { view::brief(kind, &item) });

    let mut answer = paging.answer(call, envelope, page.collect());
    if call.since(45) && call.query.flag("with_count")? == Some(true) {
        let counts = join_all(queries.into_iter().map(|it| count(call, kind, it))).await;
        answer.body["count"] = counts.into_iter().sum::<Result<u64, _>>()?.into();
    }
    Ok(answer)
}

/// The records that speak for a pod that is down. There are none for a filter that they cannot answer.
pub(super) async fn stand_ins(call: &Call, kind: Kind, pod: &Pod) -> Result<Vec<Record>, Fault> {
    let query = &call.query;
    if query.clone().without(&sorting::PARAMETERS).only(&STUB_PARAMETERS).is_err() {
        return Ok(Vec::new());
    }
    let project = match call.user.caller().is_admin() && query.flag("all_tenants")? == Some(true) {
        true => query.get("project_id"),
        false => Some(call.project_id()),
    };
    let passes = |key, own: Option<String>| query.get(key).is_none_or(|it| Some(it.into()) == own);
    let mut records = record::list(call.app.plugin.db(), Some(pod.id), project).await?;
    records.retain(|it| {
        it.kind == kind
            && it.bottom_id.is_some()
            && passes("name", it.name.clone())
            && passes("volume_id", it.volume_id.map(|id| id.to_string()))
    });
    Ok(records)
}

fn is_in_zone(call: &Call, pod: &Pod) -> bool {
    call.query.get(ZONE).is_none_or(|zone| zone == pod.az_name)
        && call.query.get(LIKE_ZONE).is_none_or(|part| pod.az_name.contains(part))
}

/// The request's filters in the terms of `pod`.
fn query(call: &Call, View(types): &View, pod: &Pod) -> Query {
    let query = call.query.clone().without(&[ZONE, LIKE_ZONE]);
    let named = types.iter().find(|it| query.get("volume_type_id") == Some(&it.id.to_string()));
    match named.and_then(|it| it.copies.get(&pod.id)?.id.as_ref()) {
        Some(id) => query.with("volume_type_id", id),
        None => query,
    }
}

async fn count(call: &Call, kind: Kind, (pod, query): (Pod, Query)) -> Result<u64, Fault> {
    let query = query.without(&["marker", "offset"]).with("limit", 1);
    match call.send(call.request(&pod, Method::GET, &[kind.plural()]).query(&query.0)).await {
        Err(fault) if fault.is_outage() => Ok(stand_ins(call, kind, &pod).await?.len() as u64),
        answer => Ok(answer?.body["count"].as_u64().unwrap_or(0)),
    }
}
