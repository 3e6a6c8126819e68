//! Whose a project's limits in a pod are.
//!
//! A pod does not say who has set a limit. So trefoil records each one that it raises, and any
//! other that is not the pod's default is a *cap*: the operator's. A cap is never changed, and
//! counts towards the project's limit at the top. A limit that the operator has set back to the
//! default is a cap too, which shows only because it was something else before.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use sea_orm::{QuerySelect, QueryTrait};
use trefoil_store::table::PodQuota;
use trefoil_store::table::pod;
use trefoil_store::table::pod_quota::{Column, Entity};
use trefoil_store::value::{Json, PodId, QuotaService, Timestamp};
use trefoil_store::{Db, DbErr, Store, Tx};

/// How long a call that raises a limit may take to arrive.
const IN_FLIGHT: Duration = Duration::from_secs(180);

/// By the pod's names. A negative limit is none.
pub type Limits = BTreeMap<String, i64>;

pub fn is_below(limit: i64, other: i64) -> bool {
    limit >= 0 && (other < 0 || limit < other)
}

/// A project in one service of one pod.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub project_id: &'a str,
    pub service: QuotaService,
    pub pod: PodId,
}

/// What a pod has answered.
pub struct Reading {
    pub asked_at: Timestamp,
    /// The record from before the pod was asked. A later one may be ahead of the answer.
    pub earlier: PodQuota,
    pub limits: Limits,
    pub defaults: Limits,
}

impl Reading {
    fn is_default(&self, name: &str) -> bool {
        self.limits.get(name) == Some(self.defaults.get(name).unwrap_or(&-1))
    }

    /// Whether a cap has gone with all else, as when the operator deletes the project's quota.
    fn shows_reset(&self, caps: &Limits) -> bool {
        caps.iter().any(|(name, cap)| self.limits.get(name) != Some(cap))
            && self.limits.keys().all(|name| self.is_default(name))
    }
}

fn granted(row: &PodQuota) -> BTreeSet<String> {
    row.granted.clone().unwrap_or_default().0
}

/// A project's caps in all pods.
pub(crate) struct Caps(Vec<Limits>);

impl Caps {
    pub(crate) async fn of(
        db: &Db,
        service: QuotaService,
        project_id: &str,
    ) -> Result<Self, DbErr> {
        let rows = Entity::find().filter(Column::ProjectId.eq(project_id));
        // These raise the top's limit, which a foreign pod must not do for the others.
        let foreign = pod::Entity::find().filter(pod::Column::ForeignCloud.is_not_null());
        let foreign = foreign.select_only().column(pod::Column::Id).into_query();
        let rows = rows.filter(Column::PodId.not_in_subquery(foreign));
        let rows = rows.filter(Column::Service.eq(service)).all(db).await?;
        Ok(Self(rows.into_iter().map(|row| row.caps.0).collect()))
    }

    /// The top's limit for what adds up over the pods.
    pub(crate) fn total(&self, name: &str, default: i64) -> i64 {
        self.combine(name, default, i64::saturating_add)
    }

    /// The top's limit for what applies to each server, user or volume.
    pub(crate) fn highest(&self, name: &str, default: i64) -> i64 {
        self.combine(name, default, Ord::max)
    }

    /// Never below `default`: a low cap in one pod takes nothing away in the others.
    fn combine(&self, name: &str, default: i64, join: fn(i64, i64) -> i64) -> i64 {
        let caps = self.0.iter().filter_map(|caps| caps.get(name).copied());
        let joined = caps.fold(0, |a, b| if a < 0 || b < 0 { -1 } else { join(a, b) });
        if is_below(default, joined) { joined.min(i32::MAX.into()) } else { default }
    }
}

pub async fn in_pod(db: &Db, pod: PodId) -> Result<Vec<PodQuota>, DbErr> {
    Entity::find().filter(Column::PodId.eq(pod)).all(db).await
}

/// For a project that has used the pod since the backup that the database was restored from.
pub async fn note_restore(tx: &Tx, pod: PodId, project_id: &str) -> Result<(), DbErr> {
    for &service in QuotaService::ALL {
        Key { project_id, service, pod }.change_in(tx, &|row| row.is_inherited = true).await?;
    }
    Ok(())
}

/// Whether only a new reading can keep the row true.
pub fn needs_reading(row: &PodQuota) -> bool {
    row.is_inherited || !row.caps.is_empty() || row.raised.values().any(|asked| asked.len() > 1)
}

/// Sorts the limits of `reading` into caps and trefoil's. Where raises went unrecorded, a limit is
/// taken for one if it is above the pod's default and `could_be_raised` to.
pub fn judge(
    row: &mut PodQuota,
    reading: &Reading,
    could_be_raised: &(dyn Fn(&str, i64) -> bool + Sync),
) {
    if reading.asked_at.since(row.raised_at) > IN_FLIGHT {
        row.raised.0.retain(|name, asked| {
            asked.retain(|limit| reading.limits.get(name) == Some(limit));
            !asked.is_empty()
        });
    }
    let known = std::mem::take(&mut row.caps.0);
    if reading.shows_reset(&known) {
        row.granted = None;
        row.is_inherited = false;
        return;
    }
    let granted = &granted(row) & &granted(&reading.earlier);
    for (name, &limit) in &reading.limits {
        let default = reading.defaults.get(name).copied().unwrap_or(-1);
        let is_in_doubt = row.is_inherited && known.get(name) != Some(&limit);
        if is_in_doubt && is_below(default, limit) && could_be_raised(name, limit) {
            row.raised.0.entry(name.clone()).or_default().insert(limit);
        }
        let was_set = known.contains_key(name) && reading.earlier.caps.contains_key(name)
            || granted.contains(name);
        let is_trefoils = row.raised.get(name).is_some_and(|asked| asked.contains(&limit));
        if (limit != default || was_set) && !is_trefoils {
            row.caps.0.insert(name.clone(), limit);
        }
    }
    row.is_inherited = false;
}

