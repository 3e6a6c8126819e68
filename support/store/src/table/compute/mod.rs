//! The tables behind Nova's API.

pub mod boot;
pub mod copy;
pub mod flavor;
pub mod key_pair;
pub mod quota;
pub mod server_group;

pub use boot::{Change, Model as Boot, Pending};
pub use copy::Model as PodCopy;
pub use flavor::{FlavorCopy, Model as Flavor, Size};
pub use key_pair::Model as KeyPair;
pub use quota::Model as Quota;
pub use server_group::Model as ServerGroup;

crate::value::words! {
    /// What a compute quota limits.
    Limited {
        Instances = "instances",
        Cores = "cores",
        Ram = "ram",
        KeyPairs = "key_pairs",
        MetadataItems = "metadata_items",
        ServerGroups = "server_groups",
        ServerGroupMembers = "server_group_members",
    }

    GroupPolicy {
        Affinity = "affinity",
        AntiAffinity = "anti-affinity",
        SoftAffinity = "soft-affinity",
        SoftAntiAffinity = "soft-anti-affinity",
    }

    CopyKind {
        KeyPair = "key_pair",
        ServerGroup = "server_group",
    }
}
