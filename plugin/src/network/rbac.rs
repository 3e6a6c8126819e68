//! RBAC policies. A network's `shared` and `router:external` are policies for every project.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use trefoil_store::table::policy::{Column, Entity};
use trefoil_store::table::{NetworkRow, Policy, port, subnet};
use trefoil_store::value::{
    Grant, NetworkId, PolicyId, PortRole, QuotaResource, ResourceType, SharedObject, Text,
};
use trefoil_store::{Db, Tx};

use super::view::{EVERYONE, Network, RbacPolicy};
use super::{driver, lookup};
use crate::{Editable, Error, Managed, Operation, Record, Result, ledger};

#[derive(Clone, Debug)]
pub struct NewPolicy {
    pub project_id: Option<String>,
    pub network_id: NetworkId,
    pub action: Grant,
    pub target_tenant: String,
}

#[derive(Clone, Debug, Default)]
pub struct PolicyChange {
    pub target_tenant: Option<String>,
}

impl Managed for RbacPolicy {
    type New = NewPolicy;

    async fn insert(op: &Operation, new: &NewPolicy) -> Result<Policy> {
        check_target(op, &new.target_tenant)?;
        let project_id = op.admit(new.project_id.as_deref(), QuotaResource::RbacPolicy).await?;
        let network = op.lock::<Network>(new.network_id).await?;
        if !op.caller.speaks_for(&network.project_id) {
            return Err(Error::invalid_input("only a network's owner or an admin can share it"));
        }
        if new.action == Grant::Shared {
            driver::refuse_if_adopted(&network, "sharing")?;
        }
        let policy = Policy { project_id, ..policy(&network, new.action, &new.target_tenant) };
        check_unique(op.db(), &policy).await?;
        op.tx.insert(policy.clone()).await?;
        settle(op, network).await?;
        Ok(policy)
    }

    async fn remove(op: &Operation, row: Policy) -> Result<()> {
        let network = lookup::network(op.db(), (*row.object_id).into()).await?;
        revoke(op, &network, row, "RbacPolicyInUse").await?;
        settle(op, network).await
    }
}

impl Editable for RbacPolicy {
    type Change = PolicyChange;

    async fn edit(op: &Operation, old: Policy, change: &PolicyChange) -> Result<Policy> {
        let Some(target) = change.target_tenant.as_ref().filter(|&new| *new != old.target_tenant)
        else {
            return Ok(old);
        };
        check_target(op, target)?;
        let policy = Policy { target_tenant: target.clone(), ..old.clone() };
        check_unique(op.db(), &policy).await?;
        op.tx.save(policy.clone()).await?;
        let network = lookup::network(op.db(), (*old.object_id).into()).await?;
        check_unused(op.db(), &network, &old, "RbacPolicyInUse").await?;
        settle(op, network).await?;
        Ok(policy)
    }
}

/// Gives `action` to every project, or takes it back.
pub(super) async fn set_public(
    op: &Operation,
    network: &NetworkRow,
    action: Grant,
    wanted: bool,
) -> Result<()> {
    let mut policies =
        lookup::policies_of(network.id).filter(Column::Action.eq(action)).all(op.db()).await?;
    // A network that stops being external does so for all projects at once.
    policies.retain(|policy| policy.target_tenant == EVERYONE || action == Grant::External);
    if wanted && policies.is_empty() {
        op.tx.insert(policy(network, action, EVERYONE)).await?;
    } else if !wanted {
        let code = match action {
            Grant::Shared => "InvalidSharedSetting",
            Grant::External => "ExternalNetworkInUse",
        };
        for policy in policies {
            revoke(op, network, policy, code).await?;
        }
    }
    Ok(())
}

pub(super) async fn clear(tx: &Tx, network: NetworkId) -> Result<()> {
    Entity::delete_many().filter(Column::ObjectId.eq(network)).exec(tx.db()).await?;
    Ok(())
}

fn policy(network: &NetworkRow, action: Grant, target: &str) -> Policy {
    Policy {
        id: PolicyId::random(),
        project_id: network.project_id.clone(),
        object_type: SharedObject::Network,
        object_id: Text(network.id.into()),
        action,
        target_tenant: target.into(),
    }
}

fn check_target(op: &Operation, target: &str) -> Result<()> {
    if target == EVERYONE { op.caller.require_admin("share with every project") } else { Ok(()) }
}

async fn check_unique(db: &Db, policy: &Policy) -> Result<()> {
    let grants = lookup::grants(db, (*policy.object_id).into()).await?;
    if grants.contains(&(policy.action, policy.target_tenant.clone())) {
        return Err(Error::conflict("DuplicateRbacPolicy", "Such an RBAC policy exists already."));
    }
    Ok(())
}

async fn revoke(
    op: &Operation,
    network: &NetworkRow,
    policy: Policy,
    code: &'static str,
) -> Result<()> {
    op.tx.delete(policy.clone()).await?;
    check_unused(op.db(), network, &policy, code).await
}

/// Fails if a project depends on `revoked`, which is no longer in the table.
async fn check_unused(
    db: &Db,
    network: &NetworkRow,
    revoked: &Policy,
    code: &'static str,
) -> Result<()> {
    let grants = lookup::grants(db, network.id).await?.into_iter();
    let grants = grants.filter(|(action, _)| *action == revoked.action);
    let allowed: Vec<_> = grants.map(|(_, target)| target).collect();
    if allowed.iter().any(|target| target == EVERYONE) {
        return Ok(());
    }
    let users = match revoked.action {
        Grant::Shared => projects_on(db, network.id).await?,
        Grant::External => lookup::projects_routing_to(db, network.id).await?,
    };
    if revoked.action == Grant::External && allowed.is_empty() && !users.is_empty() {
        return Err(Error::conflict(
            code,
            format!("Routers have gateways on network {}.", network.id),
        ));
    }
    let depends = |user: &String| {
        [user, EVERYONE].contains(&revoked.target_tenant.as_str())
            && *user != network.project_id
            && !allowed.contains(user)
    };
    if users.iter().any(depends) {
        let message = format!("Network {} stays shared while another project uses it.", network.id);
        return Err(Error::conflict(code, message));
    }
    Ok(())
}

async fn projects_on(db: &Db, network: NetworkId) -> Result<Vec<String>> {
    let ports = port::Entity::find()
        .filter(port::Column::NetworkId.eq(network))
        .filter(port::Column::Role.ne(PortRole::External));
    let ports = ports.select_only().column(port::Column::ProjectId).distinct();
    let subnets = subnet::Entity::find().filter(subnet::Column::NetworkId.eq(network));
    let subnets = subnets.select_only().column(subnet::Column::ProjectId).distinct();
    let mut projects: Vec<String> = ports.into_tuple().all(db).await?;
    projects.extend(subnets.into_tuple::<String>().all(db).await?);
    Ok(projects)
}

/// Brings a network and its copies into line with its policies.
async fn settle(op: &Operation, mut network: NetworkRow) -> Result<()> {
    let grants = lookup::grants(op.db(), network.id).await?;
    set_external(&mut network, grants.iter().any(|(action, _)| *action == Grant::External))?;
    network.touch(op.tx.now());
    ledger::refresh(&op.tx, ResourceType::Network, network.id).await?;
    Ok(op.tx.save(network).await?)
}

/// Follows `router:external`, or the RBAC policies that stand for it.
pub(super) fn set_external(row: &mut NetworkRow, external: bool) -> Result<()> {
    if external && !row.external {
        driver::refuse_if_routed(row, "be external")?;
    }
    row.external = external;
    row.is_default &= external;
    Ok(())
}
