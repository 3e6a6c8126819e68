//! A server's ports: making or claiming them, and giving them back.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use trefoil_store::Db;
use trefoil_store::table::{Pod, PortRow, port};
use trefoil_store::value::{BootId, GroupId, IpAllocation, NetworkId, PodId, PortId, PortRole};

use super::Nic;
use super::routed::{HostLimits, Options};
use crate::network::port::addresses::IpRequest;
use crate::network::port::{NewPort, PortChange, needs};
use crate::network::view::{Network, Port};
use crate::network::{self, ipam, lookup, presence, reach};
use crate::pod::scheduling::Constraint;
use crate::pod::zone;
use crate::{Error, Managed, Operation, Record, Result, alias};

/// The server that ports are plugged into.
#[derive(Clone, Copy, Debug)]
pub struct Socket<'a> {
    pub boot: BootId,
    pub project_id: &'a str,
    pub pod: &'a Pod,
    /// For the ports that are made. With none, they get the project's default group.
    pub groups: &'a [GroupId],
}

/// Gives a server interfaces, as the first of `remaining` like it. The ports' jobs then make
/// them ready in the pod.
pub(super) async fn plug(
    op: &Operation,
    nics: &[Nic],
    socket: Socket<'_>,
    limits: &mut HostLimits,
    remaining: i64,
) -> Result<Vec<PortId>> {
    let (options, pod) = (Options::read(op, nics, limits.clone()).await?, socket.pod.id);
    let choices = options.choose(pod, remaining, limits).ok_or_else(|| {
        let why = options.obstacle(pod, 1).unwrap_or_default();
        Error::invalid("NetworkOutOfReach", format!("The server cannot have the interface: {why}."))
    })?;
    let mut ports = Vec::new();
    for (&nic, choice) in nics.iter().zip(choices) {
        let mut port = plug_one(op, nic, socket).await?;
        if let Some(choice) = choice {
            network::port::claim(op, &mut port, choice).await?;
        }
        ports.push(port.id);
    }
    Ok(ports)
}

pub(super) async fn plug_one(op: &Operation, nic: Nic, socket: Socket<'_>) -> Result<PortRow> {
    let mut port = match nic {
        Nic::Network { id, fixed_ip } => make_port(op, id, fixed_ip, socket).await?,
        Nic::Port(id) => claim_port(op, id, socket).await?,
    };
    let network = op.lock::<Network>(port.network_id).await?;
    reach::check(op, &network, socket.pod).await?;
    port.boot_id = Some(socket.boot);
    port.touch(op.tx.now());
    if port.pod_id == Some(socket.pod.id) {
        port.placed_at = Some(op.tx.now());
        network::port::save_port(op, &port).await?;
    } else {
        network::port::unplace(op, &mut port, op.settings.copy_grace).await?;
        network::port::unbind(&mut port);
        network::port::place(op, &network, &mut port, socket.pod.id).await?;
    }
    Ok(port)
}

/// Shows a server's ports as its own, without waiting for the pod to say so.
pub async fn attach(op: &Operation, boot: BootId, server_id: &str, zone: &str) -> Result<()> {
    let server_id = &alias::of_device(op.db(), server_id).await?;
    for port in ports_of(op.db(), boot).await? {
        let Some(mut port) = reread(op, &port).await? else { continue };
        if port.boot_id == Some(boot) && port.device_id != *server_id {
            port.device_id = server_id.into();
            port.device_owner = format!("compute:{zone}");
            port.touch(op.tx.now());
            op.tx.save(port).await?;
        }
    }
    Ok(())
}

/// Has a server's ports show the zone that it is in now.
pub(crate) async fn follow_into_zone(op: &Operation, boot: BootId, zone: &str) -> Result<()> {
    let owner = format!("compute:{zone}");
    for port in ports_of(op.db(), boot).await? {
        let Some(mut port) = reread(op, &port).await? else { continue };
        let is_attached = port.boot_id == Some(boot) && !port.device_id.is_empty();
        if is_attached && port.device_owner != owner {
            port.device_owner.clone_from(&owner);
            port.touch(op.tx.now());
            op.tx.save(port).await?;
        }
    }
    Ok(())
}

/// Puts a server's ports into another pod, with their addresses, groups and floating IPs.
pub(crate) async fn relocate(op: &Operation, boot: BootId, pod: PodId) -> Result<()> {
    for port in ports_of(op.db(), boot).await? {
        let Some(mut port) = reread(op, &port).await?.filter(|it| it.pod_id != Some(pod)) else {
            continue;
        };
        let network = lookup::network(op.db(), port.network_id).await?;
        network::port::unplace(op, &mut port, op.settings.copy_grace).await?;
        network::port::unbind(&mut port);
        port.touch(op.tx.now());
        network::port::place(op, &network, &mut port, pod).await?;
    }
    Ok(())
}

