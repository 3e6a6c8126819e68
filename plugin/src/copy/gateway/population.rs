//! The ports in other pods, which a gateway is given static entries for.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use sea_orm::{ColumnTrait, QueryFilter, QuerySelect};
use trefoil_store::Db;
use trefoil_store::table::{ip_allocation, port as ports};
use trefoil_store::value::{AddressPair, Json, Mac, NetworkId, PodId, PortId, Text};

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
    use ip_allocation::Column as Ip;
    use ports::Column as Port;

    // This runs for every change of a port, so it reads no column that it can do without.
    let placed = port::on_network(network).filter(Port::PodId.is_not_null()).select_only();
    let columns = [Port::Id, Port::PodId, Port::MacAddress, Port::AllowedAddressPairs];
    let placed: Vec<(PortId, PodId, Mac, Json<Vec<AddressPair>>)> =
        placed.columns(columns).into_tuple().all(db).await?;
    let (mut moving_macs, mut moving_addresses) = (BTreeSet::new(), BTreeSet::new());
    for (_, _, own, pairs) in &placed {
        for pair in pairs.iter() {
            moving_macs.extend(Some(pair.mac_address).filter(|mac| mac != own));
            moving_addresses.extend(single_address(&pair.ip_address));
        }
    }
    let held = ipam::held().filter(Ip::NetworkId.eq(network)).select_only();
    let held: Vec<(PortId, Text<IpAddr>)> =
        held.columns([Ip::PortId, Ip::Address]).into_tuple().all(db).await?;
    let mut addresses = BTreeMap::<_, BTreeSet<_>>::new();
    for (port, Text(address)) in held {
        if !moving_addresses.contains(&address) {
            addresses.entry(port).or_default().insert(address);
        }
    }
    let remote = placed.into_iter().filter_map(|(id, pod, mac, _)| {
        let peer = *peers.get(&pod).filter(|_| !moving_macs.contains(&mac))?;
        Some(RemotePort { mac, addresses: addresses.remove(&id).unwrap_or_default(), peer })
    });
    Ok(remote.collect())
}

/// A wider prefix is a licence to forward, not a claim to its addresses.
fn single_address(text: &str) -> Option<IpAddr> {
    let host = text.parse::<IpNet>().ok().filter(|net| net.prefix_len() == net.max_prefix_len());
    host.map(|net| net.addr()).or_else(|| text.parse().ok())
}
