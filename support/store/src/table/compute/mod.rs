//! The tables behind Nova's API.

pub mod flavor;
pub mod key_pair;
pub mod quota;
pub mod server;
pub mod server_group;

pub use flavor::{Model as Flavor, Size};
pub use key_pair::Model as KeyPair;
pub use quota::Model as Quota;
pub use server::{Change, Model as Server, Pending};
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

}