/// Takes a port from its server. One that was made for the server is deleted, and a subport is left
/// to its parent.
///
/// If that leaves the pod without a port on the network, its copy goes after `grace`.
pub(crate) async fn unplug(op: &Operation, port: &PortRow, grace: Duration) -> Result<()> {
    let boot = port.boot_id;
    let port = reread(op, port).await?;
    let Some(mut port) = port.filter(|port| port.boot_id == boot && !port.is_subport()) else {
        return Ok(());
    };
    network::port::unplace(op, &mut port, grace).await?;
    if port.role == PortRole::Server {
        return op.remove::<Port>(port).await;
    }
    network::port::unbind(&mut port);
    port.boot_id = None;
    port.device_id.clear();
    port.device_owner.clear();
    port.profile.0.clear();
    network::dns::forget_servers_name(&mut port);
    network::port::end_claim(op, &mut port).await?;
    let network = lookup::network(op.db(), port.network_id).await?;
    network::port::keep_with_addresses(op, &network, &mut port).await?;
    port.touch(op.tx.now());
    Ok(op.tx.save(port).await?)
}

pub(super) async fn unplug_all(op: &Operation, boot: BootId, grace: Duration) -> Result<()> {
    for port in ports_of(op.db(), boot).await? {
        unplug(op, &port, grace).await?;
    }
    Ok(())
}

/// Ends the grace of the copies that these former ports have left idle in `pod`.
pub async fn leave_pod(op: &Operation, ports: &[PortRow], pod: PodId) -> Result<()> {
    for id in BTreeSet::from_iter(ports.iter().map(|port| port.network_id)) {
        presence::release_network(op, &op.lock::<Network>(id).await?, pod, Duration::ZERO).await?;
    }
    Ok(())
}

async fn make_port(
    op: &Operation,
    network_id: NetworkId,
    fixed_ip: Option<IpAddr>,
    socket: Socket<'_>,
) -> Result<PortRow> {
    let network = op.lock::<Network>(network_id).await?;
    if lookup::subnets_of(op.db(), network_id).await?.is_empty() {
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
    Ok(PortRow { role: PortRole::Server, ..Port::insert(op, &new).await? })
}

async fn claim_port(op: &Operation, id: PortId, socket: Socket<'_>) -> Result<PortRow> {
    let port = op.lock::<Port>(id).await?;
    if port.project_id != socket.project_id {
        let message = format!("Port {id} belongs to another project than the server.");
        return Err(Error::invalid("PortNotUsable", message));
    }
    if port.boot_id.is_some() || !port.device_id.is_empty() {
        return Err(Error::conflict("PortInUse", format!("Port {id} is still in use.")));
    }
    needs::check_for(op, &port, socket.pod.id).await?;
    // A deferred port gets its address with its server, if there is a segment to get it from.
    let subnets = lookup::subnets_of(op.db(), port.network_id).await?;
    let needs_address = match port.ip_allocation {
        IpAllocation::Deferred => subnets.iter().all(|subnet| subnet.segment_id.is_none()),
        other => other == IpAllocation::Immediate,
    };
    if needs_address && ipam::of_port(op.db(), id).await?.is_empty() {
        let message = format!("Port {id} needs a fixed IP to be used by a server.");
        return Err(Error::invalid("PortRequiresFixedIP", message));
    }
    Ok(port)
}

/// Reads a port again, under its lock.
async fn reread(op: &Operation, port: &PortRow) -> Result<Option<PortRow>> {
    op.tx.lock(port.network_id).await?;
    Ok(port::Entity::find_by_id(port.id).one(op.db()).await?)
}

/// A server's ports, in the order in which they were plugged as far as the clock can tell.
pub async fn ports_of(db: &Db, boot: BootId) -> Result<Vec<PortRow>> {
    let ports = port::Entity::find().filter(port::Column::BootId.eq(boot));
    Ok(ports.order_by_asc(port::Column::PlacedAt).order_by_asc(port::Column::Id).all(db).await?)
}

/// The pods and zones that `nics` rule out. It holds until the transaction ends.
pub(super) async fn obstacles(op: &Operation, nics: &[Nic]) -> Result<Vec<Constraint>> {
    op.lock_project(&op.caller.project_id).await?;
    let (pods, mut obstacles) = (zone::pods(op.db()).await?, BTreeMap::new());
    let (mut networks, mut constraints) = (BTreeSet::new(), Vec::new());
    for nic in nics {
        match *nic {
            Nic::Network { id, .. } => drop(networks.insert(id)),
            Nic::Port(id) => {
                let port = op.lock::<Port>(id).await?;
                let subports = needs::subports_with(op.db(), &port).await?;
                networks.extend(subports.iter().chain([&port]).map(|it| it.network_id));
                let needs = needs::of(op.db(), &port, &subports).await?;
                constraints.extend(needs.iter().map(|need| need.constraint(&pods)));
            }
        }
    }
    for id in networks {
        let network = op.lock::<Network>(id).await?;
        obstacles.extend(reach::out_of_reach(op, &network, &pods).await?);
        constraints.extend(pods.iter().filter_map(|pod| reach::hinted_zones(&network, pod)));
    }
    constraints.extend(obstacles.into_iter().map(|(pod, why)| Constraint::except([pod], why)));
    Ok(constraints)
}
