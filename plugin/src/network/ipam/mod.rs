//! IP and MAC addresses. The top hands out all of them, under the network's lock.
//!
//! An address that a port gives up is only *released* while a pod may still have it, and becomes
//! free when the port's job has seen it go there.

mod address;
mod pools;
mod search;

use std::net::IpAddr;

pub(crate) use address::{address, eui64, is_host, number, overlap, version};
use address::{ordinal, span};
pub(crate) use pools::fill_empty_pools;
use sea_orm::sea_query::{Expr, ExprTrait, SelectStatement};
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, Order, PaginatorTrait, QueryFilter, QueryOrder,
    QuerySelect, QueryTrait, Select,
};
pub(crate) use search::{Search, Span};
use trefoil_store::table::provisional_change::{Column, Entity};
use trefoil_store::table::{
    AllocatedIp, AllocatedMac, PortRow, SubnetRow, ip_allocation as ips, mac_allocation as macs,
    port, subnet,
};
use trefoil_store::value::{Mac, NetworkId, PodId, PortId, SubnetId, Text};
use trefoil_store::{Db, Tx};

use crate::pod::withheld::{self, Restraint};
use crate::{Error, Operation, Result, ledger, query};

/// Not Neutron's `fa:16:3e`, so that the ports which pods make themselves never collide with ours.
const MAC_PREFIX: [u8; 3] = [0xfa, 0x16, 0x3d];

/// Addresses that ports have now.
pub(crate) fn held() -> Select<ips::Entity> {
    ips::Entity::find().filter(ips::Column::Released.eq(false)).order_by_asc(ips::Column::Ordinal)
}

pub(crate) async fn of_port(db: &Db, port: PortId) -> Result<Vec<AllocatedIp>> {
    Ok(held().filter(ips::Column::PortId.eq(port)).all(db).await?)
}

pub(crate) async fn of_subnet(db: &Db, subnet: SubnetId) -> Result<Vec<AllocatedIp>> {
    Ok(held().filter(ips::Column::SubnetId.eq(subnet)).all(db).await?)
}

pub(crate) async fn holder(db: &Db, network: NetworkId, ip: IpAddr) -> Result<Option<AllocatedIp>> {
    Ok(ips::Entity::find_by_id((network, ordinal(ip))).one(db).await?)
}

/// Gives a port one particular address.
pub(crate) async fn take(tx: &Tx, subnet: &SubnetRow, port: PortId, ip: IpAddr) -> Result<()> {
    let restraint = Restraint::on(tx.db(), subnet.network_id).await?;
    restraint.require_checked()?;
    if restraint.items().any(|it: IpAddr| it == ip)
        && holder(tx.db(), subnet.network_id, ip).await?.is_none()
    {
        let message = format!("IP address {ip} of subnet {} is still in use in a pod.", subnet.id);
        return Err(Error::address_taken("IpAddressAlreadyAllocated", message));
    }
    record(tx, subnet, port, ip).await
}

/// After a restore, a port can be back with an address that a later port has in another pod.
pub(super) async fn require_unused_elsewhere(db: &Db, port: PortId, pod: PodId) -> Result<()> {
    for AllocatedIp { network_id, address, .. } in of_port(db, port).await? {
        let uses = withheld::uses(db, network_id.to_string(), address.to_string()).await?;
        if uses.iter().any(|it| it.pod_id != pod) {
            let message = format!("IP address {address} of port {port} is in use in another pod.");
            return Err(Error::address_taken("IpAddressInUse", message));
        }
    }
    Ok(())
}

/// As [`take`], for an address that the port's pod has given it.
pub(crate) async fn record(tx: &Tx, subnet: &SubnetRow, port: PortId, ip: IpAddr) -> Result<()> {
    let row = allocation(subnet, port, ip);
    match holder(tx.db(), subnet.network_id, ip).await? {
        None => Ok(tx.insert(row).await?),
        Some(own) if own.port_id == port && own.released => Ok(tx.save(row).await?),
        Some(other) => {
            let why = if other.released { ", until its pod has let go of it" } else { "" };
            let message = format!("IP address {ip} is allocated in subnet {}{why}.", subnet.id);
            Err(Error::address_taken("IpAddressAlreadyAllocated", message))
        }
    }
}

