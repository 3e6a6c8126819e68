//! The catalog of volume types, and the pods that follow it.

use reqwest::Method;
use serde_json::{Value, json};

use super::homes;
use super::servers::from;
use crate::harness::{Cinder, Federation, id, inside, texts};

/// A pod's types of this name.
fn copies(top: &Federation, region: &str, name: &str) -> Vec<Value> {
    top.sim.pod(region).find("types", "name", name)
}

#[tokio::test]
async fn an_admins_changes_reach_every_pod_even_one_that_was_down() {
    let top = Federation::start(2).await;
    let admin = top.admin().cinder();
    let ssd = admin.create_type(json!({"name": "ssd", "extra_specs": {"a": "1", "b": "2"}})).await;
    let path = format!("types/{ssd}");
    top.settle().await;
    top.sim.pod("Pod2").stop().await;

    let update = json!({"volume_type": {"name": "fast", "description": "flash"}});
    admin.send(Method::PUT, &path, update).await.expect(200);
    admin
        .post(&format!("{path}/extra_specs"), json!({"extra_specs": {"a": "3"}}))
        .await
        .expect(200);
    admin.delete(&format!("{path}/extra_specs/b")).await.expect(202);
    top.sim.pod("Pod2").start();
    top.settle().await;

    for region in ["Pod1", "Pod2"] {
        let copy = copies(&top, region, "fast").remove(0);
        assert_eq!(
            (&copy["extra_specs"], &copy["description"]),
            (&json!({"a": "3"}), &json!("flash"))
        );
    }
    admin.delete(&path).await.expect(202);
    top.resync_and_settle("Pod2").await;
    assert_eq!(texts(&admin.list("types").await, "name"), ["__DEFAULT__"]);
    assert!(top.sim.pods().iter().all(|pod| pod.list("types").len() == 1));
}

#[tokio::test]
async fn a_pod_that_is_registered_later_gets_the_catalog() {
    let top = Federation::start(2).await;
    let admin = top.admin();
    admin.delete(&format!("/admin/v1.0/pods/{}?force=true", top.pod_id("Pod2"))).await.expect(200);
    let ssd = admin.cinder().create_type(json!({"name": "ssd"})).await;
    assert!(copies(&top, "Pod2", "ssd").is_empty());

    let pod = json!({"pod": {"region_name": "Pod2", "az_name": "az2"}});
    admin.post("/admin/v1.0/pods", pod).await.expect(200);

    let cinder = top.demo().cinder();
    let volume = cinder.create(json!({"availability_zone": "az2", "volume_type": ssd})).await;
    assert_eq!(cinder.volume(&volume).await["volume_type_id"], ssd);
    assert_eq!(
        top.sim.pod("Pod2").get("volumes", &volume).unwrap()["volume_type_id"],
        copies(&top, "Pod2", "ssd")[0]["id"]
    );
}

#[tokio::test]
async fn a_lost_reply_makes_no_second_type() {
    let top = Federation::start(1).await;
    top.settle().await;
    top.sim.pod("Pod1").cinder().lose_next_reply("POST /types");

    top.admin().cinder().create_type(json!({"name": "ssd"})).await;

    top.resync_and_settle("Pod1").await;
    assert_eq!(
        (copies(&top, "Pod1", "ssd").len(), top.admin().cinder().list("types").await.len()),
        (1, 2)
    );
}

#[tokio::test]
async fn pods_own_types_are_adopted_and_keep_their_back_ends() {
    let top = Federation::start(3).await;
    top.settle().await;
    for region in ["Pod1", "Pod2"] {
        let own = json!({"name": "ssd", "extra_specs": {"volume_backend_name": region}});
        Cinder::in_pod(&top, &top.admin(), region).create_type(own).await;
    }

    top.resync_and_settle("Pod1").await;

    let backend =
        |region| copies(&top, region, "ssd")[0]["extra_specs"]["volume_backend_name"].clone();
    assert_eq!(["Pod1", "Pod2", "Pod3"].map(backend), ["Pod1", "Pod2", "Pod1"]);
    let listed = top.demo().cinder().list("types?sort=name:desc").await;
    assert_eq!(texts(&listed, "name"), ["__DEFAULT__", "ssd"]);
    assert_eq!(listed[1]["extra_specs"], json!({}));
}

