//! `/readyz` and `trefoil_database_up`.

use std::process::Stdio;

use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::metrics::Scrape;
use crate::harness::{Federation, User, eventually};
use crate::programs::program;

#[tokio::test]
async fn the_check_of_the_database_leaves_nothing_behind() {
    use sea_orm::EntityTrait;

    let top = Federation::start(0).await;

    top.demo().get("/readyz").await.expect(200);

    let tags = trefoil_store::table::tag::Entity::find().all(top.app().store.read()).await;
    assert_eq!(tags.unwrap(), []);
}

/// A limit on the size of the process's files stands in for the disk.
#[tokio::test]
async fn a_full_disk_is_an_outage_until_there_is_room_again() {
    let (top, directory) = (Federation::start(0).await, TempDir::new().unwrap());
    let file = directory.path().join("top.db");
    let mut command = Command::new("sh");
    command.args(["-c", r#"trap "" XFSZ; exec "$0" serve"#]).arg(program("trefoil"));
    command.env_clear().envs(top.environment()).kill_on_drop(true).stderr(Stdio::piped());
    command.env("TREFOIL_DATABASE__URL", format!("sqlite://{}", file.display()));
    let mut process = command.spawn().unwrap();
    let (mut log, mut line) = (BufReader::new(process.stderr.take().unwrap()), String::new());
    while !line.contains("serving http") {
        assert_ne!(log.read_line(&mut line).await.unwrap(), 0, "it has ended: {line}");
    }
    tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::sink()).await });
    let url = line.split_whitespace().last().unwrap();
    let admin = User::new(url, "/network", top.admin().token, top.admin().project_id);
    let limit_files_to = async |bytes: &str| {
        let words = [format!("--pid={}", process.id().unwrap()), format!("--fsize={bytes}:")];
        assert!(Command::new("prlimit").args(words).status().await.unwrap().success());
    };
    let signs = async || {
        (admin.get("/readyz").await.status, Scrape::by(&admin).await.sum("database_up", &[]))
    };
    admin.create("networks", json!({})).await;
    let written = || file.with_extension("db-wal").metadata().unwrap().len();

    // Without any room, the check finds out by itself.
    limit_files_to(&written().to_string()).await;
    eventually(async || signs().await == (503, 0.0)).await;
    limit_files_to("unlimited").await;
    eventually(async || signs().await == (200, 1.0)).await;

    // With room for some checks, a request that fails is believed.
    limit_files_to(&(written() + 100_000).to_string()).await;
    let many = json!({"networks": vec![json!({"description": "x".repeat(250)}); 500]});
    admin
        .put(
            &admin.neutron(&format!("quotas/{}", admin.project_id)),
            json!({"quota": {"network": -1}}),
        )
        .await
        .expect(200);
    admin.post(&admin.neutron("networks"), many).await.expect(503);
    assert_eq!(signs().await, (503, 0.0));
    assert_eq!(admin.list("networks").await.len(), 1);

    limit_files_to("unlimited").await;
    eventually(async || signs().await == (200, 1.0)).await;
    admin.create("networks", json!({})).await;
}
