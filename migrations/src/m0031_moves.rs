//! Moves of servers and volumes between pods, and the ids that these have had.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, boolean, json, string, table, text, time, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "boots", &mut uuid("move_id")).await?;
        add_column(manager, "volume_records", &mut uuid("move_id")).await?;
        table(manager, "moves")
            .required([uuid("id"), string("project_id"), string("user_id"), uuid("top_id")])
            .required([text("name"), word("purpose"), word("state"), json("cargo")])
            .required([uuid("source_pod_id"), uuid("target_pod_id"), string("pod_zone")])
            .required([boolean("confirms_itself"), boolean("ends_in_deletion")])
            .required([boolean("is_in_target"), time("created_at"), time("updated_at")])
            .optional([string("host"), uuid("lost_pod_id"), text("error")])
            .optional([time("stopped_at"), time("started_at"), time("ended_at")])
            .key(&["id"])
            .index(&["top_id"])
            .index(&["ended_at", "project_id"])
            .create()
            .await?;
        table(manager, "aliases")
            .required([uuid("id"), uuid("top_id"), uuid("current_id"), json("kept")])
            .key(&["id"])
            .index(&["top_id"])
            .create()
            .await?;
        table(manager, "borrowed_roles")
            .required([string("project_id"), string("role_id")])
            .key(&["project_id", "role_id"])
            .create()
            .await
    }
}
