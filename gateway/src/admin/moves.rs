//! `/moves` of servers and volumes between pods, and `/pods/{id}/evacuation`.

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::routing::{get, post};
use trefoil_admin::{Move, NewMove};
use trefoil_plugin::admin::{Admin, shown_move};
use trefoil_plugin::alias;
use trefoil_plugin::compute::server;
use trefoil_plugin::moves::choice::Target;
use trefoil_plugin::volume::record;
use trefoil_store::Db;
use trefoil_store::job::Job;
use trefoil_store::table::volume::Kind;
use trefoil_store::value::{JobKind, MoveId, MovePurpose, PodId};
use trefoil_xjob::flows::moves::{Order, Subject};

use super::answer::{self, Answer};
use super::request::{Id, Operator, Parameters, Unfiltered, open};
use crate::App;
use crate::error::Fault;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1.0/moves", get(list).post(create))
        .route("/v1.0/moves/{id}", get(show))
        .route("/v1.0/moves/{id}/confirm", post(confirm))
        .route("/v1.0/moves/{id}/revert", post(revert))
        .route("/v1.0/pods/{id}/evacuation", get(show_evacuation).post(evacuate))
}

async fn list(Operator(admin): Operator, _: Parameters<Unfiltered>) -> Answer {
    answer::list(admin.moves().await?, None)
}

async fn show(Operator(admin): Operator, Id(id): Id<MoveId>) -> Answer {
    answer::one(admin.one_move(id).await?)
}

async fn create(State(app): State<App>, Operator(admin): Operator, body: Bytes) -> Answer {
    let new: NewMove = open(&body)?;
    let target = new.target_pod_id.map(PodId::from);
    if let Some(id) = target {
        admin.hosting_pod(id).await?;
    }
    let order = Order {
        subject: subject(app.plugin.db(), &new).await?,
        target: Target::pod(target),
        purpose: MovePurpose::Migration,
        user_id: admin.caller().user_id.clone(),
        confirms_itself: new.confirm,
        attachment: None,
    };
    let planned = crate::moves::plan(&app, order).await?;
    answer::one(match new.dry_run {
        true => Move { id: None, state: "planned".into(), is_busy: false, ..shown_move(&planned) },
        false => shown_move(&app.jobs.start_move(&planned).await?),
    })
}

async fn subject(db: &Db, new: &NewMove) -> Result<Subject, Fault> {
    match (new.server_id, new.volume_id) {
        (Some(id), None) => {
            let found = server::find(db, alias::current_id(db, id).await?).await?;
            Ok(Subject::Server(found.ok_or_else(|| server::missing(id))?))
        }
        (None, Some(id)) => {
            let found = record::find(db, alias::current_id(db, id).await?).await?;
            let found = found.filter(|it| it.kind == Kind::Volume);
            Ok(Subject::Volume(found.ok_or_else(|| record::missing(Kind::Volume, id))?))
        }
        _ => Err(Fault::bad_request("Give a server_id or a volume_id.")),
    }
}

async fn confirm(Operator(admin): Operator, Id(id): Id<MoveId>) -> Answer {
    answer::one(admin.confirm_move(id).await?)
}

async fn revert(Operator(admin): Operator, Id(id): Id<MoveId>) -> Answer {
    answer::one(admin.revert_move(id).await?)
}

async fn show_evacuation(
    State(app): State<App>,
    Operator(admin): Operator,
    Id(id): Id<PodId>,
) -> Answer {
    evacuation(&app, &admin, id).await
}

async fn evacuate(State(app): State<App>, Operator(admin): Operator, Id(id): Id<PodId>) -> Answer {
    admin.clear_pod(id, &app.cloud.service_identity().await?.project_id).await?;
    evacuation(&app, &admin, id).await.map_err(Fault::after_sending)
}

async fn evacuation(app: &App, admin: &Admin, id: PodId) -> Answer {
    admin.pod(id).await?;
    let pod = admin.hosting_pod(id).await?;
    // Servers may have been made in the pod since its last survey.
    let survey = Job::new(JobKind::Server, id, id);
    app.jobs.enqueue(survey, "").await?;
    app.jobs.finish(survey).await?;
    answer::one(admin.evacuation(id, &app.jobs.detached_volumes(&pod).await?).await?)
}
