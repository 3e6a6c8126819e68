//! Whether a gateway has what it should for a network.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use trefoil_l2gw_protocol::{Mac, Observed, RemoteMac, Role};
use trefoil_store::value::{GatewayPortStatus, PodId};

use super::{Inspection, Remote};

/// A remote MAC as it is wanted and as it is observed.
pub type MacEntry<'a> = (Option<&'a RemoteMac>, Option<&'a RemoteMac>);

impl Inspection {
    /// The role plays no part: a standby that has taken over is doing as it should.
    pub fn is_in_sync(&self) -> bool {
        let Some((wanted, seen)) = self.wanted.as_ref().zip(self.seen()) else {
            return false;
        };
        let pods = |peers: &BTreeSet<IpAddr>| -> BTreeSet<_> {
            peers.iter().map(|&peer| self.pod_at(peer)).collect()
        };
        // A standby with nothing pending may still be waiting for the others.
        let is_served =
            wanted.members.is_empty() || seen.role == Role::Active || seen.claim.is_some();
        seen.pending.is_empty()
            && seen.ready
            && self.connection.port_status != Some(GatewayPortStatus::Down)
            && is_served
            && seen.vni == wanted.vni
            && seen.mtu.is_none_or(|mtu| mtu == wanted.mtu)
            && seen.port_id.unwrap_or_default() == wanted.port_id
            && wanted.udp_port.is_none_or(|port| seen.udp_port == Some(port))
            && pods(&seen.peers) == pods(&wanted.peers)
            && seen.local_macs == wanted.local_macs
            && self.mac_entries().values().all(|&entry| self.agrees(entry))
    }

    pub fn mac_entries(&self) -> BTreeMap<Mac, MacEntry<'_>> {
        let mut entries = BTreeMap::<_, MacEntry>::new();
        for wanted in self.wanted.iter().flat_map(|wanted| &wanted.remote_macs) {
            entries.entry(wanted.mac).or_default().0 = Some(wanted);
        }
        for seen in self.seen().into_iter().flat_map(|seen| &seen.remote_macs) {
            entries.entry(seen.mac).or_default().1 = Some(seen);
        }
        entries
    }

    /// Any gateway of the right pod will do, since the gateways settle that among themselves.
    pub fn agrees(&self, (wanted, seen): MacEntry) -> bool {
        let both = wanted.zip(seen);
        both.is_some_and(|(a, b)| a.ips == b.ips && self.pod_at(a.peer) == self.pod_at(b.peer))
    }

    /// `None` if the gateway lacks the network, or could not be asked.
    pub fn seen(&self) -> Option<&Observed> {
        self.observed.as_ref().ok()?.as_ref()
    }

    pub fn remote_at(&self, address: IpAddr) -> Option<&Remote> {
        self.remotes.iter().find(|remote| remote.tunnel_ip == address)
    }

    pub fn pod_at(&self, address: IpAddr) -> Option<PodId> {
        self.remote_at(address).map(|remote| remote.pod_id)
    }
}
