//! The port forwardings below a floating IP.

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Map, Value, json};
use trefoil_plugin::network::forwarding::{ForwardingChange, missing};
use trefoil_plugin::network::view::FloatingIp;
use trefoil_store::table::Forwarding;
use trefoil_store::value::{FloatingIpId, ForwardingId, PortRange};

use crate::App;
use crate::error::neutron::{NeutronError, Result};
use crate::network::wire::collection::member;
use crate::network::wire::convert::{id, ip, nullable, plain, text, word};
use crate::network::wire::parts::Parts;
use crate::network::wire::{Attributes, Call, Shown};

const PARTS: Parts = Parts {
    envelope: "port_forwarding",
    attributes: &[
        "description",
        "external_port",
        "external_port_range",
        "internal_ip_address",
        "internal_port",
        "internal_port_id",
        "internal_port_range",
        "protocol",
    ],
};

pub(super) fn routes() -> Router<App> {
    let all = format!("{}/port_forwardings", member::<FloatingIp>());
    Router::new()
        .route(&format!("{all}/{{forwarding}}"), get(show).put(update).delete(delete))
        .route(&all, get(list).post(create))
}

pub(super) fn view(it: &Forwarding) -> Value {
    json!({
        "id": it.id,
        "protocol": it.protocol,
        "external_port": it.external.single(),
        "external_port_range": it.external,
        "internal_port_id": it.port_id,
        "internal_ip_address": *it.address,
        "internal_port": it.internal.single(),
        "internal_port_range": it.internal,
        "description": it.description,
    })
}

async fn list(mut call: Call) -> Result<Json<Value>> {
    let parent = authorize(&mut call, "get").await?;
    let all = call.app.plugin.show::<FloatingIp>(&call.caller, parent).await?.forwardings;
    PARTS.list(&call, &format!("{}/{parent}", FloatingIp::PATH), all.iter().map(view).collect())
}

async fn show(mut call: Call) -> Result<Json<Value>> {
    let parent = authorize(&mut call, "get").await?;
    let all = call.app.plugin.show::<FloatingIp>(&call.caller, parent).await?.forwardings;
    let id = named(&call)?;
    Ok(PARTS.show(&call, view(all.iter().find(|it| it.id == id).ok_or_else(|| missing(id))?)))
}

async fn create(mut call: Call) -> Result<(StatusCode, Json<Value>)> {
    let parent = authorize(&mut call, "create").await?;
    Ok((StatusCode::CREATED, set(&call, (parent, None)).await?))
}

async fn update(mut call: Call) -> Result<Json<Value>> {
    let parent = authorize(&mut call, "update").await?;
    set(&call, (parent, Some(named(&call)?))).await
}

async fn delete(mut call: Call) -> Result<StatusCode> {
    let parent = authorize(&mut call, "delete").await?;
    let deleted = call.app.plugin.delete_forwarding(&call.caller, parent, named(&call)?).await?;
    call.deliver(deleted).await;
    Ok(StatusCode::NO_CONTENT)
}

async fn set(call: &Call, ids: (FloatingIpId, Option<ForwardingId>)) -> Result<Json<Value>> {
    let change = PARTS.read(call, read)?;
    call.await_extensions().await?;
    let set = call.app.plugin.set_forwarding(&call.caller, ids, &change).await?;
    Ok(PARTS.show(call, view(&call.deliver(set).await)))
}

async fn authorize(call: &mut Call, verb: &str) -> Result<FloatingIpId> {
    let rule = format!("{verb}_floatingip_port_forwarding");
    call.authorize::<FloatingIp>(&[&rule], Map::new()).await?;
    call.id::<FloatingIp>()
}

fn named(call: &Call) -> Result<ForwardingId> {
    let text = call.parameter("forwarding");
    Ok(text.parse().map_err(|_| missing(text))?)
}

fn read(body: &mut Attributes) -> Result<ForwardingChange> {
    Ok(ForwardingChange {
        port_id: body.get("internal_port_id", id)?,
        address: body.get("internal_ip_address", ip)?,
        protocol: body.get("protocol", |name| word(&plain(name).to_lowercase().into()))?,
        external: ports(body, "external_port")?,
        internal: ports(body, "internal_port")?,
        description: body.get("description", text)?,
    })
}

/// From the attribute `name`, or from the one for a range.
fn ports(body: &mut Attributes, name: &str) -> Result<Option<PortRange>> {
    let read = || nullable(|value| word::<PortRange>(&plain(value).into()));
    match (body.or_default(name, read())?, body.or_default(&format!("{name}_range"), read())?) {
        (Some(port), None) if port.single().is_some() => Ok(Some(port)),
        (None, range) => Ok(range),
        _ => Err(NeutronError::bad_request(format!(
            "Give one port as {name}, or else {name}_range."
        ))),
    }
}
