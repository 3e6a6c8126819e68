//! The kinds of thing that trefoil makes in a pod's Neutron.
//!
//! The resync, the search for orphans and the raising of quotas all walk [`KINDS`], and a new
//! [`ResourceType`] does not compile until it has its line here.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use trefoil_store::value::ResourceType;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    /// What holds on to something has a lower rank, so this is the order of deletion.
    rank: u8,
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

/// RBAC policies are known by what they share, and have no entries in the ledger.
const POLICIES: Kind = Kind {
    is_marked: false,
    part_of: Some("object_id"),
    ..marked(7, "rbac-policies", &["rbac_policy"])
};
const PORT_USAGE: &[&str] = &[
    "name",
    "status",
    "device_id",
    "device_owner",
    "network_id",
    "fixed_ips",
    "security_groups",
    QOS,
];
const QOS: &str = "qos_policy_id";

fn kind(of: ResourceType) -> Option<Kind> {
    use ResourceType::*;
    Some(match of {
        FloatingIp => Kind {
            usage: &["port_id", "port_forwardings", QOS],
            ..marked(0, "floatingips", &["floatingip"])
        },
        Trunk => Kind { usage: &["status"], ..marked(1, "trunks", &["trunk"]) },
        Port | GatewayPort | Placeholder | ForwardingTarget | ExternalPort => {
            Kind { part_of: Some("device_id"), usage: PORT_USAGE, ..marked(2, "ports", &["port"]) }
        }
        Router => marked(3, "routers", &["router", "router_route"]),
        SecurityGroup => Kind {
            usage: &["security_group_rules"],
            ..marked(4, "security-groups", &["security_group", "security_group_rule"])
        },
        AddressGroup | GroupMembers => marked(5, "address-groups", &["address_group"]),
        Subnet => Kind { part_of: Some("network_id"), ..marked(6, "subnets", &["subnet"]) },
        Network => Kind { usage: &[QOS], ..marked(8, "networks", &["network"]) },
        QosPolicy => marked(9, "qos/policies", &[]),
        // Only a few pods have the API of networking-l2gw, and its job looks after it alone.
        SwitchBinding => return None,
        // Nothing is made of one until its project is released.
        SubnetPool => return None,
        Server | Flavor | KeyPair | ServerGroup => return None,
        Volume | Snapshot | Backup | VolumeGroup | VolumeType => return None,
    })
}

const fn marked(rank: u8, collection: &'static str, quotas: &'static [&'static str]) -> Kind {
    Kind { rank, collection, quotas, is_marked: true, part_of: None, usage: &[] }
}

/// In the order of deletion.
pub(super) static KINDS: LazyLock<BTreeSet<Kind>> = LazyLock::new(|| {
    ResourceType::ALL.iter().filter_map(|&of| kind(of)).chain([POLICIES]).collect()
});

/// Empty for what is in none of the [`KINDS`].
pub(super) fn collection(of: ResourceType) -> &'static str {
    kind(of).map_or("", |kind| kind.collection)
}
