//! The journal of changes to networks' ports and groups' members.

use sea_orm_migration::prelude::*;

use crate::schema::{integer, json, table, uuid};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "journal")
            .required([uuid("subject_id"), integer("position"), json("items")])
            .key(&["subject_id", "position"])
            .index(&["position"])
            .create()
            .await
    }
}
