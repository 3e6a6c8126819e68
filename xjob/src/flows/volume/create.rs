//! A new volume or snapshot. Its record and its quota commit first, and then the pod is asked.

use serde_json::{Value, json};
use trefoil_plugin::pod::scheduling::{self, Demand, Destination};
use trefoil_plugin::volume::{catalog, record, reservation};
use trefoil_plugin::{Caller, Operation};
use trefoil_pods::{Method, Reply, Service};
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::volume::{Kind, Record, VolumeType};
use trefoil_store::value::{PodId, Text};
use uuid::Uuid;

use super::{pod_quota, prepare, reschedule, usage};
use crate::create_once::{Creation, create_once};
use crate::flows::flow::{id_in, send};
use crate::flows::{Flow, afterwards, choice, images, renewing};
use crate::{Failure, JobError};

pub struct NewVolume {
    pub demand: Demand,
    pub name: Option<String>,
    pub size: i64,
    /// The type that the request or its image names.
    pub volume_type: Option<VolumeType>,
    /// The volume, snapshot or backup that it is made from.
    pub source: Option<Record>,
}

impl NewVolume {
    /// The type that it gets in `pod`. A backup hands down none.
    pub fn type_in(&self, catalog: &[VolumeType], pod: PodId) -> Option<Text<Uuid>> {
        match (&self.volume_type, self.original()) {
            (Some(named), _) => Some(named.id),
            (None, Some(original)) => original.type_id,
            (None, None) => catalog::default_in(catalog, pod).map(|it| it.id),
        }
    }

    /// The source, if that has a type and a zone to hand down.
    fn original(&self) -> Option<&Record> {
        self.source.as_ref().filter(|source| source.kind != Kind::Backup)
    }
}

/// What a pod was asked for, and what came of it.
pub struct Asked {
    pub pod: Pod,
    pub record: Record,
    /// The catalog, read beforehand so that the answer can be translated without the database.
    pub types: Vec<VolumeType>,
    pub outcome: Result<Reply, Failure>,
}

/// `body` is as the user has sent it.
pub async fn volume(flow: &Flow, mut wanted: NewVolume, body: &Value) -> Result<Asked, Failure> {
    loop {
        choice::pass_over_silent_pods(&flow.jobs, &mut wanted.demand).await?;
        let (record, destination) = reserve(flow, &wanted).await?;
        let (pod, body) =
            (&destination.pod, in_pod_terms(flow, &wanted, &destination, body.clone()));
        let asked = ask(flow, pod, record, body).await;
        wanted.demand.tried.insert(pod.id, asked.record.created_at);
        if !reschedule::withdraw(flow, &wanted.demand, pod, &asked.outcome).await? {
            return Ok(asked);
        }
    }
}

pub async fn snapshot(
    flow: &Flow,
    (pod, volume): (&Pod, &Record),
    name: Option<String>,
    body: &Value,
) -> Result<Asked, Failure> {
    let new = &Record {
        name,
        size: volume.size,
        type_id: volume.type_id,
        volume_id: volume.bottom_id,
        server_zone: volume.server_zone.clone(),
        ..record::blank(Kind::Snapshot, pod.id, flow.project_id())
    };
    reserve_and_ask(flow, pod, new, body).await
}

pub(super) async fn reserve_and_ask(
    flow: &Flow,
    pod: &Pod,
    new: &Record,
    body: &Value,
) -> Result<Asked, Failure> {
    let terms = &flow.jobs.volume.terms;
    let reserve = |op| async move { reservation::reserve(&op, terms, new.clone()).await };
    let reserved = usage::take(flow, flow.project_id(), reserve).await?;
    Ok(ask(flow, pod, reserved, async { Ok(body.clone()) }).await)
}

async fn reserve(flow: &Flow, wanted: &NewVolume) -> Result<(Record, Destination), Failure> {
    let reserve = |op: Operation| async move {
        op.lock_project(flow.project_id()).await?;
        let destination = scheduling::choose(&op.tx, &wanted.demand).await?;
        let pod = destination.pod.id;
        let type_id = wanted.type_in(&catalog::all(op.db()).await?, pod);
        let new = Record {
            name: wanted.name.clone(),
            size: wanted.size,
            type_id,
            pod_zone: destination.pod_zone.clone(),
            server_zone: server_zone(wanted, &destination),
            created_at: op.tx.now(),
            ..record::blank(Kind::Volume, pod, flow.project_id())
        };
        Ok((reservation::reserve(&op, &flow.jobs.volume.terms, new).await?, destination))
    };
    usage::take(flow, flow.project_id(), reserve).await
}

