//! Everything that a pod holds goes into one table. The next migration drops the other places.

use std::collections::BTreeMap;

use sea_orm_migration::prelude::*;
use serde_json::Value;

use crate::schema::{add_column, boolean, resumable, string, text, word};

const INSERT: &str = "INSERT INTO routings (resource_type, top_id, pod_id, project_id, bottom_id, \
    presence, origin, name, parent_id, created_at, updated_at, uncertain, adopted)";
const NEW_KINDS: &str =
    "'server', 'volume', 'snapshot', 'flavor', 'volume_type', 'key_pair', 'server_group'";

const OF_NEUTRON: &str = "UPDATE routings SET \
    presence = CASE WHEN uncertain AND bottom_id IS NULL THEN 'uncertain' \
        WHEN uncertain THEN 'doomed' WHEN bottom_id IS NULL THEN 'absent' ELSE 'present' END, \
    origin = CASE WHEN adopted OR resource_type = 'subnet' AND network_id IN \
        (SELECT id FROM networks WHERE driver = 'adopted') THEN 'mirrored' ELSE 'made' END";
const OF_OTHER_TABLES: [&str; 3] = [
    "SELECT 'server', id, pod_id, project_id, server_id, \
        CASE WHEN server_id IS NULL THEN 'uncertain' ELSE 'present' END, \
        CASE WHEN reservation_id IS NULL THEN 'adopted' ELSE 'made' END, \
        '', NULL, created_at, updated_at, FALSE, FALSE FROM boots",
    "SELECT kind, id, pod_id, project_id, bottom_id, \
        CASE WHEN bottom_id IS NULL THEN 'uncertain' ELSE 'present' END, \
        CASE WHEN bottom_id = id THEN 'adopted' ELSE 'made' END, \
        '', NULL, created_at, created_at, FALSE, FALSE FROM volume_records",
    "SELECT kind, top_id, pod_id, '', bottom_id, \
        CASE WHEN is_leftover THEN 'doomed' WHEN bottom_id IS NULL THEN 'uncertain' \
        ELSE 'present' END, 'made', name, user_id, 0, 0, FALSE, FALSE FROM compute_copies",
];

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        add_column(manager, "routings", word("presence").not_null().default("absent")).await?;
        add_column(manager, "routings", word("origin").not_null().default("made")).await?;
        add_column(manager, "routings", string("name").not_null().default("")).await?;
        add_column(manager, "routings", &mut text("obstacle")).await?;
        add_column(manager, "routings", boolean("is_default").not_null().default(false)).await?;
        let mut by_kind = Index::create();
        by_kind.table("routings").name("copies_by_kind").col("pod_id").col("resource_type");
        resumable(manager.create_index(by_kind).await)?;

        // An interrupted run may have left rows.
        let db = manager.get_connection();
        db.execute_unprepared(&format!(
            "DELETE FROM routings WHERE resource_type IN ({NEW_KINDS})"
        ))
        .await?;
        db.execute_unprepared(OF_NEUTRON).await?;
        for select in OF_OTHER_TABLES {
            db.execute_unprepared(&format!("{INSERT} {select}")).await?;
        }
        enter_catalog(manager, "flavors", "flavor").await?;
        enter_catalog(manager, "volume_types", "volume_type").await
    }
}

/// A row of a catalog has its copies as JSON, by pod.
async fn enter_catalog(
    manager: &SchemaManager<'_>,
    table: &'static str,
    kind: &str,
) -> Result<(), DbErr> {
    let db = manager.get_connection();
    let pods = db.query_all(Query::select().column("id").from("pods")).await?;
    let pods =
        pods.iter().map(|row| row.try_get_by_index(0)).collect::<Result<Vec<String>, _>>()?;
    let read = ["id", "name", "copies", "provenance", "created_at"];
    for row in db.query_all(Query::select().columns(read).from(table)).await? {
        let (id, name, copies, provenance, time): (String, String, String, String, i64) =
            row.try_get_many_by_index()?;
        let unreadable = |cause| DbErr::Migration(format!("{kind} {id}: {cause}"));
        let copies: BTreeMap<String, Value> = serde_json::from_str(&copies).map_err(unreadable)?;
        let provenance: Value = serde_json::from_str(&provenance).map_err(unreadable)?;
        // A pod may have been deleted since.
        for (pod, copy) in copies.iter().filter(|(pod, _)| pods.contains(pod)) {
            let bottom_id = if copy == "ours" { Some(id.as_str()) } else { copy["id"].as_str() };
            let obstacle = copy["barred"].as_str().or(copy["obstacle"].as_str());
            let presence = match (bottom_id, obstacle) {
                (Some(_), _) => "present",
                (None, Some(_)) => "absent",
                (None, None) => "uncertain",
            };
            let is_made = provenance["pods"][pod]["made"].is_object();
            let entry: [(&str, Expr); 14] = [
                ("resource_type", kind.into()),
                ("top_id", id.as_str().into()),
                ("pod_id", pod.as_str().into()),
                ("project_id", "".into()),
                ("bottom_id", bottom_id.map(String::from).into()),
                ("presence", presence.into()),
                ("origin", if is_made { "made" } else { "adopted" }.into()),
                ("name", copy["name"].as_str().unwrap_or(&name).into()),
                ("obstacle", obstacle.map(String::from).into()),
                ("is_default", (copy["is_default"] == true).into()),
                ("created_at", time.into()),
                ("updated_at", time.into()),
                ("uncertain", false.into()),
                ("adopted", false.into()),
            ];
            let (columns, values): (Vec<_>, Vec<_>) = entry.into_iter().unzip();
            let mut insert = Query::insert();
            db.execute(insert.into_table("routings").columns(columns).values_panic(values)).await?;
        }
    }
    Ok(())
}
