//! A volume's life, as its user sees it.

use reqwest::Method;
use serde_json::{Value, json};

use super::homes;
use crate::harness::{Cinder, Federation, inside, texts};

#[tokio::test]
async fn a_volume_reads_back_in_the_tops_terms() {
    let top = Federation::start(2).await;
    let (cinder, pod) = (top.demo().cinder(), top.sim.pod("Pod2"));
    let id = cinder.create(json!({"availability_zone": "az2", "metadata": {"a": "b"}})).await;
    pod.tamper("volumes", &id, &json!({"novelty": 7}));

    let volume = cinder.volume(&id).await;

    assert_eq!(homes(&top, &id), ["Pod2"]);
    assert_eq!(volume["availability_zone"], "az2");
    assert_eq!((&volume["metadata"], &volume["novelty"]), (&json!({"a": "b"}), &json!(7)));
    assert_eq!(volume["links"][0]["href"], format!("{}/volume/v3/volumes/{id}", top.url()));
    assert_eq!(texts(&cinder.list("types").await, "id"), [&volume["volume_type_id"]]);
    assert_eq!(cinder.list("volumes/detail").await, [volume]);

    for method in [Method::GET, Method::DELETE] {
        cinder.send(method, "volumes/", Value::Null).await.refused(404, "itemNotFound");
    }
    cinder.delete(&format!("volumes/{id}")).await.expect(202);
    cinder.get(&format!("volumes/{id}")).await.refused(404, "itemNotFound");
    assert_eq!((cinder.usage().await, top.sim.leftovers()), ([0; 3], Vec::new()));
}

#[tokio::test]
async fn unknown_fields_and_the_users_token_reach_the_pod() {
    let top = Federation::start(1).await;
    top.demo().cinder().at(52).create(json!({"novelty": 7})).await;

    let call = top.sim.pod("Pod1").cinder().calls("POST /volumes").pop().unwrap();
    assert_eq!((&call.body["volume"]["novelty"], &*call.user), (&json!(7), "demo"));
}

#[tokio::test]
async fn microversions_are_those_of_every_pod_with_or_without_a_project_id() {
    let top = Federation::start(2).await;
    top.sim.pod("Pod2").cinder().set_max_microversion(60);
    let demo = top.demo();

    assert_eq!(demo.get("/volume/").await.expect(300)["versions"][0]["version"], "3.60");
    assert_eq!(demo.get("/volume/v3/").await.expect(200)["versions"][0]["min_version"], "3.0");
    assert_eq!(demo.cinder().at(61).get("volumes").await.status, 406);
    let scoped = Cinder::new(demo.clone(), format!("/volume/v3/{}", demo.project_id)).at(60);
    let id = scoped.create(json!({})).await;
    let link = format!("{}/volume/v3/{}/volumes/{id}", top.url(), demo.project_id);
    assert_eq!(scoped.volume(&id).await["links"][0]["href"], link);
    assert_eq!(demo.cinder().at(0).volume(&id).await["id"], id);
}

#[tokio::test]
async fn a_clone_or_restore_goes_to_its_sources_pod() {
    let top = Federation::start(2).await;
    let cinder = top.demo().cinder();
    cinder.create(inside("az1")).await;
    let source = cinder.create(json!({"availability_zone": "az2", "size": 3})).await;
    let snapshot = cinder.snapshot(&source).await;

    for (field, id) in [("source_volid", &source), ("snapshot_id", &snapshot)] {
        let copy = cinder.create(json!({field: id, "size": null})).await;
        assert_eq!(homes(&top, &copy), ["Pod2"]);
    }
    assert_eq!(cinder.usage().await, [4, 1, 13]);

    let hint =
        json!({"volume": {"size": 1}, "OS-SCH-HNT:scheduler_hints": {"same_host": [source]}});
    assert_eq!(
        cinder.post("volumes", hint).await.expect(202)["volume"]["availability_zone"],
        "az2"
    );
}

