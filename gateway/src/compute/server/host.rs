//! The host or node that an admin names in a boot or a migration, and the pods that have it.

use axum::http::{Method, StatusCode};
use futures::future::join_all;
use serde_json::Value;
use trefoil_plugin::pod::scheduling::Constraint;
use trefoil_plugin::pod::zone;
use trefoil_store::table::Pod;
use trefoil_store::value::PodId;

use crate::error::Fault;
use crate::relay::{Call, Fields};

pub(super) struct Host {
    /// That of its compute service.
    pub(super) name: String,
    pub(super) constraint: Constraint,
}

/// `None` if the boot names none. Anybody but an admin is refused by the pod, and must not learn
/// here which hosts there are.
pub(super) async fn named(
    call: &Call,
    server: Fields<'_>,
    zone: Option<&str>,
) -> Result<Option<Host>, Fault> {
    // `zone:host:node`, of which any part may be empty.
    let mut forced = server.text("availability_zone")?.unwrap_or_default().split(':').skip(1);
    let host = server.text("host")?.or(forced.next()).filter(|it| !it.is_empty());
    let node = server.text("hypervisor_hostname")?.or(forced.next()).filter(|it| !it.is_empty());
    let Some(named) = node.or(host).filter(|_| call.user.caller().is_admin()) else {
        return Ok(None);
    };
    let (name, pods) = find(call, (host, node), zone).await?;
    let constraint = Constraint::only(pods, format!("host {named} is in another pod"));
    Ok(Some(Host { name, constraint }))
}

/// The name of the compute service, and the pods that have it.
pub(super) async fn find(
    call: &Call,
    (host, node): (Option<&str>, Option<&str>),
    zone: Option<&str>,
) -> Result<(String, Vec<PodId>), Fault> {
    // Several pods may use the same names.
    let pods = zone::within(call.pods().await?, zone);
    let answers = join_all(pods.iter().map(|pod| look_up(call, pod, host, node))).await;
    let (mut found, mut failure) = (Vec::new(), None);
    for (pod, answer) in pods.iter().zip(answers) {
        match answer {
            Ok(service) => found.extend(service.map(|service| (pod.id, service))),
            Err(fault) => failure = Some(fault.before_sending()),
        }
    }
    let Some((_, service)) = found.first() else {
        let place = zone.map(|zone| format!(" in availability zone {zone}")).unwrap_or_default();
        let name = node.or(host).unwrap_or_default();
        let missing = format!("Compute host {name} could not be found{place}.");
        return Err(failure.unwrap_or_else(|| Fault::bad_request(missing)));
    };
    Ok((service.clone(), found.iter().map(|(pod, _)| *pod).collect()))
}

/// The name of the pod's compute service that is `host` and has `node`, as far as they are given.
pub(super) async fn look_up(
    call: &Call,
    pod: &Pod,
    host: Option<&str>,
    node: Option<&str>,
) -> Result<Option<String>, Fault> {
    if call.app.jobs.client(pod).lacks(call.api.service).await {
        return Ok(None);
    }
    let get = |path: &[&str]| call.flow.request_at(53, pod, Method::GET, path);
    let request = match node {
        Some(node) => {
            get(&["os-hypervisors", "detail"]).query(&[("hypervisor_hostname_pattern", node)])
        }
        None => get(&["os-services"])
            .query(&[("binary", "nova-compute"), ("host", host.unwrap_or_default())]),
    };
    let body = match call.send(request).await {
        Err(fault) if fault.status == StatusCode::NOT_FOUND => return Ok(None),
        answer => answer?.body,
    };
    // The pattern also matches longer names.
    let nodes = items(&body["hypervisors"]).filter(|it| it["hypervisor_hostname"].as_str() == node);
    let services = nodes.map(|it| &it["service"]).chain(items(&body["services"]));
    let mut names = services.filter_map(|service| service["host"].as_str());
    Ok(names.find(|&name| host.is_none_or(|host| host == name)).map(String::from))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
