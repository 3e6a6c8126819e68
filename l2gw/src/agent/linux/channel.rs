//! Netlink by hand, for the tables that grow with the number of ports.
//!
//! The kernel carries a request out before `send` returns. So many go in one datagram, none needs
//! an acknowledgement, and whatever there is to read afterwards is the whole answer.

use std::os::fd::{AsFd, OwnedFd};
use std::{io, iter};

use nix::libc::{self, MSG_DONTWAIT};
use nix::sys::socket::{setsockopt, sockopt};
use parking_lot::Mutex;
use rtnetlink::sys::{Socket, SocketAddr};

const HEADER: usize = 16;
const NESTED: u16 = 0x8000;
/// The most that the kernel puts in one datagram of a dump.
const DATAGRAM: usize = 32 << 10;
/// Room for some ten thousand notifications.
const BACKLOG: usize = 4 << 20;

pub(super) const CREATE: u16 = libc::NLM_F_CREATE as u16;
pub(super) const APPEND: u16 = libc::NLM_F_APPEND as u16;
pub(super) const REPLACE: u16 = libc::NLM_F_REPLACE as u16;
pub(super) const DUMP: u16 = libc::NLM_F_DUMP as u16;

/// A socket in the network namespace in which it was opened.
pub(super) struct Channel(Mutex<(Socket, Vec<u8>)>);

#[derive(Default)]
pub(super) struct Requests(Vec<u8>);

#[derive(Clone, Default)]
pub(super) struct Attributes(Vec<u8>);

impl Channel {
    pub(super) fn open(protocol: libc::c_int) -> io::Result<Self> {
        Ok(Self::around(socket(protocol)?))
    }

    /// One that is told of changes, for [`Self::drain`].
    pub(super) fn subscribe(protocol: libc::c_int, group: u32) -> io::Result<Self> {
        let socket = socket(protocol)?;
        setsockopt(&socket, sockopt::RcvBufForce, &BACKLOG)?;
        socket.add_membership(group)?;
        Ok(Self::around(socket))
    }

    fn around(socket: Socket) -> Self {
        Self(Mutex::new((socket, Vec::with_capacity(DATAGRAM))))
    }

    /// Hands the type and body of each reply to `each`, and returns the first refusal. "No such
    /// thing" is returned only if there is no other.
    pub(super) fn ask(&self, requests: &Requests, each: impl FnMut(u16, &[u8])) -> io::Result<()> {
        let (socket, buffer) = &mut *self.0.lock();
        socket.send_to(&requests.0, &SocketAddr::new(0, 0), 0)?;
        read(socket, buffer, each)
    }

    /// To wait on, before [`Self::drain`].
    pub(super) fn descriptor(&self) -> io::Result<OwnedFd> {
        self.0.lock().0.as_fd().try_clone_to_owned()
    }

    /// Fails if notifications were lost.
    pub(super) fn drain(&self, each: impl FnMut(u16, &[u8])) -> io::Result<()> {
        let (socket, buffer) = &mut *self.0.lock();
        read(socket, buffer, each)
    }
}

fn socket(protocol: libc::c_int) -> io::Result<Socket> {
    let mut socket = Socket::new(protocol as isize)?;
    socket.bind_auto()?;
    socket.set_cap_ack(true)?;
    // With strict checking, the kernel applies a dump's filter.
    socket.set_netlink_get_strict_chk(true)?;
    Ok(socket)
}

fn read(socket: &Socket, buffer: &mut Vec<u8>, mut each: impl FnMut(u16, &[u8])) -> io::Result<()> {
    let mut refusal = None;
    let mut refuse = |code: i32| {
        if code != 0 && matches!(refusal, None | Some(libc::ENOENT)) {
            refusal = Some(code);
        }
    };
    loop {
        buffer.clear();
        match socket.recv(buffer, MSG_DONTWAIT) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
            Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => refuse(libc::ENOBUFS),
            received => drop(received?),
        }
        let mut rest = &buffer[..];
        while let Some(&[a, b, c, d, e, f]) = rest.first_chunk() {
            let length = u32::from_ne_bytes([a, b, c, d]) as usize;
            let Some(body) = rest.get(HEADER..length) else { break };
            match u16::from_ne_bytes([e, f]) {
                kind if matches!(kind.into(), libc::NLMSG_ERROR | libc::NLMSG_DONE) => {
                    refuse(body.first_chunk().map_or(0, |&code| -i32::from_ne_bytes(code)));
                }
                kind => each(kind, body),
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
    refusal.map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code)))
}

impl Requests {
    pub(super) fn one(kind: u16, flags: u16, header: &[u8], attributes: &Attributes) -> Self {
        let mut requests = Self::default();
        requests.push(kind, flags, header, attributes);
        requests
    }

    pub(super) fn push(&mut self, kind: u16, flags: u16, header: &[u8], attributes: &Attributes) {
        let length = (HEADER + header.len() + attributes.0.len()) as u32;
        let flags = flags | libc::NLM_F_REQUEST as u16;
        let start = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]];
        for part in start.into_iter().chain([header, &attributes.0]) {
            self.0.extend_from_slice(part);
        }
    }
}

impl Attributes {
    pub(super) fn bytes(mut self, kind: u16, value: &[u8]) -> Self {
        let length = u16::try_from(4 + value.len()).expect("callers split long lists");
        self.0.extend_from_slice(&length.to_ne_bytes());
        self.0.extend_from_slice(&kind.to_ne_bytes());
        self.0.extend_from_slice(value);
        self.0.resize(self.0.len().next_multiple_of(4), 0);
        self
    }

    pub(super) fn text(self, kind: u16, value: &str) -> Self {
        self.bytes(kind, &[value.as_bytes(), &[0]].concat())
    }

    /// In network byte order, as nftables has all its numbers.
    pub(super) fn number(self, kind: u16, value: i32) -> Self {
        self.bytes(kind, &value.to_be_bytes())
    }

    pub(super) fn nested(self, kind: u16, inner: &Self) -> Self {
        self.bytes(kind | NESTED, &inner.0)
    }
}

/// The type and value of each attribute.
pub(super) fn attributes(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    iter::from_fn(move || {
        let &[a, b, c, d] = rest.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let value = rest.get(4..length)?;
        rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((u16::from_ne_bytes([c, d]) & !NESTED, value))
    })
}

/// The value at the end of a path through nested attributes.
pub(super) fn attribute<'a>(within: &'a [u8], path: &[u16]) -> Option<&'a [u8]> {
    path.iter().try_fold(within, |within, &wanted| {
        attributes(within).find_map(|(kind, value)| (kind == wanted).then_some(value))
    })
}

/// The text before the first zero.
pub(super) fn text(value: &[u8]) -> String {
    String::from_utf8_lossy(value.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// `None` where the kernel says that there is no such thing.
pub(super) fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
