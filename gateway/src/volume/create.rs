//! `POST /volumes` and `POST /snapshots`.

use axum::http::StatusCode;
use trefoil_plugin::volume::catalog;
use trefoil_store::table::volume::Kind;
use trefoil_xjob::flows::volume::create::{self, Asked};

use super::locate::locate;
use super::view::View;
use super::{moving, placement};
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, marker};

pub(super) async fn volume(call: &Call) -> Outcome {
    let fields = Fields::open(&call.body, "volume")?;
    marker::check(fields.object("metadata")?)?;
    call.app.jobs.await_first_runs(catalog::job).await?;
    let mut wanted = placement::read(call, fields, name(fields)?).await?;
    let target = match placement::group(fields)? {
        Some(_) => None,
        None => moving::detour(call, &mut wanted).await?,
    };
    let asked = create::volume(&call.flow, wanted, &call.body).await?;
    let record = asked.record.clone();
    let mut answer = answer(call, asked)?;
    if let Some(target) = target {
        answer.body["volume"]["availability_zone"] = target.zone.clone().into();
        Box::pin(moving::forward(call, &record, target)).await.map_err(Fault::after_sending)?;
    }
    Ok(answer)
}

pub(super) async fn snapshot(call: &Call) -> Outcome {
    let fields = Fields::open(&call.body, "snapshot")?;
    marker::check(fields.object("metadata")?)?;
    if !fields.0.contains_key("volume_id") {
        return Err(Fields::missing("volume_id"));
    }
    let volume = locate(call, Kind::Volume, fields.text("volume_id")?.unwrap_or("None")).await?;
    let of = (&volume.pod, &volume.record);
    answer(call, create::snapshot(&call.flow, of, name(fields)?, &call.body).await?)
}

pub(super) fn name(fields: Fields<'_>) -> Result<Option<String>, Fault> {
    Ok(fields.short_text("name")?.map(|name| name.trim().into()))
}

/// After a lost reply, the pod's answer is that to a `GET`.
pub(super) fn answer(call: &Call, Asked { pod, record, types, outcome }: Asked) -> Outcome {
    let outcome = call.answer(outcome).map(|it| Answer { status: StatusCode::ACCEPTED, ..it });
    View::of_new(types).present(&pod, &record, outcome)
}
