//! Giving a pod the images that a request names.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{sleep, timeout};
use trefoil_plugin::foreign::counterpart::{self, Key};
use trefoil_plugin::pod::zone;
use trefoil_plugin::{Error, Reason};
use trefoil_pods::{Actor, Client, Service};
use trefoil_store::Tx;
use trefoil_store::job::Job;
use trefoil_store::table::{Counterpart, Pod};
use trefoil_store::value::CounterpartState as State;
use uuid::Uuid;

use crate::flows::Flow;
use crate::{Failure, JobError, glance};

/// Below the minute after which clients and proxies commonly give up.
const PATIENCE_TICKS: u32 = 180;

/// For a request that cannot be answered before the pod has been asked.
pub async fn lend(flow: &Flow, pod: &Pod, body: &mut Value) -> Result<(), Failure> {
    admit(flow, pod, body).await?;
    if await_supply(flow, pod, body, flow.jobs.settings.tick * PATIENCE_TICKS).await? {
        return Ok(());
    }
    let zone = zone::label(pod);
    let message = format!("The image is still being copied to zone {zone}. Try again in a while.");
    Err(Error::Exhausted(Reason::new("ImageNotCopied", message)).into())
}

/// Checks with the user's token that the images are theirs to use, and names each by its id.
pub(crate) async fn admit(flow: &Flow, pod: &Pod, body: &mut Value) -> Result<(), Failure> {
    for reference in references(pod, body) {
        let glance = flow.jobs.glance(flow.actor.clone()).await?;
        let image = find(&glance, reference).await.map_err(JobError::from)?;
        let refusal = |why| Error::invalid("ImageNotFound", format!("Image {reference} {why}."));
        let image = image.ok_or_else(|| refusal("could not be found"))?;
        if image["status"] != "active" {
            return Err(refusal("is not active").into());
        }
        if image["kernel_id"].as_str().is_some_and(|id| id != "nokernel") {
            return Err(refusal("has a separate kernel, which is not copied to that zone").into());
        }
        let id = image["id"].as_str().and_then(|id| id.parse::<Uuid>().ok());
        let id = id.ok_or_else(|| refusal("has no valid id"))?;
        *reference = id.to_string();
        if let Some(failed) =
            Key::image(pod.id, id).find(flow.db()).await?.filter(|it| it.error.is_some())
        {
            retire(flow, &failed).await?;
        }
    }
    Ok(())
}

/// Returns whether [`supply`] has succeeded within `patience`. The copying goes on afterwards.
pub(crate) async fn await_supply(
    flow: &Flow,
    pod: &Pod,
    body: &mut Value,
    patience: Duration,
) -> Result<bool, Failure> {
    let deadline = tokio::time::Instant::now() + patience;
    let mut last = None;
    while let Some(job) = supply(flow, pod, body).await? {
        let left = deadline.saturating_duration_since(tokio::time::Instant::now());
        let is_repeated = last.replace(job) == Some(job);
        match timeout(left, flow.jobs.finish(job)).await {
            _ if left.is_zero() => return Ok(false),
            Err(_) => return Ok(false),
            Ok(Ok(())) if !is_repeated => {}
            // The job has failed, or waits for the pod.
            Ok(_) => sleep(flow.jobs.settings.tick).await,
        }
    }
    Ok(true)
}

/// Shares the pod's copies with the project, and puts their ids into a request that has been
/// [admitted](admit). While one is missing, it leaves the request alone and returns a job to await.
pub(crate) async fn supply(
    flow: &Flow,
    pod: &Pod,
    body: &mut Value,
) -> Result<Option<Job>, Failure> {
    let (references, mut copies) = (references(pod, body), Vec::new());
    for reference in &references {
        let key = Key::image(pod.id, reference.parse().unwrap_or_default());
        let row = key.want(flow.plugin().store()).await?;
        if let Some(why) = &row.error {
            let (zone, why) = (zone::label(pod), why.trim_end_matches('.'));
            let message = format!("Image {reference} could not be copied to zone {zone}: {why}.");
            return Err(Error::conflict("ImageNotCopied", message).into());
        }
        if row.state == State::Wanted && row.job().record(flow.db()).await?.is_none() {
            flow.jobs.enqueue(row.job(), flow.project_id()).await?;
        }
        copies.push(row);
    }
    if let Some(missing) = copies.iter().find(|row| row.state != State::Present) {
        return Ok(Some(missing.job()));
    }
    for row in &copies {
        if !Box::pin(offer(flow, pod, row)).await? {
            return retire(flow, row).await.map(|()| Some(row.job()));
        }
    }
    for (reference, row) in references.into_iter().zip(copies) {
        *reference = row.foreign_id.unwrap_or_default();
    }
    Ok(None)
}

/// Also brings its properties up to date. False if the pod has lost it.
async fn offer(flow: &Flow, pod: &Pod, row: &Counterpart) -> Result<bool, JobError> {
    let (client, id) = (flow.jobs.client(pod), row.foreign_id.as_deref().unwrap_or_default());
    let (top, own) =
        (flow.jobs.glance(Actor::Service).await?, client.clone().native().service(Service::Image));
    let (original, shown) =
        tokio::try_join!(glance::show(&top, &row.top_id), glance::show(&own, id))?;
    let Some(shown) = shown.filter(|it| it["status"] == "active") else { return Ok(false) };
    let gone =
        || Error::invalid("ImageNotFound", format!("Image {} has been deleted.", row.top_id));
    glance::set_properties(&own, id, &shown, &glance::properties(&original.ok_or_else(gone)?))
        .await?;
    glance::share(&own, id, &shown, &client.enter(flow.project_id()).await?).await?;
    Ok(true)
}

/// The next use makes a new copy.
async fn retire(flow: &Flow, row: &Counterpart) -> Result<(), Failure> {
    let leave = async |tx: Tx| counterpart::advance(&tx, row, State::Leaving).await;
    Ok(flow.plugin().store().write(leave).await.map(drop)?)
}

/// `reference` is an id, a URL that ends in one, or for Cinder a name.
async fn find(glance: &Client, reference: &str) -> Result<Option<Value>, trefoil_pods::Error> {
    if let Some(id) = reference.rsplit('/').next().filter(|id| id.parse::<Uuid>().is_ok()) {
        return glance::show(glance, id).await;
    }
    let named: Vec<Value> =
        glance.get(&["images"]).query(&[("name", reference)]).send().await?.open("images")?;
    Ok(<[Value; 1]>::try_from(named).ok().map(|[only]| only))
}

/// Where a request for a server, a volume or an action names images.
fn references<'a>(pod: &Pod, body: &'a mut Value) -> Vec<&'a mut String> {
    let envelopes = body.as_object_mut().filter(|_| pod.is_foreign()).into_iter();
    let envelopes = envelopes.flatten().filter(|(name, _)| !name.contains("scheduler_hints"));
    let mut found = Vec::new();
    for (name, field) in envelopes.filter_map(|(_, it)| it.as_object_mut()).flatten() {
        match (&**name, field) {
            ("imageRef" | "image_id" | "rescue_image_ref", Value::String(id)) => found.push(id),
            ("block_device_mapping_v2", Value::Array(devices)) => {
                let images = devices.iter_mut().filter(|it| it["source_type"] == "image");
                let ids = images.filter_map(Value::as_object_mut).flatten();
                found.extend(ids.filter_map(|(name, id)| match id {
                    Value::String(id) if matches!(&**name, "uuid" | "image_id") => Some(id),
                    _ => None,
                }));
            }
            _ => {}
        }
    }
    found.retain(|id| !id.is_empty());
    found
}
