//! Address groups, and the rules that name one.

use sea_orm_migration::prelude::*;

use crate::schema::{add_column, json, resumable, string, table, uuid};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "address_groups")
            .standard()
            .required([string("project_id"), string("name"), json("addresses")])
            .index(&["project_id"])
            .create()
            .await?;
        let (rules, column) = ("security_group_rules", "remote_address_group_id");
        add_column(manager, rules, &mut uuid(column)).await?;
        let index = Index::create().table(rules).name("rules_by_address_group").col(column).take();
        resumable(manager.create_index(index).await)
    }
}
