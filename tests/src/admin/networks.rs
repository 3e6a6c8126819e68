//! What operators see of networks, and of the pods' health.

use serde_json::{Value, json};

use super::{Operator, at, pod_path, refused, stretched};
use crate::harness::{Federation, NOBODY, eventually, id, texts};

/// Two servers in `Pod1` and one in `Pod2`.
const ZONES: [&str; 3] = ["az1", "az1", "az2"];

fn of_pods<'a>(network: &'a Value, field: &str) -> Vec<&'a Value> {
    network["pods"].as_array().unwrap().iter().map(|pod| &pod[field]).collect()
}

#[tokio::test]
async fn a_network_shows_its_pods_segments_addresses_and_tunnels() {
    let top = Federation::start(3).await;
    let (operator, id) = (Operator::of(&top), stretched(&top, &ZONES).await);
    top.demo().create("ports", json!({"network_id": id})).await;

    let network = operator.show(&format!("networks/{id}")).await;

    assert_eq!(network["sync"], "in_sync", "{network}");
    assert_eq!(of_pods(&network, "region_name"), ["Pod1", "Pod2"]);
    assert_eq!(of_pods(&network, "ports"), [2, 1]);
    assert_eq!(network["pods"][1]["bottom_id"], top.sim.pod("Pod2").list("networks")[0]["id"]);
    let segments = top.admin().list(&format!("segments?network_id={id}")).await;
    assert_eq!(network["segments"].as_array().unwrap().len(), segments.len());
    // Each pod has an address for its DHCP service too.
    let by_pod = json!({top.pod_id("Pod1"): 3, top.pod_id("Pod2"): 2});
    let subnet = &network["subnets"][0];
    assert_eq!(
        json!([subnet["total"], subnet["used"], subnet["used_by_pod"]]),
        json!([253, 6, by_pod])
    );
    assert_eq!(texts(network["gateways"].as_array().unwrap(), "role"), ["active", "active"]);
    assert_eq!(texts(network["tunnels"].as_array().unwrap(), "state"), ["up"]);
    assert_eq!(network["jobs"], json!([]));

    let driver = top.agent("Pod2").driver();
    let generation = driver.networks().await.unwrap()[0].generation;
    driver.withdraw(id.parse().unwrap(), generation).await.unwrap();
    let network = operator.show(&format!("networks/{id}")).await;
    assert_eq!(
        (&network["sync"], &network["tunnels"][0]["state"]),
        (&json!("degraded"), &json!("down"))
    );
}

#[tokio::test]
async fn a_ports_failing_job_shows_on_its_network_and_its_pod() {
    let top = Federation::start(2).await;
    let (operator, network) = (Operator::of(&top), stretched(&top, &ZONES).await);
    let port = &top.demo().list("ports?device_owner=compute:az2").await[0];
    let health = async || operator.show(&pod_path(&top, "Pod2")).await["health"].take();
    assert_eq!(health().await["status"], "up");

    top.sim.pod("Pod2").neutron().refuse_all("PUT /ports/*", 409, "NotToday");
    top.demo().update("ports", id(port), json!({"admin_state_up": false})).await;
    eventually(async || operator.list("networks").await[0]["sync"] == "failing").await;

    let shown = operator.show(&format!("networks/{network}")).await;
    assert_eq!(of_pods(&shown, "sync")[1], "failing");
    assert_eq!(shown["jobs"][0]["resource_id"], id(port));
    assert!(shown["jobs"][0]["error"].as_str().unwrap().contains("NotToday"), "{shown}");
    let pending = operator.list("jobs?all_projects=true&pending=true&kind=port").await;
    assert_eq!(texts(&pending, "resource_id"), [id(port)]);
    let behind = health().await;
    assert_eq!((&behind["status"], &behind["jobs"]["failing"]), (&json!("degraded"), &json!(1)));

    top.sim.pod("Pod2").neutron().heal();
    top.settle().await;
    assert_eq!(operator.list("networks").await[0]["sync"], "in_sync");
    assert!(operator.show(&at("jobs", &pending[0])).await["pending_since"].is_null());
}

