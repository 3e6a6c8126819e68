//! A pod's part of a list of servers while the pod is down, from the top's records.

use regex::{Regex, RegexBuilder};
use serde_json::Value;
use trefoil_plugin::compute::{server, waiting};
use trefoil_plugin::pod::zone;
use trefoil_pods::Service;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::Server;

use super::view;
use crate::error::Fault;
use crate::relay::{Call, Query};

/// The parameters that the records can answer.
const PARAMETERS: [&str; 9] = [
    "all_tenants",
    "deleted",
    "limit",
    "marker",
    "name",
    "project_id",
    "sort_dir",
    "sort_key",
    "tenant_id",
];

/// Fails if a server may match and the records cannot tell. `query` is what the pod was asked,
/// which lacks the filters that the top applies itself: the `zone`, and its own reservations.
pub(super) async fn of_pod(
    call: &Call,
    pod: &Pod,
    query: &Query,
    zone: Option<&str>,
) -> Result<Vec<Value>, Fault> {
    call.user.caller().require_reader()?;
    let incomplete = || Fault::incomplete("matching servers", pod);
    if includes_deleted(call)? && !call.app.jobs.client(pod).lacks(Service::Compute).await {
        return Err(incomplete());
    }
    let project = project(call)?;
    let name = name_pattern(query);
    let is_in_reservation =
        |record: &Server| match (call.query.get("reservation_id"), &record.reservation_id) {
            (None, _) => true,
            (Some(wanted), Some(own)) => wanted == own,
            (Some(_), None) => query.get("reservation_id").is_some(),
        };
    let may_match = |record: &Server| {
        let own_zone = zone::of_server(pod, record);
        project.is_none_or(|id| id == record.project_id)
            && name.as_ref().ok().is_none_or(|name| name.is_match(&record.name))
            && zone.is_none_or(|zone| own_zone.is_empty() || own_zone == zone)
            && is_in_reservation(record)
    };
    // A boot whose answer never came may or may not have made a server.
    let matches = |record: &Server| {
        record.server_id.is_some()
            && name.is_ok()
            && zone.is_none_or(|zone| zone::of_server(pod, record) == zone)
            && query.only(&PARAMETERS).is_ok()
    };
    let mut boots = server::in_pod(call.app.plugin.db(), pod.id).await?;
    let waiting = match pod.is_foreign() {
        true => waiting::in_pod(call.app.plugin.db(), pod.id, project).await?,
        false => Vec::new(),
    };
    boots.retain(|record| {
        may_match(record) && waiting.iter().all(|(it, _)| it.boot_id != record.id)
    });
    match boots.iter().all(matches) {
        true => Ok(boots.iter().map(|record| view::stub(call, pod, record)).collect()),
        false => Err(incomplete()),
    }
}

/// Nova hands the pattern to its database, and MySQL ignores case.
pub(super) fn name_pattern(query: &Query) -> Result<Regex, regex::Error> {
    let pattern = query.get("name").unwrap_or_default();
    RegexBuilder::new(pattern).case_insensitive(true).size_limit(1 << 20).build()
}

/// Whose servers the list has. `None` stands for all projects.
pub(super) fn project(call: &Call) -> Result<Option<&str>, Fault> {
    let query = &call.query;
    Ok(match call.user.caller().sees_all() && query.flag("all_tenants")? == Some(true) {
        true => query.get("project_id").or(query.get("tenant_id")),
        false => Some(call.project_id()),
    })
}

/// The top has no records of deleted servers.
pub(super) fn includes_deleted(call: &Call) -> Result<bool, Fault> {
    let query = &call.query;
    let by_status = query.all("status").iter().any(|it| it.eq_ignore_ascii_case("deleted"));
    Ok(query.get("changes-since").or(query.get("changes-before")).is_some()
        || call.user.caller().sees_all() && (by_status || query.flag("deleted")? == Some(true)))
}
