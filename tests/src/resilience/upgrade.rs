//! Databases that earlier releases wrote. `tests/fixtures/record.py` makes them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use sea_orm::ConnectionTrait;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::Federation;

/// They hold the listener's address.
const NOT_COMPARED: [&str; 1] = ["links"];

#[tokio::test]
async fn every_earlier_database_gives_the_answers_that_it_gave_then() {
    let fixtures = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")).unwrap();
    let mut dumps: Vec<_> = fixtures.map(|entry| entry.unwrap().path()).collect();
    dumps.retain(|path| path.extension().is_some_and(|extension| extension == "sql"));
    assert!(!dumps.is_empty());

    for dump in dumps {
        let directory = TempDir::new().unwrap();
        let url = format!("sqlite://{}/old.db?mode=rwc", directory.path().display());
        let old = sea_orm::Database::connect(&url).await.unwrap();
        let sql = format!("PRAGMA foreign_keys = OFF; {}", fs::read_to_string(&dump).unwrap());
        old.execute_unprepared(&sql).await.unwrap();
        old.close().await.unwrap();

        let top = Federation::start_with(0, |config| {
            config.database_url = url.into();
            // The pods are gone, and nothing is to come of that.
            config.jobs.workers = 0;
        });
        let top = top.await;

        let answers = fs::read(dump.with_extension("json")).unwrap();
        for (path, then) in serde_json::from_slice::<BTreeMap<String, Value>>(&answers).unwrap() {
            assert_kept(&then, &top.admin().get(&path).await.expect(200), &path);
        }
    }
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
        _ => assert_eq!(then, now, "{place}"),
    }
}
