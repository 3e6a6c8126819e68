//! A server's security groups, which are those of its ports: the top's, and any of its pod's own.

use axum::http::StatusCode;
use serde_json::json;
use trefoil_plugin::Error;
use trefoil_plugin::compute::ports::ports_of;
use trefoil_plugin::compute::{self, nic};
use trefoil_plugin::listing::Listing;
use trefoil_plugin::network::view::SecurityGroup;

use super::{Addressed, pods_own};
use crate::compute::proxy::security_group::view;
use crate::relay::{Answer, Fields, Outcome};

pub(super) async fn change(server: &Addressed<'_>, action: &str, is_member: bool) -> Outcome {
    let Addressed { call, record, .. } = server;
    let plugin = &call.app.plugin;
    if record.reservation_id.is_none() && ports_of(plugin.db(), record.id).await?.is_empty() {
        // A server from before its pod joined has the pod's own ports and groups.
        return server.relay().await;
    }
    let name = Fields::open(&call.body, action)?.name("name")?;
    let in_pod = pods_own::GroupChange::plan(server, name, is_member).await?;
    match nic::set_security_group(plugin, &call.user.caller(), record, name, is_member).await {
        Ok(written) => call.app.jobs.run_now(&written.jobs).await,
        Err(Error::NotFound(_)) if !in_pod.is_empty() => {}
        Err(error) => return Err(error.into()),
    }
    in_pod.apply().await?;
    Ok(Answer::empty(StatusCode::ACCEPTED))
}

pub(super) async fn list(server: &Addressed<'_>) -> Outcome {
    let Addressed { call, record, .. } = server;
    let (plugin, caller) = (&call.app.plugin, call.user.caller());
    let wirings =
        compute::wiring(plugin.db(), Vec::from_iter(record.server_id.map(|id| *id))).await?;
    let Some(wiring) = wirings.values().find(|wiring| !wiring.networks.is_empty()) else {
        return server.relay().await;
    };
    let listing = Listing::by("project_id", [&record.project_id]);
    let all = plugin.list::<SecurityGroup>(&caller, &listing).await?.items;
    let own = all.iter().filter(|group| wiring.security_groups.contains_key(&group.row.id));
    let mut groups: Vec<_> = own.map(|it| view(it, &all)).collect();

    // The pod's ids of copies have become the top's here, so what is left applies in the pod alone.
    let in_pod = server.translated(call.relay(&server.pod).await).await?.body;
    for group in in_pod["security_groups"].as_array().into_iter().flatten() {
        if groups.iter().all(|listed| listed["id"] != group["id"]) {
            groups.push(group.clone());
        }
    }
    Ok(Answer::ok(json!({ "security_groups": groups })))
}
