//! Recording what a pod has, and what has been changed there since the baseline.
//!
//! The pod has checked all of it already, so rows are written as they are, and no quota applies.
//! Where the top has changed the same attribute, its change stands.

pub(super) mod group;

mod addresses;
mod compute;
mod forwarding;
mod network;
mod port;
mod qos;
mod router;
mod sharing;
mod trunk;

use std::collections::BTreeSet;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::{Adoption, PodCopy, Tag, tag};
use trefoil_store::value::{Origin, PodId, Presence, ResourceType, Text};
use uuid::Uuid;

use super::estate::{self, Part, Standard};
use super::review::Review;
use super::set_baseline;
use crate::ledger::{self, Key};
use crate::network::address_group::AddressGroup;
use crate::network::view::{FloatingIp, Network, QosPolicy, SecurityGroup, SubnetPool, Trunk};
use crate::{Error, Managed, Operation, Record, Result};

/// How many ports share a transaction. Others wait for it on SQLite.
const PORTS_AT_ONCE: usize = 500;

/// One transaction's worth of a [`Review`].
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Pool(usize),
    QosPolicy(usize),
    External(usize),
    Network(usize),
    AddressGroup(usize),
    /// A group without its rules, which may name groups that come later.
    BareGroup(usize),
    Group(usize),
    Gone(usize),
    /// From this index on.
    Ports(usize),
    Trunk(usize),
    Occupants(usize),
    Router(usize),
    FloatingIp(usize),
    Compute,
}

impl Step {
    /// How many of the report's remaining resources it records.
    pub fn size(self) -> u64 {
        match self {
            Self::Ports(_) => PORTS_AT_ONCE as u64,
            Self::External(_) | Self::BareGroup(_) | Self::Gone(_) => 0,
            Self::Occupants(_) | Self::Compute => 0,
            _ => 1,
        }
    }
}

impl Review {
    /// Those for what other projects may refer to.
    pub fn first_steps(&self) -> Vec<Step> {
        let estate = &self.estate;
        let mut steps = Vec::from_iter((0..estate.pools.len()).map(Step::Pool));
        steps.extend((0..estate.qos_policies.len()).map(Step::QosPolicy));
        steps.extend((0..estate.external.len()).map(Step::External));
        // An address or a prefix may have passed from what has gone to what is new.
        steps.extend(self.steps_for_gone(&[
            ResourceType::FloatingIp,
            ResourceType::Trunk,
            ResourceType::Port,
        ]));
        steps.extend((0..estate.networks.len()).map(Step::Network));
        steps.extend((0..estate.address_groups.len()).map(Step::AddressGroup));
        steps.extend((0..estate.groups.len()).map(Step::BareGroup));
        steps
    }

    pub fn later_steps(&self) -> Vec<Step> {
        use ResourceType::*;
        let estate = &self.estate;
        let mut steps = Vec::from_iter((0..estate.groups.len()).map(Step::Group));
        steps.extend((0..estate.ports.len()).step_by(PORTS_AT_ONCE).map(Step::Ports));
        steps.extend((0..estate.trunks.len()).map(Step::Trunk));
        steps.extend((0..self.networks.len()).map(Step::Occupants));
        steps.extend((0..estate.routers.len()).map(Step::Router));
        steps.extend((0..estate.floating_ips.len()).map(Step::FloatingIp));
        steps.extend(self.steps_for_gone(&[
            Router,
            SecurityGroup,
            AddressGroup,
            Network,
            SubnetPool,
            QosPolicy,
        ]));
        steps.push(Step::Compute);
        steps
    }

    fn steps_for_gone(&self, kinds: &[ResourceType]) -> Vec<Step> {
        let of_kind = |&kind| (0..self.gone.len()).filter(move |&at| self.gone[at].0 == kind);
        kinds.iter().flat_map(of_kind).map(Step::Gone).collect()
    }

    /// To be called with what [`Intake::take`] has returned, once that is committed.
    pub fn note(&mut self, entry: &PodCopy) {
        self.known.note(entry);
    }
}

pub struct Intake<'a> {
    pub op: &'a Operation,
    pub adoption: &'a Adoption,
    pub review: &'a Review,
    /// New networks and groups are hidden until [`reveal`], since the top does not know yet which
    /// ports they have.
    pub is_hidden: bool,
}

/// How one kind of [`Part`] is recorded.
trait Taken: Part {
    /// Writes its row, and returns as much of it as the top has then.
    fn insert(&self, intake: &Intake) -> impl Future<Output = Result<Self>> + Send;

    /// Follows what has changed since `old`, unless the top has deleted it.
    fn merge(&self, old: &Self, intake: &Intake) -> impl Future<Output = Result<()>> + Send;

    fn key(&self, pod: PodId) -> Key {
        Key::new(Self::KIND, self.id(), pod)
    }
}

