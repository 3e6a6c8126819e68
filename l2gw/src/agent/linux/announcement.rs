//! Telling the pod that this gateway is now the way to the other pods' ports.

use std::{
    io, mem,
    os::fd::{AsRawFd, OwnedFd},
};

use nix::{
    errno::Errno,
    libc,
    sys::socket::{AddressFamily, SockFlag, SockType, socket},
};

use crate::Mac;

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
pub(super) struct Announcer(OwnedFd);

impl Announcer {
    pub(super) fn open() -> io::Result<Self> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        Ok(Self(socket(AddressFamily::Packet, SockType::Raw, flags, None)?))
    }

    /// A RARP request from each MAC, as after a live migration: switches learn, and servers do not
    /// answer. One that finds a queue full is lost, like any frame.
    pub(super) fn announce(&self, device: u32, key: u64, macs: &[Mac]) -> io::Result<()> {
        for (Mac(mac), key) in [(&TAKEOVER, key)].into_iter().chain(macs.iter().map(|it| (it, 0))) {
            let (kind, request) = (RARP.to_be_bytes(), [0, 1, 8, 0, 6, 4, 0, 3]);
            let head = [&[0xff; 6][..], mac, &kind, &request, mac, &[0; 4], mac, &[0; 4]].concat();
            match self.send(device, &[&head[..], &key_octets(key), &[0; 2]].concat()) {
                Ok(()) | Err(Errno::ENOBUFS | Errno::EAGAIN) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    #[allow(unsafe_code, reason = "nix cannot make a link-layer address")]
    fn send(&self, device: u32, frame: &[u8]) -> Result<(), Errno> {
        let to = libc::sockaddr_ll {
            sll_family: libc::AF_PACKET as u16,
            sll_protocol: RARP.to_be(),
            sll_ifindex: device as i32,
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 0,
            sll_addr: [0; 8],
        };
        let (fd, size) = (self.0.as_raw_fd(), mem::size_of_val(&to) as libc::socklen_t);
        // SAFETY: both buffers are as long as stated, and outlive the call.
        let sent = unsafe {
            libc::sendto(fd, frame.as_ptr().cast(), frame.len(), 0, (&raw const to).cast(), size)
        };
        Errno::result(sent).map(drop)
    }
}
