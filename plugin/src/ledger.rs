//! The record of what each pod holds.
//!
//! An entry stands for one thing in one pod. It is written before the thing is made there and
//! deleted after it has gone, so a resource's entries name every pod that has to hear of a change.

use sea_orm::sea_query::{OnConflict, any};
use sea_orm::{
    ActiveModelTrait, ActiveValue, ColumnTrait, Condition, ConnectionTrait, EntityTrait,
    IntoActiveModel, QueryFilter, QueryTrait,
};
use trefoil_store::job::{Job, is_under_way};
use trefoil_store::table::copy::{ActiveModel, Column, Entity};
use trefoil_store::table::{PodCopy, job};
use trefoil_store::value::{
    JobKind, NetworkId, Origin, PodId, PortId, Presence, ResourceType, Timestamp, TopId,
};
use trefoil_store::{Db, DbErr, Tx};
use uuid::Uuid;

use crate::{Operation, Result};

/// Names a ledger entry.
#[derive(Clone, Debug)]
pub struct Key {
    kind: ResourceType,
    top_id: TopId,
    pod: PodId,
    parent_id: Option<String>,
    name: String,
}

impl Key {
    pub fn new(kind: ResourceType, top_id: impl Into<TopId>, pod: PodId) -> Self {
        Self { kind, top_id: top_id.into(), pod, parent_id: None, name: String::new() }
    }

    /// Says what the copy is a part of, should its entry have to be written.
    pub(crate) fn of(self, parent: impl ToString) -> Self {
        Self { parent_id: Some(parent.to_string()), ..self }
    }

    /// Likewise, its name in the pod.
    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// An entry for a copy that is yet to be made.
    pub(crate) fn entry(self, project_id: &str, now: Timestamp) -> PodCopy {
        PodCopy {
            id: 0,
            resource_type: self.kind,
            top_id: self.top_id,
            pod_id: self.pod,
            project_id: project_id.into(),
            bottom_id: None,
            presence: Presence::Absent,
            origin: Origin::Made,
            name: self.name,
            obstacle: None,
            is_default: false,
            parent_id: self.parent_id,
            network_id: None,
            expires_at: None,
            baseline: None,
            created_at: now,
            updated_at: now,
        }
    }

    /// Leaves the entry's other columns alone, since requests change those at any time.
    pub async fn record(&self, tx: &Tx, presence: Presence, bottom_id: Option<&str>) -> Result<()> {
        Entity::update_many()
            .col_expr(Column::BottomId, bottom_id.map(String::from).into())
            .col_expr(Column::Presence, presence.into())
            .col_expr(Column::Baseline, None::<String>.into())
            .col_expr(Column::UpdatedAt, tx.now().into())
            .filter(self.condition())
            .exec(tx.db())
            .await?;
        Ok(())
    }

    pub(crate) async fn forget(&self, tx: &Tx) -> Result<(), DbErr> {
        Entity::delete_many().filter(self.condition()).exec(tx.db()).await.map(drop)
    }

    fn condition(&self) -> Condition {
        Condition::all()
            .add(Column::TopId.eq(self.top_id.clone()))
            .add(Column::PodId.eq(self.pod))
            .add(Column::ResourceType.eq(self.kind))
    }

    pub async fn find(&self, db: &Db) -> Result<Option<PodCopy>> {
        Ok(Entity::find().filter(self.condition()).one(db).await?)
    }

    /// The pod's id for the copy, once it exists.
    pub async fn bottom_id(&self, db: &Db) -> Result<Option<String>> {
        Ok(self.find(db).await?.and_then(|copy| copy.bottom_id))
    }
}

impl From<&PodCopy> for Key {
    fn from(copy: &PodCopy) -> Self {
        Self::new(copy.resource_type, copy.top_id.clone(), copy.pod_id)
    }
}

/// A resource's ledger entries in all pods.
pub async fn all(db: &Db, kind: ResourceType, top_id: impl Into<TopId>) -> Result<Vec<PodCopy>> {
    let copies = Entity::find().filter(Column::TopId.eq(top_id.into()));
    Ok(copies.filter(Column::ResourceType.eq(kind)).all(db).await?)
}

/// The ledger entries of a router's or a floating IP's parts, in all pods.
pub(crate) async fn children(db: &Db, parent: impl ToString) -> Result<Vec<PodCopy>> {
    Ok(Entity::find().filter(Column::ParentId.eq(parent.to_string())).all(db).await?)
}

