//! `POST /volumes` and `POST /snapshots`.
//!
//! The record and its quota commit first, and then the pod is asked. Whatever goes wrong, the
//! record leads its job to put it right; this code only saves the user the wait.

use axum::http::StatusCode;
use serde_json::{Value, json};
use trefoil_plugin::pod::scheduling::{self, Destination};
use trefoil_plugin::volume::{catalog, record, reservation};
use trefoil_plugin::{Caller, Operation};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Kind, Record};

use super::locate::{self, locate};
use super::placement::{self, Wanted};
use super::view::View;
use super::{pod_quota, reschedule, types, usage, zone};
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, afterwards, marker, renewing};

pub(super) async fn volume(call: &Call) -> Outcome {
    let fields = Fields::open(&call.body, "volume")?;
    marker::check(fields.object("metadata")?)?;
    call.await_first_runs(catalog::job).await?;
    let (mut wanted, name) = (placement::read(call, fields).await?, name(fields)?);
    loop {
        let (reserved, destination) = reserve_volume(call, &wanted, name.as_deref()).await?;
        let (pod, body) = (&destination.pod, in_pod_terms(call, &wanted, &destination));
        let outcome = create(call, pod, &reserved, body).await;
        wanted.demand.tried.insert(pod.id, reserved.created_at);
        if !reschedule::withdraw(call, &wanted.demand, pod, &outcome).await? {
            return outcome;
        }
        call.app.pass_over_silent_pods(&mut wanted.demand).await?;
    }
}

async fn reserve_volume(
    call: &Call,
    wanted: &Wanted,
    name: Option<&str>,
) -> Result<(Record, Destination), Fault> {
    let reserve = |op: Operation| async move {
        op.lock_project(call.project_id()).await?;
        let destination = scheduling::choose(&op.tx, &wanted.demand).await?;
        let pod = &destination.pod;
        let type_id = match (&wanted.volume_type, &wanted.source) {
            (Some(named), _) => Some(named.id),
            (None, Some(source)) => source.record.type_id,
            (None, None) => {
                catalog::default_in(&catalog::all(op.db()).await?, pod.id).map(|it| it.id)
            }
        };
        let blank = record::blank(Kind::Volume, pod.id, call.project_id());
        let new = Record {
            name: name.map(String::from),
            size: wanted.size,
            type_id,
            pod_zone: destination.pod_zone.clone(),
            server_zone: zone::of_servers(wanted, &destination),
            created_at: op.tx.now(),
            ..blank
        };
        Ok((reservation::reserve(&op, &call.app.config.volume.terms, new).await?, destination))
    };
    usage::take(call, call.project_id(), reserve).await
}

pub(super) async fn snapshot(call: &Call) -> Outcome {
    let fields = Fields::open(&call.body, "snapshot")?;
    marker::check(fields.object("metadata")?)?;
    if !fields.0.contains_key("volume_id") {
        return Err(Fields::missing("volume_id"));
    }
    let volume = locate(call, Kind::Volume, fields.text("volume_id")?.unwrap_or("None")).await?;
    let new = &Record {
        name: name(fields)?,
        size: volume.record.size,
        type_id: volume.record.type_id,
        volume_id: volume.record.bottom_id,
        server_zone: volume.record.server_zone.clone(),
        ..record::blank(Kind::Snapshot, volume.pod.id, call.project_id())
    };
    let terms = &call.app.config.volume.terms;
    let reserve = |op| async move { reservation::reserve(&op, terms, new.clone()).await };
    let reserved = usage::take(call, call.project_id(), reserve).await?;
    create(call, &volume.pod, &reserved, async { Ok(call.body.clone()) }).await
}

fn name(fields: Fields<'_>) -> Result<Option<String>, Fault> {
    Ok(fields.short_text("name")?.map(|name| name.trim().into()))
}

async fn in_pod_terms(
    call: &Call,
    wanted: &Wanted,
    destination: &Destination,
) -> Result<Value, Fault> {
    let (pod, mut body) = (&destination.pod, call.body.clone());
    body["volume"]["availability_zone"] = json!(zone::inside(call, wanted, destination).await?);
    if let Some(volume_type) = &wanted.volume_type {
        body["volume"]["volume_type"] = types::realise(call, pod, volume_type).await?.into();
    }
    Ok(body)
}

/// Has the pod make what is `reserved`, once the request's `body` is ready.
async fn create(
    call: &Call,
    pod: &Pod,
    reserved: &Record,
    body: impl Future<Output = Result<Value, Fault>>,
) -> Outcome {
    let (plugin, terms, system) =
        (&call.app.plugin, &call.app.config.volume.terms, &Caller::system());
    let renew = || async move {
        let renew = |op| async move { reservation::renew(&op, terms, reserved).await };
        plugin.write(system, renew).await.map(drop)
    };
    let sending = async {
        let ready = async { Ok((body.await?, View::load(call).await?)) };
        let (mut body, view) = ready.await.map_err(Fault::before_sending)?;
        marker::add(call, reserved.id, &mut body[reserved.kind.as_str()]);
        let outcome = match pod_quota::send(call, pod, call.project_id(), &body).await {
            Ok(answer) => confirm(call, pod, reserved, answer).await,
            Err(fault) if fault.may_have_acted() => recover(call, pod, reserved, fault).await,
            refusal => refusal,
        };
        view.present(pod, reserved, outcome)
    };
    let outcome = renewing(terms.hold, renew, Box::pin(sending)).await;
    if outcome.as_ref().is_err_and(|fault| !fault.may_have_acted()) {
        let release = |op| async move { record::forget(&op, reserved).await };
        afterwards(plugin.write(system, release)).await;
    }
    outcome
}

async fn confirm(call: &Call, pod: &Pod, reserved: &Record, answer: Answer) -> Outcome {
    let made = &answer.body[reserved.kind.as_str()];
    let Some(id) = made["id"].as_str().and_then(|id| id.parse().ok()) else {
        let fault = Fault::new(StatusCode::BAD_GATEWAY, "The pod did not say what it has made.");
        return recover(call, pod, reserved, fault).await;
    };
    let confirm = |op| async move { reservation::created(&op, reserved, id).await };
    afterwards(call.app.plugin.write(&Caller::system(), confirm)).await;
    Ok(answer)
}

/// The reply was lost, so the pod is searched for the marker.
async fn recover(call: &Call, pod: &Pod, reserved: &Record, fault: Fault) -> Outcome {
    usage::recount_in(call, pod, Some(call.project_id())).await;
    let search = async {
        let found = record::get(call.app.plugin.db(), *reserved.id).await?;
        let Some(id) = found.and_then(|record| record.bottom_id) else {
            call.enqueue(reserved.job(), call.project_id()).await?;
            return Ok::<_, Fault>(None);
        };
        locate::fetch(call, &locate(call, reserved.kind, &id.to_string()).await?).await.map(Some)
    };
    let shown = afterwards(search).await.flatten().ok_or(fault)?;
    Ok(Answer::new(StatusCode::ACCEPTED, shown.body))
}
