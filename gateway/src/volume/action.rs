//! `POST /volumes/{id}/action`, and the same for snapshots and backups.

use serde_json::json;
use trefoil_plugin::volume::catalog;
use trefoil_store::table::volume::Kind;
use trefoil_xjob::flows::images::{self, Snapshot};
use trefoil_xjob::flows::volume::change::{self, Change};

use super::locate::{self, Located};
use super::view::View;
use super::{LARGEST, attachment, types};
use crate::relay::{Call, Fields, Outcome};

const UPLOAD: &str = "os-volume_upload_image";

pub(super) async fn perform(call: &Call, item: &Located) -> Outcome {
    let name = Fields::action(&call.body)?;
    let fields = || Fields::open(&call.body, name);
    match (item.record.kind, name) {
        (Kind::Volume, "os-extend") => {
            let size = fields()?.number("new_size", 1..=LARGEST)?;
            let size = size.ok_or_else(|| Fields::missing("new_size"))?;
            with_claim(call, item, Change::Extend { size }).await
        }
        (Kind::Volume, "os-retype") => {
            let wanted = types::requested(call, fields()?.required_text("new_type")?).await?;
            with_claim(call, item, Change::Retype(wanted.into())).await
        }
        (Kind::Volume, "os-attach") => {
            attachment::check_server(call, item, fields()?).await?;
            call.relay(&item.pod).await
        }
        (Kind::Volume, UPLOAD) => Box::pin(upload(call, item)).await,
        (Kind::Volume, "os-reimage") if item.pod.is_foreign() => {
            let mut body = call.body.clone();
            Box::pin(images::lend(&call.flow, &item.pod, &mut body)).await?;
            call.send(call.forward(&item.pod).body(&body)).await
        }
        _ => locate::relay_change(call, item).await,
    }
}

async fn with_claim(call: &Call, item: &Located, change: Change) -> Outcome {
    call.answer(change::run(&call.flow, (&item.pod, &item.record), change, call.body.clone()).await)
}

/// The answer holds the pod's whole row of the volume's type.
async fn upload(call: &Call, item: &Located) -> Outcome {
    let (View { types: known, .. }, mut body) = (View::load(call).await?, call.body.clone());
    let mut image = json!({"name": body[UPLOAD]["image_name"], "visibility": "private"});
    // These are for the top's image. A foreign pod's own users must not see its copy.
    for field in
        ["visibility", "protected"].into_iter().filter(|_| item.pod.is_foreign() && call.since(1))
    {
        if let Some(asked) = body[UPLOAD].as_object_mut().and_then(|it| it.shift_remove(field)) {
            image[field] =
                asked.as_str().and_then(trefoil_plugin::boolean).map_or(asked, Into::into);
        }
    }
    let (wanted, request) =
        (Snapshot { image, rotation: None }, call.forward(&item.pod).body(&body));
    let mut answer = call.answer(images::take(&call.flow, &item.pod, wanted, request).await)?;
    if let Some(theirs) = answer.body.get_mut(UPLOAD).and_then(|it| it.get_mut("volume_type")) {
        let ours = theirs["id"].as_str().and_then(|id| catalog::original(&known, item.pod.id, id));
        *theirs = json!(ours.map(|ours| types::view(call, ours)));
    }
    Ok(answer)
}