#[tokio::test]
async fn the_marker_is_neither_seen_nor_written() {
    let top = Federation::start(1).await;
    let cinder = top.demo().cinder();
    let volume = cinder.create(json!({})).await;
    let snapshot = cinder.snapshot(&volume).await;
    let forged = json!({"metadata": {"Trefoil:Marker ": "x"}});

    for (collection, id) in [("volumes", &volume), ("snapshots", &snapshot)] {
        let path = format!("{collection}/{id}/metadata");
        assert!(
            top.sim.pod("Pod1").get(collection, id).unwrap()["metadata"]["trefoil:marker"]
                .is_string()
        );
        let added = json!({"metadata": {"a": "b"}});
        assert_eq!(cinder.post(&path, added.clone()).await.expect(200), added);
        assert_eq!(cinder.get(&path).await.expect(200), added);
        assert_eq!(
            cinder.list(&format!("{collection}/detail")).await[0]["metadata"],
            added["metadata"]
        );
        cinder.get(&format!("{path}/trefoil:marker")).await.refused(404, "itemNotFound");
        cinder.delete(&format!("{path}/trefoil:marker")).await.refused(404, "itemNotFound");
        cinder.post(&path, forged.clone()).await.refused(400, "badRequest");
    }
    cinder.try_create(forged.clone()).await.refused(400, "badRequest");
    let update =
        cinder.send(Method::PUT, &format!("volumes/{volume}"), json!({"volume": forged})).await;
    update.refused(400, "badRequest");
    let summary = cinder.get("volumes/summary").await.expect(200);
    assert_eq!(summary["volume-summary"]["metadata"], json!({"a": ["b"]}));
}

#[tokio::test]
async fn others_cannot_see_a_volume_and_readers_cannot_change_it() {
    let top = Federation::start(1).await;
    let id = top.demo().cinder().create(json!({})).await;
    let (alt, reader, path) = (top.alt().cinder(), top.reader().cinder(), format!("volumes/{id}"));

    alt.get(&path).await.refused(404, "itemNotFound");
    alt.try_snapshot(&id).await.refused(404, "itemNotFound");
    alt.try_create(json!({"source_volid": id})).await.refused(404, "itemNotFound");
    assert_eq!(alt.list("volumes?all_tenants=1").await, [Value::Null; 0]);
    reader.get(&path).await.expect(200);
    reader.delete(&path).await.refused(403, "forbidden");
    reader.try_create(json!({})).await.refused(403, "forbidden");
    top.admin().cinder().delete(&path).await.expect(202);
}

#[tokio::test]
async fn zones_are_the_tops_and_a_pod_gets_only_one_that_its_cinder_has() {
    let top = Federation::start(2).await;
    let cinder = top.demo().cinder();
    for (region, zone, sent) in [("Pod1", "nova", json!("nova")), ("Pod2", "racks", Value::Null)] {
        let path = format!("/admin/v1.0/pods/{}", top.pod_id(region));
        top.admin().put(&path, json!({"pod": {"pod_az_name": zone}})).await.expect(200);
        cinder.create(inside(&region.replace("Pod", "az"))).await;
        let call = top.sim.pod(region).cinder().calls("POST /volumes").pop().unwrap();
        assert_eq!(call.body["volume"]["availability_zone"], sent);
    }

    let zones = cinder.get("os-availability-zone").await.expect(200);
    assert_eq!(
        texts(zones["availabilityZoneInfo"].as_array().unwrap(), "zoneName"),
        ["az1", "az2"]
    );
    assert!(cinder.try_create(inside("az9")).await.refused(400, "badRequest").contains("az9"));
}

#[tokio::test]
async fn what_a_pod_already_has_is_listed_counted_and_managed() {
    let top = Federation::start(2).await;
    top.settle().await;
    let (cinder, direct) = (top.demo().cinder(), Cinder::in_pod(&top, &top.demo(), "Pod2"));
    let (first, second) = (direct.create(json!({})).await, direct.create(json!({})).await);
    let snapshot = direct.snapshot(&second).await;

    cinder.act(&first, json!({"os-extend": {"new_size": 4}})).await.expect(202);

    assert_eq!(cinder.list("volumes").await.len(), 2);
    assert_eq!(texts(&cinder.list("snapshots").await, "id"), [&snapshot]);
    assert_eq!(cinder.usage().await, [2, 1, 6]);
    cinder.delete(&format!("volumes/{second}?cascade=true")).await.expect(202);
    assert_eq!(cinder.usage().await, [1, 0, 4]);
}
