//! `/os-server-groups`. Groups live at the top, and a pod gets a copy when a member boots there.

use axum::http::{Method, StatusCode};
use serde_json::{Value, json};
use trefoil_plugin::compute::{copy, server_group};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Boot, CopyKind, GroupPolicy, PodCopy, ServerGroup};
use trefoil_store::value::{Text, Timestamp};
use uuid::Uuid;

use super::{at, check_query, pod_quota, quota};
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, Paging};

const PATH: &str = "os-server-groups";
const PER_HOST: &str = "max_server_per_host";

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    let (plugin, caller) = (&call.app.plugin, call.user.caller());
    let group = match (call.method.as_str(), path) {
        ("GET", []) => return list(call).await,
        ("GET", [id]) => server_group::show(plugin.db(), &caller, id).await?,
        ("POST", []) => {
            let (caller, new) = (&caller, &read_new(call)?);
            let create =
                |limits| async move { server_group::create(plugin, caller, &limits, new).await };
            quota::admit(call, call.project_id(), create).await?;
            return Ok(Answer::ok(json!({ "server_group": with_members(call, new, &[]) })));
        }
        ("DELETE", [id]) => {
            call.app.jobs.run_now(&server_group::delete(plugin, &caller, id).await?.jobs).await;
            return Ok(Answer::empty(StatusCode::NO_CONTENT));
        }
        _ => return Err(Fault::no_such_resource()),
    };
    Ok(Answer::ok(json!({ "server_group": view(call, &group).await? })))
}

async fn list(call: &Call) -> Outcome {
    check_query(call, &["all_projects", "limit", "offset"])?;
    let all_projects = call.query.get("all_projects").is_some();
    let groups =
        server_group::list(call.app.plugin.db(), &call.user.caller(), all_projects).await?;
    let offset = call.query.count("offset")?.unwrap_or(0);
    let limit = Some(Paging::read(&call.query)?.limit).filter(|&limit| limit > 0);
    let mut views = Vec::new();
    for group in groups.iter().skip(offset).take(limit.unwrap_or(usize::MAX)) {
        views.push(view(call, group).await?);
    }
    Ok(Answer::ok(json!({ "server_groups": views })))
}

fn read_new(call: &Call) -> Result<ServerGroup, Fault> {
    let fields = Fields::open(&call.body, "server_group")?;
    let policy: GroupPolicy = if call.since(64) {
        let fields = fields.only(&["name", "policy", "rules"])?;
        fields.parsed("policy")?.ok_or_else(|| Fields::missing("policy"))?
    } else {
        let policies = fields.only(&["name", "policies"])?.get("policies").cloned();
        let [policy] = serde_json::from_value::<[GroupPolicy; 1]>(policies.unwrap_or_default())
            .map_err(|cause| Fields::invalid("policies", cause))?;
        policy
    };
    let is_soft = matches!(policy, GroupPolicy::SoftAffinity | GroupPolicy::SoftAntiAffinity);
    if is_soft && !call.since(15) {
        return Err(Fields::invalid("policies", format!("{policy} needs microversion 2.15")));
    }
    let max_server_per_host = match fields.object("rules")? {
        Some(rules) => rules.only(&[PER_HOST])?.number(PER_HOST, 1..=i64::from(i32::MAX))?,
        None => None,
    };
    if max_server_per_host.is_some() && policy != GroupPolicy::AntiAffinity {
        return Err(Fault::bad_request("Only anti-affinity policy supports rules."));
    }
    Ok(ServerGroup {
        id: Text(Uuid::new_v4()),
        project_id: call.project_id().into(),
        user_id: call.user.identity.user_id.clone(),
        name: fields.name("name")?.into(),
        policy,
        max_server_per_host,
        created_at: Timestamp::now(),
    })
}

/// Returns the id of the group's copy in `pod`, which it makes if need be.
pub(super) async fn realise(call: &Call, pod: &Pod, group: &ServerGroup) -> Result<String, Fault> {
    let wanted = PodCopy {
        top_id: group.id,
        pod_id: pod.id,
        kind: CopyKind::ServerGroup,
        user_id: group.user_id.clone(),
        // A group has no description, so its name is what finds it after a lost reply.
        name: format!("trefoil:{}", group.id),
        bottom_id: None,
        is_leftover: false,
    };
    let record = async |bottom_id| {
        copy::record(&call.app.plugin, &PodCopy { bottom_id, ..wanted.clone() }).await
    };
    if let Some(id) = record(None).await?.bottom_id {
        return Ok(id);
    }

    let (minor, body) = match group.max_server_per_host {
        Some(_) => {
            (64, json!({ "name": wanted.name, "policy": group.policy, "rules": rules(group) }))
        }
        None => (15, json!({ "name": wanted.name, "policies": [group.policy] })),
    };
    let body = json!({ "server_group": body });
    let create = || at(call, minor, pod, Method::POST, &[PATH]).body(&body);
    let made = pod_quota::send(call, pod, call.project_id(), &create).await.and_then(|answer| {
        Ok(Fields::open(&answer.body, "server_group")?.required_text("id")?.to_owned())
    });
    // Of several first boots, all use the copy that was recorded first.
    let first = record(made.clone().ok()).await?.bottom_id;
    if let Some(spare) = made.as_ref().ok().filter(|&id| Some(id) != first.as_ref()) {
        // If this fails, the spare goes with the group.
        let _ = call.request(pod, Method::DELETE, &[PATH, spare]).send().await;
    }
    first.map_or(made, Ok)
}

async fn view(call: &Call, group: &ServerGroup) -> Result<Value, Fault> {
    let members = server_group::members(call.app.plugin.db(), group).await?;
    Ok(with_members(call, group, &members))
}

fn with_members(call: &Call, group: &ServerGroup, members: &[Boot]) -> Value {
    let members: Vec<_> = members.iter().filter_map(|boot| Some(*boot.server_id?)).collect();
    let mut view = json!({ "id": *group.id, "name": group.name, "members": members });
    if call.since(64) {
        view["policy"] = json!(group.policy);
        view["rules"] = rules(group);
    } else {
        view["policies"] = json!([group.policy]);
        view["metadata"] = json!({});
    }
    if call.since(13) {
        view["project_id"] = json!(group.project_id);
        view["user_id"] = json!(group.user_id);
    }
    view
}

fn rules(group: &ServerGroup) -> Value {
    group.max_server_per_host.map_or(json!({}), |most| json!({ PER_HOST: most }))
}
