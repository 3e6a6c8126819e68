//! Quotas over all pods together. Usage is counted from the top's records, under the project's lock.

use std::collections::BTreeMap;

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect};
use trefoil_store::Db;
use trefoil_store::table::compute::{Limited, Quota, quota, server, server_group};
use trefoil_store::value::QuotaService;

use crate::pod_quota::Caps;
use crate::quota::DEFAULT_CLASS;
use crate::{Caller, Error, Plugin, Result};

/// A number for each resource. As a limit, a negative one means none.
#[derive(Clone, Debug, Default)]
pub struct Amounts(pub BTreeMap<Limited, i64>);

impl Amounts {
    pub fn get(&self, resource: Limited) -> i64 {
        self.0.get(&resource).copied().unwrap_or(0)
    }

    /// Whether this limit allows `total`.
    pub fn admits(&self, resource: Limited, total: i64) -> bool {
        self.get(resource) < 0 || total <= self.get(resource)
    }

    /// Refuses `total` if it is over this limit.
    pub fn require(&self, resource: Limited, total: i64) -> Result<()> {
        if self.admits(resource, total) {
            return Ok(());
        }
        let limit = self.get(resource);
        Err(exceeded(&format!("{resource}: the limit is {limit}")))
    }
}

pub async fn limits(db: &Db, configured: &Amounts, project_id: &str) -> Result<Amounts> {
    let caps = Caps::of(db, QuotaService::Compute, project_id).await?;
    let (defaults, own) = stored(db, configured, project_id).await?;
    let with_caps = defaults.0.into_iter().map(|(resource, default)| match resource {
        Limited::Instances | Limited::Cores | Limited::Ram | Limited::ServerGroups => {
            (resource, caps.total(resource.as_str(), default))
        }
        _ => (resource, caps.highest(resource.as_str(), default)),
    });
    Ok(Amounts(with_caps.chain(own.0).collect()))
}

/// The limits without regard to the pods' caps.
pub async fn set_at_top(db: &Db, configured: &Amounts, project_id: &str) -> Result<Amounts> {
    let (defaults, own) = stored(db, configured, project_id).await?;
    Ok(Amounts(defaults.0.into_iter().chain(own.0).collect()))
}

/// Those that an admin has set for the project.
pub async fn own(db: &Db, project_id: &str) -> Result<Amounts> {
    Ok(stored(db, &Amounts::default(), project_id).await?.1)
}

/// The defaults, and the project's own limits.
async fn stored(db: &Db, configured: &Amounts, project_id: &str) -> Result<(Amounts, Amounts)> {
    let (mut defaults, mut own) = (configured.clone(), Amounts::default());
    let rows = quota::Column::ProjectId.is_in([DEFAULT_CLASS, project_id]);
    for row in quota::Entity::find().filter(rows).all(db).await? {
        let limits = if row.project_id == DEFAULT_CLASS { &mut defaults } else { &mut own };
        limits.0.insert(row.resource, row.maximum);
    }
    Ok((defaults, own))
}

/// Limits that apply to each user, server or group have no usage.
pub async fn usage(db: &Db, project_id: &str) -> Result<Amounts> {
    let servers: Vec<(i64, i64)> = server::Entity::find()
        .filter(server::Column::ProjectId.eq(project_id))
        .select_only()
        .columns([server::Column::Cores, server::Column::Ram])
        .into_tuple()
        .all(db)
        .await?;
    let groups =
        server_group::Entity::find().filter(server_group::Column::ProjectId.eq(project_id));
    Ok(Amounts(BTreeMap::from([
        (Limited::Instances, servers.len() as i64),
        (Limited::Cores, servers.iter().map(|(cores, _)| cores).sum()),
        (Limited::Ram, servers.iter().map(|(_, ram)| ram).sum()),
        (Limited::ServerGroups, groups.count(db).await? as i64),
    ])))
}

/// Refuses `wanted` unless it fits on top of `used`.
pub(super) fn check(limits: &Amounts, used: &Amounts, wanted: &[(Limited, i64)]) -> Result<()> {
    let excess = wanted.iter().filter(|&&(resource, more)| {
        more > 0 && !limits.admits(resource, used.get(resource).saturating_add(more))
    });
    let describe = |&(resource, more): &(Limited, i64)| {
        let (used, limit) = (used.get(resource), limits.get(resource));
        format!("{resource}: Requested {more}, but already used {used} of {limit} {resource}")
    };
    match excess.map(describe).collect::<Vec<_>>() {
        excess if excess.is_empty() => Ok(()),
        excess => Err(exceeded(&excess.join("; for "))),
    }
}

fn exceeded(what: &str) -> Error {
    Error::over_quota(QuotaService::Compute, format!("Quota exceeded for {what}."))
}

/// Without `force`, refuses a limit below what is in use.
pub async fn set(
    plugin: &Plugin,
    caller: &Caller,
    project_id: &str,
    limits: &Amounts,
    force: bool,
) -> Result<()> {
    caller.require_admin("change quotas")?;
    let written = plugin.write(caller, |op| async move {
        op.lock_project(project_id).await?;
        let used = usage(op.db(), project_id).await?;
        for (&resource, &maximum) in &limits.0 {
            let used = used.get(resource);
            if !force && !limits.admits(resource, used) {
                return Err(Error::invalid_input(format!(
                    "the limit of {maximum} for {resource} is below the {used} in use"
                )));
            }
            let row = Quota { project_id: project_id.into(), resource, maximum };
            op.tx.delete(row.clone()).await?;
            op.tx.insert(row).await?;
        }
        Ok(())
    });
    written.await.map(drop)
}

/// Returns the project to the default limits.
pub async fn reset(plugin: &Plugin, caller: &Caller, project_id: &str) -> Result<()> {
    caller.require_admin("change quotas")?;
    let written = plugin.write(caller, |op| async move {
        let own = quota::Entity::delete_many().filter(quota::Column::ProjectId.eq(project_id));
        Ok(own.exec(op.db()).await?)
    });
    written.await.map(drop)
}

/// What a pod must allow so that the top's `limit` can be used up.
pub fn needed_in_pod(resource: Limited, limit: i64) -> i64 {
    // The marker takes a metadata item, and a scratch copy a key pair or group.
    let is_exact = matches!(resource, Limited::Instances | Limited::Cores | Limited::Ram);
    if limit < 0 || is_exact { limit } else { (limit + 1).min(i32::MAX.into()) }
}

/// What Keystone's limits call a quota.
pub fn unified_name(resource: Limited) -> &'static str {
    match resource {
        Limited::Instances => "servers",
        Limited::Cores => "class:VCPU",
        Limited::Ram => "class:MEMORY_MB",
        Limited::KeyPairs => "server_key_pairs",
        Limited::MetadataItems => "server_metadata_items",
        Limited::ServerGroups => "server_groups",
        Limited::ServerGroupMembers => "server_group_members",
    }
}

/// Whether Nova heeds a project's own limit in Keystone. For the rest it reads only the default.
pub fn has_project_limits(resource: Limited) -> bool {
    matches!(resource, Limited::Instances | Limited::Cores | Limited::Ram)
}