impl Intake<'_> {
    /// Returns a ledger entry that a later step builds on.
    pub async fn take(&self, step: Step) -> Result<Option<PodCopy>> {
        self.op.lock_project(&self.adoption.project_id).await?;
        let (review, estate) = (self.review, &self.review.estate);
        match step {
            Step::Pool(at) => return self.part(&estate.pools[at]).await,
            Step::QosPolicy(at) => return self.part(&estate.qos_policies[at]).await,
            Step::External(at) => network::mirror(self, &estate.external[at]).await?,
            Step::Network(at) => {
                let network = estate.networks[at].clone();
                let policies = self.shareable(&network.policies);
                return self.part(&estate::Network { policies, ..network }).await;
            }
            Step::AddressGroup(at) => return self.part(&estate.address_groups[at]).await,
            Step::BareGroup(at) if review.known.has(estate.groups[at].id()) => {}
            Step::BareGroup(at) => {
                let (group, (rules, policies)) = (estate.groups[at].clone(), Default::default());
                return self.part(&estate::Group { rules, policies, ..group }).await;
            }
            Step::Group(at) => {
                let group = estate.groups[at].clone();
                let policies = self.shareable(&group.policies);
                return self.part(&estate::Group { policies, ..group }).await;
            }
            Step::Gone(at) => {
                let (kind, id) = review.gone[at];
                let entry = Key::new(kind, id, self.pod()).find(self.op.db()).await?;
                if let Some(entry) = entry.filter(|it| review.known.is_current(it)) {
                    gone(self.op, &entry).await?;
                }
            }
            Step::Ports(at) => {
                let ports = &estate.ports[at..estate.ports.len().min(at + PORTS_AT_ONCE)];
                port::take_all(self, ports).await?;
            }
            Step::Trunk(at) => return self.part(&estate.trunks[at]).await,
            Step::Occupants(at) => addresses::reserve(self, review.networks[at].into()).await?,
            Step::Router(at) => return self.part(&estate.routers[at]).await,
            Step::FloatingIp(at) => return self.part(&estate.floating_ips[at]).await,
            Step::Compute => compute::take(self).await?,
        }
        Ok(None)
    }

    /// A policy would show a hidden network or group to other projects.
    fn shareable(&self, policies: &[estate::Policy]) -> Vec<estate::Policy> {
        if self.is_hidden { Vec::new() } else { policies.to_vec() }
    }

    async fn part<T: Taken>(&self, part: &T) -> Result<Option<PodCopy>> {
        let (op, key) = (self.op, part.key(self.pod()));
        if !self.review.known.has(part.id()) {
            let inserted = part.insert(self).await?;
            self.tag(&Standard::default(), part.standard()).await?;
            part.merge(&inserted, self).await?;
            let network_id = (T::KIND == ResourceType::Network).then(|| part.id().into());
            let entry = PodCopy { network_id, baseline: Some(part.baseline()), ..self.entry(key) };
            return Ok(Some(ledger::insert(&op.tx, entry).await?));
        }
        let Some((old, entry)) = self.rebase(part).await? else { return Ok(None) };
        part.merge(&old, self).await?;
        Ok(Some(entry))
    }

    /// Makes `part` its own baseline, and returns the former one. `None` if a job has been quicker.
    async fn rebase<T: Part>(&self, part: &T) -> Result<Option<(T, PodCopy)>> {
        let entry = Key::new(T::KIND, part.id(), self.pod()).find(self.op.db()).await?;
        let Some(mut entry) = entry.filter(|it| self.review.known.is_current(it)) else {
            return Ok(None);
        };
        let old = entry.baseline.as_ref().and_then(|text| serde_json::from_str::<T>(text).ok());
        let is_set = set_baseline(&self.op.tx, &mut entry, Some(part.baseline())).await?;
        Ok(old.filter(|_| is_set).map(|old| (old, entry)))
    }

    fn pod(&self) -> PodId {
        self.adoption.pod_id
    }

    /// The top's id for what the pod calls `id`.
    fn top<Id: From<Uuid>>(&self, id: Uuid) -> Id {
        self.review.ids.get(&id).copied().unwrap_or(id).into()
    }

    /// The owner to give a new network, subnet or group.
    fn owner(&self, standard: &Standard) -> String {
        match self.is_hidden && standard.project_id == self.adoption.project_id {
            true => hidden_owner(self.adoption),
            false => standard.project_id.clone(),
        }
    }

    fn entry(&self, key: Key) -> PodCopy {
        let blank = key.entry(&self.adoption.project_id, self.op.tx.now());
        let bottom_id = Some(blank.top_id.to_string());
        PodCopy { bottom_id, presence: Presence::Present, origin: Origin::Adopted, ..blank }
    }

    /// Tags and descriptions never go to the pod, so any change to them there is the later one.
    async fn label(&self, description: &mut String, old: &Standard, new: &Standard) -> Result<()> {
        if old.description != new.description {
            description.clone_from(&new.description);
        }
        self.tag(old, new).await
    }

    async fn tag(&self, old: &Standard, new: &Standard) -> Result<()> {
        if old.tags != new.tags {
            let own = tag::Column::ResourceId.eq(Text(new.id));
            let changed = tag::Column::Tag.is_in(old.tags.symmetric_difference(&new.tags));
            tag::Entity::delete_many().filter(own).filter(changed).exec(self.op.db()).await?;
            let added = new.tags.difference(&old.tags).cloned();
            let added = added.map(|tag| Tag { resource_id: Text(new.id), tag });
            self.op.tx.insert_all(Vec::from_iter(added)).await?;
        }
        Ok(())
    }

    /// Saves `row` as its next revision, and says so, if it is no longer as `before`.
    async fn save<R: Record + Clone + PartialEq>(&self, row: &mut R, before: &R) -> Result<bool> {
        if row == before {
            return Ok(false);
        }
        row.touch(self.op.tx.now());
        self.op.tx.save(row.clone()).await?;
        Ok(true)
    }
}

