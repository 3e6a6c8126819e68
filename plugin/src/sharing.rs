//! RBAC policies. A network's `shared` and `router:external` are policies for every project.

use std::collections::{BTreeSet, HashSet};

use sea_orm::sea_query::SelectStatement;
use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::table::policy::{Column, Entity};
use trefoil_store::table::{NetworkRow, Policy, port, subnet};
use trefoil_store::value::{
    Grant, NetworkId, PolicyId, PortRole, QuotaResource, ResourceType, SharedObject, Text,
};
use trefoil_store::{Db, Tx};
use uuid::Uuid;

use crate::listing::grouped;
use crate::network::{Network, refuse_if_adopted, set_external};
use crate::{Caller, Editable, Error, Managed, Operation, Record, Resource, Result, copy, router};

/// The target that stands for every project.
pub const EVERYONE: &str = "*";

#[derive(Clone, Debug)]
pub struct RbacPolicy {
    pub row: Policy,
}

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

impl Resource for RbacPolicy {
    type Id = PolicyId;
    type Entity = Entity;

    const NAME: &str = "RBAC policy";
    const NOT_FOUND: &str = "RbacPolicyNotFound";
    const HAS_TAGS: bool = false;
    const COLUMNS: &[&str] = &["object_type", "object_id", "action", "target_tenant"];

    fn visible_to(_: &Db, caller: &Caller) -> Condition {
        caller.owns(Column::ProjectId)
    }

    async fn load(_: &Db, _: &Caller, rows: Vec<Policy>) -> Result<Vec<Self>> {
        Ok(rows.into_iter().map(|row| Self { row }).collect())
    }

    fn guard(row: &Policy) -> Uuid {
        *row.object_id
    }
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
            refuse_if_adopted(&network, "sharing")?;
        }
        let policy = Policy { project_id, ..policy(&network, new.action, &new.target_tenant) };
        check_unique(op.db(), &policy).await?;
        op.tx.insert(policy.clone()).await?;
        settle(op, network).await?;
        Ok(policy)
    }

    async fn remove(op: &Operation, row: Policy) -> Result<()> {
        let network = op.network((*row.object_id).into()).await?;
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
        let network = op.network((*old.object_id).into()).await?;
        check_unused(op.db(), &network, &old, "RbacPolicyInUse").await?;
        settle(op, network).await?;
        Ok(policy)
    }
}

/// Gives `action` to every project, or takes it back.
pub(crate) async fn set_public(
    op: &Operation,
    network: &NetworkRow,
    action: Grant,
    wanted: bool,
) -> Result<()> {
    let mut policies =
        of_network(network.id).filter(Column::Action.eq(action)).all(op.db()).await?;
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

/// Whether the caller may put ports on the network.
pub(crate) async fn may_use(db: &Db, caller: &Caller, network: &NetworkRow) -> Result<bool> {
    Ok(caller.speaks_for(&network.project_id)
        || !shared_with(db, &caller.project_id, &[network.id]).await?.is_empty())
}

/// The ids of the networks on which a project has any of `actions`.
pub(crate) fn granted(project_id: &str, actions: &[Grant]) -> SelectStatement {
    for_project(project_id, actions).select_only().column(Column::ObjectId).into_query()
}

/// Those of `networks` that are shared with a project.
pub(crate) async fn shared_with(
    db: &Db,
    project_id: &str,
    networks: &[NetworkId],
) -> Result<HashSet<NetworkId>> {
    let ids: Vec<_> = networks.iter().map(|&id| Text(id.into())).collect();
    let policies = for_project(project_id, &[Grant::Shared]);
    let mut found = grouped(db, policies, Column::ObjectId, &ids, |row| row.object_id).await?;
    Ok(ids.into_iter().filter(|&id| found.take(id).len() > 0).map(|id| id.0.into()).collect())
}

/// Each action on the network, with its target.
pub(crate) async fn grants(db: &Db, network: NetworkId) -> Result<BTreeSet<(Grant, String)>> {
    let policies = of_network(network).all(db).await?;
    Ok(policies.into_iter().map(|policy| (policy.action, policy.target_tenant)).collect())
}

pub(crate) async fn clear(tx: &Tx, network: NetworkId) -> Result<()> {
    Entity::delete_many().filter(Column::ObjectId.eq(network)).exec(tx.db()).await?;
    Ok(())
}

fn for_project(project_id: &str, actions: &[Grant]) -> Select<Entity> {
    Entity::find()
        .filter(Column::TargetTenant.is_in([project_id, EVERYONE]))
        .filter(Column::Action.is_in(actions.iter().copied()))
}

fn of_network(network: NetworkId) -> Select<Entity> {
    Entity::find().filter(Column::ObjectId.eq(network))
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
    let grants = grants(db, (*policy.object_id).into()).await?;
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
    let grants = grants(db, network.id).await?.into_iter();
    let grants = grants.filter(|(action, _)| *action == revoked.action);
    let allowed: Vec<_> = grants.map(|(_, target)| target).collect();
    if allowed.iter().any(|target| target == EVERYONE) {
        return Ok(());
    }
    let users = match revoked.action {
        Grant::Shared => projects_on(db, network.id).await?,
        Grant::External => router::projects_routing_to(db, network.id).await?,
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
    let grants = grants(op.db(), network.id).await?;
    set_external(&mut network, grants.iter().any(|(action, _)| *action == Grant::External))?;
    network.touch(op.tx.now());
    copy::refresh(&op.tx, ResourceType::Network, network.id).await?;
    Ok(op.tx.save(network).await?)
}
