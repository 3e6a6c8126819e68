//! Hand-made Ethernet frames, for every station unless addressed. Each is the part from the EtherType on.

use std::net::Ipv6Addr;

use trefoil_l2gw_protocol::Mac;

const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);
const LINK_LOCAL: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);
const UDP: u8 = 17;
const ICMPV6: u8 = 58;

#[derive(Clone)]
pub(super) struct Frame {
    destination: Mac,
    rest: Vec<u8>,
}

impl Frame {
    pub(super) fn udp4(port: u16) -> Self {
        let mut header =
            [0x45, 0, 0, 28, 0, 0, 0, 0, 64, UDP, 0, 0, 0, 0, 0, 0, 255, 255, 255, 255];
        let sum: u32 = header.chunks(2).map(|w| u32::from(w[0]) << 8 | u32::from(w[1])).sum();
        header[10..12].copy_from_slice(&(!(sum % 0xffff) as u16).to_be_bytes());
        Self { destination: Mac([0xff; 6]), rest: [&[8, 0], &header[..], &udp(port)].concat() }
    }

    pub(super) fn udp6(port: u16) -> Self {
        Self::ipv6(UDP, &udp(port))
    }

    pub(super) fn icmp6(kind: u8) -> Self {
        Self::ipv6(ICMPV6, &[&[kind, 0, 0, 0, 0, 0, 0, 0], &LINK_LOCAL.octets()[..]].concat())
    }

    pub(super) fn arp(sender: [u8; 4], target: [u8; 4]) -> Self {
        let head = [8, 6, 0, 1, 8, 0, 6, 4, 0, 1, 2, 0, 0, 0, 0, 0x99];
        let rest = [&head[..], &sender, &[0; 6], &target].concat();
        Self { destination: Mac([0xff; 6]), rest }
    }

    /// From the right MAC, and with the right key, it stops a gateway.
    pub(super) fn takeover(key: Ipv6Addr) -> Self {
        let rest = [&[0x80, 0x35, 0, 1, 8, 0, 6, 4, 0, 3][..], &[0; 20], &key.octets(), &[0; 2]];
        Self { destination: Mac([0xff; 6]), rest: rest.concat() }
    }

    pub(super) fn addressed(self, destination: Mac) -> Self {
        Self { destination, ..self }
    }

    pub(super) fn in_vlan(self, vlan: u16) -> Self {
        self.tagged(0x8100, vlan)
    }

    pub(super) fn tagged(self, tag_type: u16, tag: u16) -> Self {
        Self {
            rest: [&tag_type.to_be_bytes(), &tag.to_be_bytes(), &self.rest[..]].concat(),
            ..self
        }
    }

    pub(super) fn hex(&self, source: Mac) -> String {
        let bytes = [&self.destination.0[..], &source.0, &self.rest].concat();
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn ipv6(protocol: u8, payload: &[u8]) -> Self {
        let start = [0x86, 0xdd, 0x60, 0, 0, 0, 0, payload.len() as u8, protocol, 255];
        let rest = [&start[..], &LINK_LOCAL.octets(), &ALL_NODES.octets(), payload].concat();
        Self { destination: Mac([0x33, 0x33, 0, 0, 0, 1]), rest }
    }
}

fn udp(port: u16) -> Vec<u8> {
    [port, port, 8, 0].into_iter().flat_map(u16::to_be_bytes).collect()
}
