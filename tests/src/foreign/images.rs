//! Images on their way to the pod's Glance, and snapshots on their way back.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_podsim::IMAGE_ID;

use super::Hybrid;
use crate::harness::{eventually, id, inside, merged, texts};

const UPLOAD: &str = "PUT /images/*/file";

fn from(image: &str) -> Value {
    merged(&inside("az2"), &json!({ "imageRef": image }))
}

#[tokio::test]
async fn boots_that_wait_for_an_image_are_answered_at_once_and_share_one_copy() {
    let both = Hybrid::start().await;
    let (demo, nova) = (both.top.demo(), both.top.demo().nova());
    let (image, network) =
        (both.top.sim.add_image(&json!({"_data": "system"})), demo.network("10.0.0.0/24").await);
    let hold = both.away.glance().hold_all(UPLOAD);

    let own = json!({"networks": [{"uuid": network}], "metadata": {"a": "b"}, "tags": ["web"]});
    let fields = merged(&from(&image), &own);
    let mut answers = join_all([(); 3].map(|()| nova.try_boot(fields.clone()))).await.into_iter();
    let [first, second, doomed] =
        [(); 3].map(|()| answers.next().unwrap().expect(202)["server"].take());
    let shown = nova.server(id(&first)).await;
    assert_eq!([&shown["status"], &shown["metadata"]], [&json!("BUILD"), &json!({"a": "b"})]);
    assert_eq!(texts(&nova.servers("/detail?status=BUILD").await, "status"), ["BUILD"; 3]);
    for (filter, count) in [("tags-any=db,web", 3), ("tags=db,web", 0), ("not-tags=db,web", 3)] {
        assert_eq!(nova.servers(&format!("?{filter}")).await.len(), count, "{filter}");
    }
    let page = nova.servers("?limit=2").await;
    assert_eq!(nova.servers(&format!("?marker={}", id(&page[1]))).await.len(), 1);
    assert_eq!(both.top.alt().nova().servers("").await.len(), 0);
    both.top.alt().nova().delete(&format!("servers/{}", id(&first))).await.expect(404);
    nova.act(id(&first), json!({"os-stop": null})).await.expect(409);
    nova.destroy(id(&doomed)).await;
    assert_eq!((nova.usage().await[0], both.pod().list("servers").len()), (2, 0));

    drop(hold);
    for server in [&first, &second] {
        eventually(async || nova.server(id(server)).await["status"] == "ACTIVE").await;
        assert_eq!(nova.server(id(server)).await["id"], server["id"]);
        assert_eq!(demo.list(&format!("ports?device_id={}", id(server))).await.len(), 1);
    }
    assert_eq!(nova.servers("").await.len(), 2);
    assert_eq!(both.away.glance().count(UPLOAD), 1);
    assert_eq!(texts(&both.away.images(), "id"), [&image]);
    for server in both.pod().list("servers") {
        assert_eq!(both.pod().data("servers", id(&server)), "system");
    }
    let asked = both.pod().nova().calls("POST /servers");
    assert!(asked.iter().any(|call| call.body["server"]["adminPass"] == first["adminPass"]));
    nova.destroy(id(&first)).await;
}

#[tokio::test]
async fn a_waiting_boot_outlasts_a_restart_and_a_lost_reply() {
    let Hybrid { top, away } = Hybrid::start().await;
    away.glance().refuse_all("POST /images", 503, "");
    let server = top.demo().nova().boot(from(IMAGE_ID)).await;

    away.pod("Pod1").nova().lose_next_reply("POST /servers");
    let top = top.restart(async |_| away.glance().heal()).await;

    eventually(async || top.demo().nova().server(&server).await["status"] == "ACTIVE").await;
    assert_eq!(away.pod("Pod1").list("servers").len(), 1);
}

