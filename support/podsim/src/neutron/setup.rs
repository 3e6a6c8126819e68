//! The kinds of Neutron that a pod can have.

/// The release, and what binds ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// 2026.2 with OVN.
    Ovn,
    OvnZed,
    /// 2026.2 with ML2/OVS and its L3 and DHCP agents.
    OpenVswitch,
    OpenVswitchZed,
}

/// What the L3 agents' plugin makes of a router unless it is told otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routers {
    Legacy,
    Ha,
    Distributed,
}

impl Backend {
    /// As in the lab.
    pub(super) fn of_pod(number: usize) -> Self {
        [Self::Ovn, Self::OvnZed, Self::OpenVswitch][(number - 1) % 3]
    }

    pub fn is_ovn(self) -> bool {
        matches!(self, Self::Ovn | Self::OvnZed)
    }

    pub fn is_zed(self) -> bool {
        matches!(self, Self::OvnZed | Self::OpenVswitchZed)
    }
}
