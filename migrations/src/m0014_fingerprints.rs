//! What a job's copies looked like at the last resync, and finding the jobs of one pod.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, boolean, integer, resumable};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "jobs", &mut integer("fingerprint")).await?;
        add_column(manager, "jobs", boolean("is_unchanged").not_null().default(false)).await?;
        let by_pod = Index::create().table("jobs").name("jobs_by_pod_id").col("pod_id").take();
        resumable(manager.create_index(by_pod).await)
    }
}
