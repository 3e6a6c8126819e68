//! Accepting a transfer. The receiver's quota commits first, and then the pod is asked.
//!
//! The key is only passed on, so the top cannot tell a right one before the pod has answered.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::Deserialize;
use serde_json::Value;
use trefoil_plugin::pod::zone;
use trefoil_plugin::volume::{record, transfer};
use trefoil_plugin::{Error, Operation};
use trefoil_pods::{Method, RefusalKind};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Kind, Record};
use uuid::Uuid;

use super::{pod_quota, usage};
use crate::flows::{Flow, afterwards};
use crate::{Failure, JobError};

#[derive(Deserialize)]
pub struct Transfer {
    pub id: Uuid,
    pub name: Option<String>,
    pub volume_id: Uuid,
    no_snapshots: Option<bool>,
}

pub fn missing(id: impl std::fmt::Display) -> Error {
    Error::not_found("NotFound", format!("Transfer {id} could not be found."))
}

/// `path` and `body` are as the user has sent them.
pub async fn accept(
    flow: &Flow,
    id: Uuid,
    path: &[&str],
    body: &Value,
) -> Result<Transfer, Failure> {
    let (pod, offer) = find(flow, id).await?;
    let goods = &Box::pin(goods(flow, &pod, &offer)).await?;
    let (receiver, terms) = (flow.project_id(), &flow.jobs.volume.terms);
    let reserve = |op| async move { transfer::reserve(&op, terms, goods, receiver).await };
    let reserved = &usage::take(flow, receiver, reserve).await?;

    let request = || flow.request(&pod, Method::POST, path).body(body);
    match Box::pin(pod_quota::send(flow, &pod, receiver, &request)).await {
        Ok(_) => {
            flow.note(|op| async move { transfer::complete(&op, goods, receiver).await }).await;
        }
        Err(lost @ Failure::Unknown(_)) => {
            if !has_arrived(flow, &pod, &goods[0], reserved).await {
                return Err(lost);
            }
        }
        Err(refusal) => {
            let release = |op: Operation| async move {
                for record in reserved {
                    record::forget(&op, record).await?;
                }
                Ok(())
            };
            flow.note(release).await;
            return Err(refusal);
        }
    }
    Ok(offer)
}

/// As the service user, since a pod shows a transfer only to the project that offers it.
async fn find(flow: &Flow, id: Uuid) -> Result<(Pod, Transfer), Failure> {
    let ask = |pod: Pod| async move {
        let cinder = flow.jobs.client(&pod).cinder().at("volume 3.55");
        let request = cinder.request(Method::GET, &["os-volume-transfer", &id.to_string()]);
        let reply = request.deadline(flow.jobs.volume.read_deadline).send().await;
        reply.and_then(|reply| reply.open("transfer")).map(|transfer| (pod, transfer))
    };
    let pods = zone::hosting_pods(flow.db()).await?;
    let (mut replies, mut doubt) = (FuturesUnordered::from_iter(pods.into_iter().map(ask)), None);
    while let Some(reply) = replies.next().await {
        match reply {
            Ok(found) => return Ok(found),
            Err(trefoil_pods::Error::NoEndpoint { .. }) => {}
            Err(error) if error.is_kind(RefusalKind::ItemNotFound) => {}
            Err(error) => doubt = Some(JobError::from(error)),
        }
    }
    Err(doubt.map_or_else(|| missing(id).into(), Failure::NotSent))
}

/// The records of the volume, and then of the snapshots that go with it.
async fn goods(flow: &Flow, pod: &Pod, offer: &Transfer) -> Result<Vec<Record>, Failure> {
    let read = || async {
        let found = record::find(flow.db(), offer.volume_id).await?;
        Ok::<_, Failure>(found.ok_or_else(|| missing(offer.id))?)
    };
    // Any of them may have been made or changed in the pod since its last survey.
    flow.jobs.adopt_volume(pod, Kind::Volume, offer.volume_id).await?;
    usage::recount_in(flow, pod, Some(&read().await?.project_id)).await;
    let mut goods = vec![read().await?];
    if goods[0].move_id.is_some() {
        let message = "The transfer's volume is being moved to another zone.";
        return Err(Error::conflict("MoveInProgress", message).into());
    }
    if offer.no_snapshots != Some(true) {
        let snapshots = record::snapshots_of(flow.db(), &goods[0]).await?;
        goods.extend(snapshots.into_iter().filter(|it| it.bottom_id.is_some()));
    }
    Ok(goods)
}

/// Looks after a lost reply. If that proves nothing, the reservations' jobs go on looking.
async fn has_arrived(flow: &Flow, pod: &Pod, volume: &Record, reserved: &[Record]) -> bool {
    let receiver = flow.project_id();
    usage::recount_in(flow, pod, Some(receiver)).await;
    if let Some(first) = reserved.first() {
        afterwards(flow.jobs.enqueue(first.job(), receiver)).await;
    }
    let now = afterwards(record::get(flow.db(), *volume.id)).await.flatten();
    volume.project_id != receiver && now.is_some_and(|now| now.project_id == receiver)
}
