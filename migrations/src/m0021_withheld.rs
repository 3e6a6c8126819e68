//! The VLAN ids, VNIs and addresses that pods use and that a restored database has no record of.

use sea_orm_migration::prelude::*;

use crate::schema::{string, table, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "withheld")
            .required([string("pool"), word("item"), uuid("pod_id"), uuid("network_id")])
            .key(&["pool", "item", "pod_id"])
            .belongs("pod_id", "pods")
            .index(&["pod_id"])
            .create()
            .await?;

        table(manager, "unchecked_pods")
            .required([uuid("pod_id"), word("doubt")])
            .key(&["pod_id"])
            .belongs("pod_id", "pods")
            .create()
            .await
    }
}
