//! Having a pod make an image that is to be in the top's Glance.
//!
//! The top's image comes first, empty and in the user's name. So its id, owner and visibility are
//! never the pod's to choose. A job fills it.

use serde_json::{Value, json};
use trefoil_plugin::foreign::counterpart::{self, Key};
use trefoil_plugin::{Operation, alias};
use trefoil_pods::header::LOCATION;
use trefoil_pods::{Reply, Request, Service};
use trefoil_store::table::compute::Server;
use trefoil_store::table::{Counterpart, Pod};
use trefoil_store::value::CounterpartState;
use uuid::Uuid;

use crate::flows::Flow;
use crate::flows::flow::send;
use crate::{Failure, JobError, glance};

pub struct Snapshot {
    /// The request for the top's Glance.
    pub image: Value,
    /// For a server's backup.
    pub rotation: Option<i64>,
}

/// `request` is the action that makes the image.
pub async fn take(
    flow: &Flow,
    pod: &Pod,
    wanted: Snapshot,
    request: Request,
) -> Result<Reply, Failure> {
    if !pod.is_foreign() {
        return send(request).await;
    }
    let (top_id, row) =
        Box::pin(announce(flow, pod, &wanted, false)).await.map_err(Failure::before_sending)?;
    let outcome = send(request).await;
    let made = outcome.as_ref().ok().and_then(image_id);
    let is_noted = note(flow, &row, made.as_ref()).await;
    let (mut reply, Some(made), true) = (outcome?, &made, is_noted) else {
        return Err(Failure::Unknown(JobError::Failed("the image is not on record".into())));
    };
    let shown = |text: &[u8]| String::from_utf8_lossy(text).replace(made, &top_id.to_string());
    reply.body = shown(&reply.body).into();
    let location = reply.headers.remove(LOCATION).and_then(|it| shown(it.as_bytes()).parse().ok());
    reply.headers.extend(location.map(|it| (LOCATION, it)));
    Ok(reply)
}

/// For a server of a foreign pod that boots from an image.
///
/// The pod unshelves it from its own image. So the shelving stands even if the top gets no copy.
pub async fn shelve(
    flow: &Flow,
    (pod, server): (&Pod, &Server),
    id_in_pod: Uuid,
    request: Request,
) -> Result<Reply, Failure> {
    let id = alias::of_device(flow.db(), &id_in_pod.to_string()).await?;
    let name = format!("{}{}", server.name, glance::SHELVED);
    let image = json!({"name": name, "visibility": "private", "instance_uuid": id, "image_type": "snapshot"});
    let wanted = Snapshot { image, rotation: None };
    let (_, row) =
        Box::pin(announce(flow, pod, &wanted, true)).await.map_err(Failure::before_sending)?;
    let (outcome, client) = (send(request).await, flow.jobs.client(pod));
    let find = async {
        let (owner, own) = (client.enter(flow.project_id()).await?, client.clone().native());
        glance::of_shelved(&own.service(Service::Image), &owner, id_in_pod).await
    };
    let found = if outcome.is_ok() { Box::pin(find).await.ok().flatten() } else { None };
    let made = found.and_then(|it| Some(it["id"].as_str()?.parse::<Uuid>().ok()?.to_string()));
    note(flow, &row, made.as_ref()).await;
    outcome
}

/// Tells the job which of the pod's images to bring back. Returns whether that is on record.
async fn note(flow: &Flow, row: &Counterpart, made: Option<&String>) -> bool {
    let edit = |row: &mut Counterpart| match made {
        Some(id) => row.foreign_id = Some(id.clone()),
        None => row.error = Some("The pod has not made it.".into()),
    };
    let change = async |op: Operation| {
        op.tx.enqueue(row.job(), flow.project_id());
        Ok(counterpart::change(&op.tx, row, edit).await.map(drop)?)
    };
    flow.note(change).await.is_some()
}

async fn announce(
    flow: &Flow,
    pod: &Pod,
    wanted: &Snapshot,
    is_mapped: bool,
) -> Result<(Uuid, Counterpart), Failure> {
    let (glance, id) = (flow.jobs.glance(flow.actor.clone()).await?, Uuid::new_v4());
    let project = Key::project(pod.id, flow.project_id()).want(flow.plugin().store()).await?;
    // It is on record first, so that the job deletes the top's image if this request dies.
    let expect = async |op: Operation| {
        let (state, blank) = (CounterpartState::Returning, Key::image(pod.id, id).blank(&op.tx));
        let row = Counterpart {
            state,
            parent_id: Some(project.id),
            rotation: wanted.rotation,
            is_mapped,
            ..blank
        };
        op.tx.schedule(row.job(), flow.project_id(), op.tx.now() + flow.jobs.compute.hold);
        Ok(counterpart::insert(&op.tx, row).await?)
    };
    let row = flow.plugin().write(&flow.caller, expect).await?.value;
    let mut image = wanted.image.clone();
    image["id"] = id.to_string().into();
    glance.post(&["images"]).body(&image).send().await?;
    Ok((id, row))
}

/// Before 2.45, Nova names it only in a header.
fn image_id(reply: &Reply) -> Option<String> {
    let body = reply.json::<Value>().unwrap_or_default();
    let location = || reply.headers.get(LOCATION)?.to_str().ok()?.rsplit('/').next();
    let id = body["image_id"].as_str().or(body["os-volume_upload_image"]["image_id"].as_str());
    id.or_else(location).filter(|id| id.parse::<Uuid>().is_ok()).map(String::from)
}
