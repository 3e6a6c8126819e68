//! A new group of volumes, and the copies of one. A group and its members are in one pod.

use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::Operation;
use trefoil_plugin::pod::scheduling::{self, Demand, Destination};
use trefoil_plugin::volume::{record, reservation};
use trefoil_pods::{Method, Reply};
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::table::volume::{Kind, Record, VolumeType};
use uuid::Uuid;

use super::create::{self, Asked};
use super::{pod_quota, prepare, usage};
use crate::flows::{Flow, choice};
use crate::{Failure, JobError};

pub struct NewGroup {
    pub demand: Demand,
    pub name: Option<String>,
    pub group_type: VolumeType,
    pub volume_types: Vec<VolumeType>,
}

/// What is to be made of a group.
#[derive(Clone, Copy)]
pub enum Copy {
    Snapshot,
    Clone,
    /// A new group from its group snapshot of this id.
    Restore(Uuid),
}

/// `body` is as the user has sent it.
pub async fn create(flow: &Flow, mut wanted: NewGroup, body: &Value) -> Result<Asked, Failure> {
    choice::pass_over_silent_pods(&flow.jobs, &mut wanted.demand).await?;
    let wanted = &wanted;
    let reserve = |op: Operation| async move {
        op.lock_project(flow.project_id()).await?;
        let destination = scheduling::choose(&op.tx, &wanted.demand).await?;
        let new = Record {
            name: wanted.name.clone(),
            type_id: Some(wanted.group_type.id),
            ..record::blank(Kind::Group, destination.pod.id, flow.project_id())
        };
        let (terms, source) = (&flow.jobs.volume.terms, Some(*wanted.group_type.id));
        Ok((reservation::reserve_from(&op, terms, new, source).await?, destination))
    };
    let (reserved, destination) = usage::take(flow, flow.project_id(), reserve).await?;
    let body = in_pod_terms(flow, wanted, &destination, body.clone());
    Ok(create::ask(flow, &destination.pod, reserved, body).await)
}

async fn in_pod_terms(
    flow: &Flow,
    wanted: &NewGroup,
    Destination { pod, pod_zone }: &Destination,
    mut body: Value,
) -> Result<Value, Failure> {
    let mut volume_types = Vec::new();
    for volume_type in &wanted.volume_types {
        volume_types.push(prepare::volume_type(flow, pod, volume_type).await?);
    }
    let is_cinders = pod.zones_of(Workload::Volume).is_some_and(|it| it.contains_key(pod_zone));
    body["group"]["availability_zone"] = json!(is_cinders.then_some(pod_zone));
    body["group"]["group_type"] = prepare::volume_type(flow, pod, &wanted.group_type).await?.into();
    body["group"]["volume_types"] = volume_types.into();
    Ok(body)
}

/// Takes the quota for all that the pod is to make, and sends it the user's `body`.
pub async fn copy(
    flow: &Flow,
    (pod, group): (&Pod, &Record),
    copy: Copy,
    body: &Value,
) -> Result<Reply, Failure> {
    let (kind, path): (_, &[&str]) = match copy {
        Copy::Snapshot => (Kind::Snapshot, &["group_snapshots"]),
        Copy::Clone | Copy::Restore(_) => (Kind::Volume, &["groups", "action"]),
    };
    let like = |kind, original: &Record| Record {
        size: original.size,
        type_id: original.type_id,
        ..record::blank(kind, pod.id, flow.project_id())
    };
    let originals = originals(flow, pod, group, copy).await?;
    let mut new = Vec::from_iter(originals.iter().map(|it| (like(kind, it), it.bottom_id)));
    new.extend((kind == Kind::Volume).then(|| (like(Kind::Group, group), group.type_id)));

    let (new, terms) = (&new, &flow.jobs.volume.terms);
    let reserve = |op: Operation| async move {
        for (record, source) in new.clone() {
            reservation::reserve_from(&op, terms, record, source.as_deref().copied()).await?;
        }
        Ok(())
    };
    usage::take(flow, flow.project_id(), reserve).await?;
    // Cinder does not always say that a quota is why it refuses these.
    pod_quota::raise(flow, pod, flow.project_id()).await;
    let request = || flow.request(pod, Method::POST, path).body(body);
    let outcome = pod_quota::send(flow, pod, flow.project_id(), &request).await;
    if outcome.as_ref().is_err_and(|failure| !failure.is_unknown()) {
        for (reserved, _) in new {
            flow.note(|op| async move { record::forget(&op, reserved).await }).await;
        }
    } else {
        usage::recount_in(flow, pod, Some(flow.project_id())).await;
    }
    outcome
}

/// The volumes or snapshots that the pod is going to copy.
async fn originals(
    flow: &Flow,
    pod: &Pod,
    group: &Record,
    copy: Copy,
) -> Result<Vec<Record>, JobError> {
    #[derive(Deserialize)]
    struct Member {
        id: Uuid,
        group_id: Option<Uuid>,
        group_snapshot_id: Option<Uuid>,
    }

    let (kind, holder) = match copy {
        Copy::Restore(id) => (Kind::Snapshot, Some(id)),
        Copy::Snapshot | Copy::Clone => (Kind::Volume, group.bottom_id.as_deref().copied()),
    };
    // From this version on, both kinds show what holds them.
    let cinder = flow.jobs.client(pod).cinder().at("volume 3.14");
    let filters = [("all_tenants", "1"), ("project_id", &*group.project_id)];
    let listed: Vec<Member> = cinder.list(kind.plural(), &filters).await?;
    let mut originals = Vec::new();
    for member in listed.iter().filter(|it| it.group_id.or(it.group_snapshot_id) == holder) {
        if record::find(flow.db(), member.id).await?.is_none() {
            flow.jobs.adopt_volume(pod, kind, member.id).await?;
        }
        originals.extend(record::find(flow.db(), member.id).await?);
    }
    Ok(originals)
}
