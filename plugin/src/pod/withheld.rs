//! The VLAN ids, VNIs and addresses that pods use without the top's knowledge, as after a restore.
//!
//! A database cannot tell that it is from a backup. So whenever trefoil starts, every pod is
//! *unchecked* until it has said what it uses. One that does not answer holds up all allocation
//! only while there is [a reason](Doubt) to distrust the database. Otherwise it holds up VLAN ids,
//! since a trunk would join two networks that had the same.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::IpAddr;
use std::str::FromStr;

use sea_orm::sea_query::{Expr, UnionType};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::job::Job;
use trefoil_store::table::withheld::{Column, Entity};
use trefoil_store::table::{
    Pod, UncheckedPod, Withheld, ip_allocation, network, segment_allocation, unchecked_pod,
};
use trefoil_store::value::{Doubt, JobKind, NetworkId, PodId};
use trefoil_store::{Db, DbErr, Tx};

use super::zone;
use crate::{Error, Reason, Result};

const LOCK: &str = "unchecked pods";
const BATCH: usize = 500;

/// Where VLAN ids and VNIs come from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Pool {
    /// On one physical network.
    #[display("vlan:{_0}")]
    Vlan(String),
    #[display("vni")]
    Vni,
}

/// What a pod has for a network.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Number(NetworkId, Pool, u32),
    Address(NetworkId, IpAddr),
}

impl Use {
    pub fn row(&self, pod_id: PodId) -> Withheld {
        let (network_id, pool, item) = match self {
            Self::Number(network, pool, number) => (*network, pool.to_string(), number.to_string()),
            Self::Address(network, ip) => (*network, network.to_string(), ip.to_string()),
        };
        Withheld { pool, item, pod_id, network_id }
    }
}

/// The job that checks a pod.
pub fn job(pod: PodId) -> Job {
    Job::new(JobKind::Orphans, pod, pod)
}

/// Has every pod checked, and returns them.
pub async fn doubt_all(tx: &Tx) -> Result<Vec<Pod>, DbErr> {
    let pods = zone::hosting_pods(tx.db()).await?;
    tx.lock(LOCK).await?;
    for pod in &pods {
        if !is_unchecked(tx.db(), pod.id).await? {
            tx.insert(UncheckedPod { pod_id: pod.id, doubt: Doubt::None }).await?;
        }
        tx.enqueue(job(pod.id), "");
    }
    Ok(pods)
}

/// For when each of `pods` has had its chance to answer.
pub async fn note_silence(tx: &Tx, pods: &[Pod]) -> Result<(), DbErr> {
    tx.lock(LOCK).await?;
    let unchecked = unchecked_pod::Entity::find().all(tx.db()).await?;
    let none_answers = pods.iter().all(|pod| unchecked.iter().any(|row| row.pod_id == pod.id));
    set_doubt(tx, if none_answers { Doubt::NoPodAnswers } else { Doubt::Silent }).await
}

pub async fn is_unchecked(db: &Db, pod: PodId) -> Result<bool, DbErr> {
    Ok(unchecked_pod::Entity::find_by_id(pod).one(db).await?.is_some())
}

pub(crate) async fn is_another_unchecked(db: &Db, pod: PodId) -> Result<bool, DbErr> {
    let others = unchecked_pod::Entity::find().filter(unchecked_pod::Column::PodId.ne(pod));
    Ok(others.one(db).await?.is_some())
}

/// `is_restored` says that the pod has shown what only a restore explains.
pub async fn note_checked(tx: &Tx, pod: PodId, is_restored: bool) -> Result<(), DbErr> {
    tx.lock(LOCK).await?;
    unchecked_pod::Entity::delete_by_id(pod).exec(tx.db()).await?;
    let others = unchecked_pod::Entity::find().all(tx.db()).await?;
    let is_first_answer = others.iter().any(|row| row.doubt == Doubt::NoPodAnswers);
    if is_first_answer {
        // What kept them all from answering is over, so the others need not wait for their retry.
        others.iter().for_each(|row| tx.enqueue(job(row.pod_id), ""));
        set_doubt(tx, Doubt::Silent).await?;
    }
    if is_restored {
        set_doubt(tx, Doubt::Restored).await?;
    }
    Ok(())
}

/// Only its own answer clears a pod after a restore.
async fn set_doubt(tx: &Tx, doubt: Doubt) -> Result<(), DbErr> {
    use unchecked_pod::{Column, Entity};
    let update = Entity::update_many().col_expr(Column::Doubt, Expr::value(doubt));
    update.filter(Column::Doubt.ne(Doubt::Restored)).exec(tx.db()).await.map(drop)
}

/// What the pods hold back from a [`Pool`], or from a network's addresses.
pub(crate) struct Restraint {
    items: Vec<String>,
    doubts: Vec<Doubt>,
}

