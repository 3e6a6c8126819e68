//! What earlier releases stored. The scripts in `tests/fixtures` record it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use sea_orm::{ConnectionTrait, DbBackend, Statement};
use serde_json::Value;
use tempfile::TempDir;
use trefoil_l2gw::agent::SimulatedAgent;
use uuid::Uuid;

use crate::harness::Federation;

/// They hold the listener's address.
const NOT_COMPARED: [&str; 1] = ["links"];

#[tokio::test]
async fn every_earlier_database_gives_the_answers_that_it_gave_then() {
    for release in releases() {
        let directory = TempDir::new().unwrap();
        let top = upgraded(&release, "", &directory).await;

        let answers = fs::read(release.join("database.answers.json")).unwrap();
        for (path, then) in serde_json::from_slice::<BTreeMap<String, Value>>(&answers).unwrap() {
            assert_kept(&then, &top.admin().get(&path).await.expect(200), &path);
        }
    }
}

#[tokio::test]
async fn the_ledger_takes_in_all_that_the_pods_were_known_to_hold() {
    let release = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/654d151");
    let known = "CREATE TABLE known AS
        SELECT resource_type, pod_id, bottom_id FROM routings
        UNION ALL SELECT 'server', pod_id, server_id FROM boots
        UNION ALL SELECT kind, pod_id, bottom_id FROM volume_records
        UNION ALL SELECT kind, pod_id, bottom_id FROM compute_copies
        UNION ALL SELECT 'flavor', it.key, flavors.id FROM flavors, json_each(copies) AS it
        UNION ALL SELECT 'volume_type', it.key, it.value ->> 'id'
            FROM volume_types, json_each(copies) AS it;";
    let directory = TempDir::new().unwrap();
    let top = upgraded(&release, known, &directory).await;
    let entries = async |table| {
        let sql = format!("SELECT resource_type, pod_id, bottom_id FROM {table} ORDER BY 1, 2, 3");
        let query = Statement::from_string(DbBackend::Sqlite, sql);
        let rows = top.app().plugin.db().query_all_raw(query).await.unwrap();
        Vec::<(String, String, Option<String>)>::from_iter(
            rows.iter().map(|row| row.try_get_many_by_index().unwrap()),
        )
    };

    let (then, now) = (entries("known").await, entries("copies").await);

    for kind in ["port", "server", "volume", "flavor", "volume_type"] {
        assert!(then.iter().any(|entry| entry.0 == kind), "the fixture has no {kind}");
    }
    assert_eq!(now, then);
}

#[tokio::test]
async fn only_the_links_of_an_earlier_switch_stay_clear() {
    let release = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/654d151");
    let silent = "UPDATE l2_gateways SET url = 'http://127.0.0.1:1/' || host;";
    let switch = r#"UPDATE l2_gateways SET driver = 'vtep', url = 'tcp:127.0.0.1:1',
        switch = '{"physical_network": "physnet1", "ports": ["p0"]}' WHERE host = 'pod2-host1';"#;
    for (change, is_encrypted) in [("", true), (switch, false)] {
        let directory = TempDir::new().unwrap();
        let top = upgraded(&release, &format!("{silent} {change}"), &directory).await;

        let links = top.admin().get("/admin/v1.0/links").await.expect(200);

        assert_eq!(links["links"][0]["encrypted"], is_encrypted, "{links}");
    }
}

#[tokio::test]
async fn an_agent_holds_the_networks_of_every_earlier_state() {
    for release in releases() {
        let state = TempDir::new().unwrap();
        fs::create_dir(state.path().join("networks")).unwrap();
        for file in fs::read_dir(release.join("agent/networks")).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), state.path().join("networks").join(file.file_name())).unwrap();
        }

        let anywhere = ([127, 0, 0, 1], 0).into();
        let agent = SimulatedAgent::start_at(anywhere, "secret", Some(state.path())).await.unwrap();

        let answers = fs::read(release.join("agent.answers.json")).unwrap();
        let answers: BTreeMap<Uuid, Value> = serde_json::from_slice(&answers).unwrap();
        assert_eq!(agent.driver().networks().await.unwrap().len(), answers.len());
        for (network, then) in answers {
            let now = agent.driver().observe(network).await.unwrap().unwrap();
            assert_kept(&then, &serde_json::to_value(now).unwrap(), &network.to_string());
        }
    }
}

/// Starts trefoil on a release's database, after the SQL of `change`.
async fn upgraded(release: &Path, change: &str, directory: &TempDir) -> Federation {
    let url = format!("sqlite://{}/old.db?mode=rwc", directory.path().display());
    let old = sea_orm::Database::connect(&url).await.unwrap();
    let dump = fs::read_to_string(release.join("database.sql")).unwrap();
    old.execute_unprepared(&format!("PRAGMA foreign_keys = OFF; {dump} {change}")).await.unwrap();
    old.close().await.unwrap();

    let top = Federation::start_with(0, |config| {
        config.database_url = url.into();
        // The pods are gone, and nothing is to come of that.
        config.jobs.workers = 0;
    });
    top.await
}

/// Each release has a directory.
fn releases() -> Vec<PathBuf> {
    let fixtures = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")).unwrap();
    let paths = fixtures.map(|entry| entry.unwrap().path());
    let releases: Vec<_> = paths.filter(|path| path.join("database.sql").exists()).collect();
    assert!(!releases.is_empty());
    releases
}

/// A later release may show more attributes.
fn assert_kept(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => {
            for (name, value) in
                then.iter().filter(|(name, _)| !NOT_COMPARED.contains(&name.as_str()))
            {
                assert_kept(value, &now[name], &format!("{place}/{name}"));
            }
        }
        // Whoever lists security groups gets a default one.
        (Value::Array(then), Value::Array(now))
            if place.contains("/security-group") && then.iter().all(|it| it["id"].is_string()) =>
        {
            for then in then {
                assert_kept(
                    then,
                    now.iter().find(|it| it["id"] == then["id"]).expect(place),
                    place,
                );
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).for_each(|(then, now)| assert_kept(then, now, place));
        }
        // These have become text, as in Neutron.
        (Value::Number(then), _) if place.ends_with("_prefixlen") => {
            assert_eq!(*now, then.to_string(), "{place}");
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}
