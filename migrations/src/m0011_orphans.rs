//! What is known of copies that have no routing.

use sea_orm_migration::prelude::*;

use crate::schema::{boolean, string, table, time, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "orphans")
            .required([uuid("pod_id"), word("collection"), string("top_id")])
            .required([boolean("is_expected"), time("since")])
            .key(&["pod_id", "collection", "top_id"])
            .belongs("pod_id", "pods")
            .create()
            .await
    }
}
