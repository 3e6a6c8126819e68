//! The ports in other pods, which a gateway is given static entries for.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use sea_orm::{ColumnTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{ip_allocation, port as ports};
use trefoil_store::value::{Mac, NetworkId, PodId};

use crate::{Result, ipam, port};

pub struct RemotePort {
    pub mac: Mac,
    pub addresses: BTreeSet<IpAddr>,
    pub peer: IpAddr,
}

/// An address or a MAC that another port may also use is left out: a static entry would keep it
/// from moving there.
pub(super) async fn remote_ports(
    db: &Db,
    network: NetworkId,
    peers: &BTreeMap<PodId, IpAddr>,
) -> Result<Vec<RemotePort>> {
    let placed = port::on_network(network).filter(ports::Column::PodId.is_not_null());
    let placed = placed.all(db).await?;
    let (mut moving_macs, mut moving_addresses) = (BTreeSet::new(), BTreeSet::new());
    for port in &placed {
        for pair in port.allowed_address_pairs.iter() {
            moving_macs.extend(Some(pair.mac_address).filter(|&mac| mac != port.mac_address));
            moving_addresses.extend(single_address(&pair.ip_address));
        }
    }
    let mut addresses = BTreeMap::<_, BTreeSet<_>>::new();
    for ip in ipam::held().filter(ip_allocation::Column::NetworkId.eq(network)).all(db).await? {
        if !moving_addresses.contains(&*ip.address) {
            addresses.entry(ip.port_id).or_default().insert(*ip.address);
        }
    }
    let settled = placed.iter().filter(|port| !moving_macs.contains(&port.mac_address));
    let remote = settled.filter_map(|port| {
        let peer = *peers.get(&port.pod_id?)?;
        let addresses = addresses.remove(&port.id).unwrap_or_default();
        Some(RemotePort { mac: port.mac_address, addresses, peer })
    });
    Ok(remote.collect())
}

/// A wider prefix is a licence to forward, not a claim to its addresses.
fn single_address(text: &str) -> Option<IpAddr> {
    let host = text.parse::<IpNet>().ok().filter(|net| net.prefix_len() == net.max_prefix_len());
    host.map(|net| net.addr()).or_else(|| text.parse().ok())
}
