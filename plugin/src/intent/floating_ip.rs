//! A floating IP's copy, in the pod of its external network.
//!
//! A pod associates a floating IP only with a port of its own. Where the real port is elsewhere,
//! a *placeholder* with the same address stands for it.

use std::net::IpAddr;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use trefoil_store::Db;
use trefoil_store::table::{FloatingIpRow, PodCopy, floating_ip, port};
use trefoil_store::value::{
    AddressPair, FloatingIpId, Json, NetworkId, PodId, ResourceType, SubnetId, Text,
};

use super::external;
use super::topology::{Attachment, subnet_serving};
use crate::ledger::{self, Key};
use crate::network::lookup;
use crate::{Operation, Plugin, Result, intent};

pub struct FloatingIpIntent {
    pub copy: PodCopy,
    /// `None` if the copy is to go.
    pub wanted: Option<FloatingIpRow>,
    /// `None` too while the pod has nothing yet to associate it with.
    pub target: Option<Target>,
    /// A placeholder that the pod may have.
    pub placeholder: Option<PodCopy>,
}

#[derive(Clone, PartialEq)]
pub enum Target {
    Port { bottom_id: String },
    Placeholder { network: NetworkId, subnet: SubnetId },
}

impl Plugin {
    /// Whether some port of the network may take the address over.
    pub async fn is_in_address_pair(&self, network: NetworkId, address: IpAddr) -> Result<bool> {
        let pairs =
            lookup::ports_on(network).select_only().column(port::Column::AllowedAddressPairs);
        let pairs: Vec<Json<Vec<AddressPair>>> = pairs.into_tuple().all(self.db()).await?;
        let mut pairs = pairs.iter().flat_map(|of_port| of_port.iter());
        Ok(pairs.any(|pair| lookup::single_address(pair) == Some(address)))
    }
}

/// Enters a placeholder in the ledger, if the pod needs one.
pub async fn prepare_floating_ip(
    op: &Operation,
    id: FloatingIpId,
    pod: PodId,
) -> Result<Option<FloatingIpIntent>> {
    let port = floating_ip::Entity::find_by_id(id).one(op.db()).await?.and_then(|row| row.port_id);
    if let Some(port) = port
        && let Some(port) = port::Entity::find_by_id(port).one(op.db()).await?
    {
        // This keeps its router from being planned anew meanwhile.
        op.tx.lock(port.network_id).await?;
    }
    let Some(mut intent) = floating_ip_intent(op.db(), id, pod).await? else { return Ok(None) };
    if let Some(Target::Placeholder { network, .. }) = intent.target {
        let (key, owner) = (Key::new(ResourceType::Placeholder, id, pod), &intent.copy.project_id);
        intent.placeholder = Some(ledger::ensure(&op.tx, key, owner, Some(network)).await?);
    }
    Ok(Some(intent))
}

/// `None` if the pod neither has nor needs the floating IP.
pub async fn floating_ip_intent(
    db: &Db,
    id: FloatingIpId,
    pod: PodId,
) -> Result<Option<FloatingIpIntent>> {
    let Some(copy) = Key::new(ResourceType::FloatingIp, id, pod).find(db).await? else {
        return Ok(None);
    };
    let wanted = floating_ip::Entity::find_by_id(id).one(db).await?;
    let target = match &wanted {
        Some(row) => target(db, row, pod).await?,
        None => None,
    };
    let placeholder = Key::new(ResourceType::Placeholder, id, pod).find(db).await?;
    Ok(Some(FloatingIpIntent { copy, wanted, target, placeholder }))
}

/// Shows the copy's state at the top, and its address if the pod has chosen that.
/// `status` is the pod's, if the copy is associated as wanted.
pub async fn floating_ip_realised(
    op: &Operation,
    wanted: &FloatingIpRow,
    address: IpAddr,
    status: Option<&str>,
) -> Result<()> {
    op.tx.lock(wanted.id).await?;
    op.tx.lock(wanted.floating_network_id).await?;
    let known = floating_ip::Entity::find_by_id(wanted.id);
    let Some(known) = known.one(op.db()).await? else { return Ok(()) };
    if known.floating_ip_address.is_none() {
        let holder = Attachment::read(op.db(), known.floating_port_id).await?;
        external::mirror_addresses(op, &holder, &[address]).await?;
    }
    let status = status.filter(|_| known.port_id.is_some()).unwrap_or("DOWN");
    if known.status != status || known.floating_ip_address.is_none() {
        // Only these columns: a port's deletion changes the others under another lock.
        floating_ip::Entity::update_many()
            .col_expr(floating_ip::Column::FloatingIpAddress, Text(address).into())
            .col_expr(floating_ip::Column::Status, status.into())
            .col_expr(floating_ip::Column::Revision, (known.revision + 1).into())
            .col_expr(floating_ip::Column::UpdatedAt, op.tx.now().into())
            .filter(floating_ip::Column::Id.eq(known.id))
            .exec(op.db())
            .await?;
    }
    Ok(())
}

pub async fn floating_ip_removed(op: &Operation, id: FloatingIpId, copy: &PodCopy) -> Result<()> {
    for holder in ledger::children(op.db(), id).await? {
        external::external_port_removed(op, &holder).await?;
    }
    super::record_removal(op, copy, false).await
}

async fn target(db: &Db, row: &FloatingIpRow, hub: PodId) -> Result<Option<Target>> {
    let (Some(port), Some(address), Some(router)) =
        (row.port_id, row.fixed_ip_address, row.router_id)
    else {
        return Ok(None);
    };
    let Some(known) = port::Entity::find_by_id(port).one(db).await? else {
        return Ok(None);
    };
    let network = known.network_id;
    let serving = subnet_serving(db, router, hub, (network, *address)).await?;
    let Some((interface, subnet)) = serving else { return Ok(None) };
    // A pod keeps an interface that a floating IP passes, even if it is to be replaced.
    let interface = Key::new(ResourceType::Port, interface, hub).find(db).await?;
    if interface.as_ref().is_some_and(PodCopy::is_doomed) {
        return Ok(None);
    }
    let placeholder = Target::Placeholder { network: subnet.network_id, subnet: subnet.id };
    if subnet.network_id != network {
        return Ok(Some(placeholder));
    }

    // The port's copy and a placeholder would have the same address, so one waits for the other.
    Ok(match Key::new(ResourceType::Port, port, hub).find(db).await? {
        None => Some(placeholder),
        Some(_) if intent::port::placed(db, port, hub).await?.is_none() => None,
        Some(copy) => copy.bottom_id.map(|bottom_id| Target::Port { bottom_id }),
    })
}
