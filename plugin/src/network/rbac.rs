//! RBAC policies. `shared`, and a network's `router:external`, are policies for every project.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::Db;
use trefoil_store::table::policy::Column;
use trefoil_store::table::{
    NetworkRow, Policy, floating_ip, membership, network, port, rule, subnet, subnet_pool,
};
use trefoil_store::value::{
    Grant, PolicyId, PortRole, QuotaResource, ResourceType, SharedObject, Text,
};
use uuid::Uuid;

use super::address_group::AddressGroup;
use super::address_scope::AddressScope;
use super::view::{EVERYONE, Network, QosPolicy, RbacPolicy, SecurityGroup, SubnetPool};
use super::{driver, grants, lookup, scoping};
use crate::resource::find;
use crate::{Caller, Editable, Error, Managed, Operation, Record, Result, ledger};

#[derive(Clone, Debug)]
pub struct NewPolicy {
    pub project_id: Option<String>,
    pub object_type: SharedObject,
    pub object_id: Uuid,
    pub action: Grant,
    pub target_tenant: String,
}

#[derive(Clone, Debug, Default)]
pub struct PolicyChange {
    pub target_tenant: Option<String>,
}

/// What a policy gives access to.
pub(super) struct Object {
    pub(super) kind: SharedObject,
    pub(super) id: Uuid,
    pub(super) owner: String,
}

impl Managed for RbacPolicy {
    type New = NewPolicy;

    async fn insert(op: &Operation, new: &NewPolicy) -> Result<Policy> {
        let &NewPolicy { object_type: kind, object_id: id, action, .. } = new;
        if action == Grant::External && kind != SharedObject::Network {
            let message = format!("A {kind} cannot have the action {action}.");
            return Err(Error::invalid("InvalidActionForType", message));
        }
        check_target(op, &new.target_tenant)?;
        let project_id = op.admit(new.project_id.as_deref(), QuotaResource::RbacPolicy).await?;
        op.tx.lock(id).await?;
        let object = Object::find(op.db(), &op.caller, kind, id).await?;
        if !op.caller.speaks_for(&object.owner) {
            let cause = format!("only the owner of a {kind} or an admin can share it");
            return Err(Error::invalid_input(cause));
        }
        if (kind, action) == (SharedObject::Network, Grant::Shared) {
            driver::refuse_if_adopted(&lookup::network(op.db(), id.into()).await?, "sharing")?;
        }
        let policy = Policy { project_id, ..object.policy(action, &new.target_tenant) };
        check_new(op.db(), &policy).await?;
        op.tx.insert(policy.clone()).await?;
        object.settle(op).await?;
        Ok(policy)
    }

    async fn remove(op: &Operation, row: Policy) -> Result<()> {
        let object = Object::of(op.db(), &row).await?;
        object.revoke(op, row, "RbacPolicyInUse").await?;
        object.settle(op).await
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
        check_new(op.db(), &policy).await?;
        op.tx.save(policy.clone()).await?;
        let object = Object::of(op.db(), &old).await?;
        object.check_unused(op.db(), &old, "RbacPolicyInUse").await?;
        object.settle(op).await?;
        Ok(policy)
    }
}

fn check_target(op: &Operation, target: &str) -> Result<()> {
    if target == EVERYONE { op.caller.require_admin("share with every project") } else { Ok(()) }
}

async fn check_new(db: &Db, policy: &Policy) -> Result<()> {
    if policy.object_type == SharedObject::SubnetPool {
        scoping::check_sharing(db, (*policy.object_id).into(), &policy.target_tenant).await?;
    }
    let grants = grants::of(db, *policy.object_id).await?;
    if grants.contains(&(policy.action, policy.target_tenant.clone())) {
        return Err(Error::conflict("DuplicateRbacPolicy", "Such an RBAC policy exists already."));
    }
    Ok(())
}

impl From<&NetworkRow> for Object {
    fn from(row: &NetworkRow) -> Self {
        Self { kind: SharedObject::Network, id: row.id.into(), owner: row.project_id.clone() }
    }
}

impl Object {
    async fn of(db: &Db, policy: &Policy) -> Result<Self> {
        Self::find(db, &Caller::system(), policy.object_type, *policy.object_id).await
    }

    async fn find(db: &Db, caller: &Caller, kind: SharedObject, id: Uuid) -> Result<Self> {
        use SharedObject as Kind;
        let owner = match kind {
            Kind::Network => find::<Network>(db, caller, id.into()).await?.project_id,
            Kind::SecurityGroup => find::<SecurityGroup>(db, caller, id.into()).await?.project_id,
            Kind::AddressGroup => find::<AddressGroup>(db, caller, id.into()).await?.project_id,
            Kind::QosPolicy => find::<QosPolicy>(db, caller, id.into()).await?.project_id,
            Kind::SubnetPool => find::<SubnetPool>(db, caller, id.into()).await?.project_id,
            Kind::AddressScope => find::<AddressScope>(db, caller, id.into()).await?.project_id,
        };
        Ok(Self { kind, id, owner })
    }