/// Takes the pod's new value, unless the top's has changed too.
fn follow<T: Clone + PartialEq>(own: &mut T, old: &T, new: &T) {
    if own == old {
        own.clone_from(new);
    }
}

/// Adds what the pod has added, and removes what it has removed.
fn follow_set<T: Clone + Ord>(own: &mut Vec<T>, old: &BTreeSet<T>, new: &BTreeSet<T>) {
    own.retain(|it| new.contains(it) || !old.contains(it));
    let added = Vec::from_iter(new.difference(old).filter(|it| !own.contains(it)).cloned());
    own.extend(added);
}

/// The items that only `all` has.
fn beyond<'a, T>(all: &'a [T], others: &[T], id: fn(&T) -> Uuid) -> Vec<&'a T> {
    let others: BTreeSet<_> = others.iter().map(id).collect();
    all.iter().filter(|it| !others.contains(&id(it))).collect()
}

/// Deletes at the top what has been deleted in its pod.
pub async fn gone(op: &Operation, entry: &PodCopy) -> Result<()> {
    op.lock_project(&entry.project_id).await?;
    let id: Uuid = entry.top_id.parse().unwrap_or_default();
    let removed = match entry.resource_type {
        ResourceType::Port => port::remove(op, id.into(), entry.pod_id).await,
        ResourceType::Router => router::remove(op, id.into()).await,
        ResourceType::FloatingIp => remove::<FloatingIp>(op, id.into()).await,
        ResourceType::SecurityGroup => remove::<SecurityGroup>(op, id.into()).await,
        ResourceType::AddressGroup => remove::<AddressGroup>(op, id.into()).await,
        ResourceType::QosPolicy => remove::<QosPolicy>(op, id.into()).await,
        ResourceType::Trunk => remove::<Trunk>(op, id.into()).await,
        ResourceType::Network => remove::<Network>(op, id.into()).await,
        _ => remove::<SubnetPool>(op, id.into()).await,
    };
    removed.map_err(|error| match error {
        Error::Conflict(why) | Error::Invalid(why) => {
            let kind = entry.resource_type;
            let message = format!(
                "The pod's {kind} {id} has been deleted there, but the top must keep it. {why}"
            );
            Error::conflict(why.code, message)
        }
        other => other,
    })?;
    match entry.resource_type {
        ResourceType::SubnetPool => Ok(Key::from(entry).forget(&op.tx).await?),
        _ => Key::from(entry).record(&op.tx, Presence::Absent, None).await,
    }
}

async fn remove<R: Managed>(op: &Operation, id: R::Id) -> Result<()> {
    match locked::<R>(op, id).await? {
        Some(row) => op.remove::<R>(row).await,
        None => Ok(()),
    }
}

/// `None` if the top has deleted it.
async fn locked<R: Managed>(op: &Operation, id: R::Id) -> Result<Option<crate::Row<R>>> {
    match op.lock::<R>(id).await {
        Err(Error::NotFound(_)) => Ok(None),
        found => found.map(Some),
    }
}

fn hidden_owner(adoption: &Adoption) -> String {
    format!("adoption {}", adoption.id)
}

/// Hands what was hidden to its project.
pub async fn reveal(op: &Operation, adoption: &Adoption) -> Result<()> {
    use trefoil_store::table::{network, security_group, subnet};
    op.lock_project(&adoption.project_id).await?;
    macro_rules! hand_over {
        ($($table:ident),*) => {$(
            $table::Entity::update_many()
                .col_expr($table::Column::ProjectId, adoption.project_id.clone().into())
                .filter($table::Column::ProjectId.eq(hidden_owner(adoption)))
                .exec(op.db())
                .await?;
        )*};
    }
    hand_over!(network, subnet, security_group);
    group::choose_default(op, &adoption.project_id).await
}
