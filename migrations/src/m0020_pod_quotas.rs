//! Which of a project's limits in a pod are the operator's, and which trefoil has raised.

use sea_orm_migration::prelude::*;

use crate::schema::{boolean, json, string, table, time, uuid, word};

/// For each service, the tables that show that a project has used it in a pod.
const USES: [(&str, &[&str]); 3] = [
    ("network", &["bindings", "routings"]),
    ("compute", &["bindings", "boots"]),
    ("volume", &["bindings", "volume_records"]),
];

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "pod_quotas")
            .required([string("project_id"), word("service"), uuid("pod_id")])
            .required([json("caps"), json("raised"), time("raised_at"), boolean("is_inherited")])
            .key(&["project_id", "service", "pod_id"])
            .belongs("pod_id", "pods")
            .index(&["pod_id"])
            .create()
            .await?;

        // Until now, limits were raised without a record. An interrupted run may have left rows.
        let db = manager.get_connection();
        db.execute_unprepared("DELETE FROM pod_quotas").await?;
        for (service, tables) in USES {
            let select = |table| format!("SELECT project_id, pod_id FROM {table}");
            let users = Vec::from_iter(tables.iter().map(select)).join(" UNION ");
            db.execute_unprepared(&format!(
                "INSERT INTO pod_quotas \
                 (project_id, service, pod_id, caps, raised, raised_at, is_inherited) \
                 SELECT project_id, '{service}', pod_id, '{{}}', '{{}}', 0, TRUE \
                 FROM ({users}) AS users \
                 WHERE project_id <> '' AND pod_id IN (SELECT id FROM pods)"
            ))
            .await?;
        }
        Ok(())
    }
}
