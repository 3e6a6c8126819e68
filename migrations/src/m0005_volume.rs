//! Volumes, snapshots, volume types and their quotas.

use sea_orm_migration::prelude::*;

use crate::schema::{boolean, integer, json, string, table, text, time, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "volume_records")
            .required([uuid("id"), word("kind"), uuid("pod_id"), string("project_id")])
            .required([integer("size"), json("claims"), time("created_at")])
            .optional([uuid("bottom_id"), uuid("type_id"), uuid("volume_id"), uuid("boot_id")])
            .optional([text("name")])
            .key(&["id"])
            .belongs("pod_id", "pods")
            .unique(&["bottom_id"])
            .index(&["pod_id"])
            .index(&["project_id"])
            .index(&["volume_id"])
            .create()
            .await?;

        table(manager, "volume_types")
            .required([uuid("id"), string("name"), boolean("is_public"), boolean("is_portable")])
            .required([json("extra_specs"), json("edited_specs"), json("projects"), json("copies")])
            .required([boolean("deleted"), time("created_at")])
            .optional([text("description")])
            .key(&["id"])
            .create()
            .await?;

        table(manager, "volume_quotas")
            .required([string("project_id"), json("limits")])
            .key(&["project_id"])
            .create()
            .await
    }
}
