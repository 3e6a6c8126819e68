//! Putting ports into pods, which is what makes a pod need a network and security groups.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use trefoil_store::Db;
use trefoil_store::table::{NetworkRow, Pod, PortRow, port};
use trefoil_store::value::{
    BootId, GroupId, IpAllocation, NetworkId, PodId, PortId, PortRole, ResourceType,
};

use crate::compute::server;
use crate::copy::{self, Key};
use crate::network::Network;
use crate::port::{IpRequest, NewPort, Port, PortChange};
use crate::segment::{HostLimits, Options};
use crate::{Error, Managed, Operation, Record, Result, ipam, reach, security_group, subnet, zone};

/// One interface that a server asks for.
#[derive(Clone, Copy, Debug)]
pub enum Nic {
    /// A port is made for it, and deleted with the server.
    Network {
        id: NetworkId,
        fixed_ip: Option<IpAddr>,
    },
    Port(PortId),
}

/// The server that ports are plugged into.
#[derive(Clone, Copy, Debug)]
pub struct Socket<'a> {
    pub boot: BootId,
    pub project_id: &'a str,
    pub pod: &'a Pod,
    /// For the ports that are made. With none, they get the project's default group.
    pub groups: &'a [GroupId],
}

impl Operation {
    /// Gives a server interfaces, as the first of `remaining` like it. The ports' jobs then make
    /// them ready in the pod.
    pub(crate) async fn plug(
        &self,
        nics: &[Nic],
        socket: Socket<'_>,
        limits: &mut HostLimits,
        remaining: i64,
    ) -> Result<Vec<PortId>> {
        let (options, pod) = (Options::read(self, nics, limits.clone()).await?, socket.pod.id);
        let choices = options.choose(pod, remaining, limits).ok_or_else(|| {
            let why = options.obstacle(pod, 1).unwrap_or_default();
            Error::invalid(
                "NetworkOutOfReach",
                format!("The server cannot have the interface: {why}."),
            )
        })?;
        let mut ports = Vec::new();
        for (&nic, choice) in nics.iter().zip(choices) {
            let mut port = self.plug_one(nic, socket).await?;
            if let Some(choice) = choice {
                crate::port::claim(self, &mut port, choice).await?;
            }
            ports.push(port.id);
        }
        Ok(ports)
    }

    pub(crate) async fn plug_one(&self, nic: Nic, socket: Socket<'_>) -> Result<PortRow> {
        let mut port = match nic {
            Nic::Network { id, fixed_ip } => self.make_port(id, fixed_ip, socket).await?,
            Nic::Port(id) => self.claim_port(id, socket).await?,
        };
        let network = self.lock::<Network>(port.network_id).await?;
        reach::check(self, &network, socket.pod).await?;
        if port.pod_id != Some(socket.pod.id) {
            self.unplace(&mut port, self.settings.copy_grace).await?;
            crate::port::unbind(&mut port);
            self.place(&network, &mut port, socket.pod.id).await?;
        }
        port.boot_id = Some(socket.boot);
        port.placed_at = Some(self.tx.now());
        port.touch(self.tx.now());
        self.save_port(&port).await?;
        Ok(port)
    }

    /// Shows a server's ports as its own, without waiting for the pod to say so.
    pub async fn attach(&self, boot: BootId, server_id: &str, zone: &str) -> Result<()> {
        for port in ports_of(self.db(), boot).await? {
            let Some(mut port) = self.reread(&port).await? else { continue };
            if port.boot_id == Some(boot) && port.device_id != server_id {
                port.device_id = server_id.into();
                port.device_owner = format!("compute:{zone}");
                port.touch(self.tx.now());
                self.tx.save(port).await?;
            }
        }
        Ok(())
    }

    /// Has a server's ports show the zone that it is in now.
    pub(crate) async fn follow_into_zone(&self, boot: BootId, zone: &str) -> Result<()> {
        let owner = format!("compute:{zone}");
        for port in ports_of(self.db(), boot).await? {
            let Some(mut port) = self.reread(&port).await? else { continue };
            let is_attached = port.boot_id == Some(boot) && !port.device_id.is_empty();
            if is_attached && port.device_owner != owner {
                port.device_owner.clone_from(&owner);
                port.touch(self.tx.now());
                self.tx.save(port).await?;
            }
        }
        Ok(())
    }

    /// The zone of a server in `pod`, for its ports' `device_owner`.
    pub(crate) async fn zone_of(&self, boot: Option<BootId>, pod: PodId) -> Result<String> {
        let pod = zone::pod(self.db(), pod).await?;
        let Some(id) = boot.filter(|_| pod.own_zones) else { return Ok(pod.az_name) };
        let boot = server::get(self.db(), id).await?;
        Ok(boot.map(|boot| zone::of_server(&pod, &boot)).unwrap_or_default())
    }

    /// Takes a port from its server. One that was made for the server is deleted.
    ///
    /// If that leaves the pod without a port on the network, its copy goes after `grace`.
    pub(crate) async fn unplug(&self, port: &PortRow, grace: Duration) -> Result<()> {
        let boot = port.boot_id;
        let port = self.reread(port).await?;
        let Some(mut port) = port.filter(|port| port.boot_id == boot) else { return Ok(()) };
        self.unplace(&mut port, grace).await?;
        if port.role == PortRole::Server {
            return self.remove::<Port>(port).await;
        }
        crate::port::unbind(&mut port);
        port.boot_id = None;
        port.device_id.clear();
        port.device_owner.clear();
        port.profile.0.clear();
        crate::port::end_claim(self, &mut port).await?;
        let network = self.network(port.network_id).await?;
        crate::port::keep_with_addresses(self, &network, &mut port).await?;
        port.touch(self.tx.now());
        Ok(self.tx.save(port).await?)
    }

