//! The kinds of thing that trefoil makes in a pod's Neutron.
//!
//! The resync, the search for orphans and the raising of quotas all walk [`KINDS`].

use trefoil_store::value::ResourceType;

pub(super) struct Kind {
    /// As in its URL.
    pub(super) collection: &'static str,
    /// The pod's quotas that it counts against.
    pub(super) quotas: &'static [&'static str],
    /// Whether its description holds a marker.
    pub(super) is_marked: bool,
    /// The attribute that names what it is a part of. A change to the part wakes the whole's job.
    pub(super) part_of: Option<&'static str>,
    /// The attributes that tell whether it is in use, and what it holds on to.
    pub(super) usage: &'static [&'static str],
}

/// What holds on to something comes before it, so this is the order of deletion.
pub(super) const KINDS: [Kind; 7] = [
    Kind { usage: &["port_id"], ..marked("floatingips", &["floatingip"]) },
    Kind { part_of: Some("device_id"), usage: PORT_USAGE, ..marked("ports", &["port"]) },
    marked("routers", &["router", "router_route"]),
    marked("security-groups", &["security_group", "security_group_rule"]),
    Kind { part_of: Some("network_id"), ..marked("subnets", &["subnet"]) },
    Kind {
        is_marked: false,
        part_of: Some("object_id"),
        ..marked("rbac-policies", &["rbac_policy"])
    },
    marked("networks", &["network"]),
];

const PORT_USAGE: &[&str] =
    &["name", "status", "device_id", "device_owner", "network_id", "fixed_ips", "security_groups"];

const fn marked(collection: &'static str, quotas: &'static [&'static str]) -> Kind {
    Kind { collection, quotas, is_marked: true, part_of: None, usage: &[] }
}

pub(super) fn collection(kind: ResourceType) -> &'static str {
    match kind {
        ResourceType::Network => "networks",
        ResourceType::Subnet => "subnets",
        ResourceType::Router => "routers",
        ResourceType::SwitchBinding => "l2-gateways",
        ResourceType::FloatingIp => "floatingips",
        ResourceType::Port
        | ResourceType::GatewayPort
        | ResourceType::Placeholder
        | ResourceType::ExternalPort => "ports",
        ResourceType::SecurityGroup => "security-groups",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_copy_with_a_description_is_of_a_registered_kind() {
        for &kind in ResourceType::ALL.iter().filter(|&&it| it != ResourceType::SwitchBinding) {
            let is_it = |it: &Kind| it.is_marked && it.collection == collection(kind);
            assert!(KINDS.iter().any(is_it), "{kind}");
        }
    }
}
