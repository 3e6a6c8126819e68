//! QoS policies and their rules, which only admins change.

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter};
use trefoil_store::table::qos_policy::{Column, Entity, QosEffect, QosRule};
use trefoil_store::table::{QosPolicyRow, floating_ip, network, port};
use trefoil_store::value::{Extension, Grant, Json, QosPolicyId, ResourceType, SharedObject};
use uuid::Uuid;

use super::rbac::Object;
use super::view::QosPolicy;
use super::{grants, qos_use};
use crate::pod::extension;
use crate::resource::assign;
use crate::{Editable, Error, Managed, Operation, Result, ledger, limits};

/// Of one project.
const MAX_POLICIES: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct NewQosPolicy {
    pub project_id: Option<String>,
    pub attributes: QosPolicyChange,
}

#[derive(Clone, Debug, Default)]
pub struct QosPolicyChange {
    pub name: Option<String>,
    pub description: Option<String>,
    pub shared: Option<bool>,
    pub is_default: Option<bool>,
    pub rule: Option<RuleChange>,
}

#[derive(Clone, Copy, Debug)]
pub enum RuleChange {
    Add(QosRule),
    Replace(Uuid, QosEffect),
    Remove(Uuid),
}

impl Managed for QosPolicy {
    type New = NewQosPolicy;

    async fn insert(op: &Operation, new: &NewQosPolicy) -> Result<QosPolicyRow> {
        op.caller.require_admin("create a QoS policy")?;
        extension::require_of_any(op.db(), Extension::Qos).await?;
        let project_id = op.caller.owner_of_new(new.project_id.as_deref())?;
        op.lock_project(&project_id).await?;
        let count = Entity::find().filter(Column::ProjectId.eq(&project_id)).count(op.db()).await?;
        limits::check_count("QoS policies in a project", count as usize + 1, MAX_POLICIES, 0)?;
        let mut row = QosPolicyRow {
            id: QosPolicyId::random(),
            project_id,
            name: String::new(),
            is_default: false,
            rules: Json::default(),
            description: String::new(),
            revision: 0,
            created_at: op.tx.now(),
            updated_at: op.tx.now(),
        };
        apply(op, &mut row, &new.attributes).await?;
        op.tx.insert(row.clone()).await?;
        Ok(row)
    }

    async fn remove(op: &Operation, row: QosPolicyRow) -> Result<()> {
        macro_rules! refuse_for {
            ($($table:ident),*) => {$(
                let users = $table::Entity::find().filter($table::Column::QosPolicyId.eq(row.id));
                if let Some(user) = users.one(op.db()).await? {
                    let (id, kind) = (row.id, stringify!($table));
                    let message = format!("QoS policy {id} is in use by {kind} {}.", user.id);
                    return Err(Error::conflict("QosPolicyInUse", message));
                }
            )*};
        }
        refuse_for!(network, port, floating_ip);
        ledger::refresh(&op.tx, ResourceType::QosPolicy, row.id).await?;
        grants::clear(&op.tx, row.id).await?;
        Ok(op.tx.delete(row).await?)
    }

    async fn check_removal(op: &Operation, _: &QosPolicyRow) -> Result<()> {
        op.caller.require_admin("delete a QoS policy")
    }
}

impl Editable for QosPolicy {
    type Change = QosPolicyChange;

    async fn edit(
        op: &Operation,
        mut row: QosPolicyRow,
        change: &QosPolicyChange,
    ) -> Result<QosPolicyRow> {
        op.caller.require_admin("change a QoS policy")?;
        apply(op, &mut row, change).await?;
        op.tx.save(row.clone()).await?;
        ledger::refresh(&op.tx, ResourceType::QosPolicy, row.id).await?;
        Ok(row)
    }
}

pub fn missing_rule(policy: QosPolicyId, id: impl std::fmt::Display) -> Error {
    Error::not_found("QosRuleNotFound", format!("QoS policy {policy} has no rule {id}."))
}

async fn apply(op: &Operation, row: &mut QosPolicyRow, change: &QosPolicyChange) -> Result<()> {
    assign(&mut row.name, &change.name);
    assign(&mut row.description, &change.description);
    if change.is_default == Some(true) && !row.is_default {
        op.lock_project(&row.project_id).await?;
        if let Some(other) = qos_use::default_of(op.db(), &row.project_id).await? {
            let message = format!("QoS policy {other} is the project's default already.");
            return Err(Error::conflict("QoSPolicyDefaultAlreadyExists", message));
        }
    }
    assign(&mut row.is_default, &change.is_default);
    if let Some(shared) = change.shared {
        let (id, owner) = (row.id.into(), row.project_id.clone());
        let object = Object { kind: SharedObject::QosPolicy, id, owner };
        object.set_public(op, Grant::Shared, shared).await?;
    }
    change.rule.map_or(Ok(()), |change| change_rule(row, change))
}

fn change_rule(row: &mut QosPolicyRow, change: RuleChange) -> Result<()> {
    let (policy, rules) = (row.id, &mut row.rules.0);
    if let RuleChange::Replace(id, _) | RuleChange::Remove(id) = change {
        let at = rules.iter().position(|it| it.id == id).ok_or_else(|| missing_rule(policy, id))?;
        rules.remove(at);
    }
    let new = match change {
        RuleChange::Add(rule) => rule,
        RuleChange::Replace(id, effect) => QosRule { id, effect },
        RuleChange::Remove(_) => return Ok(()),
    };
    if let Some(rival) = rules.iter().find(|it| it.effect.conflicts_with(&new.effect)) {
        let message = format!("The rule conflicts with rule {} of QoS policy {policy}.", rival.id);
        return Err(Error::conflict("QoSRulesConflict", message));
    }
    rules.push(new);
    rules.sort();
    Ok(())
}
