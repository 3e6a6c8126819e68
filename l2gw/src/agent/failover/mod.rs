//! Which of a pod's gateways forwards a network. The agents settle that among themselves.
//!
//! The right to forward is a [`Claim`], and a greater one replaces it wherever it becomes known.
//! The holder passes it on for a planned switch. Otherwise a standby makes a new one, once neither
//! it nor a gateway of another pod hears the holder.
//!
//! Claims are not stored. A restarted agent leaves the kernel as it finds it, and learns them again.
//!
//! Should two gateways both think that they hold a network, three things keep that harmless: peers
//! admit only the newest claim's holder, a holder that hears nobody stops, and the kernel of the
//! old holder stops when the new one's announcement reaches it through the pod.
//!
//! Tenants hear that announcement and can send one too. So each claim has a random key, which only
//! gateways know until the claim's successor announces it.

mod by_preference;
mod contacts;
mod election;
mod heartbeats;
mod seat;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;

use async_trait::async_trait;
pub(super) use by_preference::ByPreference;
pub(super) use heartbeats::Heartbeats;
use trefoil_l2gw_protocol::{Claim, Role, Wanted};

/// Decides the roles. It knows networks only by VNI, and touches no data plane.
#[async_trait]
pub(super) trait Arbiter: Send + Sync {
    fn configure(&self, wanted: &Wanted);

    fn forget(&self, vni: u32);

    fn report(&self, vni: u32, condition: Condition);

    /// Asks for the network's remote MACs to be announced, if this gateway is active.
    fn announce(&self, vni: u32);

    fn steering(&self, vni: u32) -> Steering;

    fn standing(&self, vni: u32) -> Standing;

    /// Waits for networks whose steering has changed, and says whether to announce each.
    async fn turned(&self) -> BTreeMap<u32, bool>;
}

/// What a network's data plane was found to be.
#[derive(Clone, Copy)]
pub(super) struct Condition {
    pub(super) ready: bool,
    pub(super) role: Role,
    pub(super) key: Option<u64>,
}

/// What a network's data plane should be. Whatever is not known yet stays as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Steering {
    pub(super) role: Option<Role>,
    /// For a peer, the gateway that has the newest claim in its pod.
    pub(super) holders: BTreeMap<IpAddr, IpAddr>,
    /// That of this gateway's claim, if it has the newest.
    pub(super) key: Option<u64>,
    /// That of the last claim that another of the pod's gateways has lost, or 0.
    pub(super) replaced_key: u64,
}

/// What an operator is told.
#[derive(Default)]
pub(super) struct Standing {
    /// Whether the host has lost its own pod's network.
    pub(super) is_detached: bool,
    pub(super) claim: Option<Claim>,
    pub(super) reachable: BTreeMap<IpAddr, bool>,
}
