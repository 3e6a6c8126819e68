//! The record of what each pod holds.
//!
//! A *routing* stands for one resource's copy in one pod. It is written before the copy is made
//! and deleted after the copy has gone, so the routings of a resource name every pod that has to
//! hear of a change.

use sea_orm::{
    ActiveModelTrait, ActiveValue, ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter,
};
use trefoil_store::job::{Job, is_under_way};
use trefoil_store::table::routing::{Column, Entity};
use trefoil_store::table::{Routing, job};
use trefoil_store::value::{JobKind, NetworkId, PodId, PortId, ResourceType, Timestamp};
use trefoil_store::{Db, Tx};

use crate::{Operation, Result};

/// Names a routing.
#[derive(Clone, Debug)]
pub struct Key {
    kind: ResourceType,
    top_id: String,
    pod: PodId,
    parent_id: Option<String>,
}

impl Key {
    pub fn new(kind: ResourceType, top_id: impl ToString, pod: PodId) -> Self {
        Self { kind, top_id: top_id.to_string(), pod, parent_id: None }
    }

    /// Says what the copy is a part of, should its routing have to be written.
    pub(crate) fn of(self, parent: impl ToString) -> Self {
        Self { parent_id: Some(parent.to_string()), ..self }
    }

    pub async fn find(&self, db: &Db) -> Result<Option<Routing>> {
        let copies = of_resource(self.kind, &self.top_id);
        Ok(copies.filter(Column::PodId.eq(self.pod)).one(db).await?)
    }

    /// The pod's id for the copy, once it exists.
    pub async fn bottom_id(&self, db: &Db) -> Result<Option<String>> {
        Ok(self.find(db).await?.and_then(|routing| routing.bottom_id))
    }
}

/// A resource's routings in all pods.
pub(crate) async fn all(
    db: &Db,
    kind: ResourceType,
    top_id: impl ToString,
) -> Result<Vec<Routing>> {
    Ok(of_resource(kind, &top_id.to_string()).all(db).await?)
}

/// The routings of a router's or a floating IP's parts, in all pods.
pub(crate) async fn children(db: &Db, parent: impl ToString) -> Result<Vec<Routing>> {
    Ok(Entity::find().filter(Column::ParentId.eq(parent.to_string())).all(db).await?)
}

/// Whether any pod may have a port's addresses.
pub(crate) async fn is_copied(db: &Db, port: PortId) -> Result<bool> {
    // A relay router goes by the id of its port, whose addresses it does not hold once that is gone.
    let copies = Entity::find().filter(Column::ResourceType.ne(ResourceType::Router));
    Ok(copies.filter(Column::TopId.eq(port)).one(db).await?.is_some())
}

/// The routings of those of `bottom_ids` that are copies, for translating a pod's answer.
pub async fn by_bottom_ids(db: &Db, pod: PodId, bottom_ids: &[String]) -> Result<Vec<Routing>> {
    let in_pod = Entity::find().filter(Column::PodId.eq(pod));
    Ok(in_pod.filter(Column::BottomId.is_in(bottom_ids)).all(db).await?)
}

/// A pod's routings for a port, and for its network and that network's subnets.
pub async fn around_port(db: &Db, pod: PodId, port: PortId) -> Result<Vec<Routing>> {
    let own = Key::new(ResourceType::Port, port, pod).find(db).await?;
    let Some(network) = own.as_ref().and_then(|own| own.network_id) else { return Ok(Vec::new()) };
    let mut all =
        within(network, pod, &[ResourceType::Network, ResourceType::Subnet]).all(db).await?;
    all.extend(own);
    Ok(all)
}

/// A pod's routings for any of `top_ids`, of any kind.
pub async fn by_top_ids(db: &Db, pod: PodId, top_ids: &[String]) -> Result<Vec<Routing>> {
    let in_pod = Entity::find().filter(Column::PodId.eq(pod));
    Ok(in_pod.filter(Column::TopId.is_in(top_ids)).all(db).await?)
}

/// Finds a routing or writes it.
pub(crate) async fn ensure(
    tx: &Tx,
    key: Key,
    project_id: &str,
    network_id: Option<NetworkId>,
) -> Result<Routing> {
    if let Some(routing) = key.find(tx.db()).await? {
        return Ok(routing);
    }
    let mut row = Routing {
        id: 0,
        resource_type: key.kind,
        top_id: key.top_id,
        pod_id: key.pod,
        project_id: project_id.into(),
        bottom_id: None,
        uncertain: false,
        adopted: false,
        parent_id: key.parent_id,
        network_id,
        expires_at: None,
        created_at: tx.now(),
        updated_at: tx.now(),
    }
    .into_active_model();
    row.id = ActiveValue::NotSet;
    Ok(row.insert(tx.db()).await?)
}

/// Has every copy of a resource brought up to date.
pub(crate) async fn refresh(tx: &Tx, kind: ResourceType, top_id: impl ToString) -> Result<()> {
    all(tx.db(), kind, top_id).await?.iter().for_each(|routing| enqueue(tx, routing));
    Ok(())
}

