//! Security groups. A pod has a copy of a group while one of its members is there.

mod membership;
mod protocol;
mod rule;

pub(crate) use membership::{
    admits, join_own, member_changed, refresh_dependants, set_memberships, start_journals,
};
pub use protocol::protocol_number;
pub use rule::{NewRule, SecurityGroupRule, Traffic};
pub(crate) use rule::{refresh_address_groups, rules_of};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use trefoil_store::Db;
use trefoil_store::table::security_group::{Column, Entity};
use trefoil_store::table::{GroupRow, rule as rules};
use trefoil_store::value::{Direction, Ethertype, Extension, GroupId, QuotaResource, ResourceType};

use super::view::SecurityGroup;
use super::{grants, lookup};
use crate::pod::extension;
use crate::resource::assign;
use crate::{Caller, Editable, Error, Managed, Operation, Plugin, Result, ledger};

pub(crate) const DEFAULT: &str = "default";
/// Two that let everything out, and two that let the members in.
const RULES_OF_A_NEW_DEFAULT: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct NewGroup {
    pub project_id: Option<String>,
    pub attributes: GroupChange,
}

#[derive(Clone, Debug, Default)]
pub struct GroupChange {
    pub name: Option<String>,
    pub description: Option<String>,
    pub stateful: Option<bool>,
}

impl Managed for SecurityGroup {
    type New = NewGroup;

    async fn insert(op: &Operation, new: &NewGroup) -> Result<GroupRow> {
        check(op, &new.attributes).await?;
        ensure_default_group(op, &op.caller.owner_of_new(new.project_id.as_deref())?).await?;
        let project_id = op.admit(new.project_id.as_deref(), QuotaResource::SecurityGroup).await?;
        op.require_room(&project_id, QuotaResource::SecurityGroupRule, Ethertype::ALL.len() as u64)
            .await?;
        create(op, project_id, &new.attributes).await
    }

    async fn remove(op: &Operation, row: GroupRow) -> Result<()> {
        require_unused(op.db(), row.id).await?;
        if row.name == DEFAULT && !op.caller.is_admin() {
            let message = "Only an admin may delete a default security group.";
            return Err(Error::conflict("SecurityGroupCannotRemoveDefault", message));
        }
        // Its rules go with it, and so do other groups' rules that name it.
        refresh_dependants(op, row.id).await?;
        refresh_address_groups(op, &rules_of(op.db(), row.id).await?).await?;
        ledger::refresh(&op.tx, ResourceType::SecurityGroup, row.id).await?;
        grants::clear(&op.tx, row.id).await?;
        Ok(op.tx.delete(row).await?)
    }
}

impl Editable for SecurityGroup {
    type Change = GroupChange;

    async fn edit(op: &Operation, mut row: GroupRow, change: &GroupChange) -> Result<GroupRow> {
        check(op, change).await?;
        if row.name == DEFAULT && change.name.is_some() {
            let message = "The default security group cannot be renamed.";
            return Err(Error::conflict("SecurityGroupCannotUpdateDefault", message));
        }
        if change.stateful.is_some_and(|wanted| wanted != row.stateful) {
            require_unused(op.db(), row.id).await?;
        }
        assign(&mut row.stateful, &change.stateful);
        assign(&mut row.name, &change.name);
        assign(&mut row.description, &change.description);
        op.tx.save(row.clone()).await?;
        ledger::refresh(&op.tx, ResourceType::SecurityGroup, row.id).await?;
        Ok(row)
    }
}

impl Plugin {
    /// To be called before groups or rules are listed: a project always seems to have its default.
    pub async fn ensure_default_group(&self, caller: &Caller, project_id: &str) -> Result<()> {
        caller.require_reader()?;
        if caller.speaks_for(project_id) && default_of(self.db(), project_id).await?.is_none() {
            self.write(caller, |op| async move { ensure_default_group(&op, project_id).await })
                .await?;
        }
        Ok(())
    }
}

/// The project's default group, which is made on first need, whatever the quota.
pub async fn ensure_default_group(op: &Operation, project_id: &str) -> Result<GroupId> {
    if let Some(id) = default_of(op.db(), project_id).await? {
        return Ok(id);
    }
    let description = Some("Default security group".into());
    let attributes = GroupChange { name: Some(DEFAULT.into()), description, stateful: None };
    Ok(create(op, project_id.into(), &attributes).await?.id)
}

pub(crate) async fn default_of(db: &Db, project_id: &str) -> Result<Option<GroupId>> {
    let own = Entity::find().filter(Column::DefaultFor.eq(project_id));
    Ok(own.select_only().column(Column::Id).into_tuple().one(db).await?)
}

/// The project's default group at the top, unless it is one that was only made on first sight.
pub(crate) async fn default_in_use(db: &Db, project_id: &str) -> Result<Option<GroupId>> {
    let Some(id) = default_of(db, project_id).await? else { return Ok(None) };
    let rules = rules_of(db, id).await?;
    let is_in_use = !grants::of(db, id).await?.is_empty()
        || rules.len() != RULES_OF_A_NEW_DEFAULT
        || rules.iter().any(|rule| rule.protocol.is_some() || rule.remote_ip_prefix.is_some())
        || is_referred_to(db, id).await?
        || !ledger::all(db, ResourceType::SecurityGroup, id).await?.is_empty();
    Ok(is_in_use.then_some(id))
}

/// Whether a port is in the group, or another group's rule names it.
pub(crate) async fn is_referred_to(db: &Db, id: GroupId) -> Result<bool> {
    let naming = rules::Entity::find().filter(rules::Column::RemoteGroupId.eq(id));
    Ok(lookup::memberships(id).one(db).await?.is_some()
        || naming.filter(rules::Column::SecurityGroupId.ne(id)).one(db).await?.is_some())
}

async fn require_unused(db: &Db, id: GroupId) -> Result<()> {
    if lookup::memberships(id).one(db).await?.is_some() {
        return Err(Error::conflict(
            "SecurityGroupInUse",
            format!("Security group {id} is in use."),
        ));
    }
    Ok(())
}

async fn check(op: &Operation, attributes: &GroupChange) -> Result<()> {
    if attributes.stateful == Some(false) {
        extension::require_of_any(op.db(), Extension::StatelessGroups).await?;
    }
    if attributes.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(DEFAULT)) {
        let message = "Default security group already exists.";
        return Err(Error::conflict("SecurityGroupDefaultAlreadyExists", message));
    }
    Ok(())
}

/// A new group lets everything out. The default group also lets its own members in.
async fn create(op: &Operation, project_id: String, attributes: &GroupChange) -> Result<GroupRow> {
    let name = attributes.name.clone().unwrap_or_default();
    let row = GroupRow {
        id: GroupId::random(),
        default_for: (name == DEFAULT).then(|| project_id.clone()),
        project_id,
        name,
        stateful: attributes.stateful.unwrap_or(true),
        description: attributes.description.clone().unwrap_or_default(),
        revision: 1,
        created_at: op.tx.now(),
        updated_at: op.tx.now(),
    };
    op.tx.insert(row.clone()).await?;

    let mut rules = Vec::new();
    for &ethertype in Ethertype::ALL {
        rules.push(NewRule::any(row.id, Direction::Egress, ethertype));
        if row.default_for.is_some() {
            let any = NewRule::any(row.id, Direction::Ingress, ethertype);
            rules.push(NewRule { remote_group_id: Some(row.id), ..any });
        }
    }
    let rules = rules.into_iter().map(|rule| rule.into_row(row.project_id.clone(), op.tx.now()));
    op.tx.insert_all(rules.collect::<Vec<_>>()).await?;
    Ok(row)
}
