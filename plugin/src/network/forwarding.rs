//! Port forwardings, by which one floating IP leads to several ports.

use std::net::IpAddr;

use sea_orm::{ColumnTrait, QueryFilter};
use trefoil_store::table::{FloatingIpRow, Forwarding, port_forwarding};
use trefoil_store::value::{
    Extension, FloatingIpId, ForwardedProtocol, ForwardingId, PortId, PortRange, TargetId, Text,
};
use trefoil_store::{Db, Written};

use super::floating_ip::require_of_hub;
use super::view::FloatingIp;
use super::{association, lookup};
use crate::resource::assign;
use crate::{Caller, Error, Operation, Plugin, Result, limits};

/// Of one floating IP. Each is a call to its pod, and a part of every answer that shows it.
const MAX_FORWARDINGS: usize = 200;

/// A new one needs all but the description.
#[derive(Clone, Debug, Default)]
pub struct ForwardingChange {
    pub port_id: Option<PortId>,
    pub address: Option<IpAddr>,
    pub protocol: Option<ForwardedProtocol>,
    pub external: Option<PortRange>,
    pub internal: Option<PortRange>,
    pub description: Option<String>,
}

impl Plugin {
    /// Changes the forwarding `id`, or without one makes a new one.
    pub async fn set_forwarding(
        &self,
        caller: &Caller,
        (floating_ip, id): (FloatingIpId, Option<ForwardingId>),
        change: &ForwardingChange,
    ) -> Result<Written<Forwarding>> {
        self.write(caller, |op| async move {
            let mut row = op.revise::<FloatingIp>(floating_ip, None).await?;
            let mut new = match id {
                Some(id) => take(&op, &mut row, id).await?,
                None => blank(floating_ip, change)?,
            };
            let former = (new.port_id, new.address);
            assign(&mut new.port_id, &change.port_id);
            assign(&mut new.address.0, &change.address);
            if (new.port_id, new.address) != former {
                new.target_id = TargetId::random();
            }
            assign(&mut new.protocol, &change.protocol);
            assign(&mut new.external, &change.external);
            assign(&mut new.internal, &change.internal);
            assign(&mut new.description, &change.description);
            check(&op, &mut row, &new).await?;
            let new = insert(&op, new).await?;
            association::save(&op, &row).await?;
            Ok(new)
        })
        .await
    }

    pub async fn delete_forwarding(
        &self,
        caller: &Caller,
        floating_ip: FloatingIpId,
        id: ForwardingId,
    ) -> Result<Written<()>> {
        self.write(caller, |op| async move {
            let mut row = op.revise::<FloatingIp>(floating_ip, None).await?;
            take(&op, &mut row, id).await?;
            association::save(&op, &row).await
        })
        .await
    }
}

pub fn missing(id: impl std::fmt::Display) -> Error {
    Error::not_found("PortForwardingNotFound", format!("Port forwarding {id} could not be found."))
}

/// Stores it with the target that others to its address have. Its port must be locked.
pub(crate) async fn insert(op: &Operation, mut new: Forwarding) -> Result<Forwarding> {
    if let Some(other) = to_address(op.db(), new.port_id, new.address).await?.first() {
        new.target_id = other.target_id;
    }
    op.tx.insert(new.clone()).await?;
    Ok(new)
}

async fn to_address(db: &Db, port: PortId, address: Text<IpAddr>) -> Result<Vec<Forwarding>> {
    let all = lookup::forwardings_to(port).filter(port_forwarding::Column::Address.eq(address));
    Ok(all.all(db).await?)
}

/// Deletes one, and returns it.
async fn take(op: &Operation, row: &mut FloatingIpRow, id: ForwardingId) -> Result<Forwarding> {
    let own = lookup::forwardings_of(op.db(), row.id).await?;
    let found = own.into_iter().find(|it| it.id == id).ok_or_else(|| missing(id))?;
    association::end_forwardings(op, row, vec![found.clone()]).await?;
    Ok(found)
}

fn blank(floating_ip_id: FloatingIpId, change: &ForwardingChange) -> Result<Forwarding> {
    let lacking = |name| bad_request(format!("it needs {name}"));
    Ok(Forwarding {
        id: ForwardingId::random(),
        floating_ip_id,
        port_id: change.port_id.ok_or_else(|| lacking("internal_port_id"))?,
        address: Text(change.address.ok_or_else(|| lacking("internal_ip_address"))?),
        target_id: TargetId::random(),
        protocol: change.protocol.ok_or_else(|| lacking("a protocol"))?,
        external: change.external.ok_or_else(|| lacking("an external port or range"))?,
        internal: change.internal.ok_or_else(|| lacking("an internal port or range"))?,
        description: String::new(),
    })
}

/// Also gives the floating IP its router.
async fn check(op: &Operation, row: &mut FloatingIpRow, new: &Forwarding) -> Result<()> {
    require_of_hub(op, row, Extension::PortForwarding, "a port forwarding").await?;
    if new.external.single().is_none() {
        require_of_hub(op, row, Extension::PortForwardingRanges, "a range of ports").await?;
    }
    if ![1, new.external.size()].contains(&new.internal.size()) {
        return Err(bad_request("the internal range must be one port, or as long as the external"));
    }
    let (port, _, router) = association::resolve(op, row, new.port_id, Some(*new.address)).await?;
    if let Some(rival) = lookup::floating_ips_of(op.db(), port.id).await?.first() {
        let message = format!("Port {} has floating IP {}.", port.id, rival.id);
        return Err(Error::conflict("PortHasBindingFloatingIP", message));
    }
    if let Some(port) = row.port_id {
        let message = format!("Floating IP {} is associated with port {port}.", row.id);
        return Err(Error::conflict("FloatingIPPortAlreadyAssociated", message));
    }
    if let Some(own) = row.router_id.filter(|&own| own != router) {
        return Err(bad_request(format!("the floating IP's other forwardings pass router {own}")));
    }
    row.router_id = Some(router);

    let siblings = lookup::forwardings_of(op.db(), row.id).await?;
    limits::check_count(
        "port forwardings of a floating IP",
        siblings.len() + 1,
        MAX_FORWARDINGS,
        0,
    )?;
    let neighbours = to_address(op.db(), port.id, new.address).await?;
    let outside = siblings.iter().filter(|it| it.external.overlaps(new.external));
    let inside = neighbours.iter().filter(|it| it.internal.overlaps(new.internal));
    match outside.chain(inside).find(|it| it.protocol == new.protocol) {
        Some(rival) => Err(bad_request(format!("its ports overlap with those of {}", rival.id))),
        None => Ok(()),
    }
}

fn bad_request(cause: impl std::fmt::Display) -> Error {
    Error::bad_request("port_forwarding", cause)
}
