//! Neutron's quotas. A project has one limit over all pods.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter};
use trefoil_store::table::{
    Quota, floating_ip, network, policy, port, quota, router, rule, security_group, subnet,
    subnet_pool, trunk,
};
use trefoil_store::value::{PortRole, QuotaResource, QuotaService};
use trefoil_store::{Db, Written};

use crate::pod_quota::Caps;
use crate::{Caller, Error, Operation, Plugin, Result, Settings};

/// In Nova's and Cinder's quotas, it stands for the project of the defaults that an admin has set.
pub const DEFAULT_CLASS: &str = "";

/// A negative limit means none.
pub type Limits = BTreeMap<QuotaResource, i64>;

impl Plugin {
    pub async fn quota(&self, caller: &Caller, project_id: &str) -> Result<Limits> {
        check_reading(caller, project_id)?;
        limits(self.db(), self.settings(), project_id).await
    }

    pub fn default_quota(&self, caller: &Caller, project_id: &str) -> Result<Limits> {
        check_reading(caller, project_id)?;
        Ok(self.settings.quotas.clone())
    }

    pub async fn quota_usage(
        &self,
        caller: &Caller,
        project_id: &str,
    ) -> Result<BTreeMap<QuotaResource, u64>> {
        check_reading(caller, project_id)?;
        let mut usage = BTreeMap::new();
        for &resource in QuotaResource::ALL {
            usage.insert(resource, used(self.db(), project_id, resource).await?);
        }
        Ok(usage)
    }

    /// The projects that have limits of their own.
    pub async fn quotas(&self, caller: &Caller) -> Result<BTreeMap<String, Limits>> {
        caller.require_admin("list quotas")?;
        let mut projects = BTreeMap::new();
        for row in quota::Entity::find().all(self.db()).await? {
            if let Entry::Vacant(entry) = projects.entry(row.project_id) {
                let limits = limits(self.db(), self.settings(), entry.key()).await?;
                entry.insert(limits);
            }
        }
        Ok(projects)
    }

    /// With `check_usage`, refuses a limit that the project is already above.
    pub async fn set_quota(
        &self,
        caller: &Caller,
        project_id: &str,
        changes: &Limits,
        check_usage: bool,
    ) -> Result<Written<Limits>> {
        caller.require_admin("change quotas")?;
        self.write(caller, |op| async move {
            op.lock_project(project_id).await?;
            for (&resource, &maximum) in changes {
                if check_usage && exceeds(used(op.db(), project_id, resource).await?, maximum) {
                    let message =
                        format!("The project already has more than {maximum} of {resource}.");
                    return Err(Error::invalid("HTTPBadRequest", message));
                }
                quota::Entity::delete_by_id((project_id.into(), resource)).exec(op.db()).await?;
                op.tx.insert(Quota { project_id: project_id.into(), resource, maximum }).await?;
            }
            limits(op.db(), &op.settings, project_id).await
        })
        .await
    }

    pub async fn reset_quota(&self, caller: &Caller, project_id: &str) -> Result<Written<()>> {
        caller.require_admin("change quotas")?;
        self.write(caller, |op| async move {
            let own = quota::Column::ProjectId.eq(project_id);
            if quota::Entity::delete_many().filter(own).exec(op.db()).await?.rows_affected == 0 {
                let message = format!("Project {project_id} has no quota of its own.");
                return Err(Error::not_found("TenantQuotaNotFound", message));
            }
            Ok(())
        })
        .await
    }
}

impl Operation {
    /// Keeps the project's other creations waiting, so that what was counted stays true.
    pub async fn lock_project(&self, project_id: &str) -> Result<()> {
        Ok(self.tx.lock(project_lock(project_id)).await?)
    }

    /// Returns the project that a new resource belongs to, once its quota has room for it.
    pub(crate) async fn admit(
        &self,
        project_id: Option<&str>,
        resource: QuotaResource,
    ) -> Result<String> {
        let project_id = self.caller.owner_of_new(project_id)?;
        self.require_room(&project_id, resource, 1).await?;
        Ok(project_id)
    }

    pub(crate) async fn require_room(
        &self,
        project_id: &str,
        resource: QuotaResource,
        count: u64,
    ) -> Result<()> {
        if self.room(project_id, resource).await?.is_some_and(|room| room < count) {
            let message = format!("Quota exceeded for resources: ['{resource}'].");
            return Err(Error::over_quota(QuotaService::Network, message));
        }
        Ok(())
    }

    /// How many more the project may have. `None` if there is no limit.
    pub(crate) async fn room(
        &self,
        project_id: &str,
        resource: QuotaResource,
    ) -> Result<Option<u64>> {
        self.lock_project(project_id).await?;
        let own = quota::Entity::find_by_id((project_id.into(), resource)).one(self.db()).await?;
        let limit = match (own, self.settings.quotas.get(&resource)) {
            (Some(own), _) => Some(own.maximum),
            (None, Some(&default @ 0..)) => {
                let caps = Caps::of(self.db(), QuotaService::Network, project_id).await?;
                Some(caps.total(resource.as_str(), default))
            }
            (None, _) => None,
        };
        Ok(match limit.map(u64::try_from) {
            Some(Ok(limit)) => {
                Some(limit.saturating_sub(used(self.db(), project_id, resource).await?))
            }
            _ => None,
        })
    }
}

pub(crate) fn project_lock(project_id: &str) -> String {
    format!("project {project_id}")
}

fn exceeds(count: u64, limit: i64) -> bool {
    u64::try_from(limit).is_ok_and(|limit| count > limit)
}

pub fn check_reading(caller: &Caller, project_id: &str) -> Result<()> {
    caller.require_reader()?;
    if caller.speaks_for(project_id) {
        return Ok(());
    }
    caller.require_admin("see another project's quota")
}

async fn limits(db: &Db, settings: &Settings, project_id: &str) -> Result<Limits> {
    let own = quota::Entity::find().filter(quota::Column::ProjectId.eq(project_id)).all(db).await?;
    let own = own.into_iter().map(|row| (row.resource, row.maximum));
    let caps = Caps::of(db, QuotaService::Network, project_id).await?;
    let rest = settings.quotas.iter().map(|(&it, &default)| (it, caps.total(it.as_str(), default)));
    Ok(rest.chain(own).collect())
}

async fn used(db: &Db, project_id: &str, resource: QuotaResource) -> Result<u64> {
    macro_rules! owned {
        ($table:ident) => {
            $table::Entity::find().filter($table::Column::ProjectId.eq(project_id))
        };
    }
    let count = match resource {
        QuotaResource::Network => owned!(network).count(db),
        QuotaResource::Subnet => owned!(subnet).count(db),
        QuotaResource::SubnetPool => owned!(subnet_pool).count(db),
        QuotaResource::Port => owned!(port)
            .filter(port::Column::Role.is_not_in([PortRole::Reservation, PortRole::Leg]))
            .count(db),
        QuotaResource::SecurityGroup => owned!(security_group).count(db),
        QuotaResource::SecurityGroupRule => owned!(rule).count(db),
        QuotaResource::Router => owned!(router).count(db),
        QuotaResource::FloatingIp => owned!(floating_ip).count(db),
        QuotaResource::RbacPolicy => owned!(policy).count(db),
        QuotaResource::Trunk => owned!(trunk).count(db),
    };
    Ok(count.await?)
}
