//! Projects that the top has taken over from a pod, and how their resources last looked there.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, json, resumable, string, table, time, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "copies", &mut json("baseline")).await?;
        let mut index = Index::create();
        index
            .table("copies")
            .name("copies_by_project_in_pod")
            .col("project_id")
            .col("pod_id")
            .col("id");
        resumable(manager.create_index(index).await)?;
        table(manager, "adoptions")
            .required([uuid("id"), uuid("pod_id"), string("project_id"), word("state")])
            .required([json("report"), time("created_at"), time("updated_at")])
            .key(&["id"])
            .unique(&["project_id", "pod_id"])
            .index(&["pod_id"])
            .belongs("pod_id", "pods")
            .create()
            .await
    }
}
