//! What a pod holds, and the changes to the pod that this forbids.

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::table::compute::boot;
use trefoil_store::table::{Pod, connection, manual_routing, network, port, routing};
use trefoil_store::value::PodId;

use crate::{Error, Result, zone};

/// `what` completes "The pod cannot ...".
pub(super) async fn require_none(db: &Db, pod: &Pod, what: &str) -> Result<()> {
    let routings = count::<routing::Entity>(db, routing::Column::PodId, pod.id).await?
        + count::<manual_routing::Entity>(db, manual_routing::Column::PodId, pod.id).await?;
    let counts = [
        ("server", count::<boot::Entity>(db, boot::Column::PodId, pod.id).await?),
        ("port", count::<port::Entity>(db, port::Column::PodId, pod.id).await?),
        (
            "external network",
            count::<network::Entity>(db, network::Column::HomePodId, pod.id).await?,
        ),
        (
            "L2 connection",
            count::<connection::Entity>(db, connection::Column::PodId, pod.id).await?,
        ),
        ("routing", routings),
    ];
    let held = counts.into_iter().filter(|&(_, count)| count > 0);
    let held =
        held.map(|(name, count)| format!("{count} {name}{}", if count > 1 { "s" } else { "" }));
    let held = held.collect::<Vec<_>>().join(", ");
    if held.is_empty() {
        return Ok(());
    }
    Err(in_use(format!("Pod {} cannot {what} while it holds {held}.", pod.region_name)))
}

/// Checks that the networks in a pod may stay there once it has become `pod`.
pub(super) async fn require_hints_to_cover(db: &Db, pod: &Pod) -> Result<()> {
    let copied = routing::Entity::find().select_only().column(routing::Column::NetworkId);
    let copied = copied.filter(routing::Column::PodId.eq(pod.id)).into_query();
    let held = network::Entity::find().filter(network::Column::Id.in_subquery(copied));
    for network in held.all(db).await? {
        let hints = &network.availability_zone_hints;
        if !zone::covers(hints, pod) {
            return Err(in_use(format!(
                "Pod {} cannot move to zone {}: it holds network {}, which is limited to {}.",
                pod.region_name,
                pod.az_name,
                network.id,
                hints.join(", "),
            )));
        }
    }
    Ok(())
}

async fn count<E: EntityTrait<Model: Sync>>(db: &Db, column: E::Column, pod: PodId) -> Result<u64> {
    Ok(E::find().filter(column.eq(pod)).count(db).await?)
}

fn in_use(message: String) -> Error {
    Error::conflict("PodInUse", message)
}
