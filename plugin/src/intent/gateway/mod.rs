//! What a pod's L2 gateways should know about one network, and the record of which do.
//!
//! Each gateway that carries the network has a *connection*, and a ledger entry for what it needs in
//! the pod: an agent's port, or a switch's binding. That ledger entry's parent is the gateway.

mod link;
mod population;
mod probe;

use std::collections::BTreeSet;
use std::net::IpAddr;

pub use link::{Attachment, Link};
pub use population::{Bookmark, Population, RemotePort};
pub use probe::{PROBE_DESCRIPTION, PROBE_LIFETIME, remove_probe};
use sea_orm::{ColumnTrait, DbErr, EntityTrait, QueryFilter, QueryOrder, QuerySelect, UpdateMany};
use trefoil_store::job::{is_under_way, is_waiting};
use trefoil_store::table::{
    Connection, Gateway, PodCopy, connection, gateway, job, network, segment as segments,
};
use trefoil_store::value::{
    GatewayId, GatewayPortStatus, JobId, JobKind, Mac, NetworkId, PodId, ResourceType, Timestamp,
};
use trefoil_store::{Db, Tx};
use uuid::Uuid;

use crate::ledger::{self, Key};
use crate::network::{lookup, refresh};
use crate::{Error, Operation, Plugin, Result};

const PARTS: [ResourceType; 2] = [ResourceType::GatewayPort, ResourceType::SwitchBinding];

pub struct GatewayIntent {
    /// Whether the pod is one of several that have the network.
    pub is_stretched: bool,
    /// `None` unless it is stretched and the pod has a gateway.
    pub link: Option<Link>,
    /// All the pod's gateways, whether or not they are to carry the network.
    pub gateways: Vec<Gateway>,
    /// The gateways that may hold state for the network now.
    pub connections: Vec<Connection>,
    /// Their ports and bindings in the pod.
    pub parts: Vec<PodCopy>,
}

impl GatewayIntent {
    /// The gateways that are to carry the network, most preferred first.
    pub fn members(&self) -> &[Gateway] {
        self.link.as_ref().map_or(&[], |link| &link.members)
    }

    pub fn connection_of(&self, gateway: GatewayId) -> Option<&Connection> {
        self.connections.iter().find(|connection| connection.gateway_id == gateway)
    }

    pub fn part_of(&self, gateway: GatewayId) -> Option<&PodCopy> {
        self.parts.iter().find(|part| gateway_of(part) == Some(gateway))
    }
}

/// The gateway whose port or binding that is.
pub fn gateway_of(part: &PodCopy) -> Option<GatewayId> {
    part.parent_id.as_ref()?.parse().ok()
}

/// The connection of a gateway as it is registered now.
pub fn connection_to(gateway: &Gateway, network_id: NetworkId, vlan: Option<i64>) -> Connection {
    let Gateway { id: gateway_id, pod_id, driver, url, credential, ca_certificate, host, .. } =
        gateway.clone();
    Connection {
        network_id,
        gateway_id,
        pod_id,
        driver,
        url,
        credential,
        ca_certificate,
        host,
        vlan,
        udp_port: None,
        port_id: None,
        port_mac: None,
        port_status: None,
    }
}

/// To be called when a pod's gateway comes, changes or goes.
pub(crate) async fn refresh_gateways_of_pod(tx: &Tx, pod: PodId) -> Result<()> {
    for segment in
        segments::Entity::find().filter(segments::Column::PodId.eq(pod)).all(tx.db()).await?
    {
        if let Some(network) = network::Entity::find_by_id(segment.network_id).one(tx.db()).await? {
            refresh::wake_gateways(tx, network.id, &network.project_id).await?;
        }
    }
    // Its own jobs may also be stuck on a network that it is leaving.
    ledger::in_pod(pod, &PARTS)
        .all(tx.db())
        .await?
        .iter()
        .for_each(|copy| ledger::enqueue(tx, copy));
    Ok(())
}

