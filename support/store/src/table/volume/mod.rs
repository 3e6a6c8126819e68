//! The tables behind Cinder's API.

pub mod qos_specs;
pub mod quota;
pub mod record;
pub mod volume_type;

pub use qos_specs::Model as QosSpecs;
pub use quota::{Measure, Model as Quota};
pub use record::{Claim, Model as Record};
pub use volume_type::{Encryption, Imposed, Model as VolumeType};

use crate::value::ResourceType;

crate::value::words! {
    /// What a [`Record`] is of.
    Kind {
        Volume = "volume",
        Snapshot = "snapshot",
        Backup = "backup",
        Group = "group",
    }

    /// What a [`VolumeType`] is a type of. Cinder treats both kinds of type much alike.
    Family {
        Volume = "volume",
        Group = "group",
    }

    /// What a volume quota limits.
    Limited {
        Volumes = "volumes",
        Snapshots = "snapshots",
        Gigabytes = "gigabytes",
        PerVolumeGigabytes = "per_volume_gigabytes",
        Backups = "backups",
        BackupGigabytes = "backup_gigabytes",
        Groups = "groups",
    }
}

impl Kind {
    /// Its collection in Cinder's API.
    pub fn plural(self) -> &'static str {
        self.counted_as().as_str()
    }

    pub fn in_ledger(self) -> ResourceType {
        match self {
            Self::Volume => ResourceType::Volume,
            Self::Snapshot => ResourceType::Snapshot,
            Self::Backup => ResourceType::Backup,
            Self::Group => ResourceType::VolumeGroup,
        }
    }

    pub fn counted_as(self) -> Limited {
        match self {
            Self::Volume => Limited::Volumes,
            Self::Snapshot => Limited::Snapshots,
            Self::Backup => Limited::Backups,
            Self::Group => Limited::Groups,
        }
    }

    /// The quota that its size counts towards.
    pub fn measured_as(self) -> Limited {
        match self {
            Self::Volume | Self::Snapshot | Self::Group => Limited::Gigabytes,
            Self::Backup => Limited::BackupGigabytes,
        }
    }
}

/// The words of Cinder's API for a family of types.
pub struct Words {
    pub collection: &'static str,
    pub one: &'static str,
    pub many: &'static str,
    pub specs: &'static str,
    /// The field that makes a new one public.
    pub is_public: &'static str,
}

impl Family {
    pub fn words(self) -> Words {
        match self {
            Self::Volume => Words {
                collection: "types",
                one: "volume_type",
                many: "volume_types",
                specs: "extra_specs",
                is_public: "os-volume-type-access:is_public",
            },
            Self::Group => Words {
                collection: "group_types",
                one: "group_type",
                many: "group_types",
                specs: "group_specs",
                is_public: "is_public",
            },
        }
    }
}
