//! Which request a job is working for, and since when its pod has been behind.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, resumable, time, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "jobs", &mut word("request_id")).await?;
        add_column(manager, "jobs", &mut time("pending_since")).await?;
        let unfinished = "UPDATE jobs SET pending_since = updated_at \
                          WHERE completed < requested OR failures > 0";
        manager.get_connection().execute_unprepared(unfinished).await?;
        let index =
            Index::create().table("jobs").name("jobs_by_pending_since").col("pending_since").take();
        resumable(manager.create_index(index).await)
    }
}