/// A gateway's connections, to all networks.
pub(crate) async fn carried_by(db: &Db, gateway: GatewayId) -> Result<Vec<Connection>> {
    Ok(connection::Entity::find().filter(connection::Column::GatewayId.eq(gateway)).all(db).await?)
}

async fn connections_of(db: &Db, network: NetworkId) -> Result<Vec<Connection>> {
    Ok(connection::Entity::find().filter(connection::Column::NetworkId.eq(network)).all(db).await?)
}

fn update(row: &Connection) -> UpdateMany<connection::Entity> {
    connection::Entity::update_many()
        .filter(connection::Column::NetworkId.eq(row.network_id))
        .filter(connection::Column::GatewayId.eq(row.gateway_id))
}

impl Plugin {
    pub async fn gateway_intent(&self, id: NetworkId, pod: PodId) -> Result<GatewayIntent> {
        let db = self.db();
        let segments = lookup::registered_segments(id).all(db).await?;
        let own =
            segments.iter().find(|segment| segment.pod_id == pod).filter(|_| segments.len() > 1);
        let concerned =
            gateway::Column::PodId.is_in(segments.iter().map(|it| it.pod_id).chain([pod]));
        let mut gateways = gateway::Entity::find().filter(concerned).all(db).await?;
        let mut connections = connections_of(db, id).await?;
        let udp_port = connections.iter().find_map(|connection| connection.udp_port);
        let kinds = [&PARTS[..], &[ResourceType::Network]].concat();
        let mut parts = ledger::within(id, pod, &kinds).all(db).await?;
        let copy = parts.extract_if(.., |it| it.resource_type == ResourceType::Network).last();
        let link = match own.zip(copy.and_then(|copy| copy.bottom_id)) {
            Some((own, bottom_id)) => Link::read(db, own, bottom_id, &gateways, udp_port).await?,
            None => None,
        };
        gateways.retain(|gateway| gateway.pod_id == pod);
        connections.retain(|connection| connection.pod_id == pod);
        Ok(GatewayIntent { is_stretched: own.is_some(), link, gateways, connections, parts })
    }

    /// The gateway jobs that wait for their first try at a change, oldest first.
    pub async fn gateway_changes_due(&self, limit: u64) -> Result<Vec<JobId>, DbErr> {
        let changed = job::Entity::find()
            .filter(is_waiting(Timestamp::now()))
            .filter(job::Column::Kind.eq(JobKind::Gateway))
            .filter(is_under_way());
        let rows = changed.order_by_asc(job::Column::DueAt).limit(limit).all(self.db()).await?;
        Ok(rows.iter().map(|row| row.id).collect())
    }

    /// The ledger entries of all gateways' ports and bindings in a pod.
    pub async fn gateway_parts(&self, pod: PodId) -> Result<Vec<PodCopy>> {
        Ok(ledger::in_pod(pod, &PARTS).all(self.db()).await?)
    }

    pub async fn gateway_connections(&self, pod: PodId) -> Result<Vec<Connection>> {
        let own = connection::Entity::find().filter(connection::Column::PodId.eq(pod));
        Ok(own.all(self.db()).await?)
    }

    /// The tunnel addresses of all hardware switches.
    pub async fn switch_addresses(&self) -> Result<BTreeSet<IpAddr>> {
        let switches = gateway::Entity::find().filter(gateway::Column::Switch.is_not_null());
        Ok(switches.all(self.db()).await?.iter().map(|switch| *switch.tunnel_ip).collect())
    }
}