async fn in_pod_terms(
    flow: &Flow,
    wanted: &NewVolume,
    Destination { pod, pod_zone }: &Destination,
    mut body: Value,
) -> Result<Value, Failure> {
    // The chosen zone may be Nova's, which Cinder need not share.
    let is_cinders = !pod_zone.is_empty() && !follows_source(wanted, pod.own_zones) && {
        let zones =
            flow.jobs.client(pod).service(Service::Volume).zones().await.map_err(JobError::from)?;
        zones.contains_key(pod_zone)
    };
    body["volume"]["availability_zone"] = json!(is_cinders.then_some(pod_zone));
    if let Some(wanted) = &wanted.volume_type {
        body["volume"]["volume_type"] = prepare::volume_type(flow, pod, wanted).await?.into();
    }
    Box::pin(images::lend(flow, pod, &mut body)).await?;
    Ok(body)
}

/// The zone that the new volume is to show although Cinder does not have it.
fn server_zone(wanted: &NewVolume, Destination { pod, pod_zone }: &Destination) -> Option<String> {
    if follows_source(wanted, pod.own_zones) {
        return wanted.source.as_ref()?.server_zone.clone();
    }
    let is_cinders = pod.zones_of(Workload::Volume).is_some_and(|it| it.contains_key(pod_zone));
    (pod.own_zones && !pod_zone.is_empty() && !is_cinders).then(|| pod_zone.clone())
}

/// A copy stays in its source's zone. Whether it may name another of the pod's is up to the pod.
fn follows_source(wanted: &NewVolume, pod_has_zones: bool) -> bool {
    wanted.original().is_some() && !(pod_has_zones && wanted.demand.zone.is_some())
}

/// Has the pod make what `record` reserves, once the request's `body` is ready.
pub(super) async fn ask(
    flow: &Flow,
    pod: &Pod,
    record: Record,
    body: impl Future<Output = Result<Value, Failure>>,
) -> Asked {
    let (terms, reserved, mut types) = (&flow.jobs.volume.terms, &record, Vec::new());
    let renew = || async move {
        let renew = |op| async move { reservation::renew(&op, terms, reserved).await };
        flow.plugin().write(&Caller::system(), renew).await.map(drop)
    };
    let creating = async {
        let body = body.await?;
        types = catalog::all(flow.db()).await?;
        Ok(create_once(NewItem { flow, pod, record: reserved, body }).await?.1)
    };
    let outcome = renewing(terms.hold, renew, Box::pin(creating)).await;
    if outcome.as_ref().is_err_and(|failure: &Failure| !failure.is_unknown()) {
        flow.note(|op| async move { record::forget(&op, reserved).await }).await;
    }
    Asked { pod: pod.clone(), record, types, outcome }
}

struct NewItem<'a> {
    flow: &'a Flow,
    pod: &'a Pod,
    record: &'a Record,
    body: Value,
}

impl Creation for NewItem<'_> {
    type Made = (Uuid, Reply);

    /// The record has been in the ledger as uncertain since it took its quota.
    async fn reserve(&mut self) -> Result<(), JobError> {
        let Record { id, kind, .. } = *self.record;
        // A group has no metadata.
        if kind != Kind::Group {
            self.flow.jobs.markers.add_to(&mut self.body[kind.as_str()], id);
        }
        Ok(())
    }

    async fn send(&self) -> Result<Self::Made, Failure> {
        let Self { flow, pod, record, body } = self;
        let create = || flow.request(pod, Method::POST, &[record.kind.plural()]).body(body);
        let reply = pod_quota::send(flow, pod, flow.project_id(), &create).await?;
        Ok((id_in(&reply, record.kind.as_str())?, reply))
    }

    async fn confirm(&self, &(id, _): &Self::Made) -> Result<(), JobError> {
        self.flow.note(|op| async move { reservation::created(&op, self.record, id).await }).await;
        Ok(())
    }

    /// A survey of the project finds the marker.
    async fn recover(&self) -> Option<Self::Made> {
        let Self { flow, pod, record, body } = self;
        if let Some(backup) = body["volume"]["backup_id"].as_str().and_then(|id| id.parse().ok()) {
            flow.note(|op| async move { reservation::expect_restore(&op, record, backup).await })
                .await;
        }
        usage::recount_in(flow, pod, Some(flow.project_id())).await;
        let found = afterwards(record::get(flow.db(), *record.id)).await?;
        let Some(id) = found.and_then(|found| found.bottom_id) else {
            afterwards(flow.jobs.enqueue(record.job(), flow.project_id())).await;
            return None;
        };
        let show = flow.request(pod, Method::GET, &[record.kind.plural(), &id.to_string()]);
        Some((*id, afterwards(send(show)).await?))
    }
}
