//! Small vocabularies. Their spellings are stored, so they never change.

#[derive(Debug, thiserror::Error)]
#[error("'{found}' is not one of {}", expected.join(", "))]
pub struct UnknownWord {
    pub(crate) found: String,
    pub(crate) expected: &'static [&'static str],
}

macro_rules! words {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($(#[$word_doc:meta])* $word:ident = $text:literal $(| $alias:literal)*,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
        #[strum(parse_err_ty = $crate::value::UnknownWord, parse_err_fn = Self::unknown)]
        pub enum $name {$(
            $(#[$word_doc])*
            #[serde(rename = $text $(, alias = $alias)*)]
            #[strum(to_string = $text $(, serialize = $alias)*)]
            $word,
        )*}

        $crate::value::column::text_column!($name);

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$word),*];

            pub fn as_str(self) -> &'static str {
                self.into()
            }

            fn unknown(text: &str) -> $crate::value::UnknownWord {
                $crate::value::UnknownWord { found: text.into(), expected: &[$($text),*] }
            }
        }
    )*};
}
pub(crate) use words;

words! {
    JobKind {
        /// A network's copy, with its subnets, its sharing and its segment.
        Network = "network",
        Port = "port",
        SecurityGroup = "security_group",
        AddressGroup = "address_group",
        /// The address group that holds a security group's members.
        GroupMembers = "group_members",
        QosPolicy = "qos_policy",
        Trunk = "trunk",
        /// The placeholder that port forwardings to one address share.
        ForwardingTarget = "forwarding_target",
        /// Reads which of Neutron's extensions a pod has. Its resource is the pod.
        Extensions = "extensions",
        /// Removes what a routed segment leaves in Nova. Its resource is the pod's id for the segment.
        Aggregate = "segment_aggregate",
        /// A network's connection to the pod's L2 gateway.
        Gateway = "l2_gateway",
        /// Looks whether the gateways' ports are there and up. Its resource is the pod.
        GatewayWatch = "l2_gateway_watch",
        /// Tells a pod's gateways the keys of all others, and learns theirs. Its resource is the pod.
        GatewayLinks = "l2_gateway_links",
        /// Plans where a router is needed, and makes one pod's part of that.
        Router = "router",
        FloatingIp = "floatingip",
        /// Has everything in a pod looked at again. Its resource is the pod.
        Resync = "resync",
        /// Follows a server from its boot to its deletion.
        Server = "server",
        Flavor = "flavor",
        /// Removes the copies of deleted key pairs and server groups. Its resource is the pod.
        Leftovers = "compute_leftovers",
        Volume = "volume",
        VolumeType = "volume_type",
        /// Collects marked copies that nothing stands for. Its resource is the pod.
        Orphans = "orphans",
        /// Reads how full a pod is. Its resource is the pod.
        Capacity = "capacity",
        /// Reads again the limits that projects have of their own in a pod. Its resource is the pod.
        Quotas = "quotas",
        /// Takes back a provisional change whose request has died.
        Undo = "undo",
        /// Takes in what a project has in a pod, or gives it back. Its resource is the adoption.
        Adoption = "adoption",
        /// Carries a server or a volume into the job's pod. Its resource is the move.
        Move = "move",
        /// Copies an image between the top's Glance and a pod's own. Its resource is the counterpart.
        Image = "image",
        /// Collects the projects and images that a foreign pod no longer needs. Its resource is the pod.
        Counterparts = "counterparts",
    }

    CounterpartKind {
        Project = "project",
        User = "user",
        Image = "image",
    }

    CounterpartState {
        /// The pod is to have it.
        Wanted = "wanted",
        /// The pod is making this image, and the top is to have it.
        Returning = "returning",
        Present = "present",
        /// Nothing seemed to need it. Any use makes it present again.
        Idle = "idle",
        /// It is to be deleted, and is never used again.
        Leaving = "leaving",
        Gone = "gone",
    }

    /// In their order. From any of the first six, a move may go to `Reverting`.
    MoveState {
        Queued = "queued",
        /// The target gets all that it can while the server runs.
        Preparing = "preparing",
        Stopping = "stopping",
        Copying = "copying",
        Starting = "starting",
        /// The target has it, and the source is kept until somebody confirms.
        Verifying = "verifying",
        Moved = "moved",
        Reverting = "reverting",
        Reverted = "reverted",
    }

    MovePurpose {
        /// An admin has asked for the move itself.
        Migration = "migration",
        Unshelving = "unshelving",
        /// The volume is to be attached to a server in the target.
        Attachment = "attachment",
        /// The volume is a new clone or restore, which only its source's pod can make.
        Creation = "creation",
    }

    AdoptionState {
        Adopting = "adopting",
        /// Something is in the way, and the operator is to try again.
        Blocked = "blocked",
        Adopted = "adopted",
        Releasing = "releasing",
    }

    /// What an entry of the ledger is about.
    ResourceType {
        Network = "network",
        Subnet = "subnet",
        /// Only an adopted one has an entry, since copies of subnets come from no pool.
        SubnetPool = "subnetpool",
        Port = "port",
        SecurityGroup = "security_group",
        AddressGroup = "address_group",
        /// An address group of a security group's members. The top id is the security group's.
        GroupMembers = "group_members",
        /// With the pod's own id as the top id, the empty policy of the pod's gateway ports.
        QosPolicy = "qos_policy",
        Trunk = "trunk",
        /// An L2 gateway's port on a network. The top id of a pod's first is the network's.
        GatewayPort = "l2_gateway_port",
        /// A network on a hardware switch. The bottom id, if any, is a networking-l2gw gateway's.
        SwitchBinding = "l2_switch_binding",
        /// The top id is the router's or, for a relay, that of the relay's one port.
        Router = "router",
        FloatingIp = "floatingip",
        /// Stands for a floating IP's port where that is in another pod. The top id is the
        /// floating IP's.
        Placeholder = "placeholder_port",
        /// The same for port forwardings. The top id is their `target_id`.
        ForwardingTarget = "forwarding_target",
        /// The port of a router's gateway or of a floating IP, which the pod makes by itself.
        ExternalPort = "external_port",
        /// The top id of this and the next four is that of its record, as in its marker.
        Server = "server",
        Volume = "volume",
        Snapshot = "snapshot",
        Backup = "backup",
        VolumeGroup = "volume_group",
        Flavor = "flavor",
        VolumeType = "volume_type",
        KeyPair = "key_pair",
        ServerGroup = "server_group",
    }

    /// What is known of a copy.
    Presence {
        Absent = "absent",
        /// A create call is about to go out, or its answer was lost.
        Uncertain = "uncertain",
        Present = "present",
        /// It is to be deleted, and a pod may do that late. So it is never used again.
        Doomed = "doomed",
    }

    /// How a pod has come to have a copy.
    Origin {
        /// Trefoil has asked for it.
        Made = "made",
        /// It was made in the pod, and is now managed through the top too.
        Adopted = "adopted",
        /// The pod stays in charge. The top only shows it, and leaves it when it lets go.
        Mirrored = "mirrored",
    }

    /// Whether a gateway's port joins its pod's copy of a network to the others.
    GatewayPortStatus {
        Up = "up",
        /// The pod's Neutron does not have it `ACTIVE`.
        Down = "down",
        /// The gateway lacks the network, or is not ready to forward it.
        NotReady = "not_ready",
        /// The gateway hears no gateway of some other pod.
        CutOff = "cut_off",
        /// The gateway does not answer.
        Unknown = "unknown",
    }

    /// How a network spans pods.
    NetworkType {
        Local = "local" | "local_network",
        Vlan = "vlan" | "shared_vlan",
        SharedVxlan = "shared_vxlan" | "vxlan",
        MixedVlanVxlan = "mixed_vlan_vxlan",
        /// An external network of one pod, of whatever type that pod has.
        Provider = "provider",
        /// An external network that its pod had before, and stays in charge of.
        Adopted = "adopted",
        /// Made of the segments that an admin has declared. Nothing of trefoil's joins them.
        Routed = "routed",
    }

    Ipv6Mode {
        Stateful = "dhcpv6-stateful",
        Stateless = "dhcpv6-stateless",
        Slaac = "slaac",
    }

    /// Why a port exists.
    PortRole {
        /// Somebody created it.
        Tenant = "tenant",
        /// The top made it for a server, and deletes it with the server.
        Server = "server",
        /// It keeps addresses free for a pod's own DHCP and metadata ports, and has no copy.
        Reservation = "reservation",
        /// A router's interface. Its pod is the home of its subnets.
        Interface = "interface",
        /// A router's gateway, or the holder of a floating IP's address. It is never placed.
        External = "external",
        /// One of a router's legs.
        Leg = "leg",
    }

    /// Why a router has a leg.
    LegPurpose {
        /// To route an interface's subnets in a pod that is not their home.
        Local = "local",
        /// To send router advertisements in such a pod, and pass traffic on to the home.
        Relay = "relay",
        /// To have the external network's pod translate addresses for subnets that are elsewhere.
        StandIn = "stand_in",
        /// To reach the router's parts in other pods.
        Bridge = "bridge",
    }

    IpAllocation {
        Immediate = "immediate",
        /// The port gets its addresses when it is bound.
        Deferred = "deferred",
        None = "none",
    }

    /// What a port has been promised, until its pod has bound it.
    AddressClaim {
        /// The pod is to choose its addresses.
        Open = "open",
        /// It has addresses that keep its server on one segment.
        Pinned = "pinned",
    }

    Direction {
        Ingress = "ingress",
        Egress = "egress",
    }

    Ethertype {
        Ipv4 = "IPv4",
        Ipv6 = "IPv6",
    }

    /// What an RBAC policy gives access to.
    SharedObject {
        Network = "network",
        SecurityGroup = "security_group",
        AddressGroup = "address_group",
        QosPolicy = "qos_policy",
        SubnetPool = "subnetpool",
        AddressScope = "address_scope",
    }

    /// The extensions of Neutron that only some pods have, by their aliases.
    Extension {
        Qos = "qos",
        FloatingIpQos = "qos-fip",
        Trunk = "trunk",
        PortForwarding = "floating-ip-port-forwarding",
        PortForwardingRanges = "floating-ip-port-forwarding-port-ranges",
        StatelessGroups = "stateful-security-group",
        SharedGroups = "rbac-security-groups",
        SharedAddressGroups = "rbac-address-group",
        Dns = "dns-integration",
    }

    ForwardedProtocol {
        Tcp = "tcp",
        Udp = "udp",
        Sctp = "sctp",
    }

    Grant {
        Shared = "access_as_shared",
        External = "access_as_external",
    }

    /// The reason to think that a pod holds more than the database says.
    Doubt {
        None = "none",
        /// It has not answered, and may be the only pod that has changed since a backup.
        Silent = "silent",
        /// No pod at all has answered, so nothing says that the database is current.
        NoPodAnswers = "no_pod_answers",
        /// Another pod has shown that the database is from a backup.
        Restored = "restored",
    }

    QuotaService {
        Network = "network",
        Compute = "compute",
        Volume = "volume",
    }

    QuotaResource {
        Network = "network",
        Subnet = "subnet",
        SubnetPool = "subnetpool",
        Port = "port",
        SecurityGroup = "security_group",
        SecurityGroupRule = "security_group_rule",
        RbacPolicy = "rbac_policy",
        Trunk = "trunk",
        Router = "router",
        FloatingIp = "floatingip",
    }
}

impl PortRole {
    /// The roles of the ports that routers are there for. The others are trefoil's own.
    pub const TENANTS: [Self; 2] = [Self::Tenant, Self::Server];
}

impl ResourceType {
    pub fn is_neutrons(self) -> bool {
        use ResourceType::*;
        !matches!(
            self,
            Server
                | Volume
                | Snapshot
                | Backup
                | VolumeGroup
                | Flavor
                | VolumeType
                | KeyPair
                | ServerGroup
        )
    }
}
