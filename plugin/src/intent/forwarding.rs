//! The placeholder that port forwardings lead to, where their port is in another pod than their
//! floating IP. A pod has room for only one port with an address, so all that lead there share it.

use std::net::IpAddr;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::table::{Pod, PodCopy, floating_ip, job, port_forwarding};
use trefoil_store::value::{
    Extension, JobKind, NetworkId, PodId, ResourceType, SubnetId, TargetId,
};

use super::floating_ip::{Target, target};
use crate::ledger::{self, Key};
use crate::{Operation, Result};

pub struct WantedTarget {
    pub network: NetworkId,
    pub subnet: SubnetId,
    pub address: IpAddr,
}

/// `None` if the placeholder is to go.
pub async fn wanted_forwarding_target(
    db: &Db,
    id: TargetId,
    copy: &PodCopy,
) -> Result<Option<WantedTarget>> {
    let Some(first) = leading_to(id).one(db).await? else { return Ok(None) };
    for row in forwarders(db, id).await? {
        if Key::new(ResourceType::FloatingIp, row.id, copy.pod_id).find(db).await?.is_some()
            && let Some(Target::Placeholder { network, subnet }) =
                target(db, row.router_id, (first.port_id, *first.address), copy.pod_id).await?
            && copy.network_id == Some(network)
        {
            return Ok(Some(WantedTarget { network, subnet, address: *first.address }));
        }
    }
    Ok(None)
}

/// To be called when the placeholder has been made anew, or has gone.
pub async fn wake_forwarders(op: &Operation, id: TargetId, pod: PodId) -> Result<()> {
    for row in forwarders(op.db(), id).await? {
        ledger::refresh_in(&op.tx, ResourceType::FloatingIp, row.id, pod).await?;
    }
    Ok(())
}

/// A floating IP that needs it again enters it anew.
pub async fn forwarding_target_removed(op: &Operation, id: TargetId, copy: &PodCopy) -> Result<()> {
    super::record_removal(op, copy, false).await?;
    wake_forwarders(op, id, copy.pod_id).await
}

/// Whether the pod may have forwardings to a port's copy that is to go. Whatever has ended them at
/// the top has also asked for the job of their floating IP.
pub async fn may_forward_to(db: &Db, pod: &Pod, port: &PodCopy) -> Result<bool> {
    let unfinished = job::Entity::find()
        .filter(job::Column::PendingSince.is_not_null())
        .filter(job::Column::PodId.eq(pod.id))
        .filter(job::Column::Kind.eq(JobKind::FloatingIp))
        .filter(job::Column::ProjectId.eq(&port.project_id));
    Ok(pod.offers(Extension::PortForwarding) && unfinished.one(db).await?.is_some())
}

async fn forwarders(db: &Db, id: TargetId) -> Result<Vec<floating_ip::Model>> {
    let ids = leading_to(id).select_only().column(port_forwarding::Column::FloatingIpId);
    let named = db.is_among(floating_ip::Column::Id, ids.into_query());
    Ok(floating_ip::Entity::find().filter(named).all(db).await?)
}

fn leading_to(id: TargetId) -> sea_orm::Select<port_forwarding::Entity> {
    port_forwarding::Entity::find().filter(port_forwarding::Column::TargetId.eq(id))
}
