//! Nova's API.
//!
//! Servers live in the pods, and requests about them are relayed with the user's token. Flavors,
//! key pairs, server groups and quotas live at the top.

mod aggregate;
mod discovery;
mod flavor;
mod hosts;
mod key_pair;
mod proxy;
mod quota;
mod server;
mod server_group;
mod usage;
mod zone;

use axum::Router;
use axum::http::{Method, StatusCode};
use serde_json::Value;
use trefoil_plugin::Error;
use trefoil_plugin::pod::scheduling::Demand;
use trefoil_pods::{Microversion, Service};
use trefoil_xjob::{Failure, JobError};

use crate::App;
use crate::error::Fault;
use crate::http::Authenticated;
use crate::relay::{self, Api, Call, Outcome, services};

pub(crate) const PREFIX: &str = "/compute";

static API: Api = Api {
    service: Service::Compute,
    prefix: PREFIX,
    root: "v2.1",
    legacy_root: Some("v2"),
    name: "compute",
    legacy_header: Some("X-OpenStack-Nova-API-Version"),
    oldest: Microversion(2, 1),
    newest: Microversion(2, 104),
    read_deadline: |config| config.compute.read_deadline,
    discover: discovery::describe,
    resolve_alias,
    serve: |call| Box::pin(serve(call)),
};

/// Hosts belong to one pod, and are managed there.
const PER_POD: [&str; 7] = [
    "os-aggregates",
    "os-console-auth-tokens",
    "os-hosts",
    "os-hypervisors",
    "os-instance_usage_audit_log",
    "os-migrations",
    "os-services",
];

pub(crate) fn routes() -> Router<App> {
    relay::routes(&API)
}

/// What a boot with this body would ask of a pod. It changes nothing.
pub(crate) async fn demand(app: &App, user: Authenticated, body: Value) -> Result<Demand, Fault> {
    // From 2.37 on, `networks` must be given.
    let version = if body["server"]["networks"].is_null() { API.oldest } else { API.newest };
    server::demand(&Call::dry_run(&API, app.clone(), user, version, body)).await
}

/// Until 2.103, `os-volumes_boot` stands for `servers`, without what is below a server.
fn resolve_alias(path: &mut [String], version: Microversion) {
    if let [collection, below @ ..] = path
        && collection == "os-volumes_boot"
        && version < Microversion(2, 103)
        && below.get(1..).is_none_or(|part| part.is_empty() || *part == ["action"])
    {
        *collection = "servers".into();
    }
}

async fn serve(call: &Call) -> Outcome {
    if call.since(102) && call.method == Method::GET && takes_no_query(&call.path()) {
        call.query.only(&[])?;
    }
    match (call.method.as_str(), &call.path()[..]) {
        (_, ["servers", rest @ ..]) => Box::pin(server::serve(call, rest)).await,
        (_, ["flavors", rest @ ..]) => Box::pin(flavor::serve(call, rest)).await,
        (_, ["os-keypairs", rest @ ..]) => Box::pin(key_pair::serve(call, rest)).await,
        (_, ["os-server-groups", rest @ ..]) => Box::pin(server_group::serve(call, rest)).await,
        (_, ["os-quota-sets", project, rest @ ..]) => quota::serve(call, project, rest).await,
        ("GET", ["os-aggregates"]) => aggregate::serve(call, None).await,
        ("GET", ["os-aggregates", id]) => aggregate::serve(call, Some(id)).await,
        ("GET", ["os-hypervisors", rest @ ..]) => Box::pin(hosts::hypervisors(call, rest)).await,
        ("GET", ["os-migrations"]) => Box::pin(hosts::migrations(call)).await,
        ("GET", ["os-services"]) => Box::pin(hosts::services(call)).await,
        ("PUT", ["os-services", id]) if call.since(53) => services::switch_by_id(call, id).await,
        ("PUT", ["os-services", _]) => services::switch_by_host(call).await,
        ("GET", ["limits"]) => quota::absolute_limits(call).await,
        ("GET", ["os-availability-zone"]) => zone::list(call, false).await,
        ("GET", ["os-availability-zone", "detail"]) => zone::list(call, true).await,
        // Nova takes that for an empty id.
        ("GET", ["os-simple-tenant-usage"]) if call.ends_in_slash => Err(Fault::no_such_resource()),
        ("GET", ["os-simple-tenant-usage"]) => usage::report(call, false).await,
        ("GET", ["os-simple-tenant-usage", _]) => usage::report(call, true).await,
        // Any pod that has the top's Glance can answer.
        ("GET", ["extensions", ..]) | (_, ["images", ..]) => call.relay_to_any().await,
        (_, [collection, ..]) if PER_POD.contains(collection) => {
            call.user.caller.require_admin(&format!("use {collection}"))?;
            Err(Fault::per_pod(collection))
        }
        ("GET" | "PUT", ["os-quota-class-sets", class]) => quota::serve_class(call, class).await,
        _ if !call.since(36) => Box::pin(proxy::serve(call)).await,
        _ => Err(Fault::no_such_resource()),
    }
}

/// Nova refuses unknown parameters from 2.75 on.
fn check_query(call: &Call, known: &[&str]) -> Result<(), Fault> {
    if call.since(75) { call.query.only(known) } else { Ok(()) }
}

/// What has let unknown parameters pass until 2.102, and is not simply relayed.
fn takes_no_query(path: &[&str]) -> bool {
    match path {
        ["flavors" | "servers", "detail"] => false,
        ["os-availability-zone" | "os-aggregates", ..]
        | ["flavors" | "os-server-groups", _, ..] => true,
        ["servers", _] => true,
        ["servers", _, part, ..] => {
            ["ips", "metadata", "os-interface", "os-security-groups"].contains(part)
        }
        _ => false,
    }
}

/// When what a body names is missing, the request is bad; 404 is for what the URL names.
fn bad_reference(error: Error) -> Fault {
    match error {
        Error::NotFound(reason) => Fault::missing(StatusCode::BAD_REQUEST, reason),
        error => error.into(),
    }
}

/// Nova's statuses for what the top refuses of a boot or a resize.
fn refusal(failure: Failure) -> Fault {
    match failure {
        Failure::NotSent(JobError::Top(Error::OverQuota(_, it))) => Fault::forbidden(it.message),
        Failure::NotSent(JobError::Top(Error::NotFound(it) | Error::AddressTaken(it))) => {
            Fault::missing(StatusCode::BAD_REQUEST, it)
        }
        other => other.into(),
    }
}
