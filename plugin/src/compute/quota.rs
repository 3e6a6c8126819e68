//! Quotas over all pods together. Usage is counted from the top's records, under the project's lock.

use std::collections::BTreeMap;

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::table::compute::{Limited, Quota, quota, server, server_group, user_quota};
use trefoil_store::value::QuotaService;

use crate::pod_quota::Caps;
use crate::quota::DEFAULT_CLASS;
use crate::{Caller, Error, Plugin, Result};

/// A number for each resource. As a limit, a negative or missing one means none.
#[derive(Clone, Debug, Default)]
pub struct Amounts(pub BTreeMap<Limited, i64>);

impl Amounts {
    pub fn get(&self, resource: Limited) -> i64 {
        self.0.get(&resource).copied().unwrap_or(0)
    }

    /// Whether this limit allows `total`.
    pub fn admits(&self, resource: Limited, total: i64) -> bool {
        self.0.get(&resource).is_none_or(|&limit| limit < 0 || total <= limit)
    }

    pub(super) fn require_above(&self, amounts: &Self, which: &str) -> Result<()> {
        match amounts.0.iter().find(|&(&resource, &amount)| !self.admits(resource, amount)) {
            None => Ok(()),
            Some((&resource, amount)) => Err(Error::invalid_input(format!(
                "the limit of {} for {resource} is below the {amount} {which}",
                self.get(resource)
            ))),
        }
    }
}

pub async fn limits(db: &Db, configured: &Amounts, project_id: &str) -> Result<Amounts> {
    let caps = Caps::of(db, QuotaService::Compute, project_id).await?;
    let (defaults, own) = stored(db, configured, project_id).await?;
    let with_caps = defaults.0.into_iter().map(|(resource, default)| match resource.adds_up() {
        true => (resource, caps.total(resource.as_str(), default)),
        false => (resource, caps.highest(resource.as_str(), default)),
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

/// Of the project, or of one user in it. Only the limits that add up have a usage.
pub async fn usage(db: &Db, project_id: &str, user_id: Option<&str>) -> Result<Amounts> {
    let servers: Vec<(i64, i64)> = server::Entity::find()
        .filter(server::Column::ProjectId.eq(project_id))
        .apply_if(user_id, |all, id| all.filter(server::Column::UserId.eq(id)))
        .select_only()
        .columns([server::Column::Cores, server::Column::Ram])
        .into_tuple()
        .all(db)
        .await?;
    let groups = server_group::Entity::find()
        .filter(server_group::Column::ProjectId.eq(project_id))
        .apply_if(user_id, |all, id| all.filter(server_group::Column::UserId.eq(id)));
    Ok(Amounts(BTreeMap::from([
        (Limited::Instances, servers.len() as i64),
        (Limited::Cores, servers.iter().map(|(cores, _)| cores).sum()),
        (Limited::Ram, servers.iter().map(|(_, ram)| ram).sum()),
        (Limited::ServerGroups, groups.count(db).await? as i64),
    ])))
}

/// The least that the project needs so that all its users can reach their own limits.
pub(super) async fn promised(db: &Db, project_id: &str) -> Result<Amounts> {
    let mut promised = Amounts::default();
    let rows = user_quota::Entity::find().filter(user_quota::Column::ProjectId.eq(project_id));
    for row in rows.all(db).await? {
        let (sum, limit) = (promised.0.entry(row.resource).or_default(), row.maximum.max(0));
        *sum = if row.resource.adds_up() { *sum + limit } else { limit.max(*sum) };
    }
    Ok(promised)
}

/// Without `force`, refuses a limit below what is in use, or what the users' limits promise.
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
        if !force {
            limits.require_above(&usage(op.db(), project_id, None).await?, "in use")?;
            let promised = promised(op.db(), project_id).await?;
            limits.require_above(&promised, "that users' quotas promise")?;
        }
        for (&resource, &maximum) in &limits.0 {
            let row = Quota { project_id: project_id.into(), resource, maximum };
            op.tx.delete(row.clone()).await?;
            op.tx.insert(row).await?;
        }
        Ok(())
    });
    written.await.map(drop)
}

/// Returns the project and its users to the default limits.
pub async fn reset(plugin: &Plugin, caller: &Caller, project_id: &str) -> Result<()> {
    caller.require_admin("change quotas")?;
    plugin.write(caller, |op| async move { forget(op.db(), project_id).await }).await.map(drop)
}

pub(crate) async fn forget(db: &Db, project_id: &str) -> Result<()> {
    quota::Entity::delete_many().filter(quota::Column::ProjectId.eq(project_id)).exec(db).await?;
    let of_users = user_quota::Column::ProjectId.eq(project_id);
    user_quota::Entity::delete_many().filter(of_users).exec(db).await?;
    Ok(())
}

/// What a pod must allow so that the top's `limit` can be used up.
pub fn needed_in_pod(resource: Limited, limit: i64) -> i64 {
    // The marker takes a metadata item, and a scratch copy a key pair or group.
    use Limited::{KeyPairs, MetadataItems, ServerGroupMembers, ServerGroups};
    let needs_spare =
        matches!(resource, MetadataItems | KeyPairs | ServerGroups | ServerGroupMembers);
    if limit >= 0 && needs_spare { (limit + 1).min(i32::MAX.into()) } else { limit }
}

/// What Keystone's limits call a quota.
pub fn unified_name(resource: Limited) -> &'static str {
    match resource {
        Limited::Instances => "servers",
        Limited::Cores => "class:VCPU",
        Limited::Ram => "class:MEMORY_MB",
        Limited::KeyPairs => "server_key_pairs",
        Limited::MetadataItems => "server_metadata_items",
        Limited::InjectedFiles => "server_injected_files",
        Limited::InjectedFileContentBytes => "server_injected_file_content_bytes",
        Limited::InjectedFilePathBytes => "server_injected_file_path_bytes",
        same => same.as_str(),
    }
}

/// Whether Nova heeds a project's own limit in Keystone. For the rest it reads only the default.
pub fn has_project_limits(resource: Limited) -> bool {
    matches!(resource, Limited::Instances | Limited::Cores | Limited::Ram)
}
