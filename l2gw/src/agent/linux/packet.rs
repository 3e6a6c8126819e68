//! Raw Ethernet frames.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockType, recv, setsockopt, socket, sockopt,
};

/// Room for some thousand frames between two reads.
const BACKLOG: usize = 8 << 20;

/// It belongs to the network namespace in which it was opened, and never waits.
pub(super) struct PacketSocket(OwnedFd);

impl PacketSocket {
    /// One that hears nothing.
    pub(super) fn open() -> io::Result<Self> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        Ok(Self(socket(AddressFamily::Packet, SockType::Raw, flags, None)?))
    }

    /// One that hears what passes the device in either direction, but for what it sends itself.
    #[allow(unsafe_code, reason = "nix cannot make a link-layer address")]
    pub(super) fn listen(device: u32) -> io::Result<Self> {
        let (socket, at) = (Self::open()?, address(device, libc::ETH_P_ALL as u16));
        setsockopt(&socket.0, sockopt::RcvBufForce, &BACKLOG)?;
        let (fd, size) = (socket.0.as_raw_fd(), size_of_val(&at) as libc::socklen_t);
        // SAFETY: the address is as long as stated, and outlives the call.
        Errno::result(unsafe { libc::bind(fd, (&raw const at).cast(), size) })?;
        Ok(socket)
    }

    /// A frame that finds a queue full is lost, like any other.
    #[allow(unsafe_code, reason = "nix cannot make a link-layer address")]
    pub(super) fn send(&self, device: u32, ether_type: u16, frame: &[u8]) -> io::Result<()> {
        let to = address(device, ether_type);
        let (fd, size) = (self.0.as_raw_fd(), size_of_val(&to) as libc::socklen_t);
        // SAFETY: both buffers are as long as stated, and outlive the call.
        let sent = unsafe {
            libc::sendto(fd, frame.as_ptr().cast(), frame.len(), 0, (&raw const to).cast(), size)
        };
        match Errno::result(sent) {
            Ok(_) | Err(Errno::ENOBUFS | Errno::EAGAIN) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Fills `start` from the next frame, if one is waiting, and returns its whole length.
    pub(super) fn receive(&self, start: &mut [u8]) -> io::Result<Option<usize>> {
        match recv(self.0.as_raw_fd(), start, MsgFlags::MSG_TRUNC) {
            Err(Errno::EAGAIN) => Ok(None),
            received => Ok(Some(received?)),
        }
    }
}

fn address(device: u32, protocol: u16) -> libc::sockaddr_ll {
    libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: protocol.to_be(),
        sll_ifindex: device as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    }
}
