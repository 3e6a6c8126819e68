//! What a move does to the records of its server, ports and volumes. The move must be locked.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::alias::Kept;
use trefoil_store::table::compute::Server;
use trefoil_store::table::moves::Item;
use trefoil_store::table::volume::Record;
use trefoil_store::table::{Move, NetworkRow, PodCopy, copy, network};
use trefoil_store::value::{MoveId, Origin, PodId, Presence, ResourceType, Text};
use uuid::Uuid;

use super::progress::busy;
use crate::compute::{ports, server};
use crate::ledger::{self, Key};
use crate::network::presence;
use crate::pod::zone;
use crate::volume::record;
use crate::{Operation, Result, alias};

/// What the target shows of one of the items.
pub struct Arrival {
    pub pod_zone: String,
    pub kept: Vec<Kept>,
}

/// Fails if a record has changed since the move was planned, or is about to.
pub(super) async fn hold(op: &Operation, row: &Move) -> Result<()> {
    for item in &row.cargo.items {
        let source = (row.source_pod_id, Some(Text(item.source_id)), None);
        let is_free = match item.is_server() {
            true => server::get(op.db(), item.record_id.into()).await?.is_some_and(|it| {
                (it.pod_id, it.server_id, it.move_id) == source && it.pending.is_empty()
            }),
            false => record::get(op.db(), item.record_id).await?.is_some_and(|it| {
                (it.pod_id, it.bottom_id, it.move_id) == source
                    && it.claims.is_empty()
                    && it.project_id == row.project_id
            }),
        };
        if !is_free {
            return Err(busy(format!("The {} {} is being changed.", item.kind, item.top_id)));
        }
        set_holder(op, item, Some(row.id)).await?;
    }
    Ok(())
}

/// Gives the records back to their own jobs.
pub(super) async fn let_go(op: &Operation, row: &Move) -> Result<()> {
    for item in &row.cargo.items {
        if holder(op, item).await? == Some(row.id) {
            set_holder(op, item, None).await?;
        }
    }
    for network in lock_networks(op, row).await? {
        presence::release_network(op, &network, row.target_pod_id, op.settings.copy_grace).await?;
    }
    refresh_ports(op, row).await
}

/// Asks for the server's networks in the target. They stay until the move lets go, if no port comes.
pub async fn send_networks_ahead(op: &Operation, row: &Move) -> Result<()> {
    for network in lock_networks(op, row).await? {
        presence::want_network(op, &network, row.target_pod_id).await?;
    }
    Ok(())
}

async fn lock_networks(op: &Operation, row: &Move) -> Result<Vec<NetworkRow>> {
    let mut networks = Vec::new();
    for &id in &row.cargo.networks {
        op.tx.lock(id).await?;
        networks.extend(network::Entity::find_by_id(id).one(op.db()).await?);
    }
    Ok(networks)
}

/// The target has made the item's successor.
pub async fn copied(op: &Operation, row: &Move, item: &Item, id: Uuid) -> Result<()> {
    let key = Key::new(item.kind, item.record_id, row.target_pod_id);
    if key.find(op.db()).await?.is_none() {
        let (bottom_id, presence) = (Some(id.to_string()), Presence::Present);
        let entry = PodCopy { bottom_id, presence, ..key.entry(&row.project_id, op.tx.now()) };
        ledger::insert(&op.tx, entry).await?;
    }
    alias::add(&op.tx, (item.source_id, Some(row.source_pod_id)), item.top_id, item.source_id)
        .await?;
    Ok(alias::add(&op.tx, (id, Some(row.target_pod_id)), item.top_id, item.source_id).await?)
}

/// The pod that does not keep the items has deleted them.
pub async fn cleared(op: &Operation, row: &Move) -> Result<()> {
    let pod = if row.is_in_target { row.source_pod_id } else { row.target_pod_id };
    for item in &row.cargo.items {
        Key::new(item.kind, item.record_id, pod).forget(&op.tx).await?;
    }
    Ok(())
}

/// From now on the target's server and volumes are the ones that users have.
pub async fn arrive(op: &Operation, mut row: Move, arrivals: &[Arrival]) -> Result<Move> {
    for (item, Arrival { pod_zone, kept }) in row.cargo.0.items.iter_mut().zip(arrivals) {
        let id = item.copy.id.expect("an item arrives only after it has been copied");
        alias::keep(&op.tx, id, kept.clone()).await?;
        point(op, item, (row.target_pod_id, id), pod_zone).await?;
    }
    row.is_in_target = true;
    refresh_ports(op, &row).await?;
    Ok(row)
}

