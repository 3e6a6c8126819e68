//! Quotas over all pods together. Usage is counted from the records, under the project's lock.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::volume::{Kind, Limited, Measure, Quota, Record, VolumeType, quota};
use trefoil_store::value::{Json, PodId, QuotaService};
use trefoil_store::{Db, DbErr};

use super::{catalog, record};
use crate::pod_quota::{Caps, Limits};
use crate::quota::DEFAULT_CLASS;
use crate::{Caller, Error, Plugin, Result};

/// Limits, of which a missing or negative one is none, or usage.
#[derive(Clone, Debug, Default)]
pub struct Amounts(pub BTreeMap<Measure, i64>);

impl Amounts {
    pub fn limit(&self, measure: impl Into<Measure>) -> i64 {
        self.0.get(&measure.into()).copied().unwrap_or(-1)
    }

    pub fn used(&self, measure: impl Into<Measure>) -> i64 {
        self.0.get(&measure.into()).copied().unwrap_or(0)
    }

    /// Until a change is over, a volume counts at its larger size and under both types.
    pub fn taken_by<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut used = BTreeMap::new();
        for record in records {
            let claimed = record.claims.iter().map(|claim| claim.type_id);
            let types = claimed.chain([record.type_id.as_deref().copied(), None]);
            for type_id in BTreeSet::from_iter(types) {
                let kind = record.kind;
                let amounts = [(kind.counted_as(), 1), (kind.measured_as(), size(record))];
                for (resource, amount) in amounts {
                    *used.entry(Measure { type_id, resource }).or_default() += amount;
                }
            }
        }
        Self(used)
    }

    fn admits(&self, measure: Measure, total: i64) -> bool {
        self.limit(measure) < 0 || total <= self.limit(measure)
    }
}

fn size(record: &Record) -> i64 {
    record.claims.iter().map(|claim| claim.size).fold(record.size, Ord::max)
}

/// What Cinder calls a measure, such as `gigabytes_ssd`.
pub fn name(measure: Measure, types: &[VolumeType]) -> String {
    match types.iter().find(|it| Some(*it.id) == measure.type_id) {
        Some(volume_type) => format!("{}_{}", measure.resource, volume_type.name),
        None => measure.resource.to_string(),
    }
}

/// All that can be limited while there are these `types`.
pub fn measures(types: &[VolumeType]) -> Vec<Measure> {
    let of_types = types.iter().flat_map(|volume_type| {
        [Limited::Volumes, Limited::Snapshots, Limited::Gigabytes]
            .map(|resource| Measure { type_id: Some(*volume_type.id), resource })
    });
    Limited::ALL.iter().copied().map(Measure::from).chain(of_types).collect()
}

/// The measures that have a `value`, under the names that `pod` has for them.
pub async fn by_names_in(
    db: &Db,
    pod: PodId,
    value: impl Fn(Measure) -> Option<i64>,
) -> Result<Limits, DbErr> {
    let as_in_pod = |it: VolumeType| {
        let name = it.copies.get(&pod).filter(|copy| copy.id.is_some())?.name.clone();
        Some(VolumeType { name, ..it })
    };
    let types: Vec<_> = catalog::all(db).await?.into_iter().filter_map(as_in_pod).collect();
    Ok(measures(&types).into_iter().filter_map(|it| Some((name(it, &types), value(it)?))).collect())
}

/// No cap for one type counts, since the pods' names for a type may differ.
pub async fn limits(db: &Db, configured: &Amounts, project_id: &str) -> Result<Amounts, DbErr> {
    let caps = Caps::of(db, QuotaService::Volume, project_id).await?;
    let (defaults, own) = stored(db, configured, project_id).await?;
    let with_caps = defaults.0.into_iter().map(|(measure, default)| match measure.resource {
        _ if measure.type_id.is_some() => (measure, default),
        each @ Limited::PerVolumeGigabytes => (measure, caps.highest(each.as_str(), default)),
        all => (measure, caps.total(all.as_str(), default)),
    });
    Ok(Amounts(with_caps.chain(own.0).collect()))
}

