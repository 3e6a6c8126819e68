//! Network devices, through route netlink, behind a few verbs.

use std::io;
use std::net::Ipv4Addr;

use futures::TryStreamExt;
use nix::libc::{ENODEV, IFLA_IFNAME, NETLINK_ROUTE, RTM_GETLINK};
use rtnetlink::Handle;
use rtnetlink::packet_route::address::AddressScope;
use rtnetlink::packet_route::link::{
    InfoData, InfoKind, InfoPortData, LinkAttribute, LinkFlags, LinkInfo, LinkMessage,
};
use tokio_util::task::AbortOnDropHandle;
use trefoil_l2gw_protocol::Counters;

use super::channel::{Attributes, Channel, DUMP, Requests, attribute, text};

/// A socket in the network namespace in which it was opened.
pub(super) struct Netlink {
    handle: Handle,
    lists: Channel,
    _connection: AbortOnDropHandle<()>,
}

/// What we care about in a network device.
#[derive(Default)]
pub(super) struct Link {
    pub(super) index: u32,
    pub(super) name: String,
    pub(super) flags: LinkFlags,
    pub(super) mtu: u32,
    pub(super) bridge: Option<u32>,
    /// For a veth, the index of its other end.
    pub(super) peer: Option<u32>,
    pub(super) counters: Counters,
    pub(super) kind: Option<InfoKind>,
    pub(super) data: Option<InfoData>,
    pub(super) port_data: Option<InfoPortData>,
}

impl Netlink {
    pub(super) fn open() -> io::Result<Self> {
        // With strict checking, the kernel applies a dump's filter.
        let (connection, handle, _) = rtnetlink::new_connection_with_strict_check()?;
        let lists = Channel::open(NETLINK_ROUTE)?;
        Ok(Self { handle, lists, _connection: AbortOnDropHandle::new(tokio::spawn(connection)) })
    }

    /// The name and flags of each. Parsed in full, thousands of devices would take tens of megabytes.
    pub(super) fn links(&self) -> io::Result<Vec<(String, LinkFlags)>> {
        let mut links = Vec::new();
        let request = Requests::one(RTM_GETLINK, DUMP, &[0; 16], &Attributes::default());
        self.lists.ask(&request, |_, body| {
            if let Some((&[.., a, b, c, d, _, _, _, _], rest)) = body.split_first_chunk::<16>() {
                let flags = LinkFlags::from_bits_retain(u32::from_ne_bytes([a, b, c, d]));
                links.extend(attribute(rest, &[IFLA_IFNAME]).map(|name| (text(name), flags)));
            }
        })?;
        Ok(links)
    }

    pub(super) async fn link(&self, name: &str) -> io::Result<Option<Link>> {
        let mut found = self.handle.link().get().match_name(name).execute();
        match found.try_next().await.map_err(os_error) {
            Err(error) if error.raw_os_error() == Some(ENODEV) => Ok(None),
            found => Ok(found?.map(Link::from)),
        }
    }

    pub(super) async fn index_of(&self, name: &str) -> io::Result<u32> {
        let link = self.link(name).await?;
        link.map(|link| link.index).ok_or_else(|| io::Error::from_raw_os_error(ENODEV))
    }

    pub(super) async fn add_link(&self, link: LinkMessage) -> io::Result<()> {
        self.handle.link().add(link).execute().await.map_err(os_error)
    }

    pub(super) async fn set_link(&self, link: LinkMessage) -> io::Result<()> {
        self.handle.link().set(link).execute().await.map_err(os_error)
    }

    pub(super) async fn set_bridge_port(&self, port: LinkMessage) -> io::Result<()> {
        self.handle.link().set_port(port).execute().await.map_err(os_error)
    }

    /// One that the host uses for nothing that leaves it.
    pub(super) async fn add_local_address(&self, index: u32, address: Ipv4Addr) -> io::Result<()> {
        let mut request = self.handle.address().add(index, address.into(), 32).replace();
        request.message_mut().header.scope = AddressScope::Host;
        request.execute().await.map_err(os_error)
    }

    pub(super) fn handle(&self) -> &Handle {
        &self.handle
    }

    pub(super) async fn remove_link(&self, name: &str) -> io::Result<()> {
        let Some(link) = self.link(name).await? else { return Ok(()) };
        self.handle.link().del(link.index).execute().await.map_err(os_error)
    }
}

impl From<LinkMessage> for Link {
    fn from(LinkMessage { header, attributes, .. }: LinkMessage) -> Self {
        let mut link = Self { index: header.index, flags: header.flags, ..Self::default() };
        for attribute in attributes {
            match attribute {
                LinkAttribute::IfName(name) => link.name = name,
                LinkAttribute::Stats64(seen) => {
                    link.counters = Counters {
                        sent_packets: seen.tx_packets,
                        sent_bytes: seen.tx_bytes,
                        received_packets: seen.rx_packets,
                        received_bytes: seen.rx_bytes,
                        ..Counters::default()
                    };
                }
                LinkAttribute::Mtu(mtu) => link.mtu = mtu,
                LinkAttribute::Controller(index) => link.bridge = Some(index),
                LinkAttribute::Link(index) => link.peer = Some(index),
                LinkAttribute::LinkInfo(infos) => infos.into_iter().for_each(|info| match info {
                    LinkInfo::Kind(kind) => link.kind = Some(kind),
                    LinkInfo::Data(data) => link.data = Some(data),
                    LinkInfo::PortData(data) => link.port_data = Some(data),
                    _ => {}
                }),
                _ => {}
            }
        }
        link
    }
}

pub(super) fn os_error(error: rtnetlink::Error) -> io::Error {
    match error {
        rtnetlink::Error::NetlinkError(message) => message.to_io(),
        other => io::Error::other(other),
    }
}
