//! The pods' hosts and back ends, as admins and exporters list them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::Federation;

fn column(list: &Value, key: &str) -> Vec<String> {
    let cell = |item: &Value| item[key].to_string().trim_matches('"').to_owned();
    list.as_array().unwrap().iter().map(cell).collect()
}

#[tokio::test]
async fn hypervisors_of_all_pods_are_one_list_with_ids_that_differ() {
    let top = Federation::start(2).await;
    for nova in [33, 87].map(|minor| top.admin().nova().at(minor)) {
        let all = nova.get("os-hypervisors/detail").await.expect(200)["hypervisors"].take();
        let ids = column(&all, "id");
        assert_eq!(BTreeSet::from_iter(&ids).len(), 4);
        assert_eq!(
            nova.get(&format!("os-hypervisors/{}", ids[2])).await.expect(200)["hypervisor"],
            all[2]
        );

        let page = nova.get(&format!("os-hypervisors?limit=2&marker={}", ids[0])).await.expect(200);
        assert_eq!(column(&page["hypervisors"], "id"), ids[1..3]);
        assert!(page["hypervisors_links"][0]["href"].as_str().unwrap().ends_with(&ids[2]));
        let sums = nova.get("os-hypervisors/statistics").await.expect(200);
        assert_eq!(sums["hypervisor_statistics"], json!({"count": 4, "vcpus": 4000}));
    }
    let nova = top.admin().nova();
    let found = nova.get("os-hypervisors?hypervisor_hostname_pattern=pod2").await.expect(200);
    assert_eq!(column(&found["hypervisors"], "hypervisor_hostname"), ["pod2-host1", "pod2-host2"]);
    nova.get("os-hypervisors?hypervisor_hostname_pattern=none").await.expect(404);
    top.demo().nova().get("os-hypervisors").await.expect(403);

    top.sim.pod("Pod2").stop().await;
    assert!(nova.get("os-hypervisors").await.refused(503, "serviceUnavailable").contains("az2"));
}

#[tokio::test]
async fn a_service_is_switched_in_its_own_pod() {
    let top = Federation::start(2).await;
    let nova = top.admin().nova();
    let services = async || nova.get("os-services").await.expect(200)["services"].take();
    let (ids, off) = (column(&services().await, "id"), json!({"status": "disabled"}));
    assert_eq!(column(&services().await, "zone"), ["az1", "az1", "az2", "az2"]);

    nova.put(&format!("os-services/{}", ids[3]), off.clone()).await.expect(200);
    let by_name = |host| json!({"host": host, "binary": "nova-compute"});
    nova.at(52).put("os-services/disable", by_name("pod1-host1")).await.expect(200);
    assert_eq!(column(&services().await, "status"), ["disabled", "enabled", "enabled", "disabled"]);
    nova.at(52).put("os-services/disable", by_name("nowhere")).await.expect(404);
    top.demo().nova().put(&format!("os-services/{}", ids[0]), off.clone()).await.expect(403);

    top.sim.pod("Pod2").stop().await;
    nova.put(&format!("os-services/{}", ids[1]), off).await.expect(200);
    nova.at(52).put("os-services/enable", by_name("pod1-host1")).await.expect(503);
    nova.at(52).put("os-services/enable", by_name("Pod1/pod1-host1")).await.expect(200);
}

#[tokio::test]
async fn back_ends_that_pods_name_alike_are_told_apart() {
    let top = Federation::start(2).await;
    let cinder = top.admin().cinder();

    let pools = cinder.get("scheduler-stats/get_pools?detail=true").await.expect(200);
    assert_eq!(
        column(&pools["pools"], "name"),
        ["Pod1/storage@nova#pool", "Pod2/storage@nova#pool"]
    );
    let services = cinder.get("os-services?binary=cinder-volume").await.expect(200);
    assert_eq!(column(&services["services"], "zone"), ["az1", "az2"]);

    let body = json!({"host": "storage@nova", "binary": "cinder-volume"});
    let refusal = cinder.send(reqwest::Method::PUT, "os-services/disable", body).await;
    assert!(refusal.refused(409, "conflictingRequest").contains("Pod2/storage@nova"));
}
