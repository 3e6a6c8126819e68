//! Setting a volume's quota aside before its pod is asked for it.

use std::time::Duration;

use trefoil_store::table::PodCopy;
use trefoil_store::table::volume::{Claim, Record};
use trefoil_store::value::{Presence, Timestamp};
use uuid::Uuid;

use super::quota::{self, Amounts};
use super::{record, survey_job};
use crate::{Operation, Result, ledger};

/// What a request that takes quota is checked against.
#[derive(Clone, Debug)]
pub struct Terms {
    /// The limits of a project that has none of its own.
    pub quotas: Amounts,
    /// How long quota is held for a request whose outcome is unknown.
    pub hold: Duration,
}

/// Takes the quota for what a pod is about to be asked for. Unless that is then found there, the
/// record's job gives it back.
pub async fn reserve(op: &Operation, terms: &Terms, new: Record) -> Result<Record> {
    reserve_from(op, terms, new, None).await
}

/// As [`reserve`], for what is known by its [`Claim::source`] if no marker names it.
pub async fn reserve_from(
    op: &Operation,
    terms: &Terms,
    mut new: Record,
    source: Option<Uuid>,
) -> Result<Record> {
    op.lock_project(&new.project_id).await?;
    let claim = claim_for(op, terms, &new, new.size, new.type_id.as_deref().copied());
    new.claims.0.push(Claim { source, ..claim });
    quota::admit(op.db(), &terms.quotas, None, &new).await?;
    if new.boot_id.is_some() {
        // Nobody is going to report the volume that Nova makes.
        op.tx.schedule(new.job(), &new.project_id, op.tx.now());
    }
    op.tx.insert(new.clone()).await?;
    let entry = record::key(&new).entry(&new.project_id, op.tx.now());
    ledger::insert(&op.tx, PodCopy { presence: Presence::Uncertain, ..entry }).await?;
    Ok(new)
}

/// Starts anew the time for which quota is `reserved`, unless the pod has been seen to act.
pub async fn renew(op: &Operation, terms: &Terms, reserved: &Record) -> Result<()> {
    let Some(mut record) = record::lock(op, reserved).await?.filter(|it| it.bottom_id.is_none())
    else {
        return Ok(());
    };
    let until = (Timestamp::now() + terms.hold).millis();
    record.claims.0.iter_mut().for_each(|claim| claim.until = until);
    Ok(op.tx.save(record).await?)
}

/// Lets a volume that was restored from `backup` stand for what was `reserved`. Only for a lost
/// reply, since a marker is the surer sign.
pub async fn expect_restore(op: &Operation, reserved: &Record, backup: Uuid) -> Result<()> {
    let Some(mut record) = record::lock(op, reserved).await?.filter(|it| it.bottom_id.is_none())
    else {
        return Ok(());
    };
    record.claims.0.iter_mut().for_each(|claim| claim.source = Some(backup));
    Ok(op.tx.save(record).await?)
}

/// The pod has made what was `reserved`. A survey may have been quicker to say so.
pub async fn created(op: &Operation, reserved: &Record, bottom_id: Uuid) -> Result<()> {
    let is_known = |record: &Record| record.bottom_id.is_some();
    match record::lock(op, reserved).await? {
        Some(record) if is_known(&record) => Ok(()),
        Some(record) if record::find(op.db(), bottom_id).await?.is_some() => {
            record::forget(op, &record).await
        }
        Some(record) => record::save_found(op, record, bottom_id).await,
        None => {
            op.tx.enqueue(survey_job(reserved.pod_id), "");
            Ok(())
        }
    }
}

/// Takes the quota for a volume to grow to `size`, or to get another type. No move starts
/// while it has a claim.
pub async fn claim(
    op: &Operation,
    terms: &Terms,
    volume: &Record,
    size: Option<i64>,
    type_id: Option<Uuid>,
) -> Result<Claim> {
    let gone = || record::missing(volume.kind, volume.bottom_id.unwrap_or(volume.id));
    let old = record::lock(op, volume).await?.ok_or_else(gone)?;
    record::require_at_rest(&old)?;
    let claim = claim_for(op, terms, &old, size.unwrap_or(old.size), type_id);
    let mut new = old.clone();
    new.claims.0.push(claim);
    quota::admit(op.db(), &terms.quotas, Some(&old), &new).await?;
    op.tx.save(new).await?;
    Ok(claim)
}

/// The pod has answered the request behind `claim`, so what it shows from now on is true.
pub async fn end_claim(op: &Operation, volume: &Record, claim: Claim) -> Result<()> {
    let Some(mut volume) = record::lock(op, volume).await? else { return Ok(()) };
    if let Some(own) = volume.claims.0.iter_mut().find(|own| **own == claim) {
        own.until = 0;
    }
    op.tx.enqueue(volume.job(), &volume.project_id);
    Ok(op.tx.save(volume).await?)
}

fn claim_for(
    op: &Operation,
    terms: &Terms,
    record: &Record,
    size: i64,
    type_id: Option<Uuid>,
) -> Claim {
    let until = op.tx.now() + terms.hold;
    op.tx.schedule(record.job(), &record.project_id, until);
    Claim { size, type_id, until: until.millis(), source: None }
}
