//! The ports that a gateway is given static entries for.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, JoinType, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::journal::{self, Position};
use trefoil_store::table::{ip_allocation, mac_allocation, port};
use trefoil_store::value::{AddressPair, Json, Mac, PodId, PortRole, Text};

use super::Link;
use crate::Result;
use crate::network::lookup;

/// All of a network's ports, or those that have changed.
#[derive(Default)]
pub struct Population {
    /// The ports in other pods.
    pub remote: Vec<RemotePort>,
    /// The MACs of the ports in the gateway's own pod.
    pub local: BTreeSet<Mac>,
    /// The changed MACs that have no entry now.
    pub gone: BTreeSet<Mac>,
    pub bookmark: Bookmark,
}

pub struct RemotePort {
    pub mac: Mac,
    pub addresses: BTreeSet<IpAddr>,
    pub peer: IpAddr,
}

/// What it takes to go on from a [`Population`].
#[derive(Clone, Default, PartialEq)]
pub struct Bookmark {
    position: Position,
    /// What another port may also use gets no entry, which would keep it from moving there.
    moving_macs: BTreeSet<Mac>,
    moving_addresses: BTreeSet<IpAddr>,
}

/// A port that is in a pod, with one of its addresses.
type Placed = (Mac, PodId, Json<Vec<AddressPair>>, Option<Text<IpAddr>>);

impl Link {
    /// Empty if the pod's one gateway is not to be populated.
    pub async fn population(&self, db: &Db) -> Result<Population> {
        if !self.needs_ports() {
            return Ok(Population::default());
        }
        let position = journal::position(db, self.network.id).await?;
        let mut bookmark = Bookmark { position, ..Bookmark::default() };
        let placed = placed(db, port::Column::NetworkId.eq(self.network.id)).await?;
        for (own, _, pairs, _) in &placed {
            for pair in pairs.iter() {
                bookmark.moving_macs.extend(Some(pair.mac_address).filter(|mac| mac != own));
                bookmark.moving_addresses.extend(lookup::single_address(pair));
            }
        }
        Ok(self.entries(placed, BTreeSet::new(), bookmark))
    }

    /// The ports that have changed since `last`. `None` if the journal cannot tell.
    pub async fn changes(&self, db: &Db, last: &Bookmark) -> Result<Option<Population>> {
        use mac_allocation::Column;

        if !self.needs_ports() {
            return Ok(Some(Population::default()));
        }
        let changed = journal::since::<Mac>(db, self.network.id, last.position).await?;
        let Some((position, macs)) = changed else { return Ok(None) };
        let holders = mac_allocation::Entity::find()
            .filter(Column::NetworkId.eq(self.network.id))
            .filter(Column::Address.is_in(macs.iter().copied()));
        let holders = holders.select_only().column(Column::PortId).into_query();
        let placed = match macs.is_empty() {
            true => Vec::new(),
            false => placed(db, db.is_among(port::Column::Id, holders)).await?,
        };
        let bookmark = Bookmark { position, ..last.clone() };
        Ok(Some(self.entries(placed, macs.into_iter().collect(), bookmark)))
    }

    fn needs_ports(&self) -> bool {
        self.members.len() > 1 || self.members.iter().any(|member| member.population)
    }

    fn entries(
        &self,
        placed: Vec<Placed>,
        mut gone: BTreeSet<Mac>,
        bookmark: Bookmark,
    ) -> Population {
        let peers: BTreeMap<_, _> =
            self.peers.iter().map(|pod| (pod[0].pod_id, *pod[0].tunnel_ip)).collect();
        let (mut remote, mut local) = (BTreeMap::new(), BTreeSet::new());
        for (mac, pod, _, address) in placed {
            if bookmark.moving_macs.contains(&mac) {
                continue;
            } else if pod == self.segment.pod_id {
                local.insert(mac);
            } else if let Some(&peer) = peers.get(&pod) {
                let blank = RemotePort { mac, addresses: BTreeSet::new(), peer };
                let fixed =
                    address.map(|it| *it).filter(|it| !bookmark.moving_addresses.contains(it));
                remote.entry(mac).or_insert(blank).addresses.extend(fixed);
            }
        }
        gone.retain(|mac| !local.contains(mac) && !remote.contains_key(mac));
        Population { remote: remote.into_values().collect(), local, gone, bookmark }
    }
}

async fn placed(db: &Db, which: Expr) -> Result<Vec<Placed>> {
    use port::Column;

    let ports = port::Entity::find()
        .filter(which.and(Column::PodId.is_not_null()))
        .filter(Column::Role.ne(PortRole::Reservation))
        .join(JoinType::LeftJoin, lookup::held_addresses());
    let columns = [Column::MacAddress, Column::PodId, Column::AllowedAddressPairs];
    let ports = ports.select_only().columns(columns).column(ip_allocation::Column::Address);
    Ok(ports.into_tuple().all(db).await?)
}
