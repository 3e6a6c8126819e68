//! What the pods' own Placement APIs have, read with the admin's token.

use axum::http::StatusCode;
use futures::future::{join_all, try_join_all};
use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::ledger;
use trefoil_plugin::network::segment::ResourceProvider;
use trefoil_plugin::pod::zone::hosting_pods;
use trefoil_pods::{Error, Service};
use trefoil_store::table::Pod;

use super::{Call, PREFIX, VERSION_HEADER};
use crate::App;
use crate::error::Fault;
use crate::relay::add_up;

/// Those that pass the request's filters, without the copies of the top's segments.
pub(super) async fn providers(call: &Call) -> Result<Vec<Value>, Fault> {
    let db = call.app.plugin.db();
    let has_names = call.query.get("resources").or(call.query.get("required")).is_some();
    let of_pod = async |pod: Pod| {
        let providers = match list(call, &pod, "resource_providers").await {
            // A class or a trait may exist in other pods only.
            Err(fault) if fault.status == StatusCode::BAD_REQUEST && has_names => Vec::new(),
            listed => listed?,
        };
        let mut providers = without_copies(&call.app, &pod, providers).await?;
        providers.iter_mut().for_each(relocate_links);
        Ok::<_, Fault>(providers)
    };
    Ok(try_join_all(hosting_pods(db).await?.into_iter().map(of_pod)).await?.concat())
}

/// Leaves out of a pod's providers or aggregates those that it has for the top's segments.
pub(crate) async fn without_copies(
    app: &App,
    pod: &Pod,
    mut items: Vec<Value>,
) -> Result<Vec<Value>, Fault> {
    #[derive(Deserialize)]
    struct Segment {
        id: String,
        network_id: String,
    }

    let prefix = ResourceProvider::name_for("");
    if !items.iter().any(|it| it["name"].as_str().is_some_and(|name| name.starts_with(&prefix))) {
        return Ok(items);
    }
    let fields = [("fields", "id"), ("fields", "network_id")];
    let segments = app.jobs.client(pod).neutron().list::<Segment>("segments", &fields).await;
    for segment in segments.map_err(|error| Fault::from(error).before_sending())? {
        let name = ResourceProvider::name_for(segment.id);
        if items.iter().any(|it| it["name"] == name)
            && !ledger::by_bottom_ids(app.plugin.db(), pod.id, &[segment.network_id])
                .await?
                .is_empty()
        {
            items.retain(|it| it["name"] != name);
        }
    }
    Ok(items)
}

pub(super) async fn classes(call: &Call) -> Result<Vec<String>, Fault> {
    let pods = hosting_pods(call.app.plugin.db()).await?;
    let listed = try_join_all(pods.iter().map(|pod| list(call, pod, "resource_classes"))).await?;
    Ok(listed.iter().flatten().filter_map(|it| it["name"].as_str()).map(String::from).collect())
}

/// A project's, summed.
pub(super) async fn usages(call: &Call) -> Result<Value, Fault> {
    let mut sum = json!({ "usages": {} });
    from_all(call, &["usages"]).await?.iter().for_each(|part| add_up(&mut sum, part));
    Ok(sum)
}

/// A pod answers for a server that it does not have too, with none.
pub(super) async fn allocations(call: &Call, path: &[&str]) -> Result<Value, Fault> {
    let none = json!({ "allocations": {} });
    let mut answers = from_all(call, path).await?.into_iter();
    Ok(answers.find(|it| it["allocations"] != none["allocations"]).unwrap_or(none))
}

async fn from_all(call: &Call, path: &[&str]) -> Result<Vec<Value>, Fault> {
    let pods = hosting_pods(call.app.plugin.db()).await?;
    let answers = try_join_all(pods.iter().map(|pod| get(call, pod, path))).await?;
    Ok(answers.into_iter().flatten().collect())
}

/// `None` means that every pod denies having it.
pub(super) async fn find(call: &Call, path: &[&str]) -> Result<Option<Value>, Fault> {
    let pods = hosting_pods(call.app.plugin.db()).await?;
    let mut doubt = None;
    for outcome in join_all(pods.iter().map(|pod| get(call, pod, path))).await {
        match outcome {
            Ok(Some(mut body)) => {
                relocate_links(&mut body);
                return Ok(Some(body));
            }
            Err(fault) if fault.status != StatusCode::NOT_FOUND => doubt = Some(fault),
            _ => {}
        }
    }
    doubt.map_or(Ok(None), Err)
}

async fn list(call: &Call, pod: &Pod, collection: &str) -> Result<Vec<Value>, Fault> {
    let Some(body) = get(call, pod, &[collection]).await? else { return Ok(Vec::new()) };
    body[collection].as_array().cloned().ok_or_else(|| Fault::incomplete(collection, pod))
}

/// `None` if the pod has no Placement.
async fn get(call: &Call, pod: &Pod, path: &[&str]) -> Result<Option<Value>, Fault> {
    let placement = call.user.client(&call.app.jobs.client(pod), Service::Placement);
    let request = placement
        .get(path)
        .query(&call.query.0)
        .header(VERSION_HEADER, &format!("placement 1.{}", call.minor))
        .deadline(call.app.config.compute.read_deadline);
    match request.json().await {
        Ok(body) => Ok(Some(body)),
        Err(Error::NoEndpoint { .. }) => Ok(None),
        Err(error) => Err(Fault::from(error).before_sending()),
    }
}

/// A pod's links start with the path at which it serves Placement.
fn relocate_links(item: &mut Value) {
    for link in item.get_mut("links").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(Value::String(href)) = link.get_mut("href")
            && let Some(start) = href.find("/resource_")
        {
            href.replace_range(..start, PREFIX);
        }
    }
}
