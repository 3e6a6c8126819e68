//! Removing the hidden ports and networks that a router's plan has added.

use std::collections::BTreeSet;
use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::{RouterRow, leg};
use trefoil_store::value::{LegPurpose, PortId, ResourceType};

use crate::network::view::{Network, Port};
use crate::network::{lookup, port, refresh};
use crate::{Operation, Result, ledger};

/// To be called before a router's row is deleted.
pub(super) async fn router_leaving(op: &Operation, router: &RouterRow) -> Result<()> {
    remove_where(op, leg::Column::RouterId.eq(router.id)).await?;
    refresh::replan_in(op, router, BTreeSet::new()).await
}

/// To be called before an interface goes or loses an address.
pub(crate) async fn remove_legs(op: &Operation, interface: PortId) -> Result<()> {
    remove_where(op, leg::Column::InterfaceId.eq(interface)).await?;
    refresh::replan_routers_on(op, lookup::port(op.db(), interface).await?.network_id, None).await
}

async fn remove_where(op: &Operation, which: sea_orm::sea_query::Expr) -> Result<()> {
    for leg in leg::Entity::find().filter(which).all(op.db()).await? {
        remove_leg(op, leg.port_id).await?;
    }
    Ok(())
}

/// A hidden network goes with its last leg.
pub(crate) async fn remove_leg(op: &Operation, id: PortId) -> Result<()> {
    let purpose = leg::Entity::find_by_id(id).one(op.db()).await?.map(|leg| leg.purpose);
    let is_hidden = matches!(purpose, Some(LegPurpose::Bridge | LegPurpose::StandIn));
    let mut port = lookup::port(op.db(), id).await?;
    op.tx.lock(port.network_id).await?;
    let network = lookup::network(op.db(), port.network_id).await?;
    port::unplace(op, &mut port, if is_hidden { Duration::ZERO } else { op.settings.copy_grace })
        .await?;
    op.remove::<Port>(port).await?;
    if is_hidden && lookup::ports_on(network.id).one(op.db()).await?.is_none() {
        return op.remove::<Network>(network).await;
    }
    ledger::refresh(&op.tx, ResourceType::Network, network.id).await
}