/// Records that a gateway is about to be told of the network. `needs_vlan` takes one from the
/// switch's own range.
pub async fn connect_gateway(
    op: &Operation,
    network: NetworkId,
    gateway: &Gateway,
    needs_vlan: bool,
    udp_port: Option<i64>,
    service_project: &str,
) -> Result<(Connection, PodCopy)> {
    op.tx.lock(network).await?;
    let all = connections_of(op.db(), network).await?;
    // The switch may have left before the other pods' jobs saw it.
    if udp_port.is_some()
        && all.iter().all(|connection| connection.udp_port.is_none())
        && let Some(row) = network::Entity::find_by_id(network).one(op.db()).await?
    {
        refresh::wake_gateways(&op.tx, network, &row.project_id).await?;
    }
    let known = all.iter().find(|connection| connection.gateway_id == gateway.id);
    let vlan = match known.and_then(|known| known.vlan) {
        None if needs_vlan => Some(free_vlan(op, gateway).await?),
        vlan => vlan.filter(|_| needs_vlan),
    };
    let (port_id, port_mac) = known.map(|it| (it.port_id.clone(), it.port_mac)).unwrap_or_default();
    let connection =
        Connection { udp_port, port_id, port_mac, ..connection_to(gateway, network, vlan) };
    disconnect_gateway(op, network, gateway.id).await?;
    op.tx.insert(connection.clone()).await?;

    let parts = ledger::within(network, gateway.pod_id, &PARTS).all(op.db()).await?;
    if let Some(own) = parts.iter().find(|part| gateway_of(part) == Some(gateway.id)) {
        return Ok((connection, own.clone()));
    }
    let kind = match gateway.switch {
        Some(_) => ResourceType::SwitchBinding,
        None => ResourceType::GatewayPort,
    };
    // A top id is unique in a pod, so only the first can go by the network's.
    let is_taken = parts.iter().any(|part| part.top_id == network.into());
    let top_id = if is_taken { Uuid::new_v4() } else { network.into() };
    let key = Key::new(kind, top_id, gateway.pod_id).of(gateway.id);
    Ok((connection, ledger::ensure(&op.tx, key, service_project, Some(network)).await?))
}

/// For a port that the gateway has not had before.
pub async fn gateway_port_seen(op: &Operation, of: &Connection, id: &str, mac: Mac) -> Result<()> {
    let seen = update(of)
        .col_expr(connection::Column::PortId, id.into())
        .col_expr(connection::Column::PortMac, mac.into())
        .col_expr(connection::Column::PortStatus, None::<String>.into());
    seen.exec(op.db()).await?;
    Ok(())
}

/// Unless the port has been replaced since the connection was read.
pub async fn set_gateway_port_status(
    op: &Operation,
    of: &Connection,
    status: GatewayPortStatus,
) -> Result<()> {
    let is_same_port = match &of.port_id {
        Some(id) => connection::Column::PortId.eq(id),
        None => connection::Column::PortId.is_null(),
    };
    let seen = update(of).filter(is_same_port);
    seen.col_expr(connection::Column::PortStatus, status.into()).exec(op.db()).await?;
    Ok(())
}

pub async fn gateway_part_removed(
    op: &Operation,
    network: NetworkId,
    part: &PodCopy,
) -> Result<()> {
    op.tx.lock(network).await?;
    super::record_removal(op, part, false).await
}

pub async fn disconnect_gateway(
    op: &Operation,
    network: NetworkId,
    gateway: GatewayId,
) -> Result<()> {
    connection::Entity::delete_by_id((network, gateway)).exec(op.db()).await?;
    Ok(())
}

async fn free_vlan(op: &Operation, switch: &Gateway) -> Result<i64> {
    op.tx.lock(switch.id).await?;
    let own = carried_by(op.db(), switch.id).await?;
    let taken: BTreeSet<_> = own.into_iter().filter_map(|it| it.vlan).collect();
    let range = switch.switch.as_ref().and_then(|wiring| wiring.vlans().ids);
    let free = range.into_iter().flatten().map(i64::from).find(|vlan| !taken.contains(vlan));
    free.ok_or_else(|| {
        Error::conflict("NoVlanAvailable", format!("Switch {} has no VLAN left.", switch.host))
    })
}
