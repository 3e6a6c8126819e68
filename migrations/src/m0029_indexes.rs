//! Indexes that find a few rows, whichever of them a planner without statistics chooses.

use sea_orm_migration::prelude::*;

use crate::schema::{once, resumable};

/// Each with the index that it replaces.
const INDEXES: [(&str, &[&str], Option<&str>); 4] = [
    ("jobs", &["pod_id", "resource_id"], Some("jobs_by_pod_id")),
    ("copies", &["pod_id", "resource_type", "top_id"], Some("copies_by_kind")),
    ("copies", &["network_id", "pod_id", "resource_type"], Some("routings_by_network_id_pod_id")),
    ("ports", &["network_id", "role"], None),
];

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        for (table, columns, replaced) in INDEXES {
            let mut index = Index::create();
            index.table(table).name(format!("{table}_by_{}", columns.join("_")));
            for &column in columns {
                index.col(column);
            }
            resumable(manager.create_index(index).await)?;
            if let Some(name) = replaced {
                once(manager.drop_index(Index::drop().table(table).name(name).to_owned()).await)?;
            }
        }
        Ok(())
    }
}