/// Has one copy brought up to date.
pub async fn refresh_in(tx: &Tx, kind: ResourceType, id: impl ToString, pod: PodId) -> Result<()> {
    Key::new(kind, id, pod).find(tx.db()).await?.inspect(|routing| enqueue(tx, routing));
    Ok(())
}

pub(crate) fn enqueue(tx: &Tx, routing: &Routing) {
    if let Some(job) = job_of(routing) {
        tx.enqueue(job, &routing.project_id);
    }
}

/// The job that looks after a copy.
pub fn job_of(routing: &Routing) -> Option<Job> {
    let top_id = routing.top_id.parse::<uuid::Uuid>().ok()?;
    let (kind, resource) = match routing.resource_type {
        ResourceType::Network => (JobKind::Network, top_id),
        ResourceType::Subnet => (JobKind::Network, routing.network_id?.into()),
        ResourceType::Port => (JobKind::Port, top_id),
        ResourceType::SecurityGroup => (JobKind::SecurityGroup, top_id),
        ResourceType::GatewayPort | ResourceType::SwitchBinding => {
            (JobKind::Gateway, routing.network_id?.into())
        }
        ResourceType::Router => (JobKind::Router, routing.parent_id.as_ref()?.parse().ok()?),
        ResourceType::FloatingIp | ResourceType::Placeholder => (JobKind::FloatingIp, top_id),
        ResourceType::ExternalPort => return None,
    };
    Some(Job::new(kind, resource, routing.pod_id))
}

/// A page of a pod's routings, in the order of their ids.
pub async fn page_of_pod(db: &Db, pod: PodId, after: i64, size: u64) -> Result<Vec<Routing>> {
    let in_pod = Entity::find().filter(Column::PodId.eq(pod));
    Ok(in_pod.cursor_by(Column::Id).after(after).first(size).all(db).await?)
}

/// Whether a job of these kinds is about to change the pod, and may free what another wants gone.
pub async fn is_changing(db: &Db, pod: PodId, kinds: &[JobKind]) -> Result<bool> {
    use sea_orm::sea_query::ExprTrait;
    let outstanding = job::Entity::find()
        .filter(job::Column::DueAt.is_not_null().or(job::Column::LeasedUntil.is_not_null()))
        .filter(job::Column::PodId.eq(pod))
        .filter(job::Column::Kind.is_in(kinds.to_vec()))
        .filter(is_under_way());
    Ok(outstanding.one(db).await?.is_some())
}

/// Whether a job of this kind is still at a change that was asked for by `time`. Later ones do not
/// count, since a busy pod always has some.
pub(crate) async fn is_changing_since(
    db: &Db,
    pod: PodId,
    kind: JobKind,
    time: Timestamp,
) -> Result<bool> {
    use sea_orm::sea_query::ExprTrait;
    let unfinished = job::Entity::find()
        .filter(job::Column::PendingSince.between(0, time.millis()))
        .filter(job::Column::PodId.eq(pod))
        .filter(job::Column::Kind.eq(kind))
        .filter(is_under_way().or(job::Column::LeasedUntil.is_not_null()));
    Ok(unfinished.one(db).await?.is_some())
}

/// What is known of a copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    Absent,
    /// A create call is about to go out, or its answer was lost.
    Uncertain,
    Known(String),
    /// A delete call is about to go out, or may still be carried out. So it is never used again.
    Doomed(String),
}

pub fn is_doomed(routing: &Routing) -> bool {
    routing.uncertain && routing.bottom_id.is_some()
}

/// Leaves the routing's other columns alone, since requests change those at any time.
pub async fn record_presence(op: &Operation, routing: i64, presence: &Presence) -> Result<()> {
    let (bottom_id, is_uncertain) = match presence {
        Presence::Absent => (None, false),
        Presence::Uncertain => (None, true),
        Presence::Known(id) => (Some(id.clone()), false),
        Presence::Doomed(id) => (Some(id.clone()), true),
    };
    Entity::update_many()
        .col_expr(Column::BottomId, bottom_id.into())
        .col_expr(Column::Uncertain, is_uncertain.into())
        .col_expr(Column::UpdatedAt, op.tx.now().into())
        .filter(Column::Id.eq(routing))
        .exec(op.db())
        .await?;
    Ok(())
}

pub(crate) async fn set_expiry(
    op: &Operation,
    routing: &Routing,
    end: Option<Timestamp>,
) -> Result<()> {
    Entity::update_many()
        .col_expr(Column::ExpiresAt, end.map(Timestamp::millis).into())
        .filter(Column::Id.eq(routing.id))
        .exec(op.db())
        .await?;
    Ok(())
}

fn of_resource(kind: ResourceType, top_id: &str) -> sea_orm::Select<Entity> {
    Entity::find().filter(Column::TopId.eq(top_id)).filter(Column::ResourceType.eq(kind))
}

/// What a pod holds of a network, of these kinds.
pub(crate) fn within(
    network: NetworkId,
    pod: PodId,
    kinds: &[ResourceType],
) -> sea_orm::Select<Entity> {
    Entity::find()
        .filter(Column::NetworkId.eq(network))
        .filter(Column::PodId.eq(pod))
        .filter(Column::ResourceType.is_in(kinds.to_vec()))
}
