//! Each network's veth, bridge and VXLAN device.

use std::collections::BTreeSet;
use std::net::{IpAddr, UdpSocket};
use std::{fs, io};

use rtnetlink::packet_route::link::{InfoBridgePort, InfoData, InfoPortData, InfoVxlan, LinkFlags};
use rtnetlink::{LinkBridge, LinkBridgePort, LinkUnspec, LinkVeth, LinkVxlan};
use strum::IntoEnumIterator;
use trefoil_l2gw_protocol::Counters;

use super::checksum::ChecksumOffload;
use super::namespace::Namespace;
use super::netlink::{Link, Netlink};
use crate::agent::data_plane::{Devices, Part};
use crate::agent::{Context, Fault};

/// With the userspace datapath, the host's own stack also hears what arrives at the outer end.
/// These make it ignore IPv6, and IPv4 from any source that it could answer.
const DEAF: [(&str, &str); 2] = [("ipv6", "disable_ipv6"), ("ipv4", "rp_filter")];

/// Each one's name is its prefix and the VNI.
#[derive(Clone, Copy, strum::EnumIter, strum::AsRefStr)]
pub(super) enum Device {
    /// The veth's end in the host's namespace, which Open vSwitch takes.
    #[strum(serialize = "tfo")]
    Outer,
    #[strum(serialize = "tfi")]
    Inner,
    #[strum(serialize = "tfb")]
    Bridge,
    #[strum(serialize = "tfx")]
    Vxlan,
    /// Its name starts like the other outer end's, so the host drops what arrives here too.
    #[strum(serialize = "tfop")]
    ProbeOuter,
    #[strum(serialize = "tfip")]
    ProbeInner,
}

impl Device {
    pub(super) fn name(self, vni: u32) -> String {
        format!("{}{vni}", self.as_ref())
    }

    pub(super) fn vni_of(name: &str) -> Option<u32> {
        Self::iter().find_map(|it| it.vni_in(name))
    }

    /// `None` unless the name is of this kind of device.
    pub(super) fn vni_in(self, name: &str) -> Option<u32> {
        name.strip_prefix(self.as_ref())?.parse().ok()
    }
}

/// Our ways into the host's network namespace and the private one.
pub(super) struct Kernel {
    pub(super) namespace: Namespace,
    private: Netlink,
    host: Netlink,
    offload: ChecksumOffload,
}

impl Kernel {
    pub(super) fn open(name: &str) -> Result<Self, Fault> {
        let doing = format!("use network namespace {name}");
        let namespace = Namespace::open(name)?;
        let private = namespace.enter(Netlink::open).context(&doing)?;
        // A mistaken name must not get somebody's namespace filtered, or purged.
        let is_foreign = |(name, flags): &(String, LinkFlags)| {
            *flags & (LinkFlags::Up | LinkFlags::Loopback) == LinkFlags::Up
                && Device::vni_of(name).is_none()
        };
        if let Some((name, _)) = private.links().context(&doing)?.into_iter().find(is_foreign) {
            return Err(format!("its device {name} is not a gateway's")).context(doing);
        }
        let offload = namespace.enter(|| {
            // No addresses for our devices. Disabling IPv6 would also forbid IPv6 neighbours.
            set_sysctl("ipv6", "default", "addr_gen_mode", "1")?;
            set_sysctl("ipv6", "default", "accept_ra", "0")?;
            ChecksumOffload::open()
        });
        let offload = offload.context(doing)?;
        Ok(Self { namespace, private, host: Netlink::open().context("open netlink")?, offload })
    }

    pub(super) fn vnis(&self) -> Result<BTreeSet<u32>, Fault> {
        let links = self.private.links().context("list the devices")?;
        Ok(links.iter().filter_map(|(name, _)| Device::vni_of(name)).collect())
    }

