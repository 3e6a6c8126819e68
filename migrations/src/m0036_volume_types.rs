//! Group types, and the encryption and QoS of volume types.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, json, string, table, time, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "volume_types", word("family").not_null().default("volume")).await?;
        for column in ["encryption", "qos"] {
            // MySQL's text columns take no default.
            add_column(manager, "volume_types", &mut json(column)).await?;
            let fill =
                Query::update().table("volume_types").value(column, "\"nothing\"").to_owned();
            manager.exec_stmt(fill).await?;
        }
        table(manager, "volume_qos_specs")
            .required([uuid("id"), string("name"), word("consumer"), json("specs")])
            .required([time("created_at")])
            .key(&["id"])
            .create()
            .await
    }
}
