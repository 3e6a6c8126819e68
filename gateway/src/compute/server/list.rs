//! The servers of all pods as one list.

use std::collections::HashSet;

use serde_json::{Value, json};
use trefoil_plugin::compute::server;
use trefoil_plugin::moves::UnderWay;
use trefoil_plugin::pod::zone::resolve;
use trefoil_pods::Service;
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload;

use super::filters::Filters;
use super::{stubs, view, waiting};
use crate::error::Fault;
use crate::relay::{Call, Merge, Order, Outcome, Paging, Query, SortKey, marker};

/// Nova's sort keys, and where a server shows them.
const SORT_KEYS: [(&str, &str); 27] = [
    ("access_ip_v4", "/accessIPv4"),
    ("access_ip_v6", "/accessIPv6"),
    ("availability_zone", "/OS-EXT-AZ:availability_zone"),
    ("config_drive", "/config_drive"),
    ("created_at", "/created"),
    ("display_description", "/description"),
    ("display_name", "/name"),
    ("host", "/OS-EXT-SRV-ATTR:host"),
    ("hostname", "/OS-EXT-SRV-ATTR:hostname"),
    ("image_ref", "/image/id"),
    ("kernel_id", "/OS-EXT-SRV-ATTR:kernel_id"),
    ("key_name", "/key_name"),
    ("launch_index", "/OS-EXT-SRV-ATTR:launch_index"),
    ("launched_at", "/OS-SRV-USG:launched_at"),
    ("locked", "/locked"),
    ("node", "/OS-EXT-SRV-ATTR:hypervisor_hostname"),
    ("power_state", "/OS-EXT-STS:power_state"),
    ("progress", "/progress"),
    ("project_id", "/tenant_id"),
    ("ramdisk_id", "/OS-EXT-SRV-ATTR:ramdisk_id"),
    ("root_device_name", "/OS-EXT-SRV-ATTR:root_device_name"),
    ("task_state", "/OS-EXT-STS:task_state"),
    ("terminated_at", "/OS-SRV-USG:terminated_at"),
    ("updated_at", "/updated"),
    ("user_id", "/user_id"),
    ("uuid", "/id"),
    ("vm_state", "/OS-EXT-STS:vm_state"),
];

pub(super) async fn list(call: &Call, is_detailed: bool) -> Outcome {
    let paging = Paging::read(&call.query)?;
    let mut query = call.query.clone();
    let reserved = reservation(call, &mut query).await?;
    let mut pods = call.pods().await?;
    let zone = zone(call, &pods, &mut query);
    pods.retain(|pod| pod.own_zones || zone.as_ref().is_none_or(|zone| *zone == pod.az_name));
    let (db, project) = (call.app.plugin.db(), stubs::project(call)?);
    let moves = UnderWay::read(db, project).await?;
    if let Some(project_id) = project
        && !stubs::includes_deleted(call)?
    {
        let mut used = server::pods_of(db, project_id).await?;
        used.extend(moves.pods());
        call.narrow(&mut pods, &used);
    }
    let mut for_pods = query.clone();
    let filters =
        Filters::take(call, project, (&moves, pods.iter().any(Pod::is_foreign)), &mut for_pods)
            .await?;
    let is_in_zone = |server: &Value| zone.as_ref().is_none_or(|zone| server[view::ZONE] == **zone);

    let adapt = |pod: &Pod, server: &mut Value| {
        if marker::is_concealed(call, &moves, server) || !filters.admit(server) {
            return false;
        }
        view::adapt(pod, server);
        let id = server["id"].as_str().unwrap_or_default();
        reserved.as_ref().is_none_or(|reserved| reserved.contains(id))
            && (!pod.own_zones || is_in_zone(server))
    };
    let (path, order) = (&["servers", "detail"], order(&query));
    let merge = Merge { call, path, envelope: "servers", order, paging: &paging, adapt: &adapt };
    let mut merging =
        merge.open(pods.iter().map(|pod| (pod.clone(), for_pods.clone())).collect()).await?;
    let mut unmade = Vec::new();
    for pod in pods.iter().filter(|pod| pod.is_foreign()) {
        let mut own = Box::pin(waiting::listed(call, pod, project)).await?;
        own.retain(|server| is_in_zone(server) && filters.admit(server));
        unmade.push((pod, own));
    }
    if unmade.iter().any(|(_, servers)| !servers.is_empty()) {
        merging.start_over().await?;
    }
    for pod in merging.down() {
        merging.stand_in(&pod, stubs::of_pod(call, &pod, &query, zone.as_deref()).await?);
    }
    unmade.into_iter().for_each(|(pod, servers)| merging.supplement(pod, servers));
    let mut page = merging.page(marked(call, &paging)).await?;
    settle_deletions(call, &page).await?;

    if is_detailed {
        view::complete(call, page.iter_mut().map(|(pod, server)| (&*pod, server)).collect())
            .await?;
    }
    let servers =
        page.into_iter().map(|(_, server)| if is_detailed { server } else { brief(&server) });
    Ok(paging.answer(call, "servers", servers.collect()))
}

