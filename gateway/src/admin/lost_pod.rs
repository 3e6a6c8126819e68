//! `/pods/{id}/abandon`: giving up what a pod holds, because it is gone for good.

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use trefoil_pods::{Method, Service};
use trefoil_store::value::PodId;

use super::answer;
use super::answer::Answer;
use super::request::{Id, Operator};
use crate::App;
use crate::error::Fault;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/v1.0/pods/{id}/abandon", post(abandon))
}

async fn abandon(State(app): State<App>, Operator(admin): Operator, Id(id): Id<PodId>) -> Answer {
    let pod = admin.pod(id).await?;
    // Its servers would go on running, with addresses that the top gives to others.
    let nova = app.jobs.client(&pod).service(Service::Compute);
    let reply = nova.request(Method::GET, &["servers"]).query(&[("limit", "1")]).raw().await;
    if reply.is_ok_and(|reply| !reply.status.is_server_error()) {
        let message = format!(
            "Pod {} still answers. Delete its servers and volumes instead.",
            pod.region_name
        );
        return Err(Fault::conflict(message));
    }
    let service = app.cloud.service_identity().await?;
    answer::one(admin.abandon_pod(id, &service.project_id).await?)
}
