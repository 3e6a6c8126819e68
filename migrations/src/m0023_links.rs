//! Gateways' WireGuard keys, and the pods whose links are clear.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, integer, table, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        for mut column in [word("endpoint"), word("public_key"), integer("wireguard_port")] {
            add_column(manager, "l2_gateways", &mut column).await?;
        }
        table(manager, "clear_links")
            .required([uuid("first_pod_id"), uuid("second_pod_id")])
            .key(&["first_pod_id", "second_pod_id"])
            .belongs("first_pod_id", "pods")
            .belongs("second_pod_id", "pods")
            .create()
            .await?;

        // A switch has no other kind of link, and must go on forwarding.
        let db = manager.get_connection();
        db.execute_unprepared("DELETE FROM clear_links").await?;
        db.execute_unprepared(
            "INSERT INTO clear_links (first_pod_id, second_pod_id)
             SELECT DISTINCT a.pod_id, b.pod_id
             FROM l2_gateways a JOIN l2_gateways b ON a.pod_id < b.pod_id
             WHERE a.driver = 'vtep' OR b.driver = 'vtep'",
        )
        .await
        .map(drop)
    }
}
