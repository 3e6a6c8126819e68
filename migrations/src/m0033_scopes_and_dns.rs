//! Address scopes, and DNS names.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, boolean, integer, resumable, string, table, uuid};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "address_scopes")
            .required([uuid("id"), string("project_id"), string("name"), integer("ip_version")])
            .key(&["id"])
            .index(&["project_id"])
            .create()
            .await?;
        add_column(manager, "subnet_pools", &mut uuid("address_scope_id")).await?;
        let mut index = Index::create();
        index.table("subnet_pools").name("subnet_pools_by_address_scope_id");
        resumable(manager.create_index(index.col("address_scope_id").take()).await)?;

        for (table, column) in
            [("networks", "dns_domain"), ("ports", "dns_name"), ("ports", "dns_suffix")]
        {
            add_column(manager, table, string(column).not_null().default("")).await?;
        }
        add_column(manager, "ports", boolean("has_own_dns_name").not_null().default(false)).await
    }
}
