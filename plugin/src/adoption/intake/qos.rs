//! QoS policies, and what uses one.

use sea_orm::EntityTrait;
use trefoil_store::table::{QosPolicyRow, qos_policy};
use trefoil_store::value::{Json, QosPolicyId, SharedObject};
use uuid::Uuid;

use super::{Intake, Taken, follow, locked, sharing};
use crate::adoption::estate::{Part, QosPolicy};
use crate::network::{qos_use, view};
use crate::{Result, ledger};

impl Taken for QosPolicy {
    async fn insert(&self, intake: &Intake<'_>) -> Result<Self> {
        let standard = &self.standard;
        let row = QosPolicyRow {
            id: standard.id.into(),
            project_id: standard.project_id.clone(),
            name: standard.name.clone(),
            is_default: false,
            rules: Json(self.rules.iter().copied().collect()),
            description: standard.description.clone(),
            revision: standard.revision_number,
            created_at: standard.created_at.into(),
            updated_at: standard.updated_at.into(),
        };
        let is_default = self.is_default && can_be_default(intake, &row).await?;
        intake.op.tx.insert(QosPolicyRow { is_default, ..row }).await?;
        Ok(Self { policies: Vec::new(), ..self.clone() })
    }

    async fn merge(&self, old: &Self, intake: &Intake<'_>) -> Result<()> {
        let op = intake.op;
        let Some(before) = locked::<view::QosPolicy>(op, self.id().into()).await? else {
            return Ok(());
        };
        let mut row = before.clone();
        follow(&mut row.name, &old.standard.name, &self.standard.name);
        if can_be_default(intake, &row).await? {
            follow(&mut row.is_default, &old.is_default, &self.is_default);
        }
        // A rule that was made at the top has another id in the pod, so rules go by their effect.
        for gone in old.rules.difference(&self.rules) {
            row.rules.0.retain(|own| own.effect != gone.effect);
        }
        for new in self.rules.difference(&old.rules) {
            if !row.rules.iter().any(|own| own.effect.conflicts_with(&new.effect)) {
                row.rules.0.push(*new);
            }
        }
        intake.label(&mut row.description, &old.standard, &self.standard).await?;
        let object = (SharedObject::QosPolicy, self.id());
        let is_reshared = sharing::merge(op, object, &old.policies, &self.policies).await?;
        if intake.save(&mut row, &before).await? || is_reshared {
            ledger::refresh(&op.tx, Self::KIND, row.id).await?;
        }
        Ok(())
    }
}

async fn can_be_default(intake: &Intake<'_>, row: &QosPolicyRow) -> Result<bool> {
    Ok(qos_use::default_of(intake.op.db(), &row.project_id).await?.is_none_or(|id| id == row.id))
}

/// Follows a resource from the pod's `old` policy to its `new` one. True if `own` has changed.
pub(super) async fn follow_policy(
    intake: &Intake<'_>,
    own: &mut Option<QosPolicyId>,
    old: Option<Uuid>,
    new: Option<Uuid>,
) -> Result<bool> {
    let op = intake.op;
    let old = match old {
        // What nothing refers to any longer, the review has not looked up.
        Some(id) => {
            let copy = ledger::by_bottom_ids(op.db(), intake.pod(), &[id.to_string()]).await?.pop();
            Some(copy.and_then(|it| it.top_id.parse().ok()).unwrap_or(id.into()))
        }
        None => None,
    };
    let new = new.map(|id| intake.top(id));
    let is_deleted =
        async |id| qos_policy::Entity::find_by_id(id).one(op.db()).await.map(|it| it.is_none());
    match new {
        _ if *own != old => Ok(false),
        Some(id) if is_deleted(id).await? => Ok(false),
        _ => qos_use::assign(op, own, Some(new)).await,
    }
}
