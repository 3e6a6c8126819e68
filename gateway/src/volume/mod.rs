//! Cinder's API.
//!
//! Volumes, snapshots, backups and groups live in the pods, and requests about them are relayed
//! with the user's token. Types, QoS specs and quotas live at the top.

pub(crate) mod boot;
pub(crate) mod moving;

mod action;
mod attachment;
mod back_ends;
mod backup;
mod create;
mod discovery;
mod group;
mod image;
mod item;
mod list;
mod locate;
mod placement;
mod qos;
mod quota;
mod sorting;
mod summary;
mod transfer;
mod types;
mod unrecorded;
mod view;
mod zone;

use axum::Router;
pub(crate) use locate::{is_elsewhere, require_same_pod};
use trefoil_pods::{Microversion, Service};
use trefoil_store::table::volume::{Family, Kind};

use crate::App;
use crate::error::Fault;
use crate::relay::{self, Api, Call, Outcome};

pub(crate) const PREFIX: &str = "/volume";

/// The largest size, limit or offset that Cinder's database holds.
const LARGEST: i64 = i32::MAX as i64;

pub(crate) static API: Api = Api {
    service: Service::Volume,
    prefix: PREFIX,
    root: "v3",
    legacy_root: None,
    name: "volume",
    legacy_header: None,
    oldest: Microversion(3, 0),
    newest: Microversion(3, 71),
    read_deadline: |config| config.volume.read_deadline,
    discover: discovery::describe,
    resolve_alias,
    serve: |call| Box::pin(serve(call)),
};

pub(crate) fn routes() -> Router<App> {
    relay::routes(&API)
}

/// Cinder takes `.json` at the end of a path. A longer path than these ends in a user's own key.
fn resolve_alias(path: &mut [String], _: Microversion) {
    if let [last] | [_, last] | [_, _, last] = path
        && let Some(name) = last.strip_suffix(".json")
    {
        *last = name.into();
    }
}

async fn serve(call: &Call) -> Outcome {
    match call.method.as_str() {
        "GET" => call.user.caller().require_reader()?,
        _ => call.user.caller().require_member()?,
    }
    match (call.method.as_str(), &call.path()[..]) {
        ("GET", ["volumes", "summary"]) if call.since(12) => summary::summary(call).await,
        (_, ["volumes", rest @ ..]) => Box::pin(serve_kind(call, Kind::Volume, rest)).await,
        (_, ["snapshots", rest @ ..]) => Box::pin(serve_kind(call, Kind::Snapshot, rest)).await,
        (_, ["backups", "import_record"] | ["backups", _, "export_record"]) => {
            Err(Fault::per_pod("backup records"))
        }
        (_, ["backups", rest @ ..]) => Box::pin(serve_kind(call, Kind::Backup, rest)).await,
        (_, ["attachments", rest @ ..]) if call.since(27) => attachment::serve(call, rest).await,
        (_, ["messages", ..]) if call.since(3) => unrecorded::serve(call).await,
        (_, ["os-volume-transfer" | "volume-transfers", rest @ ..]) => {
            Box::pin(transfer::serve(call, rest)).await
        }
        (_, ["types", rest @ ..]) => Box::pin(types::serve(call, Family::Volume, rest)).await,
        (_, ["group_types", rest @ ..]) if call.since(11) => {
            Box::pin(types::serve(call, Family::Group, rest)).await
        }
        (_, ["groups", rest @ ..]) if call.since(13) => Box::pin(group::serve(call, rest)).await,
        (_, ["group_snapshots", rest @ ..]) if call.since(14) => {
            Box::pin(group::serve_snapshots(call, rest)).await
        }
        (_, ["qos-specs", rest @ ..]) => Box::pin(qos::serve(call, rest)).await,
        (_, ["os-quota-sets", project, rest @ ..]) => quota::serve(call, project, rest).await,
        ("GET" | "PUT", ["os-quota-class-sets", class]) => quota::serve_class(call, class).await,
        ("GET", ["limits"]) => quota::absolute_limits(call).await,
        ("GET", ["os-availability-zone"]) => zone::list(call).await,
        ("GET", ["extensions"]) => discovery::extensions(call).await,
        ("GET", ["os-services"]) => back_ends::list(call, "services", "host").await,
        ("PUT", ["os-services", "enable" | "disable" | "disable-log-reason"]) => {
            relay::services::switch_by_host(call).await
        }
        ("GET", ["scheduler-stats", "get_pools"]) => back_ends::list(call, "pools", "name").await,
        ("GET", ["resource_filters"]) => call.relay_to_any().await,
        (_, [collection, ..]) if discovery::PER_POD.contains(collection) => {
            Err(Fault::per_pod(collection))
        }
        _ => Err(Fault::no_such_resource()),
    }
}

async fn serve_kind(call: &Call, kind: Kind, path: &[&str]) -> Outcome {
    match (call.method.as_str(), path, kind) {
        // Cinder takes that for an empty id.
        (_, [], _) if call.ends_in_slash => Err(Fault::no_such_resource()),
        ("GET", [], _) => list::list(call, kind, false).await,
        ("GET", ["detail"], _) => list::list(call, kind, true).await,
        ("POST", [], _) if !call.user.identity.has_project() => Err(relay::out_of_scope()),
        ("POST", [], Kind::Volume) => Box::pin(create::volume(call)).await,
        ("POST", [], Kind::Snapshot) => Box::pin(create::snapshot(call)).await,
        ("POST", [], Kind::Backup) => Box::pin(backup::create(call)).await,
        (_, [], _) => Err(Fault::method_not_allowed()),
        (_, [id, below @ ..], _) => Box::pin(item::serve(call, kind, id, below)).await,
    }
}
