//! Giving up on a copy in a pod that will never answer again.

use sea_orm::EntityTrait;
use trefoil_store::table::{Routing, routing, subnet};
use trefoil_store::value::{NetworkId, ResourceType, SubnetId};
use uuid::Uuid;

use crate::copy::NetworkIntent;
use crate::{Error, Operation, Result, segment};

/// Records what the copy's job would, had it removed the copy. One that is still needed is refused.
pub(super) async fn copy(op: &Operation, routing: Routing) -> Result<()> {
    let top_id = routing.top_id.parse::<Uuid>().map_err(|_| needed(&routing))?;
    let pod = routing.pod_id;
    match (routing.resource_type, routing.network_id) {
        (ResourceType::SecurityGroup, _) => {
            let intent = op.group_intent(top_id.into(), pod).await?;
            require(intent.is_none_or(|intent| intent.wanted.is_none()), &routing)?;
            op.group_removed(top_id.into(), &routing).await
        }
        (ResourceType::Port, _) => {
            op.port_removed(top_id.into(), &routing).await?;
            // The routing of a port that is still in the pod has stayed.
            let kept = routing::Entity::find_by_id(routing.id);
            require(kept.one(op.db()).await?.is_none(), &routing)
        }
        (ResourceType::Network, _) => match op.network_intent(top_id.into(), pod).await? {
            NetworkIntent::Remove(_) => op.network_removed(top_id.into(), pod).await,
            NetworkIntent::Keep(_) | NetworkIntent::Nothing => Err(needed(&routing)),
        },
        (ResourceType::Subnet, Some(network)) => {
            let is_kept = is_kept(op, network, &routing).await?;
            let subnet = subnet::Entity::find_by_id(SubnetId::from(top_id));
            require(!is_kept || subnet.one(op.db()).await?.is_none(), &routing)?;
            op.record_removal(&routing, false).await
        }
        (ResourceType::GatewayPort, Some(network)) => {
            let is_kept = is_kept(op, network, &routing).await?;
            require(!is_kept || segment::pods(op.db(), network).await?.len() < 2, &routing)?;
            op.disconnect_gateway(network, pod).await?;
            op.record_removal(&routing, false).await
        }
        (ResourceType::Subnet | ResourceType::GatewayPort, None) => Err(needed(&routing)),
    }
}

async fn is_kept(op: &Operation, network: NetworkId, part: &Routing) -> Result<bool> {
    Ok(matches!(op.network_intent(network, part.pod_id).await?, NetworkIntent::Keep(_)))
}

fn require(is_unneeded: bool, routing: &Routing) -> Result<()> {
    if is_unneeded { Ok(()) } else { Err(needed(routing)) }
}

fn needed(routing: &Routing) -> Error {
    let Routing { pod_id, resource_type, top_id, .. } = routing;
    let message = format!("Pod {pod_id} still needs its copy of {resource_type} {top_id}.");
    Error::conflict("RoutingInUse", message)
}
