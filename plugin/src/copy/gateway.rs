//! What a pod's L2 gateway should know about one network.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::job::Job;
use trefoil_store::table::{
    Connection, Gateway, NetworkRow, Routing, connection, gateway, ip_allocation, network,
    port as ports, segment as segments,
};
use trefoil_store::value::{JobKind, Mac, NetworkId, PodId, ResourceType};
use trefoil_store::{Db, Tx};

use super::Key;
use crate::{Operation, Plugin, Result, ipam, port, segment};

pub struct GatewayIntent {
    /// Whether the pod is one of several that have the network.
    pub is_stretched: bool,
    /// `None` unless it is stretched and the pod has a gateway.
    pub link: Option<Link>,
    /// The gateway that may hold state for the network now.
    pub connection: Option<Connection>,
    /// The gateway's port in the pod.
    pub port: Option<Routing>,
}

pub struct Link {
    pub gateway: Gateway,
    pub network: NetworkRow,
    pub bottom_network_id: String,
    /// The tunnel addresses of the other pods' gateways.
    pub peers: BTreeSet<IpAddr>,
    /// Empty if the gateway is not to be populated.
    pub remote_ports: Vec<RemotePort>,
}

pub struct RemotePort {
    pub mac: Mac,
    pub addresses: BTreeSet<IpAddr>,
    pub peer: IpAddr,
}

impl Link {
    pub fn connection(&self) -> Connection {
        let Gateway { id, pod_id, driver, url, credential, host, .. } = self.gateway.clone();
        let network_id = self.network.id;
        Connection { network_id, pod_id, gateway_id: id, driver, url, credential, host }
    }
}

/// Has the gateways of a network, which must be locked, brought up to date.
pub(crate) async fn refresh_gateways(tx: &Tx, network: NetworkId, project_id: &str) -> Result<()> {
    let pods = segment::pods(tx.db(), network).await?;
    if pods.len() > 1 {
        for pod in pods {
            tx.enqueue(Job::new(JobKind::Gateway, network, pod), project_id);
        }
    }
    Ok(())
}

/// To be called when a pod's gateway comes, changes or goes.
pub async fn refresh_gateways_of_pod(tx: &Tx, pod: PodId) -> Result<()> {
    for segment in
        segments::Entity::find().filter(segments::Column::PodId.eq(pod)).all(tx.db()).await?
    {
        if let Some(network) = network::Entity::find_by_id(segment.network_id).one(tx.db()).await? {
            refresh_gateways(tx, network.id, &network.project_id).await?;
        }
    }
    // Its own jobs may also be stuck on a network that it is leaving.
    let ports = trefoil_store::table::routing::Entity::find();
    let ports = ports.filter(super::Column::PodId.eq(pod));
    let ports = ports.filter(super::Column::ResourceType.eq(ResourceType::GatewayPort));
    ports.all(tx.db()).await?.iter().for_each(|routing| super::enqueue(tx, routing));
    Ok(())
}

impl Plugin {
    pub async fn gateway_intent(&self, id: NetworkId, pod: PodId) -> Result<GatewayIntent> {
        let db = self.db();
        let pods = segment::pods(db, id).await?;
        let is_stretched = pods.len() > 1 && pods.contains(&pod);
        Ok(GatewayIntent {
            is_stretched,
            link: if is_stretched { link(db, id, pod, &pods).await? } else { None },
            connection: connection::Entity::find_by_id((id, pod)).one(db).await?,
            port: Key::new(ResourceType::GatewayPort, id, pod).find(db).await?,
        })
    }
}

impl Operation {
    /// Records that a gateway is about to be told of the network, and returns its port's routing.
    pub async fn connect_gateway(&self, link: &Link, service_project: &str) -> Result<Routing> {
        let (network_id, pod_id) = (link.network.id, link.gateway.pod_id);
        self.disconnect_gateway(network_id, pod_id).await?;
        self.tx.insert(link.connection()).await?;
        let key = Key::new(ResourceType::GatewayPort, network_id, pod_id);
        super::ensure(&self.tx, key, service_project, Some(network_id)).await
    }

    pub async fn gateway_port_removed(&self, network: NetworkId, port: &Routing) -> Result<()> {
        self.tx.lock(network).await?;
        self.record_removal(port, false).await
    }

    pub async fn disconnect_gateway(&self, network: NetworkId, pod: PodId) -> Result<()> {
        connection::Entity::delete_by_id((network, pod)).exec(self.db()).await?;
        Ok(())
    }
}

async fn link(db: &Db, id: NetworkId, pod: PodId, pods: &[PodId]) -> Result<Option<Link>> {
    let gateways = gateway::Entity::find().filter(gateway::Column::PodId.is_in(pods.to_vec()));
    let (own, others): (Vec<_>, Vec<_>) =
        gateways.all(db).await?.into_iter().partition(|gateway| gateway.pod_id == pod);
    let network = network::Entity::find_by_id(id).one(db).await?;
    let bottom_id = Key::new(ResourceType::Network, id, pod).bottom_id(db).await?;
    let (Some(gateway), Some(network), Some(bottom_network_id)) =
        (own.into_iter().next(), network, bottom_id)
    else {
        return Ok(None);
    };
    let peers: BTreeMap<_, _> = others.iter().map(|peer| (peer.pod_id, *peer.tunnel_ip)).collect();
    let remote_ports =
        if gateway.population { remote_ports(db, id, &peers).await? } else { Vec::new() };
    let peers = peers.into_values().collect();
    Ok(Some(Link { gateway, network, bottom_network_id, peers, remote_ports }))
}

/// An address or a MAC that another port may also use is left out: a static entry would keep it
/// from moving there.
async fn remote_ports(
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