/// Gives a port the subnet's next free address, if there is one.
pub(super) async fn take_next(tx: &Tx, subnet: &mut SubnetRow, port: PortId) -> Result<bool> {
    let start = subnet.last_allocated.map_or(0, |last| number(*last).saturating_add(1));
    let restraint = Restraint::on(tx.db(), subnet.network_id).await?;
    // What a silent pod has been given since a backup comes next in turn.
    let has_silent_pod = restraint.require_checked()?;
    let search = match has_silent_pod {
        true => Search::far_from(&pools(subnet), start),
        false => Search::upward(&pools(subnet), start),
    };
    let Some(ip) = find_free(tx.db(), subnet, search, &restraint).await? else { return Ok(false) };
    tx.insert(allocation(subnet, port, ip)).await?;
    if !has_silent_pod {
        subnet.last_allocated = Some(Text(ip));
        tx.save_column(subnet.clone(), subnet::Column::LastAllocated).await?;
    }
    Ok(true)
}

/// Gives a port the subnet's highest free address, if there is one.
pub(crate) async fn take_highest(tx: &Tx, subnet: &SubnetRow, port: PortId) -> Result<bool> {
    let Some(ip) = highest_free(tx.db(), subnet).await? else { return Ok(false) };
    tx.insert(allocation(subnet, port, ip)).await?;
    Ok(true)
}

pub(super) async fn highest_free(db: &Db, subnet: &SubnetRow) -> Result<Option<IpAddr>> {
    let restraint = Restraint::on(db, subnet.network_id).await?;
    find_free(db, subnet, Search::downward(&pools(subnet)), &restraint).await
}

pub(crate) fn pool_size(subnet: &SubnetRow) -> u128 {
    let size = |Span { first, last }| (last - first).saturating_add(1);
    pools(subnet).into_iter().map(size).fold(0, u128::saturating_add)
}

/// How much of the subnet's pools is not free or, with `ports`, is held by such ports.
pub(crate) async fn count_in_pools(
    db: &Db,
    subnet: &SubnetRow,
    ports: Option<Condition>,
) -> Result<u64> {
    let pools = subnet.allocation_pools.iter();
    let pools =
        pools.map(|pool| ips::Column::Ordinal.between(ordinal(pool.start), ordinal(pool.end)));
    let holders = ports.map(|ports| {
        let ports = port::Entity::find()
            .filter(port::Column::NetworkId.eq(subnet.network_id))
            .filter(ports);
        let ids = ports.select_only().column(port::Column::Id).into_query();
        Condition::all()
            .add(ips::Column::Released.eq(false))
            .add(ips::Column::PortId.in_subquery(ids))
    });
    let wanted = Condition::all()
        .add(ips::Column::NetworkId.eq(subnet.network_id))
        .add(pools.fold(Condition::any().add(query::nothing()), Condition::add))
        .add_option(holders);
    Ok(ips::Entity::find().filter(wanted).count(db).await?)
}

pub(crate) async fn release(tx: &Tx, row: AllocatedIp) -> Result<()> {
    Ok(tx.save(AllocatedIp { released: true, ..row }).await?)
}

/// Gives a port the MAC that it asks for, or a random one.
pub(super) async fn take_mac(
    tx: &Tx,
    network_id: NetworkId,
    port_id: PortId,
    wanted: Option<Mac>,
) -> Result<Mac> {
    loop {
        let ([a, b, c], [d, e, f]) = (MAC_PREFIX, rand::random::<[u8; 3]>());
        let address = wanted.unwrap_or(Mac([a, b, c, d, e, f]));
        let row = AllocatedMac { network_id, address, port_id, released: false };
        // It is nearly always free. If not, its key has the transaction run again.
        let holder = match tx.is_first_attempt() {
            true => None,
            false => macs::Entity::find_by_id((network_id, address)).one(tx.db()).await?,
        };
        match holder {
            None => tx.insert(row).await?,
            Some(own) if own.port_id == port_id => tx.save(row).await?,
            Some(_) if wanted.is_none() => continue,
            Some(_) => {
                let message = format!("MAC address {address} is in use on network {network_id}.");
                return Err(Error::conflict("MacAddressInUse", message));
            }
        }
        return Ok(address);
    }
}

