//! One module per table, and a name for each kind of row.

/// What sea-orm asks of every table. None has relations or hooks: queries name their joins.
macro_rules! plain_entity {
    () => {
        #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
        pub enum Relation {}

        impl ActiveModelBehavior for ActiveModel {}
    };
}

pub mod address_group;
pub mod address_scope;
pub mod adoption;
pub mod alias;
pub mod auto_allocated_topology;
pub mod borrowed_role;
pub mod clear_link;
pub mod compute;
pub mod connection;
pub mod copy;
pub mod counterpart;
pub mod deployment;
pub mod floating_ip;
pub mod gateway;
pub mod ip_allocation;
pub mod job;
pub mod journal;
pub mod leg;
pub mod mac_allocation;
pub mod manual_routing;
pub mod membership;
pub mod moves;
pub mod network;
pub mod orphan;
pub mod pod;
pub mod pod_quota;
pub mod policy;
pub mod port;
pub mod port_forwarding;
pub mod provisional_change;
pub mod qos_policy;
pub mod quota;
pub mod router;
pub mod rule;
pub mod scheduling;
pub mod security_group;
pub mod segment;
pub mod segment_allocation;
pub mod segment_host;
pub mod subnet;
pub mod subnet_pool;
pub mod tag;
pub mod trunk;
pub mod unchecked_pod;
pub mod volume;
pub mod withheld;

pub use address_group::Model as AddressGroupRow;
pub use address_scope::Model as AddressScopeRow;
pub use adoption::Model as Adoption;
pub use alias::Model as Alias;
pub use auto_allocated_topology::Model as AutoAllocatedTopology;
pub use borrowed_role::Model as BorrowedRole;
pub use clear_link::Model as ClearLink;
pub use connection::Model as Connection;
pub use copy::{CatalogCopy, Model as PodCopy};
pub use counterpart::Model as Counterpart;
pub use deployment::Model as Deployment;
pub use floating_ip::Model as FloatingIpRow;
pub use gateway::Model as Gateway;
pub use ip_allocation::Model as AllocatedIp;
pub use job::Model as JobRecord;
pub use leg::Model as LegRow;
pub use mac_allocation::Model as AllocatedMac;
pub use manual_routing::Model as ManualRouting;
pub use membership::Model as Membership;
pub use moves::Model as Move;
pub use network::Model as NetworkRow;
pub use orphan::Model as OrphanRow;
pub use pod::Model as Pod;
pub use pod_quota::Model as PodQuota;
pub use policy::Model as Policy;
pub use port::Model as PortRow;
pub use port_forwarding::Model as Forwarding;
pub use provisional_change::Model as ProvisionalChange;
pub use qos_policy::Model as QosPolicyRow;
pub use quota::Model as Quota;
pub use router::Model as RouterRow;
pub use rule::Model as Rule;
pub use security_group::Model as GroupRow;
pub use segment::Model as Segment;
pub use segment_allocation::Model as AllocatedNumber;
pub use segment_host::Model as SegmentHost;
pub use subnet::Model as SubnetRow;
pub use subnet_pool::Model as SubnetPoolRow;
pub use tag::Model as Tag;
pub use trunk::Model as TrunkRow;
pub use unchecked_pod::Model as UncheckedPod;
pub use withheld::Model as Withheld;
