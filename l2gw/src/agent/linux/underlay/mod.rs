//! The links on a real host: one WireGuard device in the host's namespace, with routes and a seal.
//!
//! The [`routes`] and the [`seal`] each keep packets from leaving in the clear, so it takes the loss
//! of both for one to get out. The seal and the [`xfrm`] policies do the same for what comes in.

mod kernel;
mod routes;
mod seal;
mod xfrm;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use kernel::KernelWireGuard;
use nix::libc::EOPNOTSUPP;
use routes::Routes;
use rtnetlink::packet_route::link::{InfoKind, LinkFlags};
use rtnetlink::{LinkUnspec, LinkWireguard};
use seal::{DEVICE_PREFIX, Seal};
use sha2::{Digest, Sha256};
use trefoil_l2gw_protocol::Implementation;
use xfrm::Policies;

use super::devices::set_sysctl;
use super::netlink::{Link, Netlink};
use crate::agent::links::{Change, Closure, Status, Underlay};
use crate::agent::userspace::Control;
use crate::agent::{Context, Fault};

/// As much as one UDP datagram holds. With less, the VXLAN devices would tell tenants to lower their
/// MTU. So it is the encrypted packet that gets fragmented, where the WAN has no room for it.
const MTU: u32 = 65_456;
/// RFC 7600's dummy. The loose check of return paths fails on a device that has no address.
const DUMMY_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 0, 8);
const LOOSE: &str = "2";
/// Changes to the firewall come in bursts, which need no check each.
const SETTLING: Duration = Duration::from_millis(10);

pub(in crate::agent) struct Host {
    device: String,
    netlink: Netlink,
    table: u32,
    seal: Seal,
    policies: Policies,
    kernel: KernelWireGuard,
    userspace: Control,
    /// `None` takes the kernel's if it has one.
    choice: Option<Implementation>,
}

impl Host {
    /// The names of its parts follow from that of the agent's private namespace.
    pub(in crate::agent) fn open(
        namespace: &str,
        control: PathBuf,
        choice: Option<Implementation>,
    ) -> Result<Self, Fault> {
        let hash = Sha256::digest(namespace);
        let device = format!("{DEVICE_PREFIX}{hash:.8x}");
        // It serves as the packets' mark too.
        let table = u32::from_be_bytes([b't', hash[0], hash[1], hash[2]]);
        Ok(Self {
            netlink: Netlink::open().context("open netlink")?,
            seal: Seal::open(namespace, table).context("open netlink for nftables")?,
            policies: Policies::open(table).context("open netlink for IPsec policies")?,
            kernel: KernelWireGuard::open(&device).context("open netlink for WireGuard")?,
            userspace: Control(control),
            device,
            table,
            choice,
        })
    }

    pub(super) async fn purge(&self) -> Result<(), Fault> {
        self.stop_tunnel().await?;
        self.routes().set(&Closure::default(), None).await.context("remove our routes")?;
        self.policies.set(&Closure::default()).context("remove our IPsec policies")?;
        self.seal.remove().context("remove our firewall rules")
    }

    fn routes(&self) -> Routes<'_> {
        Routes { netlink: &self.netlink, table: self.table }
    }

    async fn link(&self) -> Result<Option<Link>, Fault> {
        self.netlink.link(&self.device).await.context(format!("read {}", self.device))
    }

    /// `None` unless the device is there, is of the chosen kind, and can listen at that address.
    async fn running(&self, listen: SocketAddr) -> Result<Option<Status>, Fault> {
        let status = match self.link().await? {
            None => None,
            Some(link) if is_in_kernel(&link) => Some(self.kernel.listen(listen.port()).await?),
            Some(_) => (self.userspace.ask(&Change::default()).await?)
                .and_then(|(address, status)| (address == listen).then_some(status)),
        };
        Ok(status.filter(|status| self.choice.is_none_or(|it| it == status.implementation)))
    }

    async fn create(&self, listen: SocketAddr) -> Result<(), Fault> {
        self.stop_tunnel().await?;
        if self.choice != Some(Implementation::Userspace) {
            match self.netlink.add_link(LinkWireguard::new(&self.device).down().build()).await {
                Err(error) if error.raw_os_error() == Some(EOPNOTSUPP) && self.choice.is_none() => {
                }
                added => return added.context("create a WireGuard device in the kernel"),
            }
        }
        self.userspace.start(&self.device, listen).await
    }

    async fn bring_up(&self) -> Result<(), Fault> {
        let (name, link) = (&self.device, self.link().await?);
        let Some(link) = link.filter(|it| !it.flags.contains(LinkFlags::Up) || it.mtu != MTU)
        else {
            return Ok(());
        };
        let configure = async {
            // While a link switches, packets come in here and its route still leads elsewhere.
            set_sysctl("ipv4", name, "rp_filter", LOOSE)?;
            self.netlink.add_local_address(link.index, DUMMY_ADDRESS).await?;
            self.netlink.set_link(LinkUnspec::new_with_name(name).mtu(MTU).up().build()).await
        };
        configure.await.context(format!("bring up {name}"))
    }
}

#[async_trait]
impl Underlay for Host {
    async fn close(&self, closure: &Closure) -> Result<bool, Fault> {
        let device = self.link().await?.filter(|link| link.flags.contains(LinkFlags::Up));
        // The routes come first, or the seal would drop what is about to be encrypted.
        let routed = self.routes().set(closure, device.map(|link| link.index)).await;
        let was_lost =
            self.seal.set(closure).context("set the firewall rules for other gateways")?;
        self.policies.set(closure).context("set the IPsec policies for our ports")?;
        routed.context("set the routes to other gateways").map(|()| was_lost)
    }

    async fn start_tunnel(&self, tunnel_ip: IpAddr, port: u16) -> Result<Status, Fault> {
        let listen = match tunnel_ip {
            IpAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, port).into(),
            IpAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, port).into(),
        };
        let status = match self.running(listen).await? {
            Some(status) => status,
            None => {
                self.create(listen).await?;
                let status = self.running(listen).await?;
                let status = status.ok_or("it has gone").context("start WireGuard")?;
                tracing::info!(device = self.device, kind = ?status.implementation, port, "started WireGuard");
                status
            }
        };
        self.bring_up().await.map(|()| status)
    }

    async fn change_tunnel(&self, change: &Change) -> Result<Status, Fault> {
        if self.link().await?.as_ref().is_some_and(is_in_kernel) {
            return self.kernel.change(change).await;
        }
        let answer = self.userspace.ask(change).await?;
        answer.map(|(_, status)| status).ok_or("its process has ended").context("change WireGuard")
    }

    async fn stop_tunnel(&self) -> Result<(), Fault> {
        self.netlink.remove_link(&self.device).await.context(format!("remove {}", self.device))
    }

    async fn disturbance(&self) {
        self.seal.disturbance().await;
        tokio::time::sleep(SETTLING).await;
    }
}

fn is_in_kernel(link: &Link) -> bool {
    link.kind == Some(InfoKind::Wireguard)
}
