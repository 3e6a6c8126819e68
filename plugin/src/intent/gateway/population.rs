//! The ports that a gateway is given static entries for.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use sea_orm::{ColumnTrait, QueryFilter, QuerySelect};
use trefoil_store::Db;
use trefoil_store::table::{ip_allocation, port as ports};
use trefoil_store::value::{AddressPair, Json, Mac, NetworkId, PodId, PortId, Text};

use crate::Result;
use crate::network::{ipam, lookup};

#[derive(Default)]
pub struct Population {
    /// The ports in other pods.
    pub remote: Vec<RemotePort>,
    /// The MACs of the ports in the gateway's own pod.
    pub local: BTreeSet<Mac>,
}

pub struct RemotePort {
    pub mac: Mac,
    pub addresses: BTreeSet<IpAddr>,
    pub peer: IpAddr,
}

/// An address or a MAC that another port may also use is left out: a static entry would keep it
/// from moving there.
pub(super) async fn read(
    db: &Db,
    network: NetworkId,
    own_pod: PodId,
    peers: &BTreeMap<PodId, IpAddr>,
) -> Result<Population> {
    use ip_allocation::Column as Ip;
    use ports::Column as Port;

    // This runs for every change of a port, so it reads no column that it can do without.
    let placed = lookup::ports_on(network).filter(Port::PodId.is_not_null()).select_only();
    let columns = [Port::Id, Port::PodId, Port::MacAddress, Port::AllowedAddressPairs];
    let placed: Vec<(PortId, PodId, Mac, Json<Vec<AddressPair>>)> =
        placed.columns(columns).into_tuple().all(db).await?;
    let (mut moving_macs, mut moving_addresses) = (BTreeSet::new(), BTreeSet::new());
    for (_, _, own, pairs) in &placed {
        for pair in pairs.iter() {
            moving_macs.extend(Some(pair.mac_address).filter(|mac| mac != own));
            moving_addresses.extend(lookup::single_address(pair));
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
    let mut population = Population::default();
    for (id, pod, mac, _) in placed.into_iter().filter(|(_, _, mac, _)| !moving_macs.contains(mac))
    {
        if pod == own_pod {
            population.local.insert(mac);
        } else if let Some(&peer) = peers.get(&pod) {
            let addresses = addresses.remove(&id).unwrap_or_default();
            population.remote.push(RemotePort { mac, addresses, peer });
        }
    }
    Ok(population)
}