/// Whether any pod may have a port's addresses.
pub(crate) async fn is_copied(db: &Db, port: PortId) -> Result<bool> {
    // A relay router goes by the id of its port, whose addresses it does not hold once that is gone.
    let copies = in_neutron().filter(Column::ResourceType.ne(ResourceType::Router));
    Ok(copies.filter(Column::TopId.eq(port)).one(db).await?.is_some())
}

/// The ledger entries of those of `bottom_ids` that are copies, for translating a pod's answer.
pub async fn by_bottom_ids(db: &Db, pod: PodId, bottom_ids: &[String]) -> Result<Vec<PodCopy>> {
    let in_pod = in_neutron().filter(Column::PodId.eq(pod));
    Ok(in_pod.filter(Column::BottomId.is_in(bottom_ids)).all(db).await?)
}

/// Whether the ledger has an entry, of any kind, for what a pod calls `bottom_id`.
pub async fn knows(db: &Db, pod: PodId, bottom_id: &str) -> Result<bool> {
    let named = Entity::find().filter(Column::PodId.eq(pod)).filter(Column::BottomId.eq(bottom_id));
    Ok(named.one(db).await?.is_some())
}

/// A pod's ledger entries for any of `top_ids` that are of Neutron's resources.
pub async fn by_top_ids(db: &Db, pod: PodId, top_ids: &[String]) -> Result<Vec<PodCopy>> {
    let in_pod = in_neutron().filter(Column::PodId.eq(pod));
    Ok(in_pod.filter(Column::TopId.is_in(top_ids)).all(db).await?)
}

/// Finds a ledger entry or writes it.
pub(crate) async fn ensure(
    tx: &Tx,
    key: Key,
    project_id: &str,
    network_id: Option<NetworkId>,
) -> Result<PodCopy> {
    if let Some(copy) = key.find(tx.db()).await? {
        return Ok(copy);
    }
    Ok(insert(tx, PodCopy { network_id, ..key.entry(project_id, tx.now()) }).await?)
}

/// As [`ensure`] and [`enqueue`] in one statement, for a part of a network.
pub(crate) async fn want(tx: &Tx, key: Key, project_id: &str, network: NetworkId) -> Result<()> {
    let copy = PodCopy { network_id: Some(network), ..key.entry(project_id, tx.now()) };
    enqueue(tx, &copy);
    let mut row = copy.into_active_model();
    row.id = ActiveValue::NotSet;
    let mut known = OnConflict::columns([Column::TopId, Column::PodId, Column::ResourceType]);
    known.do_nothing_on([Column::Id]);
    tx.db().execute(&Entity::insert(row).on_conflict(known).into_query()).await?;
    Ok(())
}

pub(crate) async fn insert(tx: &Tx, copy: PodCopy) -> Result<PodCopy, DbErr> {
    let mut row = copy.into_active_model();
    row.id = ActiveValue::NotSet;
    row.insert(tx.db()).await
}

pub(crate) async fn insert_all(tx: &Tx, copies: Vec<PodCopy>) -> Result<(), DbErr> {
    let rows = copies.into_iter().map(IntoActiveModel::into_active_model);
    let rows = Vec::from_iter(rows.map(|row| ActiveModel { id: ActiveValue::NotSet, ..row }));
    tx.db().execute(&Entity::insert_many(rows).into_query()).await.map(drop)
}

/// Enters a server or volume that was made in its pod.
pub(crate) async fn adopt(tx: &Tx, key: Key, project_id: &str, bottom_id: Uuid) -> Result<()> {
    let (bottom_id, presence) = (Some(bottom_id.to_string()), Presence::Present);
    let blank = key.entry(project_id, tx.now());
    insert(tx, PodCopy { bottom_id, presence, origin: Origin::Adopted, ..blank }).await?;
    Ok(())
}

/// Has every copy of a resource brought up to date.
pub(crate) async fn refresh(tx: &Tx, kind: ResourceType, top_id: impl Into<TopId>) -> Result<()> {
    all(tx.db(), kind, top_id).await?.iter().for_each(|copy| enqueue(tx, copy));
    Ok(())
}

/// Has one copy brought up to date.
pub async fn refresh_in(
    tx: &Tx,
    kind: ResourceType,
    id: impl Into<TopId>,
    pod: PodId,
) -> Result<()> {
    Key::new(kind, id, pod).find(tx.db()).await?.inspect(|copy| enqueue(tx, copy));
    Ok(())
}

