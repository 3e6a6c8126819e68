//! `/pod_choice`: where a boot would go, and why not elsewhere.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::routing::post;
use serde_json::json;
use trefoil_admin as wire;
use trefoil_plugin::Caller;
use trefoil_plugin::pod::scheduling::{self, Candidate, Objection};
use trefoil_pods::Identity;

use super::answer;
use super::answer::Answer;
use super::request::open;
use crate::error::Fault;
use crate::http::Authenticated;
use crate::{App, compute};

pub(super) fn routes() -> Router<App> {
    Router::new().route("/v1.0/pod_choice", post(explain))
}

async fn explain(State(app): State<App>, user: Authenticated, body: Bytes) -> Answer {
    // `Operator` beside `Authenticated` would count the request twice against the rate limit.
    app.plugin.admin(user.caller())?;
    let wire::BootQuestion { project_id, mut server, scheduler_hints } = open(&body)?;
    // Neither has a say in the choice, and the key pair would be looked up among the operator's.
    server.insert("name".into(), "question".into());
    server.remove("key_name");
    let boot = json!({ "server": server, "os:scheduler_hints": scheduler_hints });
    let user = match project_id {
        Some(project_id) => as_member_of(project_id, user),
        None if user.identity.has_project() => user,
        None => {
            return Err(Fault::bad_request("A token without a project must give a project_id."));
        }
    };

    let demand = compute::demand(&app, user, boot).await?;
    let decision = scheduling::explain(app.store.read(), &demand).await?;
    let chosen = decision.pod();
    answer::one(wire::PodChoice {
        pod_id: chosen.as_ref().ok().map(|pod| pod.id.into()),
        region_name: chosen.as_ref().ok().map(|pod| pod.region_name.clone()),
        refusal: chosen.as_ref().err().map(ToString::to_string),
        binds: decision.binds(),
        pods: decision.candidates.iter().map(view).collect(),
    })
}

/// An admin could use networks and flavors that the project cannot.
fn as_member_of(project_id: String, mut user: Authenticated) -> Authenticated {
    let caller = Caller::new(&project_id, &user.identity.user_id, &["member"]);
    let identity = Identity { project_id, ..Identity::clone(&user.identity) };
    (user.identity, user.caller) = (Arc::new(identity), caller);
    user
}

fn view(candidate: &Candidate) -> wire::Candidate {
    let objection =
        |it: &Objection| wire::Objection { filter: it.filter().into(), reason: it.to_string() };
    wire::Candidate {
        pod_id: candidate.pod.id.into(),
        region_name: candidate.pod.region_name.clone(),
        az_name: candidate.pod.az_name.clone(),
        zone: candidate.zone.as_ref().map(|zone| zone.name.clone()),
        is_bound: candidate.is_bound(),
        percent_used: candidate.load(),
        ruled_out_by: candidate.objections.iter().map(objection).collect(),
    }
}
