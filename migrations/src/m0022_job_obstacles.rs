//! What a failed job has run into, other than in words.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, json};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "jobs", &mut json("obstacle")).await
    }
}
