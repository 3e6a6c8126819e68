//! `POST /volumes/{id}/action` and `POST /snapshots/{id}/action`.

use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::volume::{catalog, reservation};
use trefoil_store::table::volume::Kind;
use uuid::Uuid;

use super::locate::{self, Located};
use super::view::View;
use super::{LARGEST, attachment, pod_quota, types, usage};
use crate::error::Fault;
use crate::relay::{Call, Fields, Outcome, afterwards};

const UPLOAD: &str = "os-volume_upload_image";

pub(super) async fn perform(call: &Call, item: &Located) -> Outcome {
    let name = Fields::action(&call.body)?;
    let fields = || Fields::open(&call.body, name);
    match (item.record.kind, name) {
        (Kind::Volume, "os-extend") => {
            let size = fields()?.number("new_size", 1..=LARGEST)?;
            let size = size.ok_or_else(|| Fields::missing("new_size"))?;
            with_claim(call, item, Some(size), None, &call.body).await
        }
        (Kind::Volume, "os-retype") => {
            let wanted = types::requested(call, fields()?.required_text("new_type")?).await?;
            let mut body = call.body.clone();
            body[name]["new_type"] = types::realise(call, &item.pod, &wanted).await?.into();
            with_claim(call, item, None, Some(*wanted.id), &body).await
        }
        (Kind::Volume, "os-attach") => {
            attachment::check_server(call, item, fields()?).await?;
            call.relay(&item.pod).await
        }
        (Kind::Volume, UPLOAD) => upload(call, item).await,
        _ => locate::relay_change(call, item).await,
    }
}

/// Sends an action that needs quota.
async fn with_claim(
    call: &Call,
    Located { record: volume, pod, .. }: &Located,
    size: Option<i64>,
    type_id: Option<Uuid>,
    body: &Value,
) -> Outcome {
    let (project_id, terms) = (&volume.project_id, &call.app.config.volume.terms);
    let take = |op| async move { reservation::claim(&op, terms, volume, size, type_id).await };
    let claim = usage::take(call, project_id, take).await?;
    let outcome = pod_quota::send(call, pod, project_id, body).await;
    if !outcome.as_ref().is_err_and(Fault::may_have_acted) {
        let end = |op| async move { reservation::end_claim(&op, volume, claim).await };
        afterwards(call.app.plugin.write(&Caller::system(), end)).await;
    }
    outcome
}

/// The answer holds the pod's whole row of the volume's type.
async fn upload(call: &Call, item: &Located) -> Outcome {
    let (View(known), mut answer) = (View::load(call).await?, call.relay(&item.pod).await?);
    if let Some(theirs) = answer.body.get_mut(UPLOAD).and_then(|it| it.get_mut("volume_type")) {
        let ours = theirs["id"].as_str().and_then(|id| catalog::original(&known, item.pod.id, id));
        *theirs = json!(ours.map(|ours| types::view(call, ours)));
    }
    Ok(answer)
}
