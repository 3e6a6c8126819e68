//! `/names`: what projects and jobs' resources are called.

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use futures::future::join_all;
use trefoil_admin::Names;

use super::answer::{self, Answer};
use super::request::{Operator, Parameters};
use crate::App;
use crate::error::Fault;
use crate::relay::Query;

const MOST_IDS: usize = 200;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/v1.0/names", get(look_up))
}

async fn look_up(
    State(app): State<App>,
    Operator(admin): Operator,
    Parameters(pairs): Parameters<Vec<(String, String)>>,
) -> Answer {
    let query = Query(pairs);
    query.only(&["project_id", "resource_id"])?;
    if query.0.len() > MOST_IDS {
        return Err(Fault::bad_request(format!("One request can name {MOST_IDS} ids.")));
    }
    let ids = Vec::from_iter(query.all("resource_id").iter().filter_map(|id| id.parse().ok()));
    let projects = query.all("project_id");
    let found = join_all(projects.iter().map(|id| app.project_names.of(id))).await;
    let named = projects.into_iter().zip(found).filter_map(|(id, name)| Some((id.into(), name?)));
    answer::one(Names { projects: named.collect(), resources: admin.names(&ids).await? })
}