#[tokio::test]
async fn data_that_does_not_have_its_hash_is_never_booted() {
    let both = Hybrid::start().await;
    let (nova, image) = (both.top.demo().nova(), both.top.sim.add_image(&json!({"_hash": "0"})));
    let hold = both.away.glance().hold_all("POST /images");
    let server = nova.boot(from(&image)).await;
    drop(hold);

    eventually(async || nova.server(&server).await["status"] == "ERROR").await;
    assert!(nova.server(&server).await["fault"]["message"].as_str().unwrap().contains("hash"));
    assert!(both.away.images().iter().all(|it| it["status"] == "queued"));
    nova.destroy(&server).await;
    assert_eq!((nova.usage().await[0], both.pod().list("servers").len()), (0, 0));
}

#[tokio::test]
async fn a_private_image_stays_private_in_both_clouds() {
    let both = Hybrid::start().await;
    let (demo, alt) = (both.top.demo(), both.top.alt());
    let image = both.top.sim.add_image(&json!({"visibility": "private", "owner": demo.project_id}));
    both.boot(&demo, from(&image)).await;
    let (own, _) = both.boot(&alt, json!({})).await;

    let mapping = json!({"source_type": "image", "destination_type": "volume", "uuid": image, "volume_size": 1});
    alt.nova().try_boot(from(&image)).await.expect(400);
    alt.nova()
        .try_boot(merged(&inside("az2"), &json!({"block_device_mapping_v2": [mapping]})))
        .await
        .expect(400);
    alt.cinder().try_create(from(&image)).await.expect(400);
    alt.nova().act(&own, json!({"rebuild": {"imageRef": image}})).await.expect(400);
    alt.nova().act(&own, json!({"rescue": {"rescue_image_ref": image}})).await.expect(400);

    let copies = both.away.images();
    assert_eq!(texts(&copies, "visibility"), ["shared"; 2]);
    assert_eq!(copies[0]["_members"], json!([both.counterpart(&demo.project_id).await]));
}

#[tokio::test]
async fn an_unused_copy_is_collected_and_its_successor_shows_under_the_same_id() {
    let both =
        Hybrid::start_with(json!({}), |config| config.jobs.orphan_grace = Duration::from_secs(1))
            .await;
    let demo = both.top.demo();
    let (server, _) = both.boot(&demo, json!({})).await;
    demo.nova().destroy(&server).await;
    eventually(async || both.away.images().is_empty()).await;

    let (server, _) = both.boot(&demo, json!({})).await;
    both.top.sim.tamper_image(IMAGE_ID, &json!({"hw_disk_bus": "scsi"}));
    let volume = demo.cinder().create(from(IMAGE_ID)).await;
    let of_image = demo.cinder().volume(&volume).await["volume_image_metadata"].take();
    assert!(of_image["hw_disk_bus"] == "scsi" && !of_image.to_string().contains("trefoil"));

    let [copy] = &both.away.images()[..] else { panic!("{:?}", both.away.images()) };
    assert!(copy["id"] != IMAGE_ID && copy["hw_disk_bus"] == "scsi", "{copy}");
    assert_eq!(demo.nova().server(&server).await["image"]["id"], IMAGE_ID);
    assert_eq!(texts(&demo.nova().servers(&format!("?image={IMAGE_ID}")).await, "id"), [&server]);

    both.away.remove_image(id(copy));
    both.boot(&demo, json!({})).await;
}

