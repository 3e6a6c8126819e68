//! What the story reads back, and how it is shown.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::Deserialize;
use trefoil_l2gw_protocol::{Mac, Observed, RemoteMac};

use super::narration::{say, table};
use super::stage::Site;

/// All gateways are checked, but their tables together grow with the square of their number.
const GATEWAYS_SHOWN: usize = 3;

/// A registered pod.
pub(super) struct Pod<'a> {
    pub(super) id: String,
    pub(super) site: &'a Site,
}

/// A running server.
pub(super) struct Guest<'a> {
    pub(super) site: &'a Site,
    pub(super) server: Server,
}

#[derive(Deserialize)]
pub(super) struct Server {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) status: String,
    #[serde(rename = "OS-EXT-AZ:availability_zone")]
    zone: String,
    pub(super) addresses: BTreeMap<String, Vec<Address>>,
}

#[derive(Deserialize)]
pub(super) struct Address {
    addr: IpAddr,
    #[serde(rename = "OS-EXT-IPS-MAC:mac_addr")]
    mac: Mac,
}

#[derive(Deserialize)]
pub(super) struct Segment {
    network_type: String,
    physical_network: String,
    segmentation_id: u32,
}

impl Guest<'_> {
    /// What the other pods' gateways must know of it.
    pub(super) fn as_remote(&self) -> impl Iterator<Item = RemoteMac> {
        self.server.addresses.values().flatten().map(|address| RemoteMac {
            mac: address.mac,
            ips: [address.addr].into(),
            peer: self.site.tunnel_ip,
        })
    }
}

pub(super) fn show_pods(pods: &[Pod]) {
    let row = |Pod { id, site }: &Pod| {
        [&site.region, &site.zone, id, &site.host, &site.tunnel_ip.to_string()].map(String::clone)
    };
    let header = ["REGION", "ZONE", "POD ID", "GATEWAY ON", "TUNNEL ADDRESS"];
    table("Pods", header, &pods.iter().map(row).collect::<Vec<_>>());
}

pub(super) fn show_servers(guests: &[Guest]) {
    let mut rows = Vec::new();
    for Server { name, status, zone, addresses, .. } in guests.iter().map(|guest| &guest.server) {
        for Address { addr, mac } in addresses.values().flatten() {
            let (ip, mac) = (addr.to_string(), mac.to_string());
            rows.push([name.clone(), zone.clone(), status.clone(), ip, mac]);
        }
    }
    table("Servers, as the tenant sees them", ["NAME", "ZONE", "STATUS", "IP", "MAC"], &rows);
}

pub(super) fn show_segments(segments: &[Segment], pods: &[Pod]) {
    let mut rows = Vec::new();
    for pod in pods {
        for segment in segments.iter().filter(|it| it.physical_network.ends_with(&pod.id)) {
            rows.push([
                pod.site.region.clone(),
                segment.network_type.clone(),
                segment.segmentation_id.to_string(),
                segment.physical_network.clone(),
            ]);
        }
    }
    table("Segments, as the operator sees them", ["POD", "TYPE", "ID", "PHYSICAL NETWORK"], &rows);
}

pub(super) fn show_gateways(gateways: &[(&Site, Observed)], pods: &[Pod]) {
    let via = |peer: &IpAddr| match pods.iter().find(|pod| pod.site.tunnel_ip == *peer) {
        Some(pod) => format!("{peer} ({})", pod.site.region),
        None => peer.to_string(),
    };
    for (site, seen) in gateways.iter().take(GATEWAYS_SHOWN) {
        let mut remotes: Vec<_> = seen.remote_macs.iter().collect();
        remotes.sort_by_key(|remote| remote.peer);
        let unicast = remotes.into_iter().map(|RemoteMac { mac, ips, peer }| {
            let ips: Vec<_> = ips.iter().map(IpAddr::to_string).collect();
            [mac.to_string(), via(peer), ips.join(" ")]
        });
        let flooded = seen.peers.iter().map(|peer| ["broadcast".into(), via(peer), String::new()]);
        table(
            &format!("L2 gateway of {}, VNI {}", site.region, seen.vni),
            ["FRAMES FOR", "ARE SENT TO", "ANSWERS ARP FOR"],
            &unicast.chain(flooded).collect::<Vec<_>>(),
        );
    }
    if gateways.len() > GATEWAYS_SHOWN {
        say(&format!("... and {} more.", gateways.len() - GATEWAYS_SHOWN));
    }
}
