//! Planning a move, for any of the APIs.

use axum::http::StatusCode;
use trefoil_plugin::Error;
use trefoil_store::table::Move;
use trefoil_xjob::flows::moves::Order;
use trefoil_xjob::{Failure, JobError};

use crate::App;
use crate::error::Fault;

/// This changes nothing, so a failure never says that the request may have taken effect.
pub(crate) async fn plan(app: &App, order: Order) -> Result<Move, Fault> {
    check_possible(app)?;
    Box::pin(app.jobs.plan_move(order)).await.map_err(|error| match error {
        JobError::Pod(cause) if cause.status() == Some(StatusCode::NOT_ACCEPTABLE) => {
            Fault::bad_request("A move needs Nova's microversion 2.90 in both pods.")
        }
        JobError::Top(Error::NotFound(reason)) => Fault::conflict(reason.message),
        error => Failure::NotSent(error).into(),
    })
}

/// A move makes servers and volumes in the tenant's project.
pub(crate) fn check_possible(app: &App) -> Result<(), Fault> {
    let message = "Nothing can move to another pod while trefoil logs in with an application \
                   credential, which Keystone keeps to one project. It needs a password for that.";
    app.cloud.can_enter_projects().then_some(()).ok_or_else(|| Fault::conflict(message))
}
