//! Pods with a Keystone and a Glance of their own.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, boolean, integer, json, string, table, text, time, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "pods", &mut json("foreign_cloud")).await?;
        add_column(manager, "aliases", &mut uuid("pod_id")).await?;
        table(manager, "counterparts")
            .required([uuid("id"), uuid("pod_id"), word("kind"), string("top_id")])
            .required([word("state"), boolean("is_mapped"), time("updated_at")])
            .optional([string("slot"), string("foreign_id"), uuid("parent_id")])
            .optional([integer("rotation"), text("error")])
            .key(&["id"])
            .belongs("pod_id", "pods")
            .unique(&["pod_id", "slot", "kind"])
            .unique(&["pod_id", "foreign_id"])
            .index(&["parent_id"])
            .create()
            .await?;
        table(manager, "waiting_boots")
            .required([uuid("boot_id"), text("request")])
            .optional([text("fault")])
            .key(&["boot_id"])
            .belongs("boot_id", "boots")
            .create()
            .await
    }
}
