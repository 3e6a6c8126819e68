//! Where networks can be, and how many addresses they have left.

use std::collections::BTreeMap;

use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use trefoil_plugin::listing::Listing;
use trefoil_plugin::network::subnet::SubnetUsage;
use trefoil_plugin::network::view::Network;

use super::wire::Call;
use crate::App;
use crate::error::neutron::{NeutronError, Result};

/// An object whose numbers may be too large for a [`Value`], as counts of IPv6 addresses are.
type Wide = BTreeMap<&'static str, Box<RawValue>>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/availability_zones", get(zones))
        .route("/network-ip-availabilities", get(list))
        .route("/network-ip-availabilities/{id}", get(show))
}

async fn zones(mut call: Call) -> Result<Json<Value>> {
    call.authorize_for("get_availability_zone", None)?;
    let names = call.app.plugin.zones(&call.caller).await?.into_iter();
    let mut zones: Vec<_> = names
        .map(|name| json!({ "name": name, "resource": "network", "state": "available" }))
        .collect();
    for (name, values) in call.query.filters() {
        if !["name", "resource", "state"].contains(&name) {
            return Err(unknown_filter(name));
        }
        zones.retain(|zone| values.iter().any(|&value| zone[name] == value));
    }
    let zones: Value = zones.into_iter().map(|zone| call.query.select(zone)).collect();
    Ok(Json(json!({ "availability_zones": zones })))
}

async fn list(mut call: Call) -> Result<Json<Wide>> {
    call.reveal("get_network_ip_availability");
    let (mut listing, mut versions) = (Listing::default(), None);
    for (name, values) in call.query.filters() {
        match name {
            "ip_version" => versions = Some(values),
            "network_id" => listing = listing.and("id", values),
            "network_name" => listing = listing.and("name", values),
            "project_id" | "tenant_id" => listing = listing.and(name, values),
            _ => return Err(unknown_filter(name)),
        }
    }
    let mut views = Vec::new();
    // Neutron gives others an empty list, not a refusal.
    if call.caller.sees_all() {
        for network in call.app.plugin.list::<Network>(&call.caller, &listing).await?.items {
            let mut usage = call.app.plugin.address_usage(&call.caller, network.row.id).await?;
            if let Some(versions) = &versions {
                usage.retain(|usage| versions.contains(&&*usage.subnet.ip_version.to_string()));
            }
            if versions.is_none() || !usage.is_empty() {
                views.push(view(&call, &network, &usage));
            }
        }
    }
    Ok(Json([("network_ip_availabilities", raw(views))].into()))
}

async fn show(mut call: Call) -> Result<Json<Wide>> {
    call.reveal("get_network_ip_availability");
    let network = call.app.plugin.show::<Network>(&call.caller, call.id::<Network>()?).await?;
    let usage = call.app.plugin.address_usage(&call.caller, network.row.id).await?;
    Ok(Json([("network_ip_availability", raw(view(&call, &network, &usage)))].into()))
}

fn view(call: &Call, Network { row, .. }: &Network, usage: &[SubnetUsage]) -> Wide {
    let subnet = |SubnetUsage { subnet, total, used }: &SubnetUsage| {
        Wide::from([
            ("subnet_id", raw(subnet.id)),
            ("subnet_name", raw(&subnet.name)),
            ("ip_version", raw(subnet.ip_version)),
            ("cidr", raw(*subnet.cidr)),
            ("total_ips", raw(total)),
            ("used_ips", raw(used)),
        ])
    };
    let mut view = Wide::from([
        ("network_id", raw(row.id)),
        ("network_name", raw(&row.name)),
        ("project_id", raw(&row.project_id)),
        ("tenant_id", raw(&row.project_id)),
        ("total_ips", raw(usage.iter().map(|usage| usage.total).fold(0, u128::saturating_add))),
        ("used_ips", raw(usage.iter().map(|usage| usage.used).sum::<u64>())),
        ("subnet_ip_availability", raw(usage.iter().map(subnet).collect::<Vec<_>>())),
    ]);
    view.retain(|name, _| call.query.wants(name));
    view
}

fn raw(value: impl Serialize) -> Box<RawValue> {
    to_raw_value(&value).expect("these values have only text for keys")
}

fn unknown_filter(name: &str) -> NeutronError {
    NeutronError::bad_request(format!("'{name}' is not an attribute to filter by."))
}
