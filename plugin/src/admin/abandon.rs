//! Giving up on a copy in a pod that will never answer again.
//!
//! Each function records what the copy's job would, had it removed the copy, and returns false if
//! the pod still needs the copy.

use sea_orm::EntityTrait;
use trefoil_store::table::{PodCopy, copy, gateway, port, subnet};
use trefoil_store::value::{FloatingIpId, GroupId, NetworkId, PortId, ResourceType, SubnetId};
use uuid::Uuid;

use crate::intent::{self, GroupIntent, NetworkIntent, Target, gateway_of};
use crate::network::lookup;
use crate::{Error, Operation, Result};

pub(super) async fn copy(op: &Operation, copy: &PodCopy, service_project: &str) -> Result<()> {
    let PodCopy { pod_id, resource_type, top_id, .. } = copy;
    let needed = || {
        let message = format!("Pod {pod_id} still needs its copy of {resource_type} {top_id}.");
        Error::conflict("RoutingInUse", message)
    };
    let id: Uuid = top_id.parse().map_err(|_| needed())?;
    let is_abandoned = match resource_type {
        ResourceType::Network => network(op, copy, id.into()).await?,
        ResourceType::Subnet => subnet(op, copy, id.into()).await?,
        ResourceType::Port => port(op, copy, id.into()).await?,
        ResourceType::SecurityGroup => group(op, copy, id.into()).await?,
        ResourceType::GatewayPort | ResourceType::SwitchBinding => gateway_part(op, copy).await?,
        ResourceType::AddressGroup => {
            let is_needed =
                intent::wanted_address_group(op.db(), id.into(), *pod_id).await?.is_some();
            when(!is_needed, intent::record_removal(op, copy, false)).await?
        }
        ResourceType::GroupMembers => {
            let is_needed = intent::are_members_named(op.db(), id.into(), copy).await?;
            when(!is_needed, intent::record_removal(op, copy, false)).await?
        }
        ResourceType::QosPolicy => {
            let is_needed = intent::wanted_qos_policy(op.db(), id.into(), copy).await?.is_some();
            when(!is_needed, intent::record_removal(op, copy, false)).await?
        }
        ResourceType::Trunk => {
            let intent = intent::trunk_intent(op.db(), id.into(), *pod_id).await?;
            let is_unneeded = intent.is_some_and(|it| it.wanted.is_none());
            when(is_unneeded, intent::record_removal(op, copy, false)).await?
        }
        ResourceType::ForwardingTarget => {
            let wanted = intent::wanted_forwarding_target(op.db(), id.into(), copy).await?;
            when(wanted.is_none(), intent::forwarding_target_removed(op, id.into(), copy)).await?
        }
        ResourceType::Router => router(op, copy, service_project).await?,
        ResourceType::FloatingIp => floating_ip(op, copy, id.into()).await?,
        ResourceType::Placeholder => placeholder(op, copy, id.into()).await?,
        ResourceType::ExternalPort => external_port(op, copy, id.into()).await?,
        // These go with their originals, or with the pod.
        _ => false,
    };
    if is_abandoned { Ok(()) } else { Err(needed()) }
}

async fn network(op: &Operation, copy: &PodCopy, id: NetworkId) -> Result<bool> {
    let intent = intent::prepare_network(op, id, copy.pod_id).await?;
    when(matches!(intent, NetworkIntent::Remove(_)), intent::network_removed(op, id, copy.pod_id))
        .await
}

async fn subnet(op: &Operation, copy: &PodCopy, id: SubnetId) -> Result<bool> {
    let is_needed = keeps_network(op, copy).await?
        && subnet::Entity::find_by_id(id).one(op.db()).await?.is_some();
    when(!is_needed, intent::record_removal(op, copy, false)).await
}

async fn port(op: &Operation, copy: &PodCopy, id: PortId) -> Result<bool> {
    intent::port_removed(op, id, copy).await?;
    // That keeps the ledger entry of a port which is still in the pod.
    Ok(copy::Entity::find_by_id(copy.id).one(op.db()).await?.is_none())
}

async fn group(op: &Operation, copy: &PodCopy, id: GroupId) -> Result<bool> {
    let intent = intent::prepare_group(op, id, copy.pod_id).await?;
    when(!matches!(intent, GroupIntent::Keep(..)), intent::group_removed(op, id, copy)).await
}

async fn gateway_part(op: &Operation, copy: &PodCopy) -> Result<bool> {
    let Some(network) = copy.network_id else { return Ok(false) };
    let gateway = gateway_of(copy);
    let is_registered = match gateway {
        Some(id) => gateway::Entity::find_by_id(id).one(op.db()).await?.is_some(),
        None => false,
    };
    let is_needed = is_registered
        && keeps_network(op, copy).await?
        && lookup::joined_pods(op.db(), network).await?.len() > 1;
    let record = async {
        if let Some(gateway) = gateway {
            intent::disconnect_gateway(op, network, gateway).await?;
        }
        intent::record_removal(op, copy, false).await
    };
    when(!is_needed, record).await
}

async fn router(op: &Operation, part: &PodCopy, service_project: &str) -> Result<bool> {
    let Some(id) = part.parent_id.as_ref().and_then(|id| id.parse().ok()) else { return Ok(false) };
    let stale = intent::prepare_router(op, id, part.pod_id, service_project).await?.stale;
    when(stale.iter().any(|stale| stale.id == part.id), intent::router_part_removed(op, id, part))
        .await
}

async fn floating_ip(op: &Operation, copy: &PodCopy, id: FloatingIpId) -> Result<bool> {
    let wanted =
        intent::prepare_floating_ip(op, id, copy.pod_id).await?.and_then(|intent| intent.wanted);
    when(wanted.is_none(), intent::floating_ip_removed(op, id, copy)).await
}

async fn placeholder(op: &Operation, copy: &PodCopy, id: FloatingIpId) -> Result<bool> {
    let target =
        intent::prepare_floating_ip(op, id, copy.pod_id).await?.and_then(|intent| intent.target);
    let is_needed = matches!(target, Some(Target::Placeholder { .. }));
    when(!is_needed, intent::record_removal(op, copy, false)).await
}

async fn external_port(op: &Operation, copy: &PodCopy, id: PortId) -> Result<bool> {
    let is_deleted = port::Entity::find_by_id(id).one(op.db()).await?.is_none();
    when(is_deleted, intent::external_port_removed(op, copy)).await
}

/// Whether the pod is to keep the network that `part` is a part of.
async fn keeps_network(op: &Operation, part: &PodCopy) -> Result<bool> {
    let Some(network) = part.network_id else { return Ok(false) };
    Ok(matches!(intent::prepare_network(op, network, part.pod_id).await?, NetworkIntent::Keep(_)))
}

async fn when(is_unneeded: bool, record: impl Future<Output = Result<()>>) -> Result<bool> {
    if is_unneeded { record.await.map(|()| true) } else { Ok(false) }
}