impl Restraint {
    /// In one statement, since every allocation reads it.
    pub(crate) async fn on(db: &Db, pool: impl Display) -> Result<Self, DbErr> {
        let items = Entity::find().filter(Column::Pool.eq(pool.to_string())).select_only();
        let items = items.column(Column::Item).expr(Expr::null()).into_query();
        let doubts = unchecked_pod::Entity::find().select_only().expr(Expr::null());
        let mut both = doubts.column(unchecked_pod::Column::Doubt);
        QueryTrait::query(&mut both).union(UnionType::All, items);
        let rows: Vec<(Option<String>, Option<Doubt>)> = both.into_tuple().all(db).await?;
        let doubts = rows.iter().filter_map(|row| row.1).collect();
        Ok(Self { items: rows.into_iter().filter_map(|row| row.0).collect(), doubts })
    }

    pub(crate) fn items<T: FromStr>(&self) -> impl Iterator<Item = T> {
        self.items.iter().filter_map(|item| item.parse().ok())
    }

    /// Fails while a pod is likely to use what the database takes to be free. Otherwise says
    /// whether there is a [silent](Doubt::Silent) one.
    pub(crate) fn require_checked(&self) -> Result<bool> {
        let cause = if self.doubts.contains(&Doubt::Restored) {
            "the database has been restored, and a pod has yet to say which it uses"
        } else if self.doubts.contains(&Doubt::NoPodAnswers) {
            "no pod has answered since trefoil started"
        } else {
            return Ok(self.doubts.contains(&Doubt::Silent));
        };
        Err(not_now("address, VLAN id or VNI", cause))
    }

    /// As [`Self::require_checked`], for a number from `pool`.
    pub(crate) fn require_checked_for(&self, pool: &Pool) -> Result<()> {
        if self.require_checked()? && matches!(pool, Pool::Vlan(_)) {
            return Err(not_now(
                "VLAN id",
                "a pod has not said which it uses since trefoil started",
            ));
        }
        Ok(())
    }
}

fn not_now(what: &str, cause: &str) -> Error {
    let message = format!("No {what} can be given out just now: {cause}.");
    Error::PodUnchecked(Reason::new("PodNotChecked", message))
}

pub async fn in_pod(db: &Db, pod: PodId) -> Result<BTreeSet<Withheld>, DbErr> {
    Ok(Entity::find().filter(Column::PodId.eq(pod)).all(db).await?.into_iter().collect())
}

pub async fn replace(tx: &Tx, pod: PodId, rows: &BTreeSet<Withheld>) -> Result<(), DbErr> {
    if in_pod(tx.db(), pod).await? == *rows {
        return Ok(());
    }
    Entity::delete_many().filter(Column::PodId.eq(pod)).exec(tx.db()).await?;
    let distinct = BTreeMap::from_iter(rows.iter().map(|row| ((&row.pool, &row.item), row)));
    tx.insert_all(Vec::from_iter(distinct.into_values().cloned())).await
}

/// One row for each pod that uses `item`.
pub(crate) async fn uses(db: &Db, pool: String, item: String) -> Result<Vec<Withheld>, DbErr> {
    Entity::find().filter(Column::Pool.eq(pool)).filter(Column::Item.eq(item)).all(db).await
}

/// Those of `uses` that the top has no allocation for. Addresses count only on its networks.
pub async fn unrecorded(db: &Db, mut uses: BTreeSet<Use>) -> Result<BTreeSet<Use>, DbErr> {
    let networks = uses.iter().map(|(Use::Number(id, ..) | Use::Address(id, _))| *id);
    let networks = Vec::from_iter(BTreeSet::from_iter(networks));
    let (mut known, mut numbers) = (BTreeSet::new(), BTreeSet::new());
    for batch in networks.chunks(BATCH) {
        let rows = network::Entity::find().filter(network::Column::Id.is_in(batch.to_vec()));
        known.extend(rows.all(db).await?.iter().map(|row| row.id));
        let of_batch = segment_allocation::Column::NetworkId.is_in(batch.to_vec());
        let rows = segment_allocation::Entity::find().filter(of_batch).all(db).await?;
        numbers.extend(rows.into_iter().map(|row| (row.network_id, row.pool, row.number)));
        let of_batch = ip_allocation::Column::NetworkId.is_in(batch.to_vec());
        for row in ip_allocation::Entity::find().filter(of_batch).all(db).await? {
            uses.remove(&Use::Address(row.network_id, *row.address));
        }
    }
    uses.retain(|it| match it {
        Use::Number(id, pool, number) => {
            !numbers.contains(&(*id, pool.to_string(), (*number).into()))
        }
        Use::Address(id, _) => known.contains(id),
    });
    Ok(uses)
}
