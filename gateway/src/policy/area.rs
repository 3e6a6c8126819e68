//! The APIs, as policy, access rules and the audit trail tell them apart.

use std::sync::LazyLock;

use super::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Area {
    Network,
    Compute,
    Volume,
    Placement,
    /// With the console and the metrics.
    Admin,
}

impl Area {
    pub(crate) const ALL: [Self; 5] =
        [Self::Network, Self::Compute, Self::Volume, Self::Placement, Self::Admin];

    pub(crate) fn of(path: &str) -> Self {
        let first = path.split('/').find(|segment| !segment.is_empty());
        Self::ALL.into_iter().find(|area| Some(area.name()) == first).unwrap_or(Self::Admin)
    }

    /// Also the first segment of its paths.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Network => "network",
            Self::Compute => "compute",
            Self::Volume => "volume",
            Self::Placement => "placement",
            Self::Admin => "admin",
        }
    }

    /// What a catalog may call it.
    pub(crate) fn service_types(self) -> &'static [&'static str] {
        match self {
            Self::Network => &["network"],
            Self::Compute => &["compute"],
            Self::Volume => &["volumev3", "block-storage", "volume"],
            Self::Placement => &["placement"],
            Self::Admin => &["tricircle"],
        }
    }

    pub(crate) fn table(self) -> &'static Table {
        static TABLES: LazyLock<[Table; 5]> = LazyLock::new(|| {
            [
                include_str!("../../../packaging/policy/network.txt"),
                include_str!("../../../packaging/policy/compute.txt"),
                include_str!("../../../packaging/policy/volume.txt"),
                include_str!("../../../packaging/policy/placement.txt"),
                include_str!("../../../packaging/policy/admin.txt"),
            ]
            .map(Table::parse)
        });
        &TABLES[self as usize]
    }

    /// Whether a rule is told this about what it decides on.
    pub(super) fn is_target_key(self, key: &str) -> bool {
        match (self, key.rsplit_once(':')) {
            (Self::Network, Some((parent, "project_id" | "tenant_id"))) => {
                matches!(parent, "network" | "security_group")
            }
            (Self::Network, _) => key != "belongs_to_default_sg",
            (Self::Compute, _) => matches!(key, "project_id" | "user_id"),
            _ => key == "project_id",
        }
    }
}
