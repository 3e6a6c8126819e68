//! A shared subnet pool has an RBAC policy for every project, as other shared resources do.

use sea_orm_migration::prelude::*;
use uuid::Uuid;

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        // On MySQL, an interrupted run may have done some.
        let done = Query::select().column("object_id").from("rbac_policies").take();
        let mut pools = Query::select();
        pools.columns(["id", "project_id"]).from("subnet_pools");
        pools.and_where(Expr::col("shared").eq(true));
        pools.and_where(Expr::col("id").not_in_subquery(done));
        for pool in manager.get_connection().query_all(&pools).await? {
            let (id, owner): (String, String) =
                (pool.try_get("", "id")?, pool.try_get("", "project_id")?);
            let own_id = Uuid::new_v4().to_string();
            let policy = [&own_id, &owner, "subnetpool", &id, "access_as_shared", "*"];
            let columns =
                ["id", "project_id", "object_type", "object_id", "action", "target_tenant"];
            let mut insert = Query::insert();
            insert.into_table("rbac_policies").columns(columns).values_panic(policy.map(Expr::val));
            manager.get_connection().execute(&insert).await?;
        }
        Ok(())
    }
}
