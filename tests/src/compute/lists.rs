//! One list out of several pods.

use serde_json::{Value, json};

use crate::harness::{Federation, Nova, id, inside, texts};

const BY_NAME: &str = "sort_key=display_name&sort_dir=asc";

/// Seven servers, spread over three pods whose pages hold two.
async fn populated() -> (Federation, Nova) {
    let top = Federation::start(3).await;
    let nova = top.demo().nova();
    for (name, zone) in [("d", 1), ("a", 2), ("G", 1), ("c", 3), ("b", 1), ("f", 2), ("e", 1)] {
        nova.boot(json!({"name": name, "availability_zone": format!("az{zone}")})).await;
        top.sim.pod(&format!("Pod{zone}")).set_page_size(2);
    }
    (top, nova)
}

/// Follows the links from page to page.
async fn walk(top: &Federation, nova: &Nova, query: &str) -> Vec<Value> {
    let (mut path, mut all) = (format!("servers?{query}"), Vec::new());
    loop {
        let page = nova.get(&path).await.expect(200);
        all.extend(page["servers"].as_array().unwrap().clone());
        let Some(next) = page["servers_links"][0]["href"].as_str() else { return all };
        path = next.strip_prefix(&format!("{}/compute/v2.1/", top.url())).unwrap().into();
    }
}

#[tokio::test]
async fn pages_of_any_size_add_up_to_the_sorted_list() {
    let (top, nova) = populated().await;
    assert_eq!(texts(&nova.servers(&format!("?{BY_NAME}")).await, "name").concat(), "abcdefG");
    assert_eq!(texts(&nova.servers("?sort_key=display_name").await, "name").concat(), "Gfedcba");

    // The other two orders are full of ties.
    for order in [BY_NAME, "sort_dir=desc", "sort_key=vm_state"] {
        let whole = nova.servers(&format!("?{order}")).await;
        assert_eq!(whole.len(), 7);
        for limit in [1, 3, 7] {
            assert_eq!(walk(&top, &nova, &format!("{order}&limit={limit}")).await, whole);
        }
    }
    assert!(nova.servers("?limit=0").await.is_empty());
}

#[tokio::test]
async fn a_marker_works_outside_the_filter_but_not_outside_the_project() {
    let (top, nova) = populated().await;
    let c = nova.servers("?name=c").await.remove(0);

    let query = format!("?{BY_NAME}&availability_zone=az1&marker={}", id(&c));
    assert_eq!(texts(&nova.servers(&query).await, "name").concat(), "deG");
    top.alt().nova().get(&format!("servers{query}")).await.refused(400, "badRequest");
    for query in ["marker=none", "limit=-1", "limit=x", "sort_key=nothing"] {
        nova.get(&format!("servers?{query}")).await.refused(400, "badRequest");
    }
}

#[tokio::test]
async fn only_an_admin_sees_other_projects_servers() {
    let top = Federation::start(2).await;
    let (admin, alt) = (top.admin().nova(), top.alt().nova());
    let server = top.demo().nova().boot(inside("az1")).await;
    alt.boot(inside("az2")).await;

    assert_eq!(admin.servers("").await.len(), 0);
    assert_eq!(admin.servers("/detail?all_tenants=1").await.len(), 2);
    assert_eq!(alt.servers("").await.len(), 1);
    alt.get("servers?all_tenants=1").await.refused(403, "forbidden");
    alt.delete(&format!("servers/{server}")).await.refused(404, "itemNotFound");
    admin.destroy(&server).await;
}

#[tokio::test]
async fn zones_and_usage_cover_all_pods() {
    let top = Federation::start(2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    nova.boot(inside("az1")).await;
    nova.boot(inside("az2")).await;

    let zones = nova.get("os-availability-zone").await.expect(200);
    assert_eq!(
        texts(zones["availabilityZoneInfo"].as_array().unwrap(), "zoneName"),
        ["az1", "az2"]
    );
    let path = format!("os-simple-tenant-usage/{}", demo.project_id);
    let usage = nova.get(&path).await.expect(200);
    assert_eq!(usage["tenant_usage"]["server_usages"].as_array().unwrap().len(), 2);
    top.sim.pod("Pod2").stop().await;
    nova.get(&path).await.refused(503, "serviceUnavailable");
}

#[tokio::test]
async fn a_page_goes_on_where_the_last_has_ended_in_each_pod() {
    let (top, nova) = populated().await;
    let first = nova.servers(&format!("?{BY_NAME}&limit=4")).await;
    top.sim.pods().iter().for_each(|pod| pod.nova().forget_calls());

    let rest = nova.servers(&format!("?{BY_NAME}&limit=4&marker={}", id(&first[3]))).await;

    assert_eq!(texts(&rest, "name").concat(), "efG");
    let calls = top.sim.pods().iter().flat_map(|pod| pod.nova().calls("GET /servers/detail"));
    let calls = Vec::from_iter(calls.filter(|call| call.user == "demo"));
    assert!(calls.len() >= 3);
    assert!(calls.iter().all(|call| call.query.iter().any(|(key, _)| key == "marker")));
}

#[tokio::test]
async fn a_change_between_two_pages_neither_loses_nor_repeats_a_server() {
    // `a` is its pod's place in the list. The new `aa` would come right after it there.
    for (change, expected) in [("rename", "efGz"), ("delete", "efG"), ("boot", "efG")] {
        let (_top, nova) = populated().await;
        let first = nova.servers(&format!("?{BY_NAME}&limit=4")).await;
        let renamed = json!({"server": {"name": "z"}});
        match change {
            "rename" => {
                _ = nova.put(&format!("servers/{}", id(&first[0])), renamed).await.expect(200)
            }
            "delete" => nova.destroy(id(&first[0])).await,
            _ => _ = nova.boot(json!({"name": "aa", "availability_zone": "az2"})).await,
        }

        let rest = nova.servers(&format!("?{BY_NAME}&limit=4&marker={}", id(&first[3]))).await;

        assert_eq!(texts(&rest, "name").concat(), expected, "{change}");
    }
}

#[tokio::test]
async fn a_projects_list_asks_only_the_pods_that_it_uses() {
    let top = Federation::start(3).await;
    let nova = top.demo().nova();
    nova.boot(inside("az1")).await;
    top.settle().await;
    top.sim.pods().iter().for_each(|pod| pod.nova().forget_calls());

    assert_eq!(nova.servers("").await.len(), 1);

    let asked = top.sim.pods().iter().map(|pod| pod.nova().count("GET /servers/detail"));
    assert_eq!(Vec::from_iter(asked), [1, 0, 0]);
}
