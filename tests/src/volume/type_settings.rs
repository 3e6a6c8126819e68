//! The encryption and the QoS specs of volume types, which every pod gets.

use serde_json::{Value, json};

use crate::harness::{Cinder, Federation, id};

/// What each pod answers at `below` the type `ssd`.
async fn in_pods(top: &Federation, below: &str) -> Vec<Value> {
    let mut all = Vec::new();
    for region in ["Pod1", "Pod2"] {
        let cinder = Cinder::in_pod(top, &top.admin(), region);
        let copy = cinder.list("types").await.into_iter().find(|it| it["name"] == "ssd").unwrap();
        all.push(cinder.get(&format!("types/{}{below}", id(&copy))).await.expect(200));
    }
    all
}

#[tokio::test]
async fn encryption_reaches_every_pod_until_the_type_has_volumes() {
    let top = Federation::start(2).await;
    let admin = top.admin().cinder();
    let path = format!("types/{}/encryption", admin.create_type(json!({"name": "ssd"})).await);
    let luks = json!({"encryption": {"provider": "luks", "control_location": "front-end"}});
    top.demo().cinder().post(&path, luks.clone()).await.refused(403, "forbidden");

    admin.post(&path, luks.clone()).await.expect(200);
    admin.put(&format!("{path}/any"), json!({"encryption": {"key_size": "256"}})).await.expect(200);
    top.settle().await;
    for seen in in_pods(&top, "/encryption").await {
        assert_eq!((&seen["provider"], &seen["key_size"]), (&json!("luks"), &json!(256)));
    }

    admin.delete(&format!("{path}/any")).await.expect(202);
    top.settle().await;
    assert_eq!(in_pods(&top, "/encryption").await, [json!({}), json!({})]);
    top.demo().cinder().create(json!({"volume_type": "ssd"})).await;
    assert!(admin.post(&path, luks).await.refused(400, "badRequest").contains("in use"));
}

#[tokio::test]
async fn a_pod_that_refuses_the_encryption_makes_no_plain_volume_of_the_type() {
    let top = Federation::start(1).await;
    let admin = top.admin().cinder();
    let path = format!("types/{}/encryption", admin.create_type(json!({"name": "ssd"})).await);
    top.settle().await;
    top.sim.pod("Pod1").cinder().refuse_all("POST /types/*/encryption", 400, "badRequest");

    let luks = json!({"provider": "luks", "control_location": "front-end"});
    admin.post(&path, json!({"encryption": luks})).await.expect(200);
    top.settle().await;

    let refusal = top.demo().cinder().try_create(json!({"volume_type": "ssd"})).await;
    assert!(refusal.refused(400, "badRequest").contains("not available"));
}

#[tokio::test]
async fn a_pod_has_the_qos_specs_that_a_type_names_and_no_others() {
    let top = Federation::start(2).await;
    let admin = top.admin().cinder();
    let ssd = admin.create_type(json!({"name": "ssd"})).await;
    let slow = json!({"qos_specs": {"name": "slow", "read_iops_sec": "9", "write_iops_sec": "9"}});
    top.demo().cinder().post("qos-specs", slow.clone()).await.refused(403, "forbidden");
    let made = admin.post("qos-specs", slow).await.expect(200);
    let path = format!("qos-specs/{}", id(&made["qos_specs"]));

    admin.get(&format!("{path}/associate?vol_type_id={ssd}")).await.expect(202);
    admin.put(&path, json!({"qos_specs": {"consumer": "front-end"}})).await.expect(200);
    admin.put(&format!("{path}/delete_keys"), json!({"keys": ["read_iops_sec"]})).await.expect(202);
    top.settle().await;

    for (pod, seen) in top.sim.pods().iter().zip(in_pods(&top, "").await) {
        let [copy] = &pod.list("qos-specs")[..] else { panic!("there must be one") };
        assert_eq!(seen["volume_type"]["qos_specs_id"], copy["id"]);
        assert_eq!(copy["consumer"], "front-end");
        assert_eq!(copy["specs"], json!({"write_iops_sec": "9"}));
    }
    admin.delete(&path).await.refused(400, "badRequest");
    admin.delete(&format!("{path}?force=true")).await.expect(202);
    top.settle().await;
    assert!(top.sim.pods().iter().all(|pod| pod.list("qos-specs").is_empty()));
}
