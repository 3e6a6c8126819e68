//! What a WireGuard device holds and what to change of it, whichever implementation it has.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, SystemTime};

use boringtun::x25519;
use serde::{Deserialize, Serialize};
use trefoil_l2gw_protocol::{Implementation, ObservedLink, PublicKey};

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::agent) struct PrivateKey(pub(in crate::agent) [u8; 32]);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::agent) struct Peer {
    /// Its tunnel address, which is the only one that it may send from.
    pub(in crate::agent) address: IpAddr,
    pub(in crate::agent) public_key: PublicKey,
    pub(in crate::agent) endpoint: SocketAddr,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::agent) struct Session {
    pub(in crate::agent) peer: Peer,
    pub(in crate::agent) last_handshake: Option<SystemTime>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::agent) struct Status {
    pub(in crate::agent) implementation: Implementation,
    pub(in crate::agent) public_key: Option<PublicKey>,
    pub(in crate::agent) sessions: Vec<Session>,
}

/// Peers that it does not name keep their sessions, unless the key is new.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::agent) struct Change {
    pub(in crate::agent) private_key: Option<PrivateKey>,
    pub(in crate::agent) remove: Vec<PublicKey>,
    /// Each is added, or gets that endpoint.
    pub(in crate::agent) set: Vec<Peer>,
}

impl PrivateKey {
    pub(super) fn new() -> Self {
        Self(rand::random())
    }

    pub(super) fn public(&self) -> PublicKey {
        PublicKey(x25519::PublicKey::from(&x25519::StaticSecret::from(self.0)).to_bytes())
    }
}

impl Peer {
    /// Often enough for any NAT to keep its mapping.
    pub(in crate::agent) const KEEPALIVE_SECONDS: u16 = 10;

    fn is_same_as(&self, other: &Self) -> bool {
        (self.address, self.public_key) == (other.address, other.public_key)
    }
}

impl Session {
    pub(super) fn age(&self) -> Option<Duration> {
        self.last_handshake.map(|time| time.elapsed().unwrap_or_default())
    }
}

impl Status {
    pub(super) fn session_with(&self, address: IpAddr) -> Option<&Session> {
        self.sessions.iter().find(|session| session.peer.address == address)
    }
}

impl Change {
    /// `None` if there is nothing to change. A peer stays where it has been heard from of late, even
    /// with a new key, unless it is among the `moved`.
    pub(super) fn between(
        seen: &Status,
        key: &PrivateKey,
        wanted: &[Peer],
        moved: &BTreeSet<IpAddr>,
    ) -> Option<Self> {
        let present = || seen.sessions.iter().map(|session| &session.peer);
        let surplus = present().filter(|peer| !wanted.iter().any(|it| it.is_same_as(peer)));
        let set = wanted.iter().map(|peer| {
            let is_alive =
                |it: &&Session| it.age().is_some_and(|age| age < 2 * ObservedLink::SESSION);
            let heard = seen.session_with(peer.address).filter(is_alive);
            let heard = heard.filter(|_| !moved.contains(&peer.address));
            Peer { endpoint: heard.map_or(peer.endpoint, |it| it.peer.endpoint), ..*peer }
        });
        let change = Self {
            private_key: (seen.public_key != Some(key.public())).then(|| key.clone()),
            remove: surplus.map(|peer| peer.public_key).collect(),
            set: set.filter(|peer| !present().any(|it| it == peer)).collect(),
        };
        let is_empty =
            change.private_key.is_none() && change.remove.is_empty() && change.set.is_empty();
        (!is_empty).then_some(change)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_behind_nat_is_left_where_it_was_heard_until_it_is_silent_or_moved() {
        let (key, address) = (PrivateKey::new(), IpAddr::from([192, 0, 2, 2]));
        let wanted =
            Peer { address, public_key: PublicKey([2; 32]), endpoint: (address, 1).into() };
        let heard = Peer { endpoint: (address, 2).into(), ..wanted };
        let set = |seconds, wanted, moved: &[IpAddr]| {
            let last_handshake = Some(SystemTime::now() - Duration::from_secs(seconds));
            let seen = Status {
                implementation: Implementation::Kernel,
                public_key: Some(key.public()),
                sessions: vec![Session { peer: heard, last_handshake }],
            };
            Change::between(&seen, &key, &[wanted], &moved.iter().copied().collect())
                .map(|it| it.set)
        };
        let public_key = PublicKey([3; 32]);

        assert_eq!(set(10, wanted, &[]), None);
        assert_eq!(set(10, wanted, &[address]), Some(vec![wanted]));
        assert_eq!(set(1000, wanted, &[]), Some(vec![wanted]));
        assert_eq!(
            set(10, Peer { public_key, ..wanted }, &[]),
            Some(vec![Peer { public_key, ..heard }])
        );
    }
}
