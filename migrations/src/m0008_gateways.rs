//! Several gateways in a pod, their TLS, and hardware switches.

use sea_orm_migration::prelude::*;
use sea_orm_migration::sea_orm::DbBackend;

use crate::schema::{add_column, boolean, integer, json, string, table, text, uuid, word};

const OLD: &str = "l2_connections";
const NEW: &str = "gateway_connections";
const KEPT: [&str; 7] =
    ["network_id", "gateway_id", "pod_id", "driver", "url", "credential", "host"];

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "l2_gateways", boolean("drained").not_null().default(false)).await?;
        add_column(manager, "l2_gateways", &mut text("ca_certificate")).await?;
        add_column(manager, "l2_gateways", &mut json("switch")).await?;

        // A new table, since SQLite cannot change a key. A row can now outlive its gateway.
        table(manager, NEW)
            .required([uuid("network_id"), uuid("gateway_id"), uuid("pod_id")])
            .required([word("driver"), text("url"), text("credential"), string("host")])
            .optional([text("ca_certificate"), integer("vlan")])
            .key(&["network_id", "gateway_id"])
            .unique(&["gateway_id", "vlan"])
            .index(&["pod_id"])
            .create()
            .await?;
        // No earlier schema was ever used on MySQL, where every step must bear being repeated.
        if manager.get_database_backend() != DbBackend::MySql {
            carry_over(manager).await?;
        }
        manager.drop_table(Table::drop().table(OLD).if_exists().to_owned()).await
    }
}

async fn carry_over(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    let mut copy = Query::insert().into_table(NEW).columns(KEPT).to_owned();
    copy.select_from(Query::select().columns(KEPT).from(OLD).take())
        .map_err(|error| DbErr::Migration(error.to_string()))?;
    manager.exec_stmt(copy).await?;

    // A gateway's port now names the gateway as its parent.
    let same = |column| Expr::col((OLD, column)).equals(("routings", column));
    let mut owner = Query::select();
    owner.column("gateway_id").from(OLD).and_where(same("network_id")).and_where(same("pod_id"));
    let adopt = Query::update()
        .table("routings")
        .value("parent_id", Expr::SubQuery(None, Box::new(owner.into())))
        .and_where(Expr::col("resource_type").eq("l2_gateway_port"))
        .to_owned();
    manager.exec_stmt(adopt).await
}
