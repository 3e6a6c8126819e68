//! Updates that a pod has yet to grant.

use sea_orm_migration::prelude::*;

use crate::schema::{json, table, time, uuid};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "provisional_changes")
            .required([uuid("id"), uuid("resource_id"), uuid("pod_id")])
            .required([json("inverse"), time("expires_at")])
            .key(&["id"])
            .unique(&["resource_id"])
            .belongs("pod_id", "pods")
            .create()
            .await
    }
}
