//! Security groups with their rules, and address groups.

use std::collections::BTreeSet;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::{AddressGroupRow, GroupRow, Rule as RuleRow, security_group};
use trefoil_store::value::{GroupId, Json, SharedObject, Text};

use super::{Intake, Taken, beyond, follow, follow_set, locked, sharing};
use crate::adoption::estate::{AddressGroup, Group, Part, Rule};
use crate::network::security_group::{
    DEFAULT, Traffic, default_in_use, default_of, rules_of, start_journals,
};
use crate::network::{address_group, lookup, view};
use crate::{Operation, Record, Result, ledger};

impl Taken for Group {
    async fn insert(&self, intake: &Intake<'_>) -> Result<Self> {
        let standard = &self.standard;
        let row = GroupRow {
            id: standard.id.into(),
            project_id: intake.owner(standard),
            name: standard.name.clone(),
            default_for: None,
            stateful: !self.is_stateless,
            description: standard.description.clone(),
            revision: standard.revision_number,
            created_at: standard.created_at.into(),
            updated_at: standard.updated_at.into(),
        };
        intake.op.tx.insert(row).await?;
        if standard.name == DEFAULT && !intake.is_hidden {
            choose_default(intake.op, &standard.project_id).await?;
        }
        Ok(Self { rules: Vec::new(), policies: Vec::new(), ..self.clone() })
    }

    async fn merge(&self, old: &Self, intake: &Intake<'_>) -> Result<()> {
        let op = intake.op;
        let Some(before) = locked::<view::SecurityGroup>(op, self.id().into()).await? else {
            return Ok(());
        };
        let mut row = before.clone();
        follow(&mut row.name, &old.standard.name, &self.standard.name);
        intake.label(&mut row.description, &old.standard, &self.standard).await?;

        if lookup::memberships(row.id).one(op.db()).await?.is_none() {
            follow(&mut row.stateful, &!old.is_stateless, &!self.is_stateless);
        }
        let object = (SharedObject::SecurityGroup, self.id());
        let is_reshared = sharing::merge(op, object, &old.policies, &self.policies).await?;

        // A rule that was made at the top has another id in the pod, so rules go by their meaning.
        let (own, id) = (rules_of(op.db(), row.id).await?, |it: &Rule| it.standard.id);
        let rows =
            |rules: Vec<&Rule>| Vec::from_iter(rules.iter().map(|it| it.row(intake, row.id)));
        let left = BTreeSet::from_iter(rows(self.rules.iter().collect()).iter().map(meaning));
        let gone = rows(beyond(&old.rules, &self.rules, id));
        let gone = Vec::from_iter(own.iter().filter(|own| {
            gone.iter().any(|it| {
                it.id == own.id || meaning(it) == meaning(own) && !left.contains(&meaning(own))
            })
        }));
        for &rule in &gone {
            op.tx.delete(rule.clone()).await?;
        }
        let new = rows(beyond(&self.rules, &old.rules, id));
        op.tx.insert_all(new.clone()).await?;

        let has_other_rules = !(intake.is_hidden || gone.is_empty() && new.is_empty());
        if has_other_rules {
            row.touch(op.tx.now());
            start_journals(op, &new).await?;
        }
        // That includes a kind which the top cannot follow, and so puts back.
        if intake.save(&mut row, &before).await? || is_reshared || row.stateful == self.is_stateless
        {
            ledger::refresh(&op.tx, Self::KIND, row.id).await?;
        }
        Ok(())
    }
}

fn meaning(rule: &RuleRow) -> impl Ord + use<> {
    let prefix = rule.remote_ip_prefix.filter(|it| it.prefix_len() > 0).map(|it| it.trunc());
    (Traffic::of(rule), prefix, rule.remote_group_id, rule.remote_address_group_id)
}

impl Rule {
    fn row(&self, intake: &Intake, security_group_id: GroupId) -> RuleRow {
        let standard = &self.standard;
        RuleRow {
            id: standard.id.into(),
            project_id: standard.project_id.clone(),
            security_group_id,
            direction: self.direction,
            ethertype: self.ethertype,
            protocol: self.protocol.clone(),
            port_range_min: self.port_range_min,
            port_range_max: self.port_range_max,
            remote_ip_prefix: self.remote_ip_prefix.map(Text),
            remote_group_id: self.remote_group_id.map(|id| intake.top(id)),
            remote_address_group_id: self.remote_address_group_id.map(|id| intake.top(id)),
            description: standard.description.clone(),
            revision: standard.revision_number,
            created_at: standard.created_at.into(),
            updated_at: standard.updated_at.into(),
        }
    }
}

/// Makes a pod's `default` group the project's default, unless it has one in use.
pub(in crate::adoption) async fn choose_default(op: &Operation, project_id: &str) -> Result<()> {
    let adopted = security_group::Entity::find()
        .filter(security_group::Column::ProjectId.eq(project_id))
        .filter(security_group::Column::Name.eq(DEFAULT))
        .filter(security_group::Column::DefaultFor.is_null());
    let Some(adopted) = adopted.one(op.db()).await? else { return Ok(()) };
    if let Some(id) = default_of(op.db(), project_id).await? {
        op.tx.lock(id).await?;
        if default_in_use(op.db(), project_id).await?.is_some() {
            return Ok(());
        }
        super::remove::<view::SecurityGroup>(op, id).await?;
    }
    let chosen = GroupRow { default_for: Some(project_id.into()), ..adopted };
    Ok(op.tx.save_column(chosen, security_group::Column::DefaultFor).await?)
}

impl Taken for AddressGroup {
    async fn insert(&self, intake: &Intake<'_>) -> Result<Self> {
        let standard = &self.standard;
        let row = AddressGroupRow {
            id: standard.id.into(),
            project_id: standard.project_id.clone(),
            name: standard.name.clone(),
            addresses: Json(self.addresses.clone()),
            description: standard.description.clone(),
            revision: standard.revision_number,
            created_at: standard.created_at.into(),
            updated_at: standard.updated_at.into(),
        };
        intake.op.tx.insert(row).await?;
        Ok(Self { policies: Vec::new(), ..self.clone() })
    }

    async fn merge(&self, old: &Self, intake: &Intake<'_>) -> Result<()> {
        let op = intake.op;
        let Some(before) = locked::<address_group::AddressGroup>(op, self.id().into()).await?
        else {
            return Ok(());
        };
        let (mut row, mut addresses) = (before.clone(), Vec::from_iter(before.addresses.0.clone()));
        follow(&mut row.name, &old.standard.name, &self.standard.name);
        follow_set(&mut addresses, &old.addresses, &self.addresses);
        row.addresses.0 = addresses.into_iter().collect();
        intake.label(&mut row.description, &old.standard, &self.standard).await?;
        let object = (SharedObject::AddressGroup, self.id());
        let is_reshared = sharing::merge(op, object, &old.policies, &self.policies).await?;
        if intake.save(&mut row, &before).await? || is_reshared {
            ledger::refresh(&op.tx, Self::KIND, row.id).await?;
            for copy in address_group::dependants(op.db(), row.id).all(op.db()).await? {
                ledger::enqueue(&op.tx, &copy);
            }
        }
        Ok(())
    }
}
