//! Nova's proxies for Neutron and Cinder, which end with microversion 2.35.
//!
//! Each change is a request to the top's own API for it, so that its checks and its policy apply
//! as they do behind Nova.

pub(super) mod fixed_ip;
pub(super) mod floating_ip;
pub(super) mod security_group;

mod network;
mod volume;

use axum::http::{Method, StatusCode};
use serde_json::Value;
use trefoil_plugin::Resource;
use trefoil_plugin::listing::Listing;
use trefoil_plugin::network::view::Port;

use crate::error::Fault;
use crate::relay::{Call, Outcome, Paging};

pub(super) async fn serve(call: &Call) -> Outcome {
    match (call.method.as_str(), &call.path()[..]) {
        // Nova takes that for an empty id.
        (_, [_]) if call.ends_in_slash => Err(Fault::no_such_resource()),
        ("GET", ["os-networks" | "os-tenant-networks", rest @ ..]) => {
            network::serve(call, rest).await
        }
        (_, ["os-security-groups", rest @ ..]) => security_group::groups(call, rest).await,
        (_, ["os-security-group-rules", rest @ ..]) => security_group::rules(call, rest).await,
        (_, ["os-floating-ips", rest @ ..]) => floating_ip::serve(call, rest).await,
        ("GET", ["os-floating-ip-pools"]) => floating_ip::pools(call).await,
        (_, ["os-volumes", rest @ ..]) => volume::serve(call, &volume::VOLUMES, rest).await,
        (_, ["os-snapshots", rest @ ..]) => volume::serve(call, &volume::SNAPSHOTS, rest).await,
        _ => Err(Fault::no_such_resource()),
    }
}

/// A request to Neutron's API, with its refusal as Nova passes it on.
async fn neutron(call: &Call, method: Method, path: &str, body: Value) -> Result<Value, Fault> {
    let (status, answer) = crate::network::ask(&call.app, &call.user, &method, path, &body).await;
    let (kind, message) = (&answer["NeutronError"]["type"], &answer["NeutronError"]["message"]);
    let status = match status {
        _ if status.is_success() => return Ok(answer),
        _ if kind == "OverQuota" => StatusCode::FORBIDDEN,
        _ if kind == "IpAddressGenerationFailure" => StatusCode::NOT_FOUND,
        StatusCode::CONFLICT => StatusCode::BAD_REQUEST,
        status => status,
    };
    Err(Fault::new(status, message.as_str().unwrap_or_default()))
}

fn parse<R: Resource>(id: &str) -> Result<R::Id, Fault> {
    id.parse().map_err(|_| Fault::bad_request(format!("{}'s id must be a UUID.", R::NAME)))
}

fn created<R: Resource>(shown: &Value) -> Result<R::Id, Fault> {
    parse::<R>(shown["id"].as_str().unwrap_or_default()).map_err(Fault::after_sending)
}

/// These lists are paged by `offset`.
fn page<'a, T>(call: &Call, all: &'a [T]) -> Result<impl Iterator<Item = &'a T>, Fault> {
    let (offset, limit) = (call.query.count("offset")?, Paging::read(&call.query)?.limit);
    Ok(all.iter().skip(offset.unwrap_or(0)).take(limit))
}

async fn find<R: Resource>(call: &Call, listing: Listing) -> Result<Vec<R>, Fault> {
    Ok(call.app.plugin.list(&call.user.caller, &listing).await?.items)
}

async fn ports_of(call: &Call, server: &str) -> Result<Vec<Port>, Fault> {
    find(call, Listing::by("device_id", [server])).await
}