#[tokio::test]
async fn an_encrypted_type_is_not_copied_without_its_encryption() {
    let top = Federation::start(2).await;
    top.settle().await;
    let in_pod = Cinder::in_pod(&top, &top.admin(), "Pod2");
    let path = format!("types/{}/encryption", in_pod.create_type(json!({"name": "luks"})).await);
    let luks = json!({"provider": "luks", "control_location": "front-end"});
    in_pod.post(&path, json!({"encryption": luks})).await.expect(200);
    top.resync_and_settle("Pod2").await;
    let cinder = top.demo().cinder();

    assert!(copies(&top, "Pod1", "luks").is_empty());
    assert_eq!(top.admin().cinder().get(&path).await.expect(200)["provider"], "luks");
    assert_eq!(homes(&top, &cinder.create(json!({"volume_type": "luks"})).await), ["Pod2"]);
    let elsewhere =
        cinder.try_create(json!({"volume_type": "luks", "availability_zone": "az1"})).await;
    assert!(elsewhere.refused(400, "badRequest").contains("encryption"));
}

#[tokio::test]
async fn specs_steer_volumes_to_zones_and_tagged_pods() {
    let top = Federation::start(3).await;
    let (admin, cinder) = (top.admin().cinder(), top.demo().cinder());
    let tagged = format!("/admin/v1.0/pods/{}", top.pod_id("Pod3"));
    top.admin().put(&tagged, json!({"pod": {"resource_affinity_tag": "fast"}})).await.expect(200);

    for (key, value, home) in [
        ("RESKEY:availability_zones", "az2", "Pod2"),
        ("trefoil:resource_affinity_tag", "fast", "Pod3"),
    ] {
        admin.create_type(json!({"name": value, "extra_specs": {key: value}})).await;
        assert_eq!(homes(&top, &cinder.create(json!({"volume_type": value})).await), [home]);
        let boot = from("blank", "", json!({"volume_size": 1, "volume_type": value}));
        assert!(top.sim.pod(home).get("servers", &top.demo().nova().boot(boot).await).is_some());
    }
    assert_eq!(copies(&top, "Pod2", "az2")[0]["extra_specs"], json!({}));
}

#[tokio::test]
async fn a_private_type_is_for_the_projects_that_were_given_it() {
    let top = Federation::start(2).await;
    let (admin, cinder) = (top.admin().cinder(), top.demo().cinder());
    let own =
        admin.create_type(json!({"name": "own", "os-volume-type-access:is_public": false})).await;
    let (action, project) =
        (format!("types/{own}/action"), json!({"project": top.demo().project_id}));
    let wanted = json!({"volume_type": "own", "availability_zone": "az2"});

    cinder.post(&action, json!({"addProjectAccess": project})).await.refused(403, "forbidden");
    admin.post(&action, json!({"addProjectAccess": project})).await.expect(202);
    cinder.create(wanted.clone()).await;
    assert_eq!(
        (cinder.list("types").await.len(), top.alt().cinder().list("types").await.len()),
        (2, 1)
    );

    admin.post(&action, json!({"removeProjectAccess": project})).await.expect(202);
    cinder.try_create(wanted).await.refused(404, "itemNotFound");
    assert_eq!(copies(&top, "Pod2", "own")[0]["_projects"], json!([]));
}

#[tokio::test]
async fn a_type_in_use_or_a_default_is_not_deleted() {
    let top = Federation::start(2).await;
    let (admin, cinder) = (top.admin().cinder(), top.demo().cinder());
    let default = admin.get("types/default").await.expect(200)["volume_type"].take();
    admin.delete(&format!("types/{}", id(&default))).await.refused(400, "badRequest");
    let path = format!("types/{}", admin.create_type(json!({"name": "ssd"})).await);
    admin
        .post("types", json!({"volume_type": {"name": "SSD"}}))
        .await
        .refused(409, "conflictingRequest");
    let volume = cinder.create(inside("az2")).await;

    cinder.act(&volume, json!({"os-retype": {"new_type": "ssd"}})).await.expect(202);

    assert_eq!(cinder.volume(&volume).await["volume_type"], "ssd");
    admin.delete(&path).await.refused(400, "badRequest");
    let specs = json!({"extra_specs": {"a": "b"}});
    admin.post(&format!("{path}/extra_specs"), specs).await.refused(400, "badRequest");
    cinder.delete(&format!("volumes/{volume}")).await.expect(202);
    admin.delete(&path).await.expect(202);
}
