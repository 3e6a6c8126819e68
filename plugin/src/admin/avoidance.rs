//! Keeping routers out of a pod that is being evacuated or abandoned.

use std::collections::BTreeSet;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::{port, router};
use trefoil_store::value::{PodId, PortRole, ResourceType, RouterId};

use super::Admin;
use crate::{Operation, Result, intent};

impl Admin {
    /// Those that have anything in the pod.
    pub(super) async fn routers_in(&self, pod: PodId) -> Result<BTreeSet<RouterId>> {
        let interfaces = port::Entity::find()
            .filter(port::Column::PodId.eq(pod))
            .filter(port::Column::Role.eq(PortRole::Interface));
        let interfaces = interfaces.all(self.db()).await?.into_iter();
        let mut routers =
            BTreeSet::from_iter(interfaces.filter_map(|it| it.device_id.parse().ok()));
        let parts = self.copies_in(pod).await?.into_iter();
        let parts = parts.filter(|copy| copy.resource_type == ResourceType::Router);
        routers.extend(parts.filter_map(|part| part.parent_id?.parse::<RouterId>().ok()));
        Ok(routers)
    }
}

pub(super) async fn move_out(
    op: &Operation,
    id: RouterId,
    pod: PodId,
    service_project: &str,
) -> Result<()> {
    op.tx.lock(id).await?;
    let router = router::Entity::find_by_id(id).one(op.db()).await?;
    if let Some(mut router) = router.filter(|router| !router.avoided_pods.contains(&pod)) {
        router.avoided_pods.0.push(pod);
        op.tx.save(router).await?;
    }
    intent::prepare_router(op, id, pod, service_project).await.map(drop)
}

/// For a pod that is being deleted.
pub(super) async fn stop_avoiding(op: &Operation, pod: PodId) -> Result<()> {
    let wary = router::Entity::find().filter(router::Column::AvoidedPods.contains(pod.to_string()));
    for id in wary.all(op.db()).await?.into_iter().map(|router| router.id) {
        op.tx.lock(id).await?;
        if let Some(mut router) = router::Entity::find_by_id(id).one(op.db()).await? {
            router.avoided_pods.0.retain(|&avoided| avoided != pod);
            op.tx.save(router).await?;
        }
    }
    Ok(())
}
