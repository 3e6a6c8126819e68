//! The wanted state in memory, arranged so that one MAC changes without a look at the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use trefoil_l2gw_protocol::{Amendment, Mac, RemoteMac, Wanted, validate_local_macs};
use uuid::Uuid;

/// The networks that are held. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Catalog(Arc<Mutex<Shelves>>);

#[derive(Default)]
struct Shelves {
    networks: BTreeMap<Uuid, Network>,
    holders: BTreeMap<u32, Uuid>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Network {
    /// Without the MACs.
    pub(super) settings: Wanted,
    /// The peer and the addresses of each.
    remotes: BTreeMap<Mac, (IpAddr, Box<[IpAddr]>)>,
    owners: BTreeMap<IpAddr, Mac>,
    locals: BTreeSet<Mac>,
}

impl Catalog {
    pub(super) fn with<T>(&self, id: Uuid, work: impl FnOnce(&mut Network) -> T) -> Option<T> {
        self.0.lock().networks.get_mut(&id).map(work)
    }

    pub(super) fn at<T>(&self, vni: u32, work: impl FnOnce(&mut Network) -> T) -> Option<T> {
        self.with(self.holder_of(vni)?, work)
    }

    pub(super) fn holder_of(&self, vni: u32) -> Option<Uuid> {
        self.0.lock().holders.get(&vni).copied()
    }

    pub(super) fn each<T>(&self, mut read: impl FnMut(Uuid, &Wanted) -> T) -> Vec<T> {
        self.0.lock().networks.iter().map(|(&id, network)| read(id, &network.settings)).collect()
    }

    pub(super) fn insert(&self, id: Uuid, network: Network) {
        self.remove(id);
        let mut shelves = self.0.lock();
        shelves.holders.insert(network.settings.vni, id);
        shelves.networks.insert(id, network);
    }

    pub(super) fn remove(&self, id: Uuid) {
        let mut shelves = self.0.lock();
        if let Some(former) = shelves.networks.remove(&id) {
            shelves.holders.remove(&former.settings.vni);
        }
    }
}

impl Network {
    pub(super) fn new(wanted: &Wanted) -> Self {
        let all = || wanted.remote_macs.iter();
        Self {
            settings: wanted.settings(),
            remotes: all().map(|remote| (remote.mac, packed(remote))).collect(),
            owners: all().flat_map(|it| it.ips.iter().map(|&ip| (ip, it.mac))).collect(),
            locals: wanted.local_macs.clone(),
        }
    }

    pub(super) fn wanted(&self) -> Wanted {
        let remote_macs = self.remotes.keys().filter_map(|&mac| self.remote(mac)).collect();
        Wanted { remote_macs, local_macs: self.locals.clone(), ..self.settings.clone() }
    }

    pub(super) fn macs(&self) -> Vec<Mac> {
        self.remotes.keys().copied().collect()
    }

    pub(super) fn macs_with_peers(&self) -> impl Iterator<Item = (Mac, IpAddr)> {
        self.remotes.iter().map(|(&mac, &(peer, _))| (mac, peer))
    }

    pub(super) fn size(&self) -> usize {
        self.remotes.len() + self.locals.len()
    }

    /// The remote and the local MACs that the amendment would replace or remove, or why it cannot
    /// be made.
    pub(super) fn displaced_by(
        &self,
        amendment: &Amendment,
    ) -> Result<(Vec<RemoteMac>, BTreeSet<Mac>), String> {
        let Amendment { set, set_local, remove, .. } = amendment;
        self.settings.validate_remote_macs("set", set)?;
        validate_local_macs("set_local", set_local, set)?;
        let mut touched: BTreeSet<Mac> = remove.iter().copied().collect();
        if let Some(remote) = set.iter().find(|remote| !touched.insert(remote.mac)) {
            return Err(format!("set: {} is also to be removed", remote.mac));
        }
        if let Some(mac) = set_local.iter().find(|&&mac| !touched.insert(mac)) {
            return Err(format!("set_local: {mac} is also to be removed"));
        }
        let is_taken = |ip: &&IpAddr| self.owners.get(ip).is_some_and(|mac| !touched.contains(mac));
        if let Some(ip) = set.iter().flat_map(|remote| &remote.ips).find(is_taken) {
            return Err(format!("set: {ip} belongs to two MACs"));
        }
        Ok((touched.iter().filter_map(|&mac| self.remote(mac)).collect(), &touched & &self.locals))
    }

    pub(super) fn amend(&mut self, amendment: &Amendment) {
        let Amendment { generation, set, set_local, remove, .. } = amendment;
        self.settings.generation = *generation;
        for mac in remove.iter().chain(set_local).chain(set.iter().map(|remote| &remote.mac)) {
            self.locals.remove(mac);
            for ip in self.remotes.remove(mac).iter().flat_map(|(_, ips)| ips) {
                self.owners.remove(ip);
            }
        }
        self.locals.extend(set_local);
        for remote in set {
            self.remotes.insert(remote.mac, packed(remote));
            self.owners.extend(remote.ips.iter().map(|&ip| (ip, remote.mac)));
        }
    }

    fn remote(&self, mac: Mac) -> Option<RemoteMac> {
        let (peer, ips) = self.remotes.get(&mac)?;
        Some(RemoteMac { mac, ips: ips.iter().copied().collect(), peer: *peer })
    }
}

fn packed(remote: &RemoteMac) -> (IpAddr, Box<[IpAddr]>) {
    (remote.peer, remote.ips.iter().copied().collect())
}