pub(crate) async fn release_mac(tx: &Tx, port: &PortRow) -> Result<()> {
    macs::Entity::update_many()
        .col_expr(macs::Column::Released, Expr::value(true))
        .filter(macs::Column::PortId.eq(port.id))
        .exec(tx.db())
        .await?;
    Ok(())
}

pub(crate) fn has_released(port: PortId) -> Expr {
    let macs = macs::Entity::find().filter(macs::Column::PortId.eq(port));
    let ips = ips::Entity::find().filter(ips::Column::PortId.eq(port));
    Expr::exists(macs.filter(macs::Column::Released.eq(true)).into_query())
        .or(Expr::exists(ips.filter(ips::Column::Released.eq(true)).into_query()))
}

/// Frees what a port has released, except for what a pod is known still to have, or an undo may need.
pub(crate) async fn free_released(
    tx: &Tx,
    port: PortId,
    still_in_pod: (Option<Mac>, &[IpAddr]),
) -> Result<()> {
    let (mac, addresses) = still_in_pod;
    ips::Entity::delete_many()
        .filter(ips::Column::PortId.eq(port))
        .filter(ips::Column::Released.eq(true))
        .filter(ips::Column::PortId.not_in_subquery(provisionally_changed(port)))
        .filter(ips::Column::Address.is_not_in(addresses.iter().copied().map(Text)))
        .exec(tx.db())
        .await?;
    macs::Entity::delete_many()
        .filter(macs::Column::PortId.eq(port))
        .filter(macs::Column::Released.eq(true))
        .filter(macs::Column::PortId.not_in_subquery(provisionally_changed(port)))
        .filter(macs::Column::Address.is_not_in(mac))
        .exec(tx.db())
        .await?;
    Ok(())
}

fn pools(subnet: &SubnetRow) -> Vec<Span> {
    subnet.allocation_pools.iter().map(span).collect()
}

async fn find_free(
    db: &Db,
    subnet: &SubnetRow,
    mut search: Search,
    restraint: &Restraint,
) -> Result<Option<IpAddr>> {
    let at = |number| address(*subnet.cidr, number);
    search.leave_out(restraint.items().filter(|ip: &IpAddr| subnet.cidr.contains(ip)).map(number));
    while let Some(Span { first, last }) = search.next_question() {
        let taken = ips::Entity::find()
            .filter(ips::Column::NetworkId.eq(subnet.network_id))
            .filter(ips::Column::Ordinal.between(ordinal(at(first)), ordinal(at(last))))
            .order_by(ips::Column::Ordinal, if search.ascends() { Order::Asc } else { Order::Desc })
            .limit(search.page());
        let taken = taken.all(db).await?;
        if let Some(free) = search.answer(taken.iter().map(|row| number(*row.address))) {
            return Ok(Some(at(free)));
        }
    }
    Ok(None)
}

pub(crate) fn allocation(subnet: &SubnetRow, port_id: PortId, ip: IpAddr) -> AllocatedIp {
    AllocatedIp {
        network_id: subnet.network_id,
        ordinal: ordinal(ip),
        address: Text(ip),
        subnet_id: subnet.id,
        port_id,
        released: false,
    }
}

/// Selects the port's id if it has a provisional change, and so may need its former addresses.
fn provisionally_changed(port: PortId) -> SelectStatement {
    let own = Entity::find().filter(Column::ResourceId.eq(port));
    own.select_only().column(Column::ResourceId).into_query()
}

/// Frees the addresses that a port has released, if no pod can have them.
pub(crate) async fn free_unless_copied(op: &Operation, port: PortId) -> Result<()> {
    if !ledger::is_copied(op.db(), port).await? {
        free_released(&op.tx, port, (None, &[])).await?;
    }
    Ok(())
}

pub(super) fn exhausted(network: NetworkId) -> Error {
    let message = format!("No more IP addresses available on network {network}.");
    Error::no_address(message)
}
