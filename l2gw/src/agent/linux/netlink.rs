//! Route netlink behind a few verbs.

use std::io;

use futures::{StreamExt, TryStreamExt};
use nix::libc::ENODEV;
use rtnetlink::{
    Handle,
    packet_core::{NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload},
    packet_route::{
        RouteNetlinkMessage,
        link::{InfoData, InfoPortData, LinkAttribute, LinkFlags, LinkInfo, LinkMessage},
        neighbour::NeighbourMessage,
    },
};
use tokio_util::task::AbortOnDropHandle;

/// A socket in the network namespace in which it was opened.
pub(super) struct Netlink {
    handle: Handle,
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
    pub(super) data: Option<InfoData>,
    pub(super) port_data: Option<InfoPortData>,
}

impl Netlink {
    pub(super) fn open() -> io::Result<Self> {
        // With strict checking, the kernel applies a dump's filter.
        let (connection, handle, _) = rtnetlink::new_connection_with_strict_check()?;
        Ok(Self { handle, _connection: AbortOnDropHandle::new(tokio::spawn(connection)) })
    }

    pub(super) async fn links(&self) -> io::Result<Vec<Link>> {
        self.handle.link().get().execute().map_ok(Link::from).try_collect().await.map_err(os_error)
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

    pub(super) async fn remove_link(&self, name: &str) -> io::Result<()> {
        let Some(link) = self.link(name).await? else { return Ok(()) };
        self.handle.link().del(link.index).execute().await.map_err(os_error)
    }

    pub(super) async fn neighbours(
        &self,
        like: NeighbourMessage,
    ) -> io::Result<Vec<NeighbourMessage>> {
        let mut request = self.handle.neighbours().get();
        *request.message_mut() = like;
        request.execute().try_collect().await.map_err(os_error)
    }

    /// `mode` is `NLM_F_REPLACE` or `NLM_F_APPEND`. The crate's own builder cannot append.
    pub(super) async fn add_neighbour(&self, row: NeighbourMessage, mode: u16) -> io::Result<()> {
        let mut request = NetlinkMessage::from(RouteNetlinkMessage::NewNeighbour(row));
        request.header.flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | mode;
        let mut replies = self.handle.clone().request(request).map_err(os_error)?;
        while let Some(reply) = replies.next().await {
            if let NetlinkPayload::Error(error) = reply.payload {
                return Err(error.to_io());
            }
        }
        Ok(())
    }

    pub(super) async fn remove_neighbour(&self, row: NeighbourMessage) -> io::Result<()> {
        match self.handle.neighbours().del(row).execute().await.map_err(os_error) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

impl From<LinkMessage> for Link {
    fn from(LinkMessage { header, attributes, .. }: LinkMessage) -> Self {
        let mut link = Self { index: header.index, flags: header.flags, ..Self::default() };
        for attribute in attributes {
            match attribute {
                LinkAttribute::IfName(name) => link.name = name,
                LinkAttribute::Mtu(mtu) => link.mtu = mtu,
                LinkAttribute::Controller(index) => link.bridge = Some(index),
                LinkAttribute::Link(index) => link.peer = Some(index),
                LinkAttribute::LinkInfo(infos) => infos.into_iter().for_each(|info| match info {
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

fn os_error(error: rtnetlink::Error) -> io::Error {
    match error {
        rtnetlink::Error::NetlinkError(message) => message.to_io(),
        other => io::Error::other(other),
    }
}
