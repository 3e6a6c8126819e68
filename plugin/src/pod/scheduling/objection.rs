//! Why a pod was ruled out.

use trefoil_store::table::scheduling::Workload;

/// The text names no pod, since tenants read it when no pod is left.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error("the pod is in another availability zone")]
    Zone,
    #[error("all that serves the zone in the pod is disabled")]
    ZoneDisabled,
    #[error("{0}")]
    Constraint(String),
    #[error("the pod does not have the resource affinity tag '{0}'")]
    LacksTag(String),
    #[error("the pod is set aside for the resource affinity tag '{0}'")]
    SetAside(String),
    #[error("the pod has no service for {0}s")]
    NotOffered(Workload),
    #[error("the pod is in maintenance")]
    Maintenance,
    #[error("the pod is not answering")]
    Unhealthy,
    #[error("the pod has used {percent}% of its {resource}, and its threshold is {threshold}%")]
    Full { resource: String, percent: u64, threshold: i64 },
    #[error("the pod has no room for it")]
    Tried,
}

impl Objection {
    pub fn filter(&self) -> &'static str {
        match self {
            Self::Zone | Self::ZoneDisabled => "zone",
            Self::Constraint(_) => "constraint",
            Self::LacksTag(_) | Self::SetAside(_) => "resource_affinity_tag",
            Self::NotOffered(_) => "service",
            Self::Maintenance => "maintenance",
            Self::Unhealthy => "health",
            Self::Full { .. } | Self::Tried => "capacity",
        }
    }

    /// Whether the same request may get past it later.
    pub(super) fn is_passing(&self) -> bool {
        matches!(
            self,
            Self::ZoneDisabled
                | Self::Maintenance
                | Self::Unhealthy
                | Self::Full { .. }
                | Self::Tried
        )
    }
}
