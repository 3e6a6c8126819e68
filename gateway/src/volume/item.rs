//! Requests about one volume, snapshot or backup, which its pod answers.

use axum::http::StatusCode;
use trefoil_store::table::volume::Kind;

use super::locate::{self, Located, locate};
use super::view::View;
use super::{action, backup};
use crate::error::Fault;
use crate::relay::{Call, Fields, Outcome, marker};

pub(super) async fn serve(call: &Call, kind: Kind, id: &str, below: &[&str]) -> Outcome {
    let (item, view) = (locate(call, kind, id).await?, View::load(call).await?);
    call.check_owner(&item.record.project_id, None)?;
    let outcome = match (call.method.as_str(), below) {
        ("GET", []) => show(call, &item).await,
        ("PUT", []) => {
            marker::check(Fields::open(&call.body, kind.as_str())?.object("metadata")?)?;
            locate::relay_change(call, &item).await
        }
        ("DELETE", []) => locate::relay_change(call, &item).await,
        ("POST", ["action"]) => action::perform(call, &item).await,
        ("POST", ["restore"]) if kind == Kind::Backup => {
            Box::pin(backup::restore(call, &item)).await
        }
        // No other spelling of a restore may get past the quota.
        _ if kind == Kind::Backup => Err(Fault::no_such_resource()),
        (_, ["metadata", key @ ..]) => metadata(call, &item, key).await,
        // Cinder would read `action.json` as `action`, past the checks above.
        (_, [name, ..]) if name.contains('.') => Err(Fault::no_such_resource()),
        _ => call.relay(&item.pod).await,
    };
    view.present(&item.pod, &item.record, outcome)
}

/// A stub would be worse than the outage: a client that finds attributes missing replaces the volume.
async fn show(call: &Call, item: &Located) -> Outcome {
    let outcome = locate::fetch(call, item).await;
    if outcome.as_ref().is_err_and(|fault| fault.status == StatusCode::NOT_FOUND) {
        call.app.jobs.enqueue(item.record.job(), &item.record.project_id).await?;
        call.app.jobs.run_now(&[item.record.job()]).await;
    }
    outcome
}

/// The marker has done its work by now, so replacing all metadata may remove it.
async fn metadata(call: &Call, item: &Located, key: &[&str]) -> Outcome {
    match (call.method.as_str(), key) {
        ("GET" | "DELETE", [key]) if marker::is_key(key) => {
            return Err(Fault::not_found(format!("There is no metadata with key {key}.")));
        }
        ("POST" | "PUT", []) => marker::check(Some(Fields::open(&call.body, "metadata")?))?,
        ("PUT", _) => marker::check(Some(Fields::open(&call.body, "meta")?))?,
        _ => {}
    }
    let request = call.forward(&item.pod);
    match &call.if_match {
        Some(tags) => call.send(request.header("If-Match", tags)).await,
        None => call.send(request).await,
    }
}
