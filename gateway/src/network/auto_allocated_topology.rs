//! `/auto-allocated-topology`, where a `GET` creates what is missing.

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use trefoil_plugin::network::auto_allocated_topology::Defaults;

use super::quotas;
use super::wire::Call;
use super::wire::view::{merged, project};
use crate::App;
use crate::error::neutron::Result;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/auto-allocated-topology/{project}", get(show).delete(delete))
}

async fn show(mut call: Call) -> Result<Json<Value>> {
    let project_id = project_id(&call)?;
    call.authorize_for("get_auto_allocated_topology", Some(&project_id))?;
    let plugin = &call.app.plugin;
    let id = if call.query.values("fields").any(|field| field == "dry-run") {
        call.caller.require_owner(&project_id, "allocate a project's network")?;
        Defaults::read(plugin.db()).await?;
        json!("dry-run=pass")
    } else {
        json!(call.deliver(plugin.auto_allocated_topology(&call.caller, &project_id).await?).await)
    };
    Ok(Json(
        json!({ "auto_allocated_topology": merged([json!({ "id": id }), project(&project_id)]) }),
    ))
}

async fn delete(mut call: Call) -> Result<StatusCode> {
    let project_id = project_id(&call)?;
    call.authorize_for("delete_auto_allocated_topology", Some(&project_id))?;
    call.deliver(call.app.plugin.delete_auto_allocated_topology(&call.caller, &project_id).await?)
        .await;
    Ok(StatusCode::NO_CONTENT)
}

/// Python clients that know no project send `None`.
fn project_id(call: &Call) -> Result<String> {
    let named = quotas::project_id(call)?;
    Ok(if named == "None" { call.caller.project_id.clone() } else { named })
}
