//! The tables behind Nova's API.

pub mod flavor;
pub mod key_pair;
pub mod quota;
pub mod server;
pub mod server_group;
pub mod user_quota;
pub mod waiting_boot;

pub use flavor::{Model as Flavor, Size};
pub use key_pair::Model as KeyPair;
pub use quota::Model as Quota;
pub use server::{Change, Model as Server, Pending};
pub use server_group::Model as ServerGroup;
pub use user_quota::Model as UserQuota;
pub use waiting_boot::Model as WaitingBoot;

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
    InjectedFiles = "injected_files",
    InjectedFileContentBytes = "injected_file_content_bytes",
    InjectedFilePathBytes = "injected_file_path_bytes",
    FixedIps = "fixed_ips",
    FloatingIps = "floating_ips",
    SecurityGroups = "security_groups",
    SecurityGroupRules = "security_group_rules",
}

GroupPolicy {
    Affinity = "affinity",
    AntiAffinity = "anti-affinity",
    SoftAffinity = "soft-affinity",
    SoftAntiAffinity = "soft-anti-affinity",
}

}

impl Limited {
    /// Those that Nova has until microversion 2.56.
    pub const OF_FILES: [Self; 3] =
        [Self::InjectedFiles, Self::InjectedFileContentBytes, Self::InjectedFilePathBytes];

    /// Those that Nova keeps and shows until 2.35, to no effect, since Neutron's quotas apply.
    pub const OF_NETWORKS: [Self; 4] =
        [Self::FixedIps, Self::FloatingIps, Self::SecurityGroups, Self::SecurityGroupRules];

    /// Whether it limits a project's total. The others apply to each user, server or group.
    pub fn adds_up(self) -> bool {
        matches!(self, Self::Instances | Self::Cores | Self::Ram | Self::ServerGroups)
    }
}
