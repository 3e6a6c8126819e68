//! What a pod holds, and the changes to the pod that this forbids.

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect, QueryTrait, Select,
};
use trefoil_store::Db;
use trefoil_store::table::{Pod, adoption, connection, copy, manual_routing, network, port};
use trefoil_store::value::{AdoptionState, Origin, ResourceType};

use crate::pod::zone;
use crate::{Error, Result, ledger, moves};

/// `what` completes "The pod cannot ...".
pub(super) async fn require_none(db: &Db, pod: &Pod, what: &str) -> Result<()> {
    let held = list(db, pod).await?.join(", ");
    if held.is_empty() {
        return Ok(());
    }
    Err(in_use(format!("Pod {} cannot {what} while it holds {held}.", pod.region_name)))
}

/// How many it has of each kind, as in `2 servers`.
pub(super) async fn list(db: &Db, pod: &Pod) -> Result<Vec<String>> {
    // What the pod had of its own is only listed at the top, and can be forgotten.
    let made = async |kind| {
        let copies = ledger::in_pod(pod.id, &[kind]);
        copies.filter(copy::Column::Origin.eq(Origin::Made)).count(db).await
    };
    let external = network::Entity::find().filter(network::Column::HomePodId.eq(pod.id));
    let external = external.filter(network::Column::External.eq(true));
    let copies = count(db, ledger::in_neutron(), pod).await?
        + count(db, manual_routing::Entity::find(), pod).await?;
    let adopted =
        adoption::Entity::find().filter(adoption::Column::State.ne(AdoptionState::Blocked));
    let counts = [
        ("server", made(ResourceType::Server).await?),
        ("volume", made(ResourceType::Volume).await?),
        ("snapshot", made(ResourceType::Snapshot).await?),
        ("backup", made(ResourceType::Backup).await?),
        ("volume group", made(ResourceType::VolumeGroup).await?),
        ("move", moves::touching(pod.id).count(db).await?),
        ("adopted project", count(db, adopted, pod).await?),
        ("port", count(db, port::Entity::find(), pod).await?),
        ("external network", external.count(db).await?),
        ("L2 connection", count(db, connection::Entity::find(), pod).await?),
        ("routing", copies),
    ];
    let held = counts.into_iter().filter(|&(_, count)| count > 0);
    let held =
        held.map(|(name, count)| format!("{count} {name}{}", if count > 1 { "s" } else { "" }));
    Ok(held.collect())
}

/// Checks that the networks in a pod may stay there once it has become `pod`.
pub(super) async fn require_hints_to_cover(db: &Db, pod: &Pod) -> Result<()> {
    let copied = copy::Entity::find().select_only().column(copy::Column::NetworkId);
    let copied = copied.filter(copy::Column::PodId.eq(pod.id)).into_query();
    let held = network::Entity::find().filter(network::Column::Id.in_subquery(copied));
    for network in held.all(db).await? {
        let hints = &network.availability_zone_hints;
        if !zone::covers(hints, pod) {
            return Err(in_use(format!(
                "Pod {} cannot move to zone {}: it holds network {}, which is limited to {}.",
                pod.region_name,
                zone::label(pod),
                network.id,
                hints.join(", "),
            )));
        }
    }
    Ok(())
}

async fn count<E: EntityTrait<Model: Sync>>(db: &Db, rows: Select<E>, pod: &Pod) -> Result<u64> {
    Ok(rows.filter(Expr::col("pod_id").eq(pod.id)).count(db).await?)
}

fn in_use(message: String) -> Error {
    Error::conflict("PodInUse", message)
}
