//! A QoS policy's copy, which a pod has while it has the copy of something that uses the policy.
//!
//! A network's policy applies to each of its ports, and so would hold all that passes an L2 gateway
//! to one server's limit. The gateways' ports therefore get a policy without rules. Its top id is
//! the pod's.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::table::qos_policy::{self, QosRule};
use trefoil_store::table::{PodCopy, copy, floating_ip, network, port};
use trefoil_store::value::{NetworkId, Origin, PodId, Presence, QosPolicyId, ResourceType};
use uuid::Uuid;

use crate::ledger::{self, Key};
use crate::{Operation, Result};

const NAME_OF_EXEMPTION: &str = "trefoil-l2gw";

#[derive(Default)]
pub struct WantedQosPolicy {
    pub name: String,
    pub is_default: bool,
    pub rules: Vec<QosRule>,
}

/// The policy for the ports of `pod`'s gateways on a network.
pub async fn gateways_qos_policy(
    db: &Db,
    id: NetworkId,
    pod: PodId,
) -> Result<Option<QosPolicyId>> {
    let network = network::Entity::find_by_id(id).one(db).await?;
    Ok(network.and_then(|it| it.qos_policy_id).map(|_| exemption(pod)))
}

fn exemption(pod: PodId) -> QosPolicyId {
    Uuid::from(pod).into()
}

/// `None` if the copy is to go.
pub async fn wanted_qos_policy(
    db: &Db,
    id: QosPolicyId,
    copy: &PodCopy,
) -> Result<Option<WantedQosPolicy>> {
    let pod = copy.pod_id;
    if id == exemption(pod) {
        let limited = network::Entity::find().filter(network::Column::QosPolicyId.is_not_null());
        let limited = limited.select_only().column(network::Column::Id).into_query();
        let ports = ledger::in_pod(pod, &[ResourceType::GatewayPort]);
        let port = ports.filter(copy::Column::NetworkId.in_subquery(limited)).one(db).await?;
        return Ok(
            port.map(|_| WantedQosPolicy { name: NAME_OF_EXEMPTION.into(), ..Default::default() })
        );
    }
    let Some(row) = qos_policy::Entity::find_by_id(id).one(db).await? else { return Ok(None) };
    macro_rules! is_used_by {
        ($table:ident) => {{
            let users = $table::Entity::find().filter($table::Column::QosPolicyId.eq(id));
            let users = users.select_only().column($table::Column::Id).into_query();
            let in_pod = copy::Entity::find().filter(copy::Column::PodId.eq(pod));
            in_pod.filter(db.is_among(copy::Column::TopId, users)).one(db).await?.is_some()
        }};
    }
    let is_adopted = copy.origin == Origin::Adopted;
    let is_wanted =
        is_adopted || is_used_by!(network) || is_used_by!(port) || is_used_by!(floating_ip);
    // The top gives new networks the default itself. A pod does so only for a project it may get back.
    let is_default = row.is_default && is_adopted;
    Ok(is_wanted.then_some(WantedQosPolicy { name: row.name, is_default, rules: row.rules.0 }))
}

/// The gateways' policy belongs to `service_project`.
pub async fn want_qos_policy(
    op: &Operation,
    id: QosPolicyId,
    pod: PodId,
    service_project: &str,
) -> Result<()> {
    op.tx.lock(id).await?;
    let row = qos_policy::Entity::find_by_id(id).one(op.db()).await?;
    let owner = row.as_ref().map_or(service_project, |row| &row.project_id);
    let copy =
        ledger::ensure(&op.tx, Key::new(ResourceType::QosPolicy, id, pod), owner, None).await?;
    if copy.presence != Presence::Present {
        ledger::enqueue(&op.tx, &copy);
    }
    Ok(())
}

pub async fn qos_policy_removed(op: &Operation, id: QosPolicyId, copy: &PodCopy) -> Result<()> {
    op.tx.lock(id).await?;
    let is_wanted = wanted_qos_policy(op.db(), id, copy).await?.is_some();
    if is_wanted {
        ledger::enqueue(&op.tx, copy);
    }
    super::record_removal(op, copy, is_wanted).await
}
