//! Discovery, microversions and URLs.

use serde_json::json;

use crate::harness::{Federation, inside};

const VERSION: &str = "OpenStack-API-Version";

#[tokio::test]
async fn the_newest_microversion_is_the_one_that_every_pod_has() {
    let top = Federation::start(2).await;
    top.sim.pod("Pod2").nova().set_max_microversion(70);
    let demo = top.demo();

    let root = demo.get("/compute/").await.expect(200);
    assert_eq!(root["versions"][1]["version"], "2.70");
    let link = root["versions"][1]["links"][0]["href"].as_str().unwrap();
    assert_eq!(link, format!("{}/compute/v2.1/", top.url()));
    assert_eq!(demo.get("/compute/v2.1/").await.expect(200)["version"]["version"], "2.70");

    let ask = async |name, value| demo.get("/compute/v2.1/servers").header(name, value).await;
    assert_eq!(ask(VERSION, "compute latest").await.headers[VERSION], "compute 2.70");
    assert_eq!(ask(VERSION, "volume 3.9, compute 2.9").await.headers[VERSION], "compute 2.9");
    assert_eq!(ask(VERSION, "volume 3.9").await.headers[VERSION], "compute 2.1");
    assert_eq!(ask("X-OpenStack-Nova-API-Version", "2.30").await.headers[VERSION], "compute 2.30");
    assert!(ask(VERSION, "compute 2.71").await.refused(406, "computeFault").contains("2.70"));
    ask(VERSION, "compute 2.x").await.refused(400, "badRequest");
}

#[tokio::test]
async fn flavors_and_queries_change_at_2_102() {
    let top = Federation::start(1).await;
    top.sim.pod("Pod1").nova().set_max_microversion(105);
    assert_eq!(top.demo().get("/compute/v2.1/").await.expect(200)["version"]["version"], "2.104");
    let admin = top.admin().nova();
    let (before, since) = (admin.at(101), admin.at(102));

    let found = since.get("flavors/detail?name=%5Em1.T").await.expect(200)["flavors"].take();
    let old = before.get("flavors/1").await.expect(200)["flavor"].take();
    assert_eq!((&found[0]["name"], &found[1]), (&json!("m1.tiny"), &json!(null)));
    for field in ["rxtx_factor", "OS-FLV-DISABLED:disabled"] {
        assert!(old.get(field).is_some() && found[0].get(field).is_none(), "{field}");
    }
    before.get("flavors?name=m1").await.refused(400, "badRequest");
    since.get("flavors?name=(").await.refused(400, "badRequest");
    let flavor =
        json!({"flavor": {"name": "f", "vcpus": 1, "ram": 1, "disk": 1, "rxtx_factor": 2}});
    since.post("flavors", flavor.clone()).await.refused(400, "badRequest");
    before.post("flavors", flavor).await.expect(200);

    let server = format!("servers/{}?x=1", admin.boot(json!({})).await);
    for path in
        ["flavors/1?x=1", "flavors?sort_key=rxtx_factor", "os-availability-zone?x=1", &server]
    {
        before.get(path).await.expect(200);
        since.get(path).await.refused(400, "badRequest");
    }
}

#[tokio::test]
async fn the_url_may_name_the_tokens_project_and_no_other() {
    let top = Federation::start(1).await;
    let (demo, alt) = (top.demo(), top.alt());
    let server = demo.nova().boot(inside("az1")).await;

    let path = format!("/compute/v2.1/{}/servers/{server}", demo.project_id);
    let shown = demo.get(&path).await.expect(200);
    assert_eq!(
        shown["server"]["links"][0],
        json!({"rel": "self", "href": format!("{}{path}", top.url())})
    );
    alt.get(&path).await.refused(400, "badRequest");
}

#[tokio::test]
async fn requests_that_make_no_sense_are_refused_in_novas_form() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    for path in ["/compute/v3", "/compute/v2.1/nothing", "/compute/v2.1/servers/not-an-id"] {
        demo.get(path).await.refused(404, "itemNotFound");
    }
    demo.get("/compute/v2.1/flavors/%ff").await.refused(400, "badRequest");
    for body in ["{", "[]", "7", "{}", r#"{"server": []}"#] {
        let call = demo.request(reqwest::Method::POST, "/compute/v2.1/servers");
        call.text(body.into()).await.refused(400, "badRequest");
    }
    let mut stranger = top.demo();
    stranger.token = "unknown".into();
    stranger.get("/compute/v2.1/servers").await.expect(401);
    stranger.get("/compute/v2.1").await.expect(200);
}
