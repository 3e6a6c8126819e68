//! A network's probe: a veth that is plugged in like a server's, and the frames sent through it.
//!
//! ```text
//! probe ==veth== integration bridge ==veth== gateway's port - bridge - tunnel ~~ WAN
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use async_trait::async_trait;
use parking_lot::Mutex;
use trefoil_l2gw_protocol::{Mac, ProbeFrame, ProbePort, ProbeReport};

use super::Linux;
use super::devices::Device;
use super::packet::PacketSocket;
use crate::agent::data_plane::Prober;
use crate::agent::{Context, Fault};

const IPV4: u16 = 0x0800;
const ETHERNET_HEADER: usize = 14;
const IP_HEADER: u16 = 20;
/// After the UDP header come these bytes and the frame's id.
const MARK: &[u8; 8] = b"trefoil?";
const MARK_OFFSET: usize = 42;
const HEAD: usize = MARK_OFFSET + MARK.len() + 4;

/// By VNI.
#[derive(Default)]
pub(super) struct Probes(Mutex<BTreeMap<u32, Probe>>);

struct Probe {
    port: ProbePort,
    /// At the probe, the gateway's port and the tunnel.
    taps: [Tap; 3],
}

struct Tap {
    device: u32,
    socket: PacketSocket,
    seen: BTreeSet<u32>,
}

#[async_trait]
impl Prober for Linux {
    async fn plug(&self, vni: u32, mtu: u32, port: ProbePort) -> Result<(), Fault> {
        if self.probes.0.lock().get(&vni).is_some_and(|probe| probe.port == port) {
            return Ok(());
        }
        self.unplug(vni).await?;
        self.kernel.create_probe(vni, mtu).await?;
        let index =
            |device| self.tables.index_of(device, vni).context("find the network's devices");
        let [own, inner, vxlan] =
            [index(Device::ProbeInner)?, index(Device::Inner)?, index(Device::Vxlan)?];
        let open = || Ok([Tap::open(own)?, Tap::open(inner)?, Tap::open(vxlan)?]);
        let taps = self.kernel.namespace.enter(open).context("listen for the probe's frames")?;
        let name = Device::ProbeOuter.name(vni);
        self.switch.plug(&self.bridge, &name, port.port_id, Some(port.port_mac)).await?;
        self.probes.0.lock().insert(vni, Probe { port, taps });
        Ok(())
    }

    async fn exchange(
        &self,
        vni: u32,
        frames: &[ProbeFrame],
    ) -> Result<Option<ProbeReport>, Fault> {
        let (_, wired) = self.switch.observe(&self.bridge, &Device::ProbeOuter.name(vni)).await?;
        let report = self.probes.0.lock().get_mut(&vni).map(|probe| probe.exchange(frames, wired));
        report.transpose().context("use the probe")
    }

    async fn unplug(&self, vni: u32) -> Result<(), Fault> {
        self.probes.0.lock().remove(&vni);
        self.switch.unplug(&Device::ProbeOuter.name(vni)).await?;
        self.kernel.remove_probe(vni).await
    }
}

impl Probe {
    fn exchange(&mut self, frames: &[ProbeFrame], wired: bool) -> io::Result<ProbeReport> {
        let [own, port, tunnel] = &mut self.taps;
        for &frame in frames {
            own.socket.send(own.device, IPV4, &encode(self.port.port_mac, frame))?;
        }
        Ok(ProbeReport {
            wired,
            at_probe: own.read()?,
            at_port: port.read()?,
            at_tunnel: tunnel.read()?,
        })
    }
}

impl Tap {
    fn open(device: u32) -> io::Result<Self> {
        Ok(Self { device, socket: PacketSocket::listen(device)?, seen: BTreeSet::new() })
    }

    fn read(&mut self) -> io::Result<BTreeSet<u32>> {
        let mut head = [0; HEAD];
        while let Some(length) = self.socket.receive(&mut head)? {
            self.seen.extend(id_of(&head, length));
        }
        Ok(self.seen.clone())
    }
}

/// UDP that may not be fragmented, so that the path treats it as it does a server's TCP. The
/// addresses are reserved for documentation, and the port is `discard`.
fn encode(Mac(from): Mac, ProbeFrame { id, to: Mac(to), size }: ProbeFrame) -> Vec<u8> {
    let mut ip: [u16; 10] = [0x4500, size, 0, 0x4000, 0x4011, 0, 0xc000, 0x0201, 0xc000, 0x0202];
    let sum: u32 = ip.into_iter().map(u32::from).sum();
    ip[5] = !((sum % 0xffff) as u16);
    let udp = [9, 9, size - IP_HEADER, 0];

    let mut frame = [to, from].concat();
    frame.extend([IPV4].into_iter().chain(ip).chain(udp).flat_map(u16::to_be_bytes));
    frame.extend(MARK);
    frame.extend(id.to_be_bytes());
    frame.resize(ETHERNET_HEADER + usize::from(size), 0);
    frame
}

/// `None` unless it is a probe's frame, and whole.
fn id_of(head: &[u8; HEAD], length: usize) -> Option<u32> {
    let size = u16::from_be_bytes([head[ETHERNET_HEADER + 2], head[ETHERNET_HEADER + 3]]);
    let id = head[MARK_OFFSET..].strip_prefix(MARK)?.try_into().ok()?;
    (length >= HEAD.max(ETHERNET_HEADER + usize::from(size))).then_some(u32::from_be_bytes(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_counts_only_if_it_is_a_probes_and_whole() {
        let frame = encode(Mac([2; 6]), ProbeFrame { id: 7, to: Mac::BROADCAST, size: 1442 });
        let head = frame.first_chunk().unwrap();

        assert_eq!((frame.len(), id_of(head, frame.len())), (1456, Some(7)));
        assert_eq!(id_of(head, 1455), None);
        assert_eq!(id_of(&[0; HEAD], 1456), None);
    }
}
