//! No body makes the gateway fail or leaks quota, whatever stands in place of any of its parts.

use reqwest::Method;
use serde_json::json;

use crate::harness::{Federation, mutations};

#[tokio::test]
async fn odd_values_are_never_a_server_error() {
    let unlimited = |it: &mut trefoil_gateway::Config| it.volume.terms.quotas.0.clear();
    let top = Federation::start_with(1, unlimited).await;
    let cinder = top.admin().cinder();
    let (volume, ssd) =
        (cinder.create(json!({})).await, cinder.create_type(json!({"name": "ssd"})).await);
    let (action, own_type) = (format!("volumes/{volume}/action"), format!("types/{ssd}"));
    let new_volume = json!({
        "volume": {"size": 1, "name": "n", "volume_type": "ssd", "availability_zone": "az1",
                   "source_volid": volume, "metadata": {"a": "b"}},
        "OS-SCH-HNT:scheduler_hints": {"same_host": [volume]},
    });

    for (method, path, body) in [
        (Method::POST, format!("{own_type}/extra_specs"), json!({"extra_specs": {"a": "b"}})),
        (Method::POST, format!("{own_type}/action"), json!({"addProjectAccess": {"project": "p"}})),
        (Method::POST, "volumes".into(), new_volume),
        (
            Method::POST,
            "snapshots".into(),
            json!({"snapshot": {"volume_id": volume, "metadata": {}}}),
        ),
        (Method::PUT, format!("volumes/{volume}"), json!({"volume": {"metadata": {"a": "b"}}})),
        (Method::POST, action.clone(), json!({"os-extend": {"new_size": 2}})),
        (Method::POST, action, json!({"os-retype": {"new_type": "ssd"}})),
        (
            Method::POST,
            "types".into(),
            json!({"volume_type": {"name": "n", "extra_specs": {"a": "b"}}}),
        ),
        (Method::PUT, own_type, json!({"volume_type": {"description": "d", "is_public": true}})),
        (Method::PUT, "os-quota-sets/p".into(), json!({"quota_set": {"volumes": 1}})),
    ] {
        for odd in mutations(&body) {
            let reply = cinder.send(method.clone(), &path, odd.clone()).await;
            assert!(reply.status < 500, "{path} {odd}: {reply:?}");
        }
    }
    let made = ["volumes", "snapshots"].map(|it| top.sim.pod("Pod1").list(it).len() as i64);
    assert_eq!(cinder.usage().await[..2], made);
}

#[tokio::test]
async fn a_text_that_no_column_holds_is_refused_before_it_is_recorded() {
    let (top, long) = (Federation::start(1).await, "x".repeat(70_000));
    let volume = top.demo().cinder().try_create(json!({"name": long})).await;
    let server = top.demo().nova().try_boot(json!({"imageRef": long})).await;
    for reply in [volume, server] {
        assert!(reply.refused(400, "badRequest").contains("at most 255 characters"));
    }
}
