//! `/adoptions`: taking over what a project has in a pod, and giving it back.

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::routing::get;
use trefoil_admin::{Adoption, NewAdoption};
use trefoil_store::value::AdoptionId;

use super::answer::{self, Answer};
use super::request::{Filter, Id, Operator, Parameters, open, require_tenants};
use crate::App;
use crate::error::Fault;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/adoptions", get(list).post(create))
        .route("/v1.0/adoptions/{id}", get(show).delete(release))
}

async fn list(Operator(admin): Operator, Parameters(filter): Parameters<Filter>) -> Answer {
    answer::list(
        admin.adoptions(filter.pod_id.as_deref(), filter.project_id.as_deref()).await?,
        None,
    )
}

async fn show(Operator(admin): Operator, Id(id): Id<AdoptionId>) -> Answer {
    answer::one(admin.adoption(id).await?)
}

async fn create(State(app): State<App>, Operator(admin): Operator, body: Bytes) -> Answer {
    let NewAdoption { pod_id, project_id, dry_run } = open(&body)?;
    let pod = admin.hosting_pod(pod_id.into()).await?;
    require_tenants(&app, &project_id).await?;
    if pod.is_foreign() {
        let own = admin.counterparts(Some(&pod.id.to_string()), Some(&project_id)).await?;
        if !own.iter().any(|it| it.is_mapped) {
            return Err(Fault::conflict("Map the project to one of the pod's first."));
        }
    }
    if !dry_run {
        return answer::one(admin.adopt(pod.id, &project_id).await?);
    }
    let report = app.jobs.plan_adoption(&pod, &project_id).await;
    let report = report.map_err(|error| Fault::unavailable(error.detail()))?;
    let state = "planned".into();
    answer::one(Adoption {
        id: None,
        pod_id,
        project_id,
        state,
        is_busy: false,
        error: None,
        report,
    })
}

async fn release(Operator(admin): Operator, Id(id): Id<AdoptionId>) -> Answer {
    answer::one(admin.release(id).await?)
}