    /// The counters are those of the VXLAN device.
    pub(super) async fn observe(&self, vni: u32) -> Result<(Part<Devices>, Counters), Fault> {
        let doing = format!("read the devices of VNI {vni}");
        let (inner, bridge, vxlan) = match self.private_links(vni).await.context(&doing)? {
            (None, None, None) => return Ok((Part::Absent, Counters::default())),
            (Some(inner), Some(bridge), Some(vxlan)) => (inner, bridge, vxlan),
            _ => return Ok((Part::Damaged, Counters::default())),
        };
        let outer = self.host.link(&Device::Outer.name(vni)).await.context(&doing)?;
        let outer = outer.filter(|outer| inner.peer == Some(outer.index));
        let (Some(outer), Some((tunnel_ip, udp_port))) = (outer, tunnel_end(&vxlan, vni)) else {
            return Ok((Part::Damaged, vxlan.counters));
        };
        let all = [&outer, &inner, &bridge, &vxlan];
        let configured = all.iter().all(|link| link.flags.contains(LinkFlags::Up))
            && [&inner, &vxlan].iter().all(|port| port.bridge == Some(bridge.index))
            && !bridge.flags.contains(LinkFlags::Noarp)
            && is_deaf(&outer)
            && !self.offload.is_on(&inner.name).context(&doing)?;
        let mtu = all.iter().all(|link| link.mtu == outer.mtu).then_some(outer.mtu);
        let suppressing = matches!(&vxlan.port_data, Some(InfoPortData::BridgePort(settings))
            if settings.contains(&InfoBridgePort::NeighSupress(true)));
        let devices = Devices { tunnel_ip, udp_port, mtu, configured, suppressing };
        Ok((Part::Intact(devices), vxlan.counters))
    }

    pub(super) async fn create(&self, vni: u32, local: IpAddr, udp_port: u16) -> Result<(), Fault> {
        // The kernel would take a foreign address, and silently send nothing.
        UdpSocket::bind((local, 0)).context(format!("use tunnel address {local} on this host"))?;
        let [outer, inner, bridge, vxlan] =
            [Device::Outer, Device::Inner, Device::Bridge, Device::Vxlan].map(|d| d.name(vni));

        // Both are created from the host's namespace: the outer end and the UDP socket stay there.
        let veth = LinkVeth::new(&inner, &outer).setns_by_fd(self.namespace.fd());
        self.host.add_link(veth.build()).await.context(format!("create {outer}"))?;
        let tunnel = LinkVxlan::new(&vxlan, vni).port(udp_port).setns_by_fd(self.namespace.fd());
        let tunnel = match local {
            IpAddr::V4(local) => tunnel.local(local),
            IpAddr::V6(local) => tunnel.local6(local),
        };
        self.host.add_link(tunnel.down().build()).await.context(format!("create {vxlan}"))?;
        // Without a default VLAN, each static entry is stored once and not twice.
        let switch = LinkBridge::new(&bridge).mcast_snooping(false).vlan_default_pvid(0);
        self.private.add_link(switch.down().build()).await.context(format!("create {bridge}"))
    }

    pub(super) async fn configure(&self, vni: u32, mtu: u32) -> Result<(), Fault> {
        let up = |name: &str| LinkUnspec::new_with_name(name).mtu(mtu).up();
        let [outer, inner, bridge, vxlan] =
            [Device::Outer, Device::Inner, Device::Bridge, Device::Vxlan].map(|d| d.name(vni));

        self.offload.turn_off(&inner).context(format!("turn off checksum offload on {inner}"))?;
        let index = self.private.index_of(&bridge).await.context(format!("find {bridge}"))?;
        for port in [&inner, &vxlan] {
            let joined = self.private.set_link(up(port).controller(index).build()).await;
            joined.context(format!("bring up {port}"))?;
        }
        // NOARP on the bridge would silently turn suppression off.
        let bridged = self.private.set_link(up(&bridge).arp(true).build()).await;
        bridged.context(format!("bring up {bridge}"))?;
        self.bring_up_outer(&outer, mtu).await
    }

