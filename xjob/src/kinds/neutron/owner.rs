//! The `device_owner`s that mean something to a pod's Neutron.

pub(super) const ROUTER_INTERFACE: &str = "network:router_interface";

pub(super) const ROUTER_GATEWAY: &str = "network:router_gateway";

pub(super) const DHCP: &str = "network:dhcp";

/// OVN's port for metadata.
pub(super) const METADATA: &str = "network:distributed";

/// OVN makes no logical port for a port with this owner, and lets no port take it or give it up.
pub(super) const FLOATING_IP: &str = "network:floatingip";

/// Nova's owners end with a zone, whose name cannot have a colon.
pub(super) const NAMED_BY_TENANT: &str = "compute:trefoil:";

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
///
/// Likewise, a device that a tenant has named must not pass for a server that Nova has attached.
pub(super) fn for_copy(owner: &str, device_id: &str) -> String {
    match owner.split_once(':') {
        Some(("network", service)) => format!("network:trefoil:{service}"),
        Some(("compute", zone)) if !device_id.is_empty() => format!("{NAMED_BY_TENANT}{zone}"),
        _ => owner.into(),
    }
}
