//! What the top asks the pods for without the help of records: attachments, user messages,
//! transfers, group snapshots, and lists of groups.

use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_plugin::compute::server;
use trefoil_plugin::pod::zone;
use trefoil_plugin::volume::record;
use trefoil_pods::{Method, Service};
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::volume::Kind;

use super::view::View;
use super::{list, sorting};
use crate::error::Fault;
use crate::relay::{Answer, Call, Merge, Outcome, Paging, Query};

const ZONE: &str = "availability_zone";

pub(super) async fn serve(call: &Call) -> Outcome {
    let mut view = View::load(call).await?;
    if call.path()[0].starts_with("group") {
        view = view.with_group_types(call).await?;
    }
    match (call.method.as_str(), &call.path()[..]) {
        ("GET", [collection] | [collection, "detail"]) => {
            Box::pin(merged(call, &view, collection)).await
        }
        (_, [collection, id, ..]) => {
            let missing =
                || Fault::not_found(format!("{id} could not be found among the {collection}."));
            let holder = call.find(&call.pods().await?, &[collection, id]).await?;
            let (pod, _) = holder.ok_or_else(missing)?;
            let mut answer = call.relay(&pod).await?;
            let items = answer.body.as_object_mut().into_iter().flat_map(|body| body.values_mut());
            items.for_each(|item| view.adapt_unmarked(&pod, item));
            Ok(answer)
        }
        _ => Err(Fault::method_not_allowed()),
    }
}

async fn merged(call: &Call, view: &View, collection: &str) -> Outcome {
    let (envelope, is_paged) = match collection {
        "os-volume-transfer" => ("transfers", false),
        "volume-transfers" => ("transfers", call.since(59)),
        "group_snapshots" => (collection, call.since(29)),
        _ => (collection, true),
    };
    let (path, paging) = (&call.path(), &sorting::paging(call)?);
    let pods = call.pods().await?;
    let queries: Vec<_> = pods.into_iter().filter_map(|pod| with_query(call, pod)).collect();
    if !is_paged {
        return unpaged(call, envelope, paging, queries).await;
    }
    let adapt = &|pod: &Pod, item: &mut Value| {
        view.adapt_unmarked(pod, item);
        let volume = item["volume_id"].as_str().and_then(|id| id.parse().ok());
        envelope != "attachments" || volume.is_none_or(|id| !view.moves.conceals(id, None))
    };
    let merge = Merge { call, path, envelope, order: sorting::order(&call.query)?, paging, adapt };
    let merging = merge.open(queries).await?;
    for pod in &merging.down() {
        require_none_in(call, envelope, pod).await?;
    }
    let page = merging.page(async { Err(paging.unknown_marker()) }).await?;
    let page: Vec<_> = page.into_iter().map(|(_, item)| item).collect();
    if envelope == "attachments" {
        return Ok(Answer::ok(json!({ envelope: page })));
    }
    Ok(paging.answer(call, envelope, page))
}

/// For the lists in which Cinder would take `limit` for a filter, or ignore it. Oldest first.
async fn unpaged(
    call: &Call,
    envelope: &str,
    paging: &Paging,
    queries: Vec<(Pod, Query)>,
) -> Outcome {
    let ask = |(pod, query): &(Pod, Query)| {
        let query = query.clone().without(&sorting::PARAMETERS);
        call.part(call.request(pod, Method::GET, &call.path()).query(&query.0))
    };
    let mut items = Vec::new();
    for ((pod, _), part) in queries.iter().zip(join_all(queries.iter().map(ask)).await) {
        match part.map(|body| body[envelope].as_array().cloned()) {
            Ok(Some(listed)) => {
                items.extend(listed.into_iter().filter(|it| call.may_show(pod, it)))
            }
            Err(fault) if !fault.is_outage() => return Err(fault),
            _ => require_none_in(call, envelope, pod).await?,
        }
    }
    items.sort_by(|a, b| a["created_at"].as_str().cmp(&b["created_at"].as_str()));
    let page = paging.cut(items, |item| item["id"].as_str().unwrap_or_default())?;
    Ok(paging.answer(call, envelope, page))
}

/// The request's filters in the terms of `pod`. `None` if they name a zone that it has no part in.
fn with_query(call: &Call, pod: Pod) -> Option<(Pod, Query)> {
    let query = call.query.clone().without(&[ZONE]);
    let Some(name) = call.query.get(ZONE) else { return Some((pod, query)) };
    let own =
        zone::offered(&pod, Workload::Volume).into_iter().find(|it| it.name == name)?.pod_name;
    Some((pod, if own.is_empty() { query } else { query.with(ZONE, own) }))
}

/// Fails unless the records show that a pod which has not answered has nothing for this list.
async fn require_none_in(call: &Call, envelope: &str, pod: &Pod) -> Result<(), Fault> {
    let (db, caller) = (call.app.plugin.db(), call.user.caller());
    let named = |key| call.query.get(key).and_then(|id| id.parse().ok());
    let mut home = None;
    if let Some(id) = named("volume_id").or(named("resource_uuid")) {
        home = record::find(db, id).await?.map(|it| (it.pod_id, it.project_id));
    } else if let Some(id) = named("instance_id") {
        home = server::find(db, id).await?.map(|it| (it.pod_id, it.project_id));
    }
    let is_elsewhere = home.is_some_and(|(id, project)| id != pod.id && caller.sees(&project));
    let lacks = async |kind| {
        let records = record::list(db, Some(pod.id), list::project(call)?).await?;
        Ok::<_, Fault>(records.iter().all(|it| it.kind != kind))
    };
    let has_none = is_elsewhere
        || match envelope {
            "attachments" | "transfers" => lacks(Kind::Volume).await?,
            "groups" | "group_snapshots" => lacks(Kind::Group).await?,
            // A message can outlast every volume.
            _ => call.app.jobs.client(pod).lacks(Service::Volume).await,
        };
    if has_none { Ok(()) } else { Err(Fault::incomplete(envelope, pod)) }
}