#[tokio::test]
async fn a_network_is_not_in_sync_until_its_router_is() {
    let top = Federation::start(2).await;
    let (operator, demo, network) = (Operator::of(&top), top.demo(), stretched(&top, &ZONES).await);
    let router = demo.create("routers", json!({})).await;
    let attach = demo.neutron(&format!("{}/add_router_interface", at("routers", &router)));
    let subnet = json!({"subnet_id": id(&demo.list("subnets").await[0])});
    let pods = ["Pod1", "Pod2"].map(|pod| top.sim.pod(pod));
    pods.iter().for_each(|pod| pod.neutron().refuse_all("POST /routers", 409, "NotToday"));

    demo.put(&attach, subnet).await.expect(200);

    eventually(async || operator.list("networks").await[0]["sync"] == "failing").await;
    let shown = operator.show(&format!("networks/{network}")).await;
    assert_eq!(shown["jobs"][0]["resource_id"], id(&router), "{shown}");
    pods.iter().for_each(|pod| pod.neutron().heal());
    top.settle().await;
    assert_eq!(operator.list("networks").await[0]["sync"], "in_sync");
}

#[tokio::test]
async fn a_probe_finds_a_pod_that_has_stopped() {
    let top = Federation::start(2).await;
    let operator = Operator::of(&top);
    top.settle().await;
    top.sim.pod("Pod2").stop().await;

    let health = async |pod: usize| operator.list("pods?probe=true").await[pod]["health"].take();
    eventually(async || health(1).await["status"] == "down").await;
    assert_eq!(
        health(0).await["services"],
        json!({"network": "up", "compute": "up", "volume": "up"})
    );

    top.sim.pod("Pod2").start();
    eventually(async || health(1).await["status"] == "up").await;
}

#[tokio::test]
async fn networks_are_filtered_and_paged() {
    let top = Federation::start(2).await;
    let (operator, placed) = (Operator::of(&top), stretched(&top, &ZONES).await);
    for name in ["Blue", "blue", "blue", "100%_!", "Émeraude"] {
        top.alt().create("networks", json!({"name": name})).await;
    }

    let all = operator.list("networks").await;
    assert_eq!(texts(&all, "name"), ["", "100%_!", "Blue", "blue", "blue", "Émeraude"]);
    assert_eq!(operator.walk("networks?limit=2").await, all);
    for (query, expected) in [
        ("name=blue", &["blue", "blue"][..]),
        ("search=LU", &["Blue", "blue", "blue"]),
        ("search=%25", &["100%_!"]),
        ("search=_!", &["100%_!"]),
        ("search=Éme", &["Émeraude"]),
        (&format!("search={placed}"), &[""]),
        (&format!("pod_id={}", top.pod_id("Pod2")), &[""]),
        (&format!("project_id={}", top.demo().project_id), &[""]),
        ("pod_id=x", &[]),
    ] {
        let found = operator.list(&format!("networks?{query}")).await;
        assert_eq!(texts(&found, "name"), expected, "{query}");
    }
    for (query, cause) in [("colour=red", "colour"), ("marker=x", "marker"), ("limit=x", "limit")] {
        refused(operator.get(&format!("networks?{query}")).await, 400, cause);
    }
    for id in [NOBODY, "x"] {
        operator.get(&format!("networks/{id}")).await.refused(404, "itemNotFound");
    }
}

#[tokio::test]
async fn a_pod_lists_its_networks_of_every_type() {
    let top = Federation::start(2).await;
    let (operator, admin) = (Operator::of(&top), top.admin());
    let kinds = ["local", "mixed_vlan_vxlan", "shared_vxlan", "vlan"];
    for kind in kinds {
        let network = json!({"name": kind, "provider:network_type": kind});
        let network = admin.create("networks", network).await;
        let port = json!({"network_id": id(&network), "binding:host_id": "pod2-host2"});
        admin.create("ports", port).await;
    }
    top.settle().await;

    let of = async |pod| operator.list(&format!("networks?pod_id={}", top.pod_id(pod))).await;
    assert_eq!(texts(&of("Pod2").await, "name"), kinds);
    assert!(of("Pod1").await.is_empty());
}

#[tokio::test]
async fn a_search_finds_any_letter_case_and_the_short_ids() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let named = demo.create("networks", json!({"name": "Ärger ΟΔΟΣ Сеть Straße"})).await;
    top.alt().create("networks", json!({"name": "Arger"})).await;
    let short = id(&named)[..8].to_uppercase();
    for part in ["ärGER", "οδος", "сЕТЬ straße", &short, &demo.project_id[..8]] {
        let found = top
            .admin()
            .get(&format!("/admin/v1.0/networks?offset=0&search={part}"))
            .await
            .expect(200);
        assert_eq!(
            (&found["count"], &found["networks"][0]["id"]),
            (&json!(1), &named["id"]),
            "{part}"
        );
    }
}