/// The servers of one request are separate boots to their pod, so only the top can tell them.
async fn reservation(call: &Call, query: &mut Query) -> Result<Option<HashSet<String>>, Fault> {
    let Some(id) = call.query.get("reservation_id") else { return Ok(None) };
    let boots = server::of_reservation(call.app.plugin.db(), id).await?;
    if boots.is_empty() {
        return Ok(None);
    }
    *query = query.clone().without(&["reservation_id"]);
    Ok(Some(boots.iter().filter_map(|record| Some(record.server_id?.to_string())).collect()))
}

/// Before 2.83, Nova ignores this filter unless an admin sends it.
fn zone(call: &Call, pods: &[Pod], query: &mut Query) -> Option<String> {
    *query = query.clone().without(&["availability_zone"]);
    let is_heeded = call.since(83) || call.user.caller().sees_all();
    let name = call.query.get("availability_zone").filter(|_| is_heeded)?;
    Some(resolve(pods, Workload::Server, name).unwrap_or_else(|_| name.into()))
}

/// Keys without a direction take the first one given. The newest comes first by default.
fn order(query: &Query) -> Order {
    let directions = query.all("sort_dir");
    let keys = query.all("sort_key").into_iter().chain(["created_at"]).enumerate();
    let known = keys.filter_map(|(index, key)| {
        let (_, pointer) = SORT_KEYS.iter().find(|(name, _)| *name == key.trim())?;
        let direction = directions.get(index).or(directions.first());
        let descending = direction.is_none_or(|it| it.trim().eq_ignore_ascii_case("desc"));
        Some(SortKey { pointer, descending })
    });
    Order(known.collect())
}

/// The marker's server, also if it has been deleted, which only an admin can ask a pod for.
async fn marked(call: &Call, paging: &Paging) -> Result<Value, Fault> {
    let id = paging.marker.as_deref().unwrap_or_default();
    let filters = [("all_tenants", "1"), ("changes-since", "2000-01-01T00:00:00Z"), ("uuid", id)];
    let ask = async |pod: Pod| {
        let nova = call.app.jobs.client(&pod).service(Service::Compute);
        let (name, version) = call.api.header(call.flow.version);
        let request = nova.get(&["servers", "detail"]).header(name, &version).query(&filters);
        let body = call.part(request.deadline(call.read_deadline())).await?;
        let is_marker = |it: &&Value| {
            it["id"] == id && it["tenant_id"].as_str().is_some_and(|it| call.user.caller().sees(it))
        };
        let mut server = body["servers"].as_array().into_iter().flatten().find(is_marker).cloned();
        server.iter_mut().for_each(|server| view::adapt(&pod, server));
        Ok::<_, Fault>(server)
    };
    let mut failure = paging.unknown_marker();
    for found in futures::future::join_all(call.pods().await?.into_iter().map(ask)).await {
        match found {
            Ok(Some(server)) => return Ok(server),
            Err(fault) if fault.is_outage() => failure = fault,
            _ => {}
        }
    }
    Err(failure)
}

/// Whoever sees that a server has gone goes on to delete its network, or to use its quota.
async fn settle_deletions(call: &Call, page: &[(Pod, Value)]) -> Result<(), Fault> {
    let plugin = &call.app.plugin;
    let mut jobs = Vec::new();
    for record in server::being_deleted(plugin.db(), call.project_id()).await? {
        let Some(id) = record.server_id else { continue };
        if !page.iter().any(|(_, server)| server["id"] == id.to_string()) {
            jobs.extend(server::refresh(plugin, &record).await?.jobs);
        }
    }
    call.app.jobs.run_now(&jobs).await;
    Ok(())
}

fn brief(server: &Value) -> Value {
    let mut brief = json!({ "id": server["id"], "name": server["name"], "links": server["links"] });
    if server["status"] == "UNKNOWN" && server.get("updated").is_none() {
        brief["status"] = server["status"].clone();
    }
    brief
}
