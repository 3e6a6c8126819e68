//! The tables behind Cinder's API.

pub mod quota;
pub mod record;
pub mod volume_type;

pub use quota::{Measure, Model as Quota};
pub use record::{Claim, Model as Record};
pub use volume_type::Model as VolumeType;

use crate::value::ResourceType;

crate::value::words! {
    /// What a [`Record`] is of.
    Kind {
        Volume = "volume",
        Snapshot = "snapshot",
        Backup = "backup",
    }

    /// What a volume quota limits.
    Limited {
        Volumes = "volumes",
        Snapshots = "snapshots",
        Gigabytes = "gigabytes",
        PerVolumeGigabytes = "per_volume_gigabytes",
        Backups = "backups",
        BackupGigabytes = "backup_gigabytes",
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
        }
    }

    pub fn counted_as(self) -> Limited {
        match self {
            Self::Volume => Limited::Volumes,
            Self::Snapshot => Limited::Snapshots,
            Self::Backup => Limited::Backups,
        }
    }

    /// The quota that its size counts towards.
    pub fn measured_as(self) -> Limited {
        match self {
            Self::Volume | Self::Snapshot => Limited::Gigabytes,
            Self::Backup => Limited::BackupGigabytes,
        }
    }
}
