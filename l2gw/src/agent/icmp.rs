//! Echo requests and replies, on raw sockets.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;

use nix::sys::socket::{
    AddressFamily, SockFlag, SockProtocol, SockType, SockaddrStorage, bind, socket,
};
use tokio::net::UdpSocket;

/// The identifier of the election's echoes.
pub(super) const ECHO_ID: [u8; 2] = *b"tf";
/// An echo request whose checksum is right for ICMP. For ICMPv6 the kernel fills it in.
const ECHO_V4: [u8; 8] = [8, 0, 0x83, 0x99, ECHO_ID[0], ECHO_ID[1], 0, 0];
const ECHO_V6: [u8; 8] = [128, 0, 0, 0, ECHO_ID[0], ECHO_ID[1], 0, 0];

/// A raw socket for addresses like that one. It takes the same calls as one for UDP.
pub(super) fn socket_like(address: IpAddr) -> io::Result<UdpSocket> {
    let (family, protocol) = match address {
        IpAddr::V4(_) => (AddressFamily::Inet, SockProtocol::Icmp),
        IpAddr::V6(_) => (AddressFamily::Inet6, SockProtocol::IcmpV6),
    };
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    UdpSocket::from_std(socket(family, SockType::Raw, flags, protocol)?.into())
}

pub(super) fn socket_at(local: IpAddr) -> io::Result<UdpSocket> {
    let socket = socket_like(local)?;
    bind(socket.as_raw_fd(), &SockaddrStorage::from(SocketAddr::new(local, 0)))?;
    Ok(socket)
}

pub(super) fn request_echo(socket: &UdpSocket, from: IpAddr) {
    let _ = socket.try_send_to(if from.is_ipv4() { &ECHO_V4 } else { &ECHO_V6 }, (from, 0).into());
}

/// The sender of the next packet, if that is an echo reply.
pub(super) async fn echo_reply(socket: &UdpSocket, packet: &mut [u8]) -> Option<IpAddr> {
    let (length, sender) = socket.recv_from(packet).await.ok()?;
    let (at, reply) = reply_layout(sender, packet);
    (packet[..length].get(at) == Some(&reply)).then(|| sender.ip())
}

/// Where the message starts, and the type of an echo reply. Over IPv4 it comes with its IP header.
pub(super) fn reply_layout(sender: SocketAddr, packet: &[u8]) -> (usize, u8) {
    if sender.is_ipv4() { (usize::from(packet[0] & 0xf) * 4, 0) } else { (0, 129) }
}