/// Undoes [`arrive`] and [`move_ports`], as far as they were done. The row is yet to be saved.
pub async fn go_back(op: &Operation, mut row: Move) -> Result<Move> {
    if std::mem::take(&mut row.is_in_target) {
        for item in &mut row.cargo.0.items {
            let field =
                if item.is_server() { "OS-EXT-AZ:availability_zone" } else { "availability_zone" };
            let pod_zone = item.original[field].as_str().unwrap_or_default().to_owned();
            point(op, item, (row.source_pod_id, item.source_id), &pod_zone).await?;
        }
    }
    move_ports(op, &row, row.source_pod_id).await?;
    Ok(row)
}

pub(super) async fn move_ports(op: &Operation, row: &Move, pod: PodId) -> Result<()> {
    let Some(server) = row.server() else { return Ok(()) };
    ports::relocate(op, server.record_id.into(), pod).await
}

/// Has the jobs remove the copies of ports that the source no longer keeps, and of their groups.
async fn refresh_ports(op: &Operation, row: &Move) -> Result<()> {
    for (port, _) in &row.cargo.nics {
        crate::network::port::subports::refresh_with_parent(op, *port).await?;
    }
    let shared = crate::network::grants::objects(trefoil_store::value::SharedObject::SecurityGroup);
    let is_shared = op.db().is_among(copy::Column::TopId, shared);
    let groups = copy::Entity::find()
        .filter(sea_orm::sea_query::any![copy::Column::ProjectId.eq(&row.project_id), is_shared])
        .filter(copy::Column::PodId.eq(row.source_pod_id))
        .filter(copy::Column::ResourceType.eq(ResourceType::SecurityGroup));
    groups.all(op.db()).await?.iter().for_each(|group| ledger::enqueue(&op.tx, group));
    Ok(())
}

async fn point(
    op: &Operation,
    item: &mut Item,
    (pod_id, id): (PodId, Uuid),
    pod_zone: &str,
) -> Result<()> {
    alias::make_current(&op.tx, item.top_id, id).await?;
    let (id, pod_zone) = (Some(Text(id)), pod_zone.to_owned());
    if !item.is_server() {
        let Some(mut old) = record::get(op.db(), item.record_id).await? else { return Ok(()) };
        std::mem::swap(&mut old.server_zone, &mut item.server_zone);
        return Ok(op.tx.save(Record { pod_id, bottom_id: id, pod_zone, ..old }).await?);
    }
    let Some(old) = server::get(op.db(), item.record_id.into()).await? else { return Ok(()) };
    let mut new = Server { pod_id, server_id: id, pod_zone, host: String::new(), ..old };
    // Only a server that the top has booted has a reservation in its record.
    new.reservation_id = match server::key(&new).find(op.db()).await?.map(|it| it.origin) {
        Some(Origin::Adopted) => None,
        _ => new
            .reservation_id
            .or_else(|| Some(item.original["OS-EXT-SRV-ATTR:reservation_id"].as_str()?.into())),
    };
    let zone = zone::of_server(&zone::pod(op.db(), pod_id).await?, &new);
    ports::follow_into_zone(op, new.id, &zone).await?;
    server::save(op, new).await
}

async fn holder(op: &Operation, item: &Item) -> Result<Option<MoveId>> {
    Ok(match item.is_server() {
        true => server::get(op.db(), item.record_id.into()).await?.and_then(|it| it.move_id),
        false => record::get(op.db(), item.record_id).await?.and_then(|it| it.move_id),
    })
}

async fn set_holder(op: &Operation, item: &Item, move_id: Option<MoveId>) -> Result<()> {
    if !item.is_server() {
        let Some(old) = record::get(op.db(), item.record_id).await? else { return Ok(()) };
        op.tx.enqueue(old.job(), &old.project_id);
        return Ok(op.tx.save(Record { move_id, ..old }).await?);
    }
    let Some(old) = server::get(op.db(), item.record_id.into()).await? else { return Ok(()) };
    op.tx.enqueue(old.job(), &old.project_id);
    server::save(op, Server { move_id, ..old }).await
}