impl Key<'_> {
    /// A blank row if there is none.
    pub async fn row(self, db: &Db) -> Result<PodQuota, DbErr> {
        let found = Entity::find_by_id((self.project_id.to_owned(), self.service, self.pod));
        Ok(found.one(db).await?.unwrap_or_else(|| self.blank()))
    }

    /// Returns the row as it is afterwards.
    pub async fn change(
        self,
        store: &Store,
        edit: &(dyn Fn(&mut PodQuota) + Sync),
    ) -> Result<PodQuota, DbErr> {
        Ok(store.write(|tx: Tx| async move { self.change_in(&tx, edit).await }).await?.value)
    }

    async fn change_in(
        self,
        tx: &Tx,
        edit: &(dyn Fn(&mut PodQuota) + Sync),
    ) -> Result<PodQuota, DbErr> {
        tx.lock(format!("pod quotas of {}", self.project_id)).await?;
        let mut row = self.row(tx.db()).await?;
        edit(&mut row);
        tx.delete(row.clone()).await?;
        if row.is_inherited || !row.caps.is_empty() || !row.raised.is_empty() {
            tx.insert(row.clone()).await?;
        }
        Ok(row)
    }

    /// Comes before the call to the pod, so that no reading takes its result for a cap.
    pub async fn note_raise(self, store: &Store, raised: &Limits) -> Result<(), DbErr> {
        let note = |row: &mut PodQuota| {
            row.raised_at = Timestamp::now();
            for (name, &limit) in raised {
                row.raised.0.entry(name.clone()).or_default().insert(limit);
            }
        };
        self.change(store, &note).await.map(drop)
    }

    pub async fn note_granted(self, store: &Store, raised: &Limits) -> Result<(), DbErr> {
        let note = |row: &mut PodQuota| {
            row.granted.get_or_insert_default().0.extend(raised.keys().cloned());
        };
        self.change(store, &note).await.map(drop)
    }

    pub async fn forget(self, store: &Store) -> Result<(), DbErr> {
        self.change(store, &|row| *row = self.blank()).await.map(drop)
    }

    fn blank(self) -> PodQuota {
        PodQuota {
            project_id: self.project_id.into(),
            service: self.service,
            pod_id: self.pod,
            caps: Json::default(),
            raised: Json::default(),
            raised_at: Timestamp::now(),
            granted: None,
            is_inherited: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cores(limit: i64) -> Limits {
        [("cores".into(), limit)].into()
    }

    #[test]
    fn caps_count_towards_the_tops_limit_and_never_lower_it() {
        let cases: [(&[i64], _, _, _); 6] = [
            (&[], 10, 10, 10),
            (&[0], 10, 10, 10),
            (&[6, 7], 10, 13, 10),
            (&[50, 30], 10, 80, 50),
            (&[50, -1], 10, -1, -1),
            (&[50], -1, -1, -1),
        ];
        for (limits, default, total, highest) in cases {
            let caps = Caps(limits.iter().map(|&it| cores(it)).collect());
            let found = (caps.total("cores", default), caps.highest("cores", default));
            assert_eq!(found, (total, highest), "{limits:?}");
        }
    }

    #[test]
    fn an_earlier_raise_is_forgotten_once_no_call_can_bring_it_back() {
        let key = Key { project_id: "", service: QuotaService::Compute, pod: PodId::random() };
        let mut row = key.blank();
        row.raised.0.insert("cores".into(), [30, 40].into());
        let mut is_cap = |limit, delay| {
            let asked_at = row.raised_at + delay;
            let (earlier, limits) = (row.clone(), cores(limit));
            let reading = Reading { asked_at, earlier, limits, defaults: cores(20) };
            judge(&mut row, &reading, &|_, _| false);
            !row.caps.is_empty()
        };

        assert!(!is_cap(40, Duration::ZERO) && !is_cap(30, Duration::ZERO));
        assert!(!is_cap(40, IN_FLIGHT * 2));
        assert!(is_cap(30, IN_FLIGHT * 2));
        assert!(!is_cap(20, IN_FLIGHT * 2));
    }

    #[test]
    fn an_answer_from_before_a_raise_does_not_show_it_taken_back() {
        let key = Key { project_id: "", service: QuotaService::Compute, pod: PodId::random() };
        let mut raised = key.blank();
        raised.raised.0.insert("cores".into(), [40].into());
        raised.granted = Some(Json(["cores".into()].into()));

        for (earlier, caps) in [(key.blank(), Limits::new()), (raised.clone(), cores(20))] {
            let (asked_at, mut row) = (raised.raised_at, raised.clone());
            let reading = Reading { asked_at, earlier, limits: cores(20), defaults: cores(20) };
            judge(&mut row, &reading, &|_, _| false);
            assert_eq!(row.caps.0, caps);
        }
    }
}
