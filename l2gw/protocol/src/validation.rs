//! What no gateway could carry out. Each refusal names its field.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use secrecy::{ExposeSecret, SecretString};

use super::{RemoteMac, Wanted};
use crate::Mac;

const VNIS: RangeInclusive<u32> = 1..=0xff_ffff;
/// From IPv4's minimum to the most that still fits a VXLAN packet over IPv6.
const MTUS: RangeInclusive<u32> = 68..=65_465;
const IPV6_MIN_MTU: u32 = 1280;

impl Wanted {
    pub fn validate(&self) -> Result<(), String> {
        within("vni", self.vni, &VNIS)?;
        within("mtu", self.mtu, &MTUS)?;
        if let Some(port) = self.udp_port {
            within("udp_port", port.into(), &(1..=u16::MAX.into()))?;
        }
        if let Some(mac) = self.port_mac.filter(|mac| !mac.is_unicast()) {
            return Err(format!("port_mac: {mac} is not a unicast address"));
        }
        unicast("tunnel_ip", self.tunnel_ip)?;
        self.validate_gateways()?;
        self.validate_remote_macs("remote_macs", &self.remote_macs)?;
        validate_local_macs("local_macs", &self.local_macs, &self.remote_macs)
    }

    fn validate_gateways(&self) -> Result<(), String> {
        let own = self.members.iter().filter(|&&member| member == self.tunnel_ip).count();
        if !self.members.is_empty() && own != 1 {
            return Err(format!("members: {} must be listed once", self.tunnel_ip));
        }
        if let Some(stranger) = self.standbys.keys().find(|peer| !self.peers.contains(peer)) {
            return Err(format!("standbys: {stranger} is not a peer"));
        }
        let others = (self.peers.iter().map(|&ip| ("peers", ip)))
            .chain(self.standbys.values().flatten().map(|&ip| ("standbys", ip)))
            .chain(self.siblings().map(|ip| ("members", ip)));
        let mut seen = BTreeSet::new();
        for (field, ip) in others {
            unicast(field, ip)?;
            if ip == self.tunnel_ip {
                return Err(format!("{field}: {ip} is this gateway's own tunnel address"));
            }
            if ip.is_ipv4() != self.tunnel_ip.is_ipv4() {
                return Err(format!("{field}: {ip} and tunnel_ip differ in IP version"));
            }
            if !seen.insert(ip) {
                return Err(format!("{field}: {ip} is listed twice"));
            }
        }
        Ok(())
    }

    /// Whether these agree with one another, and with the network's peers and MTU.
    pub fn validate_remote_macs(
        &self,
        field: &str,
        remote_macs: &[RemoteMac],
    ) -> Result<(), String> {
        let (mut macs_seen, mut ips_seen) = (BTreeSet::new(), BTreeSet::new());
        for RemoteMac { mac, ips, peer } in remote_macs {
            if !mac.is_unicast() {
                return Err(format!("{field}: {mac} is not a unicast address"));
            }
            if !macs_seen.insert(mac) {
                return Err(format!("{field}: {mac} is listed twice"));
            }
            if !self.peers.contains(peer) {
                return Err(format!("{field}: {mac} is at {peer}, which is not a peer"));
            }
            for &ip in ips {
                unicast(field, ip)?;
                if !ips_seen.insert(ip) {
                    return Err(format!("{field}: {ip} belongs to two MACs"));
                }
                if ip.is_ipv6() && self.mtu < IPV6_MIN_MTU {
                    return Err(format!("{field}: {ip} needs an mtu of {IPV6_MIN_MTU}"));
                }
            }
        }
        Ok(())
    }
}

pub fn validate_local_macs(
    field: &str,
    local_macs: &BTreeSet<Mac>,
    remote_macs: &[RemoteMac],
) -> Result<(), String> {
    if let Some(mac) = local_macs.iter().find(|mac| !mac.is_unicast()) {
        return Err(format!("{field}: {mac} is not a unicast address"));
    }
    match remote_macs.iter().find(|remote| local_macs.contains(&remote.mac)) {
        Some(remote) => Err(format!("{field}: {} is also in another pod", remote.mac)),
        None => Ok(()),
    }
}

/// A credential must fit an `Authorization` header unchanged.
pub fn validate_credential(credential: &SecretString) -> Result<(), String> {
    let text = credential.expose_secret();
    if text.is_empty() || !text.bytes().all(|c| c.is_ascii_graphic()) {
        return Err("the credential must be printable ASCII without spaces, and not empty".into());
    }
    Ok(())
}

fn within(field: &str, value: u32, range: &RangeInclusive<u32>) -> Result<(), String> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(format!("{field}: {value} is not between {} and {}", range.start(), range.end()))
}

pub(super) fn unicast(field: &str, ip: IpAddr) -> Result<(), String> {
    let broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
    if ip.is_unspecified() || ip.is_multicast() || broadcast {
        return Err(format!("{field}: {ip} is not a unicast address"));
    }
    Ok(())
}
