//! A floating IP's copy, in the pod of its external network.
//!
//! A pod associates a floating IP only with a port of its own. Where the real port is elsewhere,
//! a *placeholder* with the same address stands for it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use trefoil_store::Db;
use trefoil_store::table::{FloatingIpRow, Forwarding, PodCopy, floating_ip, port};
use trefoil_store::value::{
    AddressPair, FloatingIpId, Json, NetworkId, PodId, PortId, Presence, ResourceType, RouterId,
    SubnetId, Text,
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
    /// Each with what it leads to, if the pod has that yet.
    pub forwardings: Vec<(Forwarding, Option<Target>)>,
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

/// Enters in the ledger the placeholders that the pod needs.
pub async fn prepare_floating_ip(
    op: &Operation,
    id: FloatingIpId,
    pod: PodId,
) -> Result<Option<FloatingIpIntent>> {
    let port = floating_ip::Entity::find_by_id(id).one(op.db()).await?.and_then(|row| row.port_id);
    let forwarded = lookup::forwardings_of(op.db(), id).await?.into_iter().map(|it| it.port_id);
    let ports = port::Entity::find().filter(port::Column::Id.is_in(forwarded.chain(port)));
    for port in ports.order_by_asc(port::Column::NetworkId).all(op.db()).await? {
        // This keeps its router from being planned anew meanwhile.
        op.tx.lock(port.network_id).await?;
    }
    let Some(mut intent) = floating_ip_intent(op.db(), id, pod).await? else { return Ok(None) };
    if let Some(Target::Placeholder { network, .. }) = intent.target {
        let (key, owner) = (Key::new(ResourceType::Placeholder, id, pod), &intent.copy.project_id);
        intent.placeholder = Some(ledger::ensure(&op.tx, key, owner, Some(network)).await?);
    }
    for (forwarding, target) in &intent.forwardings {
        if let &Some(Target::Placeholder { network, .. }) = target {
            let key = Key::new(ResourceType::ForwardingTarget, forwarding.target_id, pod);
            let copy = ledger::ensure(&op.tx, key, &intent.copy.project_id, Some(network)).await?;
            if copy.presence == Presence::Absent {
                ledger::enqueue(&op.tx, &copy);
            }
        }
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
    let router = wanted.as_ref().and_then(|row| row.router_id);
    let associated = wanted.as_ref().and_then(|row| Some((row.port_id?, *row.fixed_ip_address?)));
    let (mut forwardings, mut found) = (Vec::new(), BTreeMap::new());
    if wanted.as_ref().is_some_and(FloatingIpRow::has_forwardings) {
        for it in lookup::forwardings_of(db, id).await? {
            let target = match found.get(&it.target_id) {
                Some(known) => Option::clone(known),
                None => target(db, router, (it.port_id, *it.address), pod).await?,
            };
            found.insert(it.target_id, target.clone());
            forwardings.push((it, target));
        }
    }
    let target = match associated {
        Some(end) => target(db, router, end, pod).await?,
        None => None,
    };
    let placeholder = Key::new(ResourceType::Placeholder, id, pod).find(db).await?;
    Ok(Some(FloatingIpIntent { copy, wanted, target, placeholder, forwardings }))
}

/// Shows the copy's state at the top, and its address if the pod has chosen that.
/// `status` is the pod's, if the copy leads to all that it should.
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
    let status = status.filter(|_| known.router_id.is_some()).unwrap_or("DOWN");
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

/// What stands in `hub` for a port's address, which `router` is to lead to.
pub(super) async fn target(
    db: &Db,
    router: Option<RouterId>,
    (port, address): (PortId, IpAddr),
    hub: PodId,
) -> Result<Option<Target>> {
    let Some(router) = router else { return Ok(None) };
    let Some(known) = port::Entity::find_by_id(port).one(db).await? else {
        return Ok(None);
    };
    let network = known.network_id;
    let serving = subnet_serving(db, router, hub, (network, address)).await?;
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