#[tokio::test]
async fn snapshots_appear_in_the_tops_glance_as_their_users() {
    let both = Hybrid::start().await;
    let (top, demo) = (&both.top, both.top.demo());
    let (server, in_pod) = both.boot(&demo, json!({})).await;
    let volume = demo.cinder().create(inside("az2")).await;
    both.pod().tamper("servers", &in_pod, &json!({"_data": "root"}));
    both.pod().tamper("volumes", &volume, &json!({"_data": "data"}));

    let of_server =
        demo.nova().act(&server, json!({"createImage": {"name": "root"}})).await.expect(202);
    let upload = json!({"os-volume_upload_image": {"image_name": "data"}});
    let of_volume =
        demo.cinder().act(&volume, upload).await.expect(202)["os-volume_upload_image"].take();
    eventually(async || texts(&top.sim.images(), "status") == ["active"; 3]).await;

    for (image, answer) in top.sim.images()[1..].iter().zip([&of_server, &of_volume]) {
        assert_eq!([&image["id"], &image["_data"]], [&answer["image_id"], &image["name"]]);
        assert_eq!([&image["owner"], &image["visibility"]], [&demo.project_id, "private"]);
    }
    let image = of_server["image_id"].as_str().unwrap();
    let near = demo.nova().boot(merged(&inside("az1"), &json!({ "imageRef": image }))).await;
    assert_eq!(top.sim.pod("Pod1").data("servers", &near), "root");
    let uploads = both.away.glance().count(UPLOAD);
    let (far, _) = both.boot(&demo, from(image)).await;
    assert_eq!(demo.nova().server(&far).await["image"]["id"], image);
    assert_eq!(both.away.glance().count(UPLOAD), uploads);

    let old = demo
        .nova()
        .at(44)
        .act(&server, json!({"createImage": {"name": "old", "metadata": {"image_type": "own"}}}))
        .await;
    let named = top.sim.images().into_iter().find(|it| it["name"] == "old").unwrap();
    assert_eq!(named["image_type"], "own");
    let locations = Vec::from_iter(old.headers.get_all("location"));
    assert!(matches!(locations[..], [only] if only.to_str().unwrap().ends_with(id(&named))));

    both.pod().nova().refuse_next("POST /servers/*/action", 409, "");
    demo.nova().act(&server, json!({"createImage": {"name": "refused"}})).await.expect(409);
    eventually(async || top.sim.images().len() == 4).await;
}

#[tokio::test]
async fn a_shelved_servers_image_is_in_the_tops_glance_for_as_long_as_in_the_pods() {
    let both =
        Hybrid::start_with(json!({}), |config| config.jobs.orphan_grace = Duration::ZERO).await;
    let (top, demo, nova) = (&both.top, both.top.demo(), both.top.demo().nova());
    let (server, in_pod) = both.boot(&demo, json!({"name": "web"})).await;
    both.pod().tamper("servers", &in_pod, &json!({"_data": "root"}));
    let shelve = async || {
        nova.act(&server, json!({"shelve": null})).await.expect(202);
        eventually(async || texts(&top.sim.images(), "status") == ["active"; 2]).await;
        top.sim.images().remove(1)
    };

    let image = shelve().await;
    let fields = ["name", "owner", "visibility", "_data"].map(|field| &image[field]);
    assert_eq!(fields, ["web-shelved", &demo.project_id, "private", "root"]);
    nova.act(&server, json!({"shelve": null})).await.expect(409);
    // No server names it, so a mere copy would be collected by now.
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert_eq!((top.sim.images().len(), both.away.images().len()), (2, 2));
    nova.act(&server, json!({"unshelve": null})).await.expect(202);
    eventually(async || top.sim.images().len() == 1).await;

    shelve().await;
    nova.destroy(&server).await;
    eventually(async || top.sim.images().len() == 1).await;
}

#[tokio::test]
async fn a_shelved_server_keeps_its_disk_if_the_top_takes_no_copy() {
    let both = Hybrid::start().await;
    let (top, demo) = (&both.top, both.top.demo());
    let (server, _) = both.boot(&demo, json!({"name": "web"})).await;
    top.sim.glance().refuse_all(UPLOAD, 413, "");

    demo.nova().act(&server, json!({"shelve": null})).await.expect(202);

    eventually(async || top.sim.images().len() == 1).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(texts(&both.away.images(), "name"), ["tiny", "web-shelved"]);
}

#[tokio::test]
async fn a_copy_stays_for_a_server_that_the_top_has_no_record_of() {
    let both =
        Hybrid::start_with(json!({}), |config| config.jobs.orphan_grace = Duration::ZERO).await;
    let (_, in_pod) = both.boot(&both.top.demo(), json!({})).await;

    both.pod().tamper("servers", &in_pod, &json!({"tenant_id": both.away.project_id("demo")}));
    both.top.resync(super::AWAY).await;
    eventually(async || both.top.demo().nova().usage().await[0] == 0).await;

    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!(both.away.images().len(), 1);
}
