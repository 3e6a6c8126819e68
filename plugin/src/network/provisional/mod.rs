//! Updates on which a pod has the last word: a port's addresses on a routed network, and a router's
//! gateway on an adopted one.
//!
//! Such an update commits together with its inverse. Its request waits for the pod, and then
//! confirms or undoes it. If the request dies first, a job undoes it. Until then the resource takes
//! no other update, which the inverse would overwrite.

mod port;
mod router;

use std::time::Duration;

use sea_orm::EntityTrait;
use serde::{Deserialize, Serialize};
use trefoil_store::table::ProvisionalChange;
use trefoil_store::table::provisional_change::Entity;
use trefoil_store::value::{PodId, PortId, ResourceType, RouterId, Text};
use trefoil_store::{Db, DbErr, Written};
use uuid::Uuid;

use super::ipam;
use super::port::PortChange;
use super::router::RouterChange;
use crate::resource::complete;
use crate::{Caller, Editable, Error, Operation, Plugin, Record, Result, ledger};

/// The update that restores what another has overwritten.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inverse {
    Port(PortId, Box<PortChange>),
    Router(RouterId, Box<RouterChange>),
}

pub trait Reversible: Editable {
    /// If a pod has to grant `change`: that pod, and the way back from `after` to `before`.
    fn inverse(
        op: &Operation,
        change: &Self::Change,
        before: Self,
        after: &Self,
    ) -> impl Future<Output = Result<Option<(PodId, Inverse)>>> + Send;
}

impl Plugin {
    /// As [`Plugin::update`]. A change that needs a pod's grant is undone after `term`.
    pub async fn update_provisionally<R: Reversible>(
        &self,
        caller: &Caller,
        id: R::Id,
        change: &R::Change,
        revision: Option<i64>,
        term: Duration,
    ) -> Result<Written<(R, Option<ProvisionalChange>)>> {
        self.write(caller, |op| async move {
            let row = op.revise::<R>(id, revision).await?;
            let project_id = row.owner().unwrap_or_default().to_owned();
            let before = complete::<R>(op.db(), caller, row.clone()).await?;
            let after = complete(op.db(), caller, R::edit(&op, row, change).await?).await?;
            let Some((pod_id, inverse)) = R::inverse(&op, change, before, &after).await? else {
                return Ok((after, None));
            };
            let pending = ProvisionalChange {
                id: Text(Uuid::new_v4()),
                resource_id: Text(id.into()),
                pod_id,
                inverse: serde_json::to_string(&inverse).map_err(damaged)?,
                expires_at: op.tx.now() + term,
            };
            op.tx.schedule(pending.job(), &project_id, pending.expires_at);
            op.tx.insert(pending.clone()).await?;
            Ok((after, Some(pending)))
        })
        .await
    }
}

pub async fn get(db: &Db, id: Uuid) -> Result<Option<ProvisionalChange>, DbErr> {
    Entity::find_by_id(Text(id)).one(db).await
}

/// Starts the change's `term` anew.
pub async fn renew(plugin: &Plugin, change: &ProvisionalChange, term: Duration) -> Result<()> {
    let renew = async |op: Operation| {
        let Some(change) = lock(&op, change).await? else { return Ok(()) };
        Ok(op.tx.save(ProvisionalChange { expires_at: op.tx.now() + term, ..change }).await?)
    };
    plugin.write(&Caller::system(), renew).await.map(drop)
}

/// Lets the change stand. Fails if its job has undone it already.
pub async fn confirm(plugin: &Plugin, change: &ProvisionalChange) -> Result<Written<()>> {
    let confirm = async |op: Operation| match end(&op, change).await? {
        Some(inverse) => free_addresses(&op, &inverse).await,
        None => Err(Error::expired("update")),
    };
    plugin.write(&Caller::system(), confirm).await
}

/// Takes the change back, and says whether that worked. It cannot if, say, the port's former
/// security group has been deleted meanwhile. Then the change stands.
pub async fn undo(plugin: &Plugin, change: &ProvisionalChange) -> Result<Written<bool>> {
    // The former addresses may have gone to somebody else.
    for names_addresses in [true, false] {
        let undo = async |op: Operation| {
            let Some(inverse) = end(&op, change).await? else { return Ok(true) };
            match inverse.clone() {
                Inverse::Port(id, back) => port::restore(&op, id, *back, names_addresses).await?,
                Inverse::Router(id, back) => {
                    router::restore(&op, id, *back, names_addresses).await?
                }
            }
            free_addresses(&op, &inverse).await.map(|()| true)
        };
        match plugin.write(&Caller::system(), undo).await {
            Err(error) if !matches!(error, Error::PodUnchecked(_) | Error::Database(_)) => {}
            outcome => return outcome,
        }
    }
    Ok(Written { value: false, jobs: confirm(plugin, change).await?.jobs })
}

async fn lock(op: &Operation, change: &ProvisionalChange) -> Result<Option<ProvisionalChange>> {
    op.tx.lock(*change.id).await?;
    Ok(get(op.db(), *change.id).await?)
}

/// `None` if it has ended before.
async fn end(op: &Operation, change: &ProvisionalChange) -> Result<Option<Inverse>> {
    let Some(change) = lock(op, change).await? else { return Ok(None) };
    let inverse = serde_json::from_str(&change.inverse).map_err(damaged)?;
    op.tx.delete(change).await?;
    Ok(Some(inverse))
}

async fn free_addresses(op: &Operation, inverse: &Inverse) -> Result<()> {
    let &Inverse::Port(id, _) = inverse else { return Ok(()) };
    ipam::free_unless_copied(op, id).await?;
    ledger::refresh(&op.tx, ResourceType::Port, id).await
}

fn damaged(cause: serde_json::Error) -> DbErr {
    DbErr::Json(cause.to_string())
}
