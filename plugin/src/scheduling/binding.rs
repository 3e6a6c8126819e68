//! Keeps each project actively bound to at most one pod per zone and affinity tag.

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Binding;
use trefoil_store::table::scheduling::binding::{Column, Entity};
use trefoil_store::value::{PodId, Text};
use trefoil_store::{Db, DbErr, Tx};
use uuid::Uuid;

use super::hosting_pods;

/// Whether a project is bound to only one of the two at a time.
pub(crate) fn share_a_binding(a: &Pod, b: &Pod) -> bool {
    a.az_name == b.az_name && a.resource_affinity_tag == b.resource_affinity_tag
}

pub(super) async fn lock(tx: &Tx, project_id: &str) -> Result<(), DbErr> {
    tx.lock(format!("bindings of {project_id}")).await
}

pub(super) async fn of_project(db: &Db, project_id: &str) -> Result<Vec<Binding>, DbErr> {
    Entity::find().filter(Column::ProjectId.eq(project_id)).all(db).await
}

/// Binds the project to `pod`. The binding that this replaces stays on record, inactive.
pub(crate) async fn bind(tx: &Tx, project_id: &str, pod: &Pod) -> Result<Binding, DbErr> {
    lock(tx, project_id).await?;
    let peers = hosting_pods(tx.db()).await?.into_iter().filter(|peer| share_a_binding(peer, pod));
    let in_peers = Column::PodId.is_in(peers.map(|peer| peer.id));
    deactivate(tx, in_peers.and(Column::ProjectId.eq(project_id))).await?;

    let mut earlier = of_project(tx.db(), project_id).await?.into_iter();
    if let Some(earlier) = earlier.find(|binding| binding.pod_id == pod.id) {
        let binding = Binding { active: true, updated_at: tx.now(), ..earlier };
        return tx.save(binding.clone()).await.map(|()| binding);
    }
    let binding = Binding {
        id: Text(Uuid::new_v4()),
        project_id: project_id.into(),
        pod_id: pod.id,
        active: true,
        created_at: tx.now(),
        updated_at: tx.now(),
    };
    tx.insert(binding.clone()).await.map(|()| binding)
}

/// Ends every project's binding to a pod.
pub(crate) async fn release_pod(tx: &Tx, pod: PodId) -> Result<(), DbErr> {
    deactivate(tx, Column::PodId.eq(pod)).await
}

async fn deactivate(tx: &Tx, which: Expr) -> Result<(), DbErr> {
    Entity::update_many()
        .col_expr(Column::Active, Expr::value(false))
        .col_expr(Column::UpdatedAt, Expr::value(tx.now()))
        .filter(which)
        .filter(Column::Active.eq(true))
        .exec(tx.db())
        .await
        .map(drop)
}
