//! Several processes on one database, and what happens when either goes.

use std::time::Duration;

use futures::future::join_all;
use sea_orm::{ConnectionTrait, DbBackend, TransactionTrait};
use serde_json::json;
use tokio::process::Command;
use trefoil_migrations::{Migrator, MigratorTrait};
use trefoil_store::{DbErr, Store, Tx};

use super::Replica;
use crate::harness::{Database, Federation, eventually, id, inside, on, texts};

#[tokio::test]
async fn replicas_that_start_together_migrate_once() {
    let (top, empty) = (Federation::start(0).await, Database::create().await);
    let upgrade =
        |_| top.command(&["db", "upgrade"]).env("TREFOIL_DATABASE__URL", empty.url()).output();

    for output in join_all((0..4).map(upgrade)).await {
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    Store::open_read_only(&empty.url()).await.unwrap();
}

/// Each migration is cut off when all its statements have run, so that any of them is repeated.
#[tokio::test]
async fn a_migration_that_was_interrupted_is_resumed() {
    let database = Database::create().await;
    let mut options = sea_orm::ConnectOptions::new(database.url());
    options.max_connections(1).map_sqlx_sqlite_opts(|sqlite| sqlite.create_if_missing(true));
    let db = sea_orm::Database::connect(options).await.unwrap();
    for migration in Migrator::migrations() {
        if db.get_database_backend() == DbBackend::MySql {
            // The changes to the schema stay, and only the record of them is missing.
            Migrator::up(&db, Some(1)).await.unwrap();
            let sql =
                format!("DELETE FROM seaql_migrations WHERE version = '{}'", migration.name());
            assert_eq!(db.execute_unprepared(&sql).await.unwrap().rows_affected(), 1);
        } else {
            let tx = db.begin().await.unwrap();
            Migrator::up(&tx, Some(1)).await.unwrap();
            tx.rollback().await.unwrap();
        }
        let pending = Migrator::get_pending_migrations(&db).await.unwrap();
        assert_eq!(pending[0].name(), migration.name());
        Migrator::up(&db, Some(1)).await.unwrap_or_else(|it| panic!("{}: {it}", migration.name()));
    }

    let top = Federation::start_with(1, |config| config.database_url = database.url().into()).await;
    let network = top.demo().network("10.0.0.0/24").await;
    top.demo().nova().boot(on(&network, "az1")).await;
}

#[tokio::test]
async fn replicas_share_addresses_and_quota() {
    let top = Federation::start(1).await;
    let other = Replica::start(&top, &[]).await;
    let (here, there) = (top.demo(), other.serving(top.demo()));
    let network = here.network("10.0.0.0/24").await;
    let quota = here.neutron(&format!("quotas/{}", here.project_id));
    top.admin().put(&quota, json!({"quota": {"port": 12}})).await.expect(200);

    let port = json!({"port": {"network_id": network}});
    let users = [&here, &there].repeat(8).into_iter();
    let replies =
        join_all(users.map(|it| it.post(&it.neutron("ports"), port.clone()).into_future())).await;

    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 12);
    let addresses = there.list("ports").await.into_iter().map(|port| port["fixed_ips"].to_string());
    assert_eq!(addresses.collect::<std::collections::BTreeSet<_>>().len(), 12);
}

#[tokio::test]
async fn both_sides_of_a_deadlock_succeed() {
    let database = Database::create().await;
    let store = Store::open(&database.url()).await.unwrap();
    let lock_both = |names: [&'static str; 2]| {
        store.write(move |tx: Tx| async move {
            tx.lock(names[0]).await?;
            tokio::time::sleep(Duration::from_millis(200)).await;
            tx.lock(names[1]).await.map(|()| names)
        })
    };

    let outcome: Result<_, DbErr> = tokio::try_join!(lock_both(["a", "b"]), lock_both(["b", "a"]));

    assert_eq!(outcome.unwrap().1.value, ["b", "a"]);
}

#[tokio::test]
async fn sigterm_lets_a_boot_finish_and_takes_no_new_request() {
    let top = Federation::start(1).await;
    let replica = Replica::start(&top, &[]).await;
    let (nova, hold) =
        (replica.serving(top.demo()).nova(), top.sim.pod("Pod1").nova().hold_next("POST /servers"));
    let boot = tokio::spawn(async move { nova.boot(inside("az1")).await });
    hold.reached().await;

    replica.terminate();
    let address = replica.url.trim_start_matches("http://");
    eventually(async || tokio::net::TcpStream::connect(address).await.is_err()).await;
    hold.release().await;

    let server = boot.await.unwrap();
    replica.into_log().await;
    assert_eq!(texts(&top.demo().nova().servers("").await, "id"), [&server]);
}

#[tokio::test]
#[ignore = "restarts the server of .ci/with-postgres or .ci/with-mariadb, so it runs alone"]
async fn a_database_restart_costs_no_later_request() {
    let restart = std::env::var("TREFOIL_TEST_DATABASE_RESTART").expect("it needs such a server");
    let top = Federation::start(1).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let some_ports =
        || join_all((0..20).map(|_| demo.create("ports", json!({"network_id": network}))));
    let before = some_ports().await;

    assert!(Command::new(restart).status().await.unwrap().success());

    join_all(before.iter().map(|port| demo.show("ports", id(port)))).await;
    some_ports().await;
    demo.nova().boot(on(&network, "az1")).await;
    top.settle().await;
}

#[tokio::test]
async fn the_commands_that_prepare_a_deployment_need_no_reader() {
    let top = Federation::start(0).await;
    for words in [["db", "upgrade"], ["catalog", "register"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = top.command(&words);
        command.env("TREFOIL_API__PUBLIC_URL", top.url()).stdout(writer);
        assert!(command.status().await.unwrap().success(), "{words:?}");
    }
}
