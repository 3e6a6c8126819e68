//! The top's intent in a gateway's terms.

use std::collections::BTreeSet;
use std::net::IpAddr;

use trefoil_l2gw_drivers::{SWITCH_UDP_PORT, Switch};
use trefoil_l2gw_protocol::{Mac, RemoteMac, Wanted};
use trefoil_plugin::intent::{Attachment, Link, Population, RemotePort};
use trefoil_store::table::{Connection, Gateway};
use uuid::Uuid;

use super::port::Port;
use crate::JobError;
use crate::error::Result;

const IPV6_MIN_MTU: i64 = 1280;

/// All but the ports. A switch has no port of its own in the pod.
pub(super) fn settings(
    link: &Link,
    gateway: &Gateway,
    port: Option<&Port>,
    generation: u64,
) -> Result<Wanted> {
    let network = &link.network;
    let address = |gateway: &Gateway| *gateway.tunnel_ip;
    let standbys = link.peers.iter().filter(|pod| pod.len() > 1);
    let standbys = standbys.map(|pod| (address(&pod[0]), pod[1..].iter().map(address).collect()));
    let invalid = |what| JobError::Failed(format!("the network's {what} is not valid"));
    let vni = network.segmentation_id.and_then(|vni| vni.try_into().ok());
    let port_id = port.map_or(Ok(Uuid::nil()), |port| port.id.parse());
    Ok(Wanted {
        generation,
        vni: vni.ok_or_else(|| invalid("VNI"))?,
        mtu: network.mtu.try_into().map_err(|_| invalid("MTU"))?,
        port_id: port_id.map_err(|_| invalid("gateway port id"))?,
        port_mac: port.and_then(|port| port.mac).map(|mac| Mac(mac.0)),
        tunnel_ip: address(gateway),
        peers: link.peers.iter().map(|pod| address(&pod[0])).collect(),
        population: gateway.population,
        remote_macs: Vec::new(),
        local_macs: BTreeSet::new(),
        members: link.members.iter().filter(|_| link.members.len() > 1).map(address).collect(),
        standbys: standbys.collect(),
        udp_port: udp_port(link),
    })
}

pub(super) fn whole(
    settings: Wanted,
    link: &Link,
    gateway: &Gateway,
    ports: &Population,
) -> Wanted {
    let (remote_macs, local_macs) = tables(link, gateway, ports);
    Wanted { remote_macs, local_macs, ..settings }
}

/// What the gateway is told of the ports in other pods, and of those in its own.
pub(super) fn tables(
    link: &Link,
    gateway: &Gateway,
    ports: &Population,
) -> (Vec<RemoteMac>, BTreeSet<Mac>) {
    let remote_mac = |RemotePort { mac, addresses, peer }: &RemotePort| {
        let ips = addresses.iter().copied();
        let ips = match gateway.switch {
            // A row of a switch's table has room for one address, and only for ARP.
            Some(_) => ips.filter(IpAddr::is_ipv4).take(1).collect(),
            None => ips.filter(|ip| ip.is_ipv4() || link.network.mtu >= IPV6_MIN_MTU).collect(),
        };
        RemoteMac { mac: Mac(mac.0), ips, peer: *peer }
    };
    // A gateway that takes over announces them to its pod, even if it does not install them.
    let is_told_remote = gateway.population || link.members.len() > 1;
    // A switch learns the MACs on its own side.
    let is_told_local = gateway.population && gateway.switch.is_none();
    (
        ports.remote.iter().filter(|_| is_told_remote).map(remote_mac).collect(),
        ports.local.iter().filter(|_| is_told_local).map(|mac| Mac(mac.0)).collect(),
    )
}

/// `None` leaves it to the agents.
pub(super) fn udp_port(link: &Link) -> Option<u16> {
    let kept = link.udp_port.and_then(|port| port.try_into().ok());
    link.has_switch.then_some(SWITCH_UDP_PORT).or(kept)
}

/// Where the network is on a gateway that is a switch.
pub(super) fn switch(link: &Link, gateway: &Gateway, connection: &Connection) -> Switch {
    let Some(wiring) = &gateway.switch else { return Switch::default() };
    let vlan = match link.attachment(wiring) {
        Ok(Attachment::Vlan(vlan)) => Some(vlan),
        Ok(Attachment::Handover(_)) => connection.vlan,
        Err(_) => None,
    };
    let vlan = vlan.and_then(|vlan| vlan.try_into().ok());
    Switch { name: gateway.host.clone(), ports: wiring.ports.clone(), vlan }
}
