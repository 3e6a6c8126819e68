//! WireGuard's UDP socket. It sends and receives many datagrams in one call where it can.

use std::io::{self, IoSliceMut};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;

use nix::sys::socket::{setsockopt, sockopt};
use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::sockopt::{
    Ipv4PathMtuDiscovery, Ipv6PathMtuDiscovery, set_ip_mtu_discover, set_ipv6_mtu_discover,
};

pub(super) const LARGEST_DATAGRAM: usize = 1 << 16;
const BACKLOG: usize = 8 << 20;
const LARGEST_BATCH: usize = 65_000;
/// What a 1500-byte path carries over IPv4. The kernel cannot fragment the parts of a batch.
const LARGEST_IN_BATCH: usize = 1472;

pub(super) struct Socket {
    pub(super) udp: UdpSocket,
    offload: UdpSocketState,
}

/// The way to a peer. It is answered from the address that it has called, as a NAT expects.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Path {
    pub(super) to: SocketAddr,
    pub(super) from: Option<IpAddr>,
}

/// Datagrams for one path, all of one size but for the last.
pub(super) struct Batch<'a> {
    socket: &'a Socket,
    /// With that size.
    path: Option<(Path, usize)>,
    bytes: Vec<u8>,
}

impl Socket {
    pub(super) fn open(address: SocketAddr) -> io::Result<Self> {
        let udp = UdpSocket::bind(address)?;
        let offload = UdpSocketState::new((&udp).into())?;
        setsockopt(&udp, sockopt::RcvBufForce, &BACKLOG)?;
        setsockopt(&udp, sockopt::SndBufForce, &BACKLOG)?;
        // A network's MTU must pass even where the WAN has no room for it whole.
        set_ip_mtu_discover(&udp, Ipv4PathMtuDiscovery::DONT)?;
        if address.is_ipv6() {
            set_ipv6_mtu_discover(&udp, Ipv6PathMtuDiscovery::WANT)?;
            setsockopt(&udp, sockopt::Ipv6DontFrag, &false)?;
        }
        Ok(Self { udp, offload })
    }

    /// What cannot be sent is lost, as on any link.
    pub(super) fn send(&self, path: Path, datagram: &[u8]) {
        if self.transmit(path, datagram, None).is_err() && path.from.is_some() {
            // The host may have given that address up.
            _ = self.transmit(Path { from: None, ..path }, datagram, None);
        }
    }

    pub(super) fn batch(&self) -> Batch<'_> {
        Batch { socket: self, path: None, bytes: Vec::with_capacity(LARGEST_DATAGRAM) }
    }

    /// Waits for datagrams, and hands each over with the way back.
    pub(super) fn receive(
        &self,
        buffer: &mut [u8],
        mut each: impl FnMut(Path, &[u8]),
    ) -> io::Result<()> {
        let mut meta = [RecvMeta::default()];
        match self.offload.recv((&self.udp).into(), &mut [IoSliceMut::new(buffer)], &mut meta) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                return await_input(&self.udp);
            }
            received => received?,
        };
        let [RecvMeta { addr, dst_ip, len, stride, .. }] = meta;
        for datagram in buffer[..len].chunks(stride.max(1)) {
            each(Path { to: addr, from: dst_ip }, datagram);
        }
        Ok(())
    }

    fn transmit(&self, path: Path, contents: &[u8], segment_size: Option<usize>) -> io::Result<()> {
        let Path { to: destination, from: src_ip } = path;
        let transmit = Transmit { destination, ecn: None, contents, segment_size, src_ip };
        self.offload.try_send((&self.udp).into(), &transmit)
    }
}

impl Batch<'_> {
    pub(super) fn push(&mut self, path: Path, datagram: &[u8]) {
        let (length, most) = (self.bytes.len(), self.socket.offload.max_gso_segments());
        let fits = self.path.is_some_and(|(own, size)| {
            own == path
                && (datagram.len()..=LARGEST_IN_BATCH).contains(&size)
                && length % size == 0
                && length + datagram.len() <= LARGEST_BATCH.min(size * most)
        });
        if !fits {
            self.flush();
            self.path = Some((path, datagram.len()));
        }
        self.bytes.extend_from_slice(datagram);
    }

    pub(super) fn flush(&mut self) {
        let Some((path, size)) = self.path.take() else { return };
        if self.bytes.len() == size || self.socket.transmit(path, &self.bytes, Some(size)).is_err()
        {
            self.bytes.chunks(size).for_each(|datagram| self.socket.send(path, datagram));
        }
        self.bytes.clear();
    }
}

pub(super) fn await_input(source: impl AsFd) -> io::Result<()> {
    retry_on_intr(|| poll(&mut [PollFd::new(&source, PollFlags::IN)], None))?;
    Ok(())
}
