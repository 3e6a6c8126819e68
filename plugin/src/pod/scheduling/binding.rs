//! Keeps each project actively bound to at most one pod per zone and affinity tag.

use std::collections::BTreeSet;

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Binding;
use trefoil_store::table::scheduling::binding::{Column, Entity};
use trefoil_store::value::{Json, PodId, Text, Timestamp};
use trefoil_store::{Db, DbErr, Tx};
use uuid::Uuid;

use crate::pod::zone;

/// The zones in which `binding` ties its project to `pod`.
pub(super) fn zones_held(binding: &Binding, pod: &Pod) -> BTreeSet<String> {
    let mut zones = zone::all_names(pod);
    zones
        .retain(|zone| binding.active && binding.zones.as_ref().is_none_or(|it| it.contains(zone)));
    zones
}

pub(super) async fn lock(tx: &Tx, project_id: &str) -> Result<(), DbErr> {
    tx.lock(format!("bindings of {project_id}")).await
}

pub(super) async fn of_project(db: &Db, project_id: &str) -> Result<Vec<Binding>, DbErr> {
    Entity::find().filter(Column::ProjectId.eq(project_id)).all(db).await
}

/// Binds the project to `pod` in `zone`, or else in all of the pod's zones, and wherever no other
/// pod has it. A binding that is left without a zone stays on record, inactive.
pub(crate) async fn bind(
    tx: &Tx,
    project_id: &str,
    pod: &Pod,
    zone: Option<&str>,
) -> Result<Binding, DbErr> {
    lock(tx, project_id).await?;
    let (earlier, offered) = (of_project(tx.db(), project_id).await?, zone::all_names(pod));
    let is_taken = |name: &String| zone.map_or(offered.contains(name), |zone| zone == name);
    let mut own = offered.clone();
    for peer in zone::hosting_pods(tx.db()).await? {
        let is_rival = peer.id != pod.id && peer.resource_affinity_tag == pod.resource_affinity_tag;
        let Some(rival) = earlier.iter().find(|it| is_rival && it.pod_id == peer.id) else {
            continue;
        };
        let (lost, kept): (BTreeSet<_>, _) =
            zones_held(rival, &peer).into_iter().partition(is_taken);
        own.retain(|name| !kept.contains(name));
        if !lost.is_empty() {
            let active = !kept.is_empty();
            let zones = active.then_some(Json(kept));
            tx.save(Binding { active, zones, updated_at: tx.now(), ..rival.clone() }).await?;
        }
    }

    let zones = (own != offered).then_some(Json(own));
    if let Some(earlier) = earlier.into_iter().find(|binding| binding.pod_id == pod.id) {
        let binding = Binding { active: true, zones, updated_at: tx.now(), ..earlier };
        return tx.save(binding.clone()).await.map(|()| binding);
    }
    let binding = Binding {
        id: Text(Uuid::new_v4()),
        project_id: project_id.into(),
        pod_id: pod.id,
        active: true,
        zones,
        created_at: tx.now(),
        updated_at: tx.now(),
    };
    tx.insert(binding.clone()).await.map(|()| binding)
}

/// Deletes the project's binding to `pod` if that was made at `time`.
pub(super) async fn take_back(
    tx: &Tx,
    project_id: &str,
    pod: PodId,
    time: Timestamp,
) -> Result<(), DbErr> {
    Entity::delete_many()
        .filter(Column::ProjectId.eq(project_id))
        .filter(Column::PodId.eq(pod))
        .filter(Column::CreatedAt.eq(time))
        .exec(tx.db())
        .await
        .map(drop)
}

/// Ends every project's binding to a pod.
pub(crate) async fn release_pod(tx: &Tx, pod: PodId) -> Result<(), DbErr> {
    Entity::update_many()
        .col_expr(Column::Active, Expr::value(false))
        .col_expr(Column::UpdatedAt, Expr::value(tx.now()))
        .filter(Column::PodId.eq(pod))
        .filter(Column::Active.eq(true))
        .exec(tx.db())
        .await
        .map(drop)
}