/// The limits without regard to the pods' caps.
pub async fn set_at_top(db: &Db, configured: &Amounts, project_id: &str) -> Result<Amounts, DbErr> {
    let (defaults, own) = stored(db, configured, project_id).await?;
    Ok(Amounts(defaults.0.into_iter().chain(own.0).collect()))
}

/// Those that an admin has set for the project.
pub async fn own(db: &Db, project_id: &str) -> Result<Amounts, DbErr> {
    let row = quota::Entity::find_by_id(project_id).one(db).await?;
    Ok(Amounts(row.into_iter().flat_map(|row| row.limits.0).collect()))
}

/// The defaults, and the project's own limits.
async fn stored(
    db: &Db,
    configured: &Amounts,
    project_id: &str,
) -> Result<(Amounts, Amounts), DbErr> {
    let (mut defaults, mut own) = (configured.clone(), Amounts::default());
    let rows = quota::Column::ProjectId.is_in([DEFAULT_CLASS, project_id]);
    for row in quota::Entity::find().filter(rows).all(db).await? {
        let limits = if row.project_id == DEFAULT_CLASS { &mut defaults } else { &mut own };
        limits.0.extend(row.limits.0);
    }
    Ok((defaults, own))
}

/// Refuses to let `old` become `new`, unless the project has room for what that adds.
pub(super) async fn admit(
    db: &Db,
    defaults: &Amounts,
    old: Option<&Record>,
    new: &Record,
) -> Result<()> {
    let limits = limits(db, defaults, &new.project_id).await?;
    let exceeded = |message: String| Err(Error::over_quota(QuotaService::Volume, message));

    let (largest, size) = (Limited::PerVolumeGigabytes, size(new));
    let grows = new.kind == Kind::Volume && old.is_none_or(|old| old.size < size);
    if grows && !limits.admits(largest.into(), size) {
        let limit = limits.limit(largest);
        return exceeded(format!(
            "Quota exceeded for {largest}: a volume of {size} GiB is larger than {limit} GiB."
        ));
    }
    let (used, before) = (usage(db, &new.project_id).await?, Amounts::taken_by(old));
    for (measure, after) in Amounts::taken_by([new]).0 {
        let (more, used) = (after - before.used(measure), used.used(measure));
        if more > 0 && !limits.admits(measure, used + more) {
            let (name, limit) = (name(measure, &catalog::all(db).await?), limits.limit(measure));
            return exceeded(format!(
                "Quota exceeded for {name}: requested {more}, but already used {used} of {limit}."
            ));
        }
    }
    Ok(())
}

pub async fn usage(db: &Db, project_id: &str) -> Result<Amounts, DbErr> {
    Ok(Amounts::taken_by(&record::list(db, None, Some(project_id)).await?))
}

/// Refuses a limit below what is in use.
pub async fn set(plugin: &Plugin, caller: &Caller, project_id: &str, new: &Amounts) -> Result<()> {
    caller.require_admin("change quotas")?;
    let written = plugin.write(caller, |op| async move {
        op.lock_project(project_id).await?;
        for (measure, used) in usage(op.db(), project_id).await?.0 {
            if !new.admits(measure, used) {
                let name = name(measure, &catalog::all(op.db()).await?);
                let cause = format!("the limit for {name} is below the {used} in use");
                return Err(Error::invalid_input(cause));
            }
        }
        let mut own = own(op.db(), project_id).await?.0;
        own.extend(&new.0);
        let row = Quota { project_id: project_id.into(), limits: Json(Vec::from_iter(own)) };
        op.tx.delete(row.clone()).await?;
        Ok(op.tx.insert(row).await?)
    });
    written.await.map(drop)
}

/// Returns the project to the default limits.
pub async fn reset(plugin: &Plugin, caller: &Caller, project_id: &str) -> Result<()> {
    caller.require_admin("change quotas")?;
    let written = plugin.write(caller, |op| async move {
        Ok(quota::Entity::delete_by_id(project_id).exec(op.db()).await?)
    });
    written.await.map(drop)
}