    pub(crate) async fn unplug_all(&self, boot: BootId, grace: Duration) -> Result<()> {
        for port in ports_of(self.db(), boot).await? {
            self.unplug(&port, grace).await?;
        }
        Ok(())
    }

    /// Ends the grace of the copies that these former ports have left idle in `pod`.
    pub async fn leave_pod(&self, ports: &[PortRow], pod: PodId) -> Result<()> {
        for id in BTreeSet::from_iter(ports.iter().map(|port| port.network_id)) {
            self.release_network(&self.lock::<Network>(id).await?, pod, Duration::ZERO).await?;
        }
        Ok(())
    }

    /// Saves the port with its new pod, and asks for all that the pod needs for it.
    pub(crate) async fn place(
        &self,
        network: &NetworkRow,
        port: &mut PortRow,
        pod: PodId,
    ) -> Result<()> {
        if port.role == PortRole::Tenant {
            ipam::require_unused_elsewhere(self.db(), port.id, pod).await?;
        }
        (port.pod_id, port.placed_at) = (Some(pod), Some(self.tx.now()));
        self.tx.save(port.clone()).await?;
        self.want_network(network, pod).await?;
        let key = Key::new(ResourceType::Port, port.id, pod);
        let routing = copy::ensure(&self.tx, key, &port.project_id, Some(network.id)).await?;
        copy::enqueue(&self.tx, &routing);
        security_group::member_changed(self, port).await?;
        self.port_moved(port, pod).await?;
        copy::refresh_gateways(&self.tx, network.id, &network.project_id).await
    }

    /// Takes a port out of its pod, if it is in one, and saves it.
    pub(crate) async fn unplace(&self, port: &mut PortRow, grace: Duration) -> Result<()> {
        let Some(pod) = port.pod_id.filter(|_| port.role != PortRole::Reservation) else {
            return Ok(());
        };
        security_group::member_changed(self, port).await?;
        (port.pod_id, port.placed_at) = (None, None);
        if port.role == PortRole::Interface {
            // What its last pod said of it no longer holds.
            port.status = "ACTIVE".into();
        }
        self.save_port(port).await?;
        let network = self.network(port.network_id).await?;
        self.release_network(&network, pod, grace).await?;
        self.port_moved(port, pod).await?;
        copy::refresh_gateways(&self.tx, network.id, &network.project_id).await
    }

    async fn make_port(
        &self,
        network_id: NetworkId,
        fixed_ip: Option<IpAddr>,
        socket: Socket<'_>,
    ) -> Result<PortRow> {
        let network = self.lock::<Network>(network_id).await?;
        if subnet::of_network(self.db(), network_id).await?.is_empty() {
            let message = format!("Network {network_id} needs a subnet to boot servers on.");
            return Err(Error::invalid("NetworkRequiresSubnet", message));
        }
        let is_filtered = network.port_security_enabled;
        if !is_filtered && !socket.groups.is_empty() {
            let message = format!("Security groups need port security on network {network_id}.");
            return Err(Error::invalid("SecurityGroupCannotBeApplied", message));
        }
        let attributes = PortChange {
            fixed_ips: fixed_ip.map(|_| vec![IpRequest { subnet_id: None, ip_address: fixed_ip }]),
            security_groups: Some(socket.groups.to_vec()).filter(|groups| !groups.is_empty()),
            ..PortChange::default()
        };
        let new = NewPort { project_id: Some(socket.project_id.into()), network_id, attributes };
        Ok(PortRow { role: PortRole::Server, ..Port::insert(self, &new).await? })
    }

    async fn claim_port(&self, id: PortId, socket: Socket<'_>) -> Result<PortRow> {
        let port = self.lock::<Port>(id).await?;
        if port.project_id != socket.project_id {
            let message = format!("Port {id} belongs to another project than the server.");
            return Err(Error::invalid("PortNotUsable", message));
        }
        if port.boot_id.is_some() || !port.device_id.is_empty() {
            return Err(Error::conflict("PortInUse", format!("Port {id} is still in use.")));
        }
        // A deferred port gets its address with its server, if there is a segment to get it from.
        let subnets = subnet::of_network(self.db(), port.network_id).await?;
        let needs_address = match port.ip_allocation {
            IpAllocation::Deferred => subnets.iter().all(|subnet| subnet.segment_id.is_none()),
            other => other == IpAllocation::Immediate,
        };
        if needs_address && ipam::of_port(self.db(), id).await?.is_empty() {
            let message = format!("Port {id} needs a fixed IP to be used by a server.");
            return Err(Error::invalid("PortRequiresFixedIP", message));
        }
        Ok(port)
    }

    /// Reads a port again, under its lock.
    async fn reread(&self, port: &PortRow) -> Result<Option<PortRow>> {
        self.tx.lock(port.network_id).await?;
        Ok(port::Entity::find_by_id(port.id).one(self.db()).await?)
    }
}

/// A server's ports, in the order in which they were plugged as far as the clock can tell.
pub async fn ports_of(db: &Db, boot: BootId) -> Result<Vec<PortRow>> {
    let ports = port::Entity::find().filter(port::Column::BootId.eq(boot));
    Ok(ports.order_by_asc(port::Column::PlacedAt).order_by_asc(port::Column::Id).all(db).await?)
}