    pub(super) async fn create_probe(&self, vni: u32, mtu: u32) -> Result<(), Fault> {
        let [outer, inner] = [Device::ProbeOuter, Device::ProbeInner].map(|it| it.name(vni));
        let veth = LinkVeth::new(&inner, &outer).setns_by_fd(self.namespace.fd());
        self.host.add_link(veth.build()).await.context(format!("create {outer}"))?;
        let up = LinkUnspec::new_with_name(&inner).mtu(mtu).up();
        self.private.set_link(up.build()).await.context(format!("bring up {inner}"))?;
        self.bring_up_outer(&outer, mtu).await
    }

    pub(super) async fn remove_probe(&self, vni: u32) -> Result<(), Fault> {
        let name = Device::ProbeInner.name(vni);
        self.private.remove_link(&name).await.context(format!("remove {name}"))
    }

    async fn bring_up_outer(&self, name: &str, mtu: u32) -> Result<(), Fault> {
        for (family, setting) in DEAF {
            set_sysctl(family, name, setting, "1").context(format!("set {setting} on {name}"))?;
        }
        let up = LinkUnspec::new_with_name(name).mtu(mtu).up().arp(false);
        self.host.set_link(up.build()).await.context(format!("bring up {name}"))
    }

    pub(super) async fn suppress(&self, vni: u32, on: bool) -> Result<(), Fault> {
        let vxlan = Device::Vxlan.name(vni);
        let doing = format!("set neigh_suppress on {vxlan}");
        let port = LinkBridgePort::new(self.private.index_of(&vxlan).await.context(&doing)?);
        self.private.set_bridge_port(port.neigh_suppress(on).build()).await.context(doing)
    }

    /// The outer end goes with the inner one, so nothing is deleted by name in the host's namespace.
    pub(super) async fn remove(&self, vni: u32) -> Result<(), Fault> {
        for name in [Device::Inner, Device::Vxlan, Device::Bridge].map(|device| device.name(vni)) {
            self.private.remove_link(&name).await.context(format!("remove {name}"))?;
        }
        Ok(())
    }

    async fn private_links(
        &self,
        vni: u32,
    ) -> io::Result<(Option<Link>, Option<Link>, Option<Link>)> {
        let find = async |device: Device| self.private.link(&device.name(vni)).await;
        Ok((find(Device::Inner).await?, find(Device::Bridge).await?, find(Device::Vxlan).await?))
    }
}

/// The device's local address and port, provided that it is a tunnel for this VNI.
fn tunnel_end(vxlan: &Link, vni: u32) -> Option<(IpAddr, u16)> {
    let Some(InfoData::Vxlan(settings)) = &vxlan.data else { return None };
    let (mut local, mut udp_port) = (None, None);
    for setting in settings {
        match *setting {
            InfoVxlan::Local(ip) => local = Some(ip.into()),
            InfoVxlan::Local6(ip) => local = Some(ip.into()),
            InfoVxlan::Port(port) => udp_port = Some(port),
            _ => {}
        }
    }
    local.zip(udp_port).filter(|_| settings.contains(&InfoVxlan::Id(vni)))
}

fn is_deaf(outer: &Link) -> bool {
    let is_set = |(family, setting): &(&str, &str)| {
        let value = fs::read_to_string(sysctl(family, &outer.name, setting));
        !value.is_ok_and(|value| value.trim() == "0")
    };
    outer.flags.contains(LinkFlags::Noarp) && DEAF.iter().all(is_set)
}

/// A missing setting is fine: the host has no IPv6, or the device's MTU is too small for it.
pub(super) fn set_sysctl(family: &str, device: &str, setting: &str, value: &str) -> io::Result<()> {
    match fs::write(sysctl(family, device, setting), value) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        written => written,
    }
}

fn sysctl(family: &str, device: &str, setting: &str) -> String {
    format!("/proc/sys/net/{family}/conf/{device}/{setting}")
}
