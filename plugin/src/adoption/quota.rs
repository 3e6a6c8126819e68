//! The limits and the binding that a project brings from its pod.

use std::collections::BTreeMap;

use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter};
use trefoil_store::table::scheduling::binding;
use trefoil_store::table::{Adoption, Quota, compute, copy, quota, volume};
use trefoil_store::value::{Json, Origin, QuotaResource, QuotaService};

use crate::pod::{scheduling, zone};
use crate::pod_quota::{self, Limits, is_below};
use crate::{Operation, Result};

/// For each service, the project's limits in the pod and the top's defaults.
pub type Offers = BTreeMap<QuotaService, (Limits, Limits)>;

/// The pod's limits become the project's. If it has resources elsewhere, they add to what it has
/// now. A limit that an operator has set at the top stays, until a second pod adds to it.
pub async fn take(op: &Operation, adoption: &Adoption, offers: &Offers) -> Result<()> {
    let (db, project_id, pod) = (op.db(), &adoption.project_id, adoption.pod_id);
    op.lock_project(project_id).await?;
    let others = super::of_project(db, project_id).await?;
    let is_second = others.iter().any(|it| it.pod_id != pod && !it.is_incomplete());
    let made = Condition::all().add(copy::Column::ProjectId.eq(project_id));
    let made = copy::Entity::find().filter(made.add(copy::Column::Origin.eq(Origin::Made)));
    let has_more = is_second || made.filter(copy::Column::PodId.ne(pod)).one(db).await?.is_some();

    for (&service, (limits, defaults)) in offers {
        let own = set_at_top(op, service, project_id).await?;
        let raised = pod_quota::Key { project_id, service, pod }.row(db).await?.raised;
        let mut new = own.clone();
        for (name, &default) in defaults {
            let Some(&brought) = limits.get(name).filter(|_| !raised.contains_key(name)) else {
                continue;
            };
            let limit = match own.get(name) {
                Some(&own) if is_second => combined(name, own, brought),
                Some(&own) => own,
                None if has_more => combined(name, default, brought),
                None => brought,
            };
            new.insert(name.clone(), limit);
        }
        set(op, service, project_id, &new).await?;
    }
    let active = binding::Entity::find().filter(binding::Column::ProjectId.eq(project_id));
    if active.filter(binding::Column::Active.eq(true)).one(db).await?.is_none() {
        scheduling::bind(&op.tx, project_id, &zone::pod(db, pod).await?, None).await?;
    }
    Ok(())
}

/// The pod's own limits hold again.
pub(super) async fn forget(op: &Operation, project_id: &str) -> Result<()> {
    let db = op.db();
    quota::Entity::delete_many().filter(quota::Column::ProjectId.eq(project_id)).exec(db).await?;
    crate::compute::quota::forget(db, project_id).await?;
    volume::quota::Entity::delete_by_id(project_id).exec(db).await?;
    let own = binding::Column::ProjectId.eq(project_id);
    binding::Entity::delete_many().filter(own).exec(db).await?;
    Ok(())
}

fn combined(name: &str, own: i64, brought: i64) -> i64 {
    let is_for_each = name == "per_volume_gigabytes"
        || name.parse().is_ok_and(|it: compute::Limited| !it.adds_up());
    match is_for_each || own < 0 || brought < 0 {
        true if is_below(own, brought) => brought,
        true => own,
        false => own.saturating_add(brought).min(i32::MAX.into()),
    }
}

/// Leaves out the limits for one volume type.
async fn set_at_top(op: &Operation, service: QuotaService, project_id: &str) -> Result<Limits> {
    let db = op.db();
    Ok(match service {
        QuotaService::Network => {
            let rows = quota::Entity::find().filter(quota::Column::ProjectId.eq(project_id));
            rows.all(db).await?.iter().map(|it| (it.resource.to_string(), it.maximum)).collect()
        }
        QuotaService::Compute => {
            let own = crate::compute::quota::own(db, project_id).await?;
            own.0.iter().map(|(it, &limit)| (it.to_string(), limit)).collect()
        }
        QuotaService::Volume => {
            let own = crate::volume::quota::own(db, project_id).await?;
            let own = own.0.iter().filter(|(it, _)| it.type_id.is_none());
            own.map(|(it, &limit)| (it.resource.to_string(), limit)).collect()
        }
    })
}

async fn set(op: &Operation, service: QuotaService, project: &str, limits: &Limits) -> Result<()> {
    let (db, project_id) = (op.db(), project.to_owned());
    fn parsed<T: std::str::FromStr>(limits: &Limits) -> Vec<(T, i64)> {
        limits.iter().filter_map(|(name, &limit)| Some((name.parse().ok()?, limit))).collect()
    }
    match service {
        QuotaService::Network => {
            for (resource, maximum) in parsed::<QuotaResource>(limits) {
                let row = Quota { project_id: project_id.clone(), resource, maximum };
                op.tx.delete(row.clone()).await?;
                op.tx.insert(row).await?;
            }
        }
        QuotaService::Compute => {
            for (resource, maximum) in parsed(limits) {
                let row = compute::Quota { project_id: project_id.clone(), resource, maximum };
                op.tx.delete(row.clone()).await?;
                op.tx.insert(row).await?;
            }
        }
        QuotaService::Volume => {
            let mut all = crate::volume::quota::own(db, project).await?.0;
            let new = parsed::<volume::Limited>(limits).into_iter();
            all.extend(new.map(|(resource, limit)| (resource.into(), limit)));
            let row = volume::Quota { project_id, limits: Json(all.into_iter().collect()) };
            op.tx.delete(row.clone()).await?;
            op.tx.insert(row).await?;
        }
    }
    Ok(())
}
