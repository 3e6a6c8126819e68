//! What the choice of a pod remembers: projects' bindings, and how full pods are.

use sea_orm_migration::prelude::*;

use crate::schema::{boolean, json, string, table, text, time, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "bindings")
            .required([uuid("id"), string("project_id"), uuid("pod_id"), boolean("active")])
            .required([time("created_at"), time("updated_at")])
            .key(&["id"])
            .belongs("pod_id", "pods")
            .unique(&["project_id", "pod_id"])
            .create()
            .await?;

        table(manager, "capacities")
            .required([uuid("pod_id"), word("workload"), boolean("offered"), json("usage")])
            .optional([time("read_at"), text("error")])
            .key(&["pod_id", "workload"])
            .belongs("pod_id", "pods")
            .create()
            .await
    }
}
