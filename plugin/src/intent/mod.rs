//! What each pod should hold.
//!
//! A job reads an *intent* from here, acts on it, and reports back what it has seen. Reading one
//! writes nothing. Where the records must first follow a change, a `prepare_` function does that,
//! and reads the intent under the same locks.

pub mod orphan;
pub mod topology;

mod address_group;
mod external;
mod floating_ip;
mod forwarding;
mod gateway;
mod group;
mod group_rules;
mod members;
mod mirror;
mod network;
mod port;
mod qos;
mod router;
mod segment;
mod trunk;

pub use address_group::{
    address_group, address_group_removed, want_address_group, wanted_address_group,
};
pub use external::external_port_removed;
pub use floating_ip::{
    FloatingIpIntent, Target, floating_ip_intent, floating_ip_realised, floating_ip_removed,
    prepare_floating_ip,
};
pub use forwarding::{
    WantedTarget, forwarding_target_removed, may_forward_to, wake_forwarders,
    wanted_forwarding_target,
};
pub use gateway::{
    Attachment, Bookmark, GatewayIntent, Link, PROBE_DESCRIPTION, PROBE_LIFETIME, Population,
    RemotePort, connect_gateway, connection_to, disconnect_gateway, gateway_of,
    gateway_part_removed, gateway_port_seen, remove_probe, set_gateway_port_status,
};
pub(crate) use gateway::{carried_by, refresh_gateways_of_pod};
pub use group::{
    GroupIntent, WantedGroup, group_intent, group_name, group_removed, prepare_group,
    replace_group, spare_groups,
};
pub use group_rules::{Addresses, BottomRule, GroupRules, Remote};
pub use members::{Members, are_members_named, members_removed, want_members};
pub use mirror::{PodSubnet, adopt, mirror_adopted};
pub(crate) use network::whole_subnets;
pub use network::{
    NetworkIntent, SubnetIntent, WantedNetwork, network_intent, network_realised, network_removed,
    prepare_network, widen_pools,
};
pub use port::{
    BottomIds, PortIntent, PortState, WantedPort, port_realised, port_removed,
    replace_routers_port, router_took_port,
};
pub use qos::{
    WantedQosPolicy, gateways_qos_policy, qos_policy_removed, want_qos_policy, wanted_qos_policy,
};
pub use router::{
    RouterIntent, RouterPart, WantedGateway, gateway_realised, ports_attached, prepare_router,
    router_intent, router_part_removed,
};
use sea_orm::EntityTrait;
pub(crate) use segment::replace_addresses;
pub use segment::{PodPort, SegmentState, addresses_seen, segment_realised};
use trefoil_store::table::PodCopy;
use trefoil_store::table::copy::Entity;
use trefoil_store::value::{Presence, ResourceType};
pub use trunk::{TrunkIntent, WantedTrunk, trunk_intent, trunk_realised, trunk_removed};

use crate::ledger::Key;
pub use crate::network::grants::of as grants;
use crate::network::segmentation;
use crate::{Operation, Result};

/// The copies that keep a network's copy from being deleted.
const PORTS: [ResourceType; 4] = [
    ResourceType::Port,
    ResourceType::Placeholder,
    ResourceType::ForwardingTarget,
    ResourceType::ExternalPort,
];

/// Records that a copy has gone. The ledger entry stays if the copy is wanted again by now.
pub async fn record_removal(op: &Operation, copy: &PodCopy, is_wanted: bool) -> Result<()> {
    if is_wanted {
        return Key::from(copy).record(&op.tx, Presence::Absent, None).await;
    }
    Entity::delete_by_id(copy.id).exec(op.db()).await?;
    let Some(network) = copy.network_id else { return Ok(()) };
    op.tx.lock(network).await?;
    if PORTS.contains(&copy.resource_type) {
        network::wake_if_expired(op, network, copy.pod_id).await?;
    }
    if copy.resource_type == ResourceType::GatewayPort {
        crate::ledger::refresh_in(&op.tx, ResourceType::QosPolicy, copy.pod_id, copy.pod_id)
            .await?;
    }
    segmentation::release_if_unused(&op.tx, network).await
}
