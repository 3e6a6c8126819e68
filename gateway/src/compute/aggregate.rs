//! `/os-aggregates`, read-only: the compute hosts of each segment of a routed network, and the
//! pods' own aggregates.

use axum::http::Method;
use futures::future::try_join_all;
use serde_json::{Value, json};
use trefoil_plugin::network::segment::ResourceProvider;
use trefoil_plugin::pod::zone;
use trefoil_store::table::Pod;
use uuid::Uuid;

use crate::error::Fault;
use crate::placement::without_copies;
use crate::relay::{Answer, Call, Outcome, time};

pub(super) async fn serve(call: &Call, id: Option<&str>) -> Outcome {
    let providers = call.app.plugin.resource_providers(&call.user.caller(), None).await?;
    let mut aggregates: Vec<_> = providers.iter().map(|provider| view(call, provider)).collect();
    let wanted = id.map(str::parse::<i64>).transpose();
    let wanted = wanted.map_err(|_| Fault::bad_request("An aggregate's id is an integer."))?;
    let is_wanted = |aggregate: &Value| aggregate["id"].as_i64() == wanted;
    if !aggregates.iter().any(is_wanted) {
        let pods = call.pods().await?;
        aggregates.extend(try_join_all(pods.iter().map(|pod| of_pod(call, pod))).await?.concat());
    }
    let Some(id) = id else { return Ok(Answer::ok(json!({ "aggregates": aggregates }))) };
    let found = aggregates.into_iter().find(is_wanted);
    let found =
        found.ok_or_else(|| Fault::not_found(format!("Aggregate {id} could not be found.")));
    Ok(Answer::ok(json!({ "aggregate": found? })))
}

/// Without those of the top's segments.
async fn of_pod(call: &Call, pod: &Pod) -> Result<Vec<Value>, Fault> {
    let body = call.part(call.flow.request_at(41, pod, Method::GET, &["os-aggregates"])).await?;
    let listed = body["aggregates"].as_array().cloned().unwrap_or_default();
    let listed = without_copies(&call.app, pod, listed).await?;
    let adapt = |listed: &Value| {
        let mut aggregate = listed.clone();
        aggregate["id"] = number(listed["uuid"].as_str()?.parse().ok()?).into();
        for pointer in ["/availability_zone", "/metadata/availability_zone"] {
            if let Some(Value::String(own)) = aggregate.pointer_mut(pointer) {
                *own = zone::shown(pod, own).to_owned();
            }
        }
        aggregate.as_object_mut()?.retain(|field, _| field != "uuid" || call.since(41));
        Some(aggregate)
    };
    Ok(listed.iter().filter_map(adapt).collect())
}

/// Each pod counts its aggregates from 1, so the top takes the first 48 bits of the UUID.
fn number(uuid: Uuid) -> u64 {
    uuid.as_u64_pair().0 >> 16
}

/// Its UUID is the segment's.
fn view(call: &Call, provider: &ResourceProvider) -> Value {
    let (row, hosts) = (&provider.segment.row, provider.segment.hosts.iter());
    let mut view = json!({
        "id": number(row.id.into()),
        "name": provider.name(),
        "availability_zone": null,
        "hosts": hosts.filter(|it| it.runs_servers).map(|it| &*it.host).collect::<Value>(),
        "metadata": {},
        "created_at": time(row.created_at),
        "updated_at": null,
        "deleted_at": null,
        "deleted": false,
    });
    if call.since(41) {
        view["uuid"] = json!(row.id);
    }
    view
}
