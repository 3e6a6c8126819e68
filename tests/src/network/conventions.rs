//! What all resources have in common.

use reqwest::Method;
use serde_json::{Value, json};

use super::values;
use crate::harness::{Federation, User, id};

async fn create_named(user: &User, names: &[&str]) -> Vec<Value> {
    let networks: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    let reply = user.post(&user.neutron("networks"), json!({"networks": networks})).await;
    serde_json::from_value(reply.expect(201)["networks"].take()).unwrap()
}

#[tokio::test]
async fn discovery_leads_to_the_gateway_and_to_working_extensions() {
    let top = Federation::start(0).await;
    let demo = top.demo();

    let versions = demo.get("/network/").await;
    assert!(versions.headers["x-openstack-request-id"].to_str().unwrap().starts_with("req-"));
    let href = &versions.expect(200)["versions"][0]["links"][0]["href"];
    assert_eq!(*href, format!("{}/network/v2.0/", top.url()));
    assert_eq!(demo.get("/network/v2.0/").await.expect(200)["resources"][0]["name"], "network");

    assert!(demo.list("extensions").await.contains(&demo.show("extensions", "sorting").await));
    assert_eq!(demo.show("extensions", "availability_zone").await["name"], "Availability Zone");
    demo.get("/network/v2.0/extensions/vpnaas").await.refused(404, "HTTPNotFound");
    demo.get("/network/v2.0/vpn/vpnservices").await.refused(404, "HTTPNotFound");
    let patch = demo.request(Method::PATCH, "/network/v2.0/networks");
    patch.await.refused(405, "HTTPMethodNotAllowed");
}

#[tokio::test]
async fn a_bulk_create_makes_everything_in_order_or_nothing() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let networks = create_named(&demo, &["b", "a"]).await;
    assert_eq!(values(&networks, "name"), json!(["b", "a"]));

    let subnet = json!({"network_id": id(&networks[0]), "ip_version": 4, "cidr": "10.0.0.0/24"});
    let twice = json!({"subnets": [subnet, {"subnet": subnet}]});
    demo.post(&demo.neutron("subnets"), twice).await.expect(400);

    assert!(demo.list("subnets").await.is_empty());
}

#[tokio::test]
async fn filters_combine_and_fields_narrow() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let networks = create_named(&demo, &["", "a", "b", "c"]).await;
    demo.update("networks", id(&networks[2]), json!({"admin_state_up": "False"})).await;

    for (query, names) in [
        ("name=a&name=b", json!(["a", "b"])),
        ("name=a&name=b&admin_state_up=true", json!(["a"])),
        ("name=", json!([""])),
        ("name=%25", json!([])),
        ("id=not-an-id", json!([])),
        ("changed_since=2999-01-01", json!([])),
        ("changed_since=2020-01-01T00:00:00Z&name=c", json!(["c"])),
    ] {
        let found = demo.list(&format!("networks?sort_key=name&sort_dir=asc&{query}")).await;
        assert_eq!(values(&found, "name"), names, "{query}");
    }
    let narrow = demo.list("networks?name=a&fields=name&fields=colour").await;
    assert_eq!(narrow, [json!({"name": "a"})]);
}

#[tokio::test]
async fn links_page_through_a_sorted_and_filtered_list_both_ways() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    create_named(&demo, &["a", "b", "b", "b", "c & d", "left out"]).await;
    let query = "name=a&name=b&name=c+%26+d&sort_key=name&sort_dir=desc&fields=name&limit=2";

    let follow = async |mut path: String, rel: &str| {
        let mut pages = Vec::new();
        loop {
            let page = demo.get(&path).await.expect(200);
            pages.push(values(page["networks"].as_array().unwrap(), "name"));
            let links = page["networks_links"].as_array().unwrap();
            let Some(link) = links.iter().find(|link| link["rel"] == rel) else { break };
            path = link["href"].as_str().unwrap().strip_prefix(top.url()).unwrap().into();
        }
        Value::from(pages)
    };

    let first = demo.neutron(&format!("networks?{query}"));
    let last = format!("{first}&page_reverse=true");
    assert_eq!(follow(first, "next").await, json!([["c & d", "b"], ["b", "b"], ["a"]]));
    assert_eq!(follow(last, "previous").await, json!([["b", "a"], ["b", "b"], ["c & d"]]));
}

#[tokio::test]
async fn tags_are_set_checked_and_filtered_by() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let networks = create_named(&demo, &["both", "one", "none"]).await;
    let tags =
        |at: usize, rest| demo.neutron(&format!("networks/{}/tags{rest}", id(&networks[at])));

    demo.put(&tags(0, ""), json!({"tags": ["x", "y z"]})).await.expect(200);
    demo.request(Method::PUT, &tags(1, "/y%20z")).await.expect(201);

    assert_eq!(demo.show("networks", id(&networks[0])).await["tags"], json!(["x", "y z"]));
    demo.get(&tags(1, "/y%20z")).await.expect(204);
    demo.get(&tags(1, "/x")).await.refused(404, "TagNotFound");
    for (filter, names) in [
        ("tags", json!(["both"])),
        ("tags-any", json!(["both", "one"])),
        ("not-tags", json!(["none", "one"])),
        ("not-tags-any", json!(["none"])),
    ] {
        let query = format!("networks?{filter}=x,y+z&sort_key=name&sort_dir=asc");
        assert_eq!(values(&demo.list(&query).await, "name"), names, "{filter}");
    }

    demo.delete(&tags(0, "/x")).await.expect(204);
    demo.delete(&tags(0, "/x")).await.refused(404, "TagNotFound");
    demo.delete(&tags(0, "")).await.expect(204);
    assert_eq!(demo.get(&tags(0, "")).await.expect(200), json!({"tags": []}));
    top.alt().get(&tags(0, "")).await.refused(404, "TagResourceNotFound");
}

#[tokio::test]
async fn of_two_changes_to_one_revision_only_one_is_made() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let network = demo.create("networks", json!({})).await;
    let path = demo.neutron(&format!("networks/{}", id(&network)));
    let seen = format!("revision_number={}", network["revision_number"]);
    let rename =
        |name| demo.put(&path, json!({"network": {"name": name}})).header("If-Match", &seen);

    let (first, second) =
        tokio::join!(rename("first").into_future(), rename("second").into_future());

    let (winner, loser) = if first.status == 200 { (first, second) } else { (second, first) };
    loser.refused(412, "RevisionNumberConstraintFailed");
    demo.delete(&path).header("If-Match", &seen).await.expect(412);
    demo.delete(&path).header("If-Match", "revision_number=x").await.expect(400);
    assert_eq!(demo.get(&path).await.expect(200), winner.expect(200));
}

#[tokio::test]
async fn an_admin_creates_for_a_project_under_either_of_its_names() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    for name in ["project_id", "tenant_id"] {
        let network = top.admin().create("networks", json!({ name: demo.project_id })).await;
        let seen = demo.show("networks", id(&network)).await;
        assert_eq!([&seen["project_id"], &seen["tenant_id"]], [&demo.project_id; 2]);
        let query = format!("networks?{name}={}&id={}", demo.project_id, id(&network));
        assert_eq!(demo.list(&query).await, [seen]);
    }
}