    /// Gives `action` to every project, or takes it back.
    pub(super) async fn set_public(
        &self,
        op: &Operation,
        action: Grant,
        wanted: bool,
    ) -> Result<()> {
        let policies = grants::policies(self.id).filter(Column::Action.eq(action));
        let mut policies = policies.all(op.db()).await?;
        // A network that stops being external does so for all projects at once.
        policies.retain(|policy| policy.target_tenant == EVERYONE || action == Grant::External);
        if wanted && policies.is_empty() {
            op.tx.insert(self.policy(action, EVERYONE)).await?;
        } else if !wanted {
            let code = match (self.kind, action) {
                (_, Grant::External) => "ExternalNetworkInUse",
                (SharedObject::Network, _) => "InvalidSharedSetting",
                _ => "RbacPolicyInUse",
            };
            for policy in policies {
                self.revoke(op, policy, code).await?;
            }
        }
        Ok(())
    }

    fn policy(&self, action: Grant, target: &str) -> Policy {
        Policy {
            id: PolicyId::random(),
            project_id: self.owner.clone(),
            object_type: self.kind,
            object_id: Text(self.id),
            action,
            target_tenant: target.into(),
        }
    }

    async fn revoke(&self, op: &Operation, policy: Policy, code: &'static str) -> Result<()> {
        op.tx.delete(policy.clone()).await?;
        self.check_unused(op.db(), &policy, code).await
    }

    /// Fails if a project depends on `revoked`, which is no longer in the table.
    async fn check_unused(&self, db: &Db, revoked: &Policy, code: &'static str) -> Result<()> {
        let Self { kind, id, owner } = self;
        let grants = grants::of(db, *id).await?.into_iter();
        let grants = grants.filter(|(action, _)| *action == revoked.action);
        let allowed: Vec<_> = grants.map(|(_, target)| target).collect();
        if allowed.iter().any(|target| target == EVERYONE) {
            return Ok(());
        }
        let users = match revoked.action {
            Grant::Shared => self.users(db).await?,
            Grant::External => lookup::projects_routing_to(db, (*id).into()).await?,
        };
        if revoked.action == Grant::External && allowed.is_empty() && !users.is_empty() {
            return Err(Error::conflict(code, format!("Routers have gateways on network {id}.")));
        }
        let depends = |user: &String| {
            [user, EVERYONE].contains(&revoked.target_tenant.as_str())
                && user != owner
                && !allowed.contains(user)
        };
        if users.iter().any(depends) {
            let message = format!("The {kind} {id} stays shared while another project uses it.");
            return Err(Error::conflict(code, message));
        }
        Ok(())
    }

    /// The projects that have something on it, in it or under it.
    async fn users(&self, db: &Db) -> Result<Vec<String>> {
        macro_rules! naming {
            ($table:ident . $column:ident) => {
                $table::Entity::find().filter($table::Column::$column.eq(Text(self.id)))
            };
        }
        let lists = match self.kind {
            SharedObject::Network => {
                let ports =
                    naming!(port.NetworkId).filter(port::Column::Role.ne(PortRole::External));
                vec![projects(db, ports).await?, projects(db, naming!(subnet.NetworkId)).await?]
            }
            SharedObject::SecurityGroup => {
                let members = naming!(membership.SecurityGroupId).select_only();
                let members = members.column(membership::Column::PortId).into_query();
                let ports = port::Entity::find().filter(port::Column::Id.in_subquery(members));
                vec![projects(db, ports).await?, projects(db, naming!(rule.RemoteGroupId)).await?]
            }
            SharedObject::AddressGroup => {
                vec![projects(db, naming!(rule.RemoteAddressGroupId)).await?]
            }
            SharedObject::QosPolicy => vec![
                projects(db, naming!(network.QosPolicyId)).await?,
                projects(db, naming!(port.QosPolicyId)).await?,
                projects(db, naming!(floating_ip.QosPolicyId)).await?,
            ],
            SharedObject::SubnetPool => vec![projects(db, naming!(subnet.SubnetpoolId)).await?],
            SharedObject::AddressScope => {
                vec![projects(db, naming!(subnet_pool.AddressScopeId)).await?]
            }
        };
        Ok(lists.concat())
    }

    /// Brings it and its copies into line with its policies.
    async fn settle(&self, op: &Operation) -> Result<()> {
        let kind = match self.kind {
            SharedObject::Network => {
                let mut row = lookup::network(op.db(), self.id.into()).await?;
                let grants = grants::of(op.db(), self.id).await?;
                set_external(&mut row, grants.iter().any(|(it, _)| *it == Grant::External))?;
                row.touch(op.tx.now());
                op.tx.save(row).await?;
                ResourceType::Network
            }
            SharedObject::SecurityGroup => ResourceType::SecurityGroup,
            SharedObject::AddressGroup => ResourceType::AddressGroup,
            SharedObject::QosPolicy => ResourceType::QosPolicy,
            // These stay at the top.
            SharedObject::SubnetPool | SharedObject::AddressScope => return Ok(()),
        };
        ledger::refresh(&op.tx, kind, self.id).await
    }
}

async fn projects<E: EntityTrait>(db: &Db, rows: Select<E>) -> Result<Vec<String>> {
    let owner = sea_orm::sea_query::Expr::col("project_id");
    Ok(rows.select_only().expr(owner).distinct().into_tuple().all(db).await?)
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
