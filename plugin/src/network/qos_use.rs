//! Giving a network, a port or a floating IP a QoS policy, and what the pods must hear of that.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{NetworkRow, qos_policy};
use trefoil_store::value::{Extension, QosPolicyId, ResourceType};

use super::view::QosPolicy;
use super::{lookup, refresh};
use crate::pod::extension::Need;
use crate::{Operation, Result, ledger};

/// Sets `field` if the caller has sent a value for it. True if that has changed it.
pub(crate) async fn assign(
    op: &Operation,
    field: &mut Option<QosPolicyId>,
    sent: Option<Option<QosPolicyId>>,
) -> Result<bool> {
    let Some(new) = sent.filter(|new| new != field) else { return Ok(false) };
    if let Some(id) = new {
        op.lock::<QosPolicy>(id).await?;
    }
    release(op, std::mem::replace(field, new)).await?;
    Ok(true)
}

/// To be called when a policy loses a user, or the copy of one. Pods may then need it no longer.
pub(crate) async fn release(op: &Operation, policy: Option<QosPolicyId>) -> Result<()> {
    match policy {
        Some(id) => ledger::refresh(&op.tx, ResourceType::QosPolicy, id).await,
        None => Ok(()),
    }
}

/// To be called when a network's policy has changed, which its gateways' ports are exempt from.
pub(crate) async fn network_changed(op: &Operation, network: &NetworkRow) -> Result<()> {
    for pod in lookup::joined_pods(op.db(), network.id).await? {
        ledger::refresh_in(&op.tx, ResourceType::QosPolicy, pod, pod).await?;
    }
    refresh::gateways(&op.tx, network.id, &network.project_id).await
}

/// What a network asks of the pods that have tenants' ports on it.
pub(super) fn need_of(network: &NetworkRow) -> Option<Need> {
    let cause = || format!("network {} has a QoS policy", network.id);
    network.qos_policy_id.map(|_| Need::new(Extension::Qos, cause()))
}

pub(crate) async fn default_of(db: &Db, project_id: &str) -> Result<Option<QosPolicyId>> {
    let own = qos_policy::Entity::find().filter(qos_policy::Column::ProjectId.eq(project_id));
    Ok(own.filter(qos_policy::Column::IsDefault.eq(true)).one(db).await?.map(|row| row.id))
}
