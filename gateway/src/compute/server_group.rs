//! `/os-server-groups`. Groups live at the top, and a pod gets a copy when a member boots there.

use axum::http::StatusCode;
use serde_json::{Value, json};
use trefoil_plugin::compute::server_group;
use trefoil_store::table::compute::{GroupPolicy, Server, ServerGroup};
use trefoil_store::value::{Text, Timestamp};
use trefoil_xjob::flows::compute::quota::admit;
use uuid::Uuid;

use super::check_query;
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, Paging};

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
            admit(&call.flow, (&new.project_id, &new.user_id), create).await?;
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

async fn view(call: &Call, group: &ServerGroup) -> Result<Value, Fault> {
    let members = server_group::members(call.app.plugin.db(), group).await?;
    Ok(with_members(call, group, &members))
}

fn with_members(call: &Call, group: &ServerGroup, members: &[Server]) -> Value {
    let members: Vec<_> = members.iter().filter_map(|record| Some(*record.server_id?)).collect();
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