pub(crate) fn enqueue(tx: &Tx, copy: &PodCopy) {
    if let Some(job) = job_of(copy) {
        tx.enqueue(job, &copy.project_id);
    }
}

/// The job that looks after a copy in Neutron.
pub fn job_of(copy: &PodCopy) -> Option<Job> {
    let top_id = copy.top_id.parse::<uuid::Uuid>().ok()?;
    let (kind, resource) = match copy.resource_type {
        ResourceType::Network => (JobKind::Network, top_id),
        ResourceType::Subnet => (JobKind::Network, copy.network_id?.into()),
        ResourceType::Port => (JobKind::Port, top_id),
        ResourceType::SecurityGroup => (JobKind::SecurityGroup, top_id),
        ResourceType::AddressGroup => (JobKind::AddressGroup, top_id),
        ResourceType::GroupMembers => (JobKind::GroupMembers, top_id),
        ResourceType::QosPolicy => (JobKind::QosPolicy, top_id),
        ResourceType::Trunk => (JobKind::Trunk, top_id),
        ResourceType::ForwardingTarget => (JobKind::ForwardingTarget, top_id),
        ResourceType::GatewayPort | ResourceType::SwitchBinding => {
            (JobKind::Gateway, copy.network_id?.into())
        }
        ResourceType::Router => (JobKind::Router, copy.parent_id.as_ref()?.parse().ok()?),
        ResourceType::FloatingIp | ResourceType::Placeholder => (JobKind::FloatingIp, top_id),
        ResourceType::ExternalPort | ResourceType::SubnetPool => return None,
        // A job about the whole pod surveys each of these kinds.
        ResourceType::Server
        | ResourceType::Volume
        | ResourceType::Snapshot
        | ResourceType::Backup
        | ResourceType::VolumeGroup
        | ResourceType::Flavor
        | ResourceType::VolumeType
        | ResourceType::KeyPair
        | ResourceType::ServerGroup => return None,
    };
    Some(Job::new(kind, resource, copy.pod_id))
}

/// A page of a pod's ledger entries, in the order of their ids.
pub async fn page_of_pod(db: &Db, pod: PodId, after: i64, size: u64) -> Result<Vec<PodCopy>> {
    let in_pod = in_neutron().filter(Column::PodId.eq(pod));
    Ok(in_pod.cursor_by(Column::Id).after(after).first(size).all(db).await?)
}

/// Whether a job of these kinds is about to change the pod, and may free what another wants gone.
pub async fn is_changing(db: &Db, pod: PodId, kinds: &[JobKind]) -> Result<bool> {
    let outstanding = job::Entity::find()
        .filter(any![job::Column::DueAt.is_not_null(), job::Column::LeasedUntil.is_not_null()])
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
    let unfinished = job::Entity::find()
        .filter(job::Column::PendingSince.between(0, time.millis()))
        .filter(job::Column::PodId.eq(pod))
        .filter(job::Column::Kind.eq(kind))
        .filter(any![is_under_way(), job::Column::LeasedUntil.is_not_null()]);
    Ok(unfinished.one(db).await?.is_some())
}

pub(crate) async fn set_expiry(
    op: &Operation,
    copy: &PodCopy,
    end: Option<Timestamp>,
) -> Result<()> {
    Entity::update_many()
        .col_expr(Column::ExpiresAt, end.map(Timestamp::millis).into())
        .filter(Column::Id.eq(copy.id))
        .exec(op.db())
        .await?;
    Ok(())
}

/// The entries of Neutron's resources.
pub fn in_neutron() -> sea_orm::Select<Entity> {
    let others = ResourceType::ALL.iter().filter(|kind| !kind.is_neutrons());
    Entity::find().filter(Column::ResourceType.is_not_in(others.copied()))
}

/// A pod's entries of these kinds.
pub(crate) fn in_pod(pod: PodId, kinds: &[ResourceType]) -> sea_orm::Select<Entity> {
    let in_pod = Entity::find().filter(Column::PodId.eq(pod));
    in_pod.filter(Column::ResourceType.is_in(kinds.to_vec()))
}

/// What a pod holds of a network, of these kinds.
pub(crate) fn within(
    network: NetworkId,
    pod: PodId,
    kinds: &[ResourceType],
) -> sea_orm::Select<Entity> {
    in_pod(pod, kinds).filter(Column::NetworkId.eq(network))
}
