//! The `device_owner`s that mean something to a pod's Neutron.

pub(super) const ROUTER_INTERFACE: &str = "network:router_interface";
pub(super) const DHCP: &str = "network:dhcp";
/// OVN's port for metadata.
pub(super) const METADATA: &str = "network:distributed";

/// A pod chooses the owner by the kind of router: legacy, HA or distributed.
pub(super) fn is_router_interface(owner: &str) -> bool {
    let others = ["network:ha_router_replicated_interface", "network:router_interface_distributed"];
    owner == ROUTER_INTERFACE || others.contains(&owner)
}

/// Whether the pod has made such a port unasked, and deletes it with its network or its router.
pub(super) fn is_automatic(owner: &str) -> bool {
    let of_routers = [
        "network:router_ha_interface",
        "network:router_centralized_snat",
        "network:floatingip_agent_gateway",
    ];
    owner == DHCP || owner == METADATA || of_routers.contains(&owner)
}

/// The owner for the copy of a tenant's port. With one of the pod's own, the pod would look for the
/// device among its routers, or delete the port with its subnet. The prefix stays, since pods trust
/// the ports that have it.
pub(super) fn for_copy(owner: &str) -> String {
    match owner.strip_prefix("network:") {
        Some(service) => format!("network:trefoil:{service}"),
        None => owner.into(),
    }
}
