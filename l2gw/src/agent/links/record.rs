//! What the agent keeps on disk about its links, and how a call changes that.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use trefoil_l2gw_protocol::{LinkState, WantedLink, WantedLinks, WireGuardPeer};

use super::tunnel::{Peer, PrivateKey};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) private_key: PrivateKey,
    pub(super) generation: u64,
    /// `None` until the top has called.
    pub(super) tunnel_ip: Option<IpAddr>,
    pub(super) links: BTreeMap<IpAddr, Link>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) stage: Stage,
    peer: Option<WireGuardPeer>,
    /// Whether the top's last call named it. A restored database may not know all gateways, so the
    /// others stay for as long as a network uses them.
    is_listed: bool,
}

/// A link that has been clear passes through all of these, so that it loses no packet.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    Clear,
    /// For the first handshake, which shows that the other end is ready.
    Waiting,
    /// It sends through WireGuard, and still takes clear packets.
    Switching,
    Encrypted,
}

impl Record {
    /// With a new key, and these links clear until the top says otherwise.
    pub(super) fn new(clear: impl IntoIterator<Item = IpAddr>) -> Self {
        let link = Link { stage: Stage::Clear, peer: None, is_listed: false };
        let links = clear.into_iter().map(|address| (address, link)).collect();
        Self { private_key: PrivateKey::new(), generation: 0, tunnel_ip: None, links }
    }

    pub(super) fn stage(&self, address: IpAddr) -> Stage {
        self.links.get(&address).map_or(Stage::Encrypted, |link| link.stage)
    }

    pub(super) fn is_changing(&self) -> bool {
        let is_changing = |link: &Link| matches!(link.stage, Stage::Waiting | Stage::Switching);
        self.links.values().any(is_changing)
    }

    pub(super) fn told(&self, wanted: &WantedLinks) -> Self {
        let mut links = self.links.clone();
        for link in links.values_mut() {
            link.is_listed = false;
        }
        for (&address, &link) in &wanted.peers {
            let onward = match self.stage(address) {
                Stage::Clear => Stage::Waiting,
                stage => stage,
            };
            let (stage, peer) = match link {
                WantedLink::Clear => (Stage::Clear, None),
                WantedLink::Keyless => (onward, links.get(&address).and_then(|it| it.peer)),
                WantedLink::Encrypted(peer) => {
                    // A gateway that has changed its address takes its key along.
                    for other in links.values_mut() {
                        other.peer.take_if(|other| other.public_key == peer.public_key);
                    }
                    (onward, Some(peer))
                }
            };
            links.insert(address, Link { stage, peer, is_listed: true });
        }
        let WantedLinks { generation, tunnel_ip, .. } = *wanted;
        Self {
            private_key: self.private_key.clone(),
            generation,
            tunnel_ip: Some(tunnel_ip),
            links,
        }
    }

    pub(super) fn used_by(&self, gateways: &BTreeSet<IpAddr>) -> Self {
        let mut record = self.clone();
        record.links.retain(|address, link| link.is_listed || gateways.contains(address));
        record
    }

    /// The peers that have been given another endpoint.
    pub(super) fn moved_since(&self, earlier: &Self) -> BTreeSet<IpAddr> {
        let endpoint = |record: &Self, address| Some(record.links.get(&address)?.peer?.endpoint);
        self.links
            .keys()
            .copied()
            .filter(|&it| endpoint(self, it) != endpoint(earlier, it))
            .collect()
    }

    pub(super) fn wireguard_peers(&self) -> Vec<Peer> {
        let peers = self.links.iter().filter_map(|(&address, link)| {
            let WireGuardPeer { public_key, endpoint } = link.peer?;
            Some(Peer { address, public_key, endpoint })
        });
        peers.collect()
    }
}

impl From<Stage> for LinkState {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::Clear => Self::Clear,
            Stage::Waiting | Stage::Switching => Self::StillClear,
            Stage::Encrypted => Self::Encrypted,
        }
    }
}
