//! Telling the pod that this gateway is now the way to the other pods' ports.

use std::io;

use trefoil_l2gw_protocol::Mac;

use super::packet::PacketSocket;

/// The sender of the frame on which another of the pod's gateways stops, if it has that one's key.
pub(super) const TAKEOVER: Mac = Mac(*b"\x02l2gw\x01");
pub(super) const RARP: u16 = 0x8035;
/// Where the key is in that frame: in the padding after the request.
pub(super) const KEY_OFFSET: i32 = 28;

/// The key as it is in the frame, and in the filter.
pub(super) fn key_octets(key: u64) -> [u8; 16] {
    u128::from(key).to_be_bytes()
}

/// Sends through the devices of the network namespace in which it was opened, and hears nothing.
pub(super) struct Announcer(PacketSocket);

impl Announcer {
    pub(super) fn open() -> io::Result<Self> {
        PacketSocket::open().map(Self)
    }

    /// A RARP request from each MAC, as after a live migration: switches learn, and servers do not
    /// answer.
    pub(super) fn announce(&self, device: u32, key: u64, macs: &[Mac]) -> io::Result<()> {
        for (Mac(mac), key) in [(&TAKEOVER, key)].into_iter().chain(macs.iter().map(|it| (it, 0))) {
            let (kind, request) = (RARP.to_be_bytes(), [0, 1, 8, 0, 6, 4, 0, 3]);
            let head = [&[0xff; 6][..], mac, &kind, &request, mac, &[0; 4], mac, &[0; 4]].concat();
            self.0.send(device, RARP, &[&head[..], &key_octets(key), &[0; 2]].concat())?;
        }
        Ok(())
    }
}
