use serde_json::{Value, json};

use super::{Operator, at, refused, stretched};
use crate::harness::{Federation, NOBODY, eventually, id, merged};

fn order(top: &Federation, job_type: &str, resource: Value) -> Value {
    json!({"type": job_type, "project_id": top.demo().project_id, "resource": resource})
}

#[tokio::test]
async fn an_ordered_job_repairs_its_copies() {
    let top = Federation::start(2).await;
    let (operator, network) = (Operator::of(&top), stretched(&top, &["az1", "az2"]).await);
    let subnet = &top.demo().list("subnets").await[0];
    let port = &top.demo().list("ports?device_owner=compute:az1").await[0];
    let project = json!({"project_id": top.demo().project_id});
    let everywhere = |key: &str, id: &str| json!({"pod_id": "not_specified_pod", key: id});

    for (job_type, resource, collection) in [
        ("update_network", everywhere("network_id", &network), "networks"),
        ("subnet_update", everywhere("subnet_id", id(subnet)), "subnets"),
        ("port_delete", everywhere("port_id", id(port)), "ports"),
        ("resource_recycle", project, "networks"),
    ] {
        let pod = top.sim.pod("Pod1");
        let is_ours =
            |copy: &Value| collection != "ports" || copy["mac_address"] == port["mac_address"];
        let copy = pod.list(collection).into_iter().find(is_ours).unwrap();
        pod.tamper(collection, id(&copy), &json!({"name": "drifted"}));

        let job = operator.create("jobs", order(&top, job_type, resource)).await;
        top.settle().await;

        assert_eq!(operator.show(&at("jobs", &job)).await["status"], "SUCCESS");
        assert_eq!(pod.get(collection, id(&copy)).unwrap()["name"], copy["name"], "{job_type}");
    }
}

#[tokio::test]
async fn every_job_has_the_resource_keys_of_its_type_and_can_be_ordered_again() {
    let top = Federation::start(2).await;
    let operator = Operator::of(&top);
    stretched(&top, &["az1", "az2"]).await;
    let schemas = operator.get("jobs/schemas").await.expect(200)["schemas"].take();

    let jobs = operator.list(&format!("jobs?project_id={}", top.demo().project_id)).await;
    for job in &jobs {
        let schema =
            schemas.as_array().unwrap().iter().find(|schema| schema["type"] == job["type"]);
        let keys = schema.unwrap()["resource"].as_array().unwrap();
        assert!(keys.iter().all(|key| job["resource"][key.as_str().unwrap()].is_string()), "{job}");
        let again = order(&top, job["type"].as_str().unwrap(), job["resource"].clone());
        assert_eq!(operator.create("jobs", again).await["type"], job["type"]);
    }
    for kind in ["network", "port", "security_group", "l2_gateway", "server"] {
        assert!(jobs.iter().any(|job| job["kind"] == kind), "{kind}");
    }
}

#[tokio::test]
async fn a_bad_order_says_what_is_wrong() {
    let top = Federation::start(3).await;
    let (operator, network) = (Operator::of(&top), stretched(&top, &["az1", "az2"]).await);
    let resource = json!({"pod_id": top.pod_id("Pod1"), "network_id": network});
    let good = order(&top, "update_network", resource.clone());
    let but = |changes| json!({"resource": merged(&resource, &changes)});

    for (bad, cause) in [
        (json!({"type": "trunk_sync"}), "no job type"),
        (json!({"project_id": " "}), "blank"),
        (json!({"project_id": top.alt().project_id}), "no routing"),
        (json!({"resource": {}}), "exactly pod_id and network_id"),
        (but(json!({"network_id": null})), "exactly"),
        (but(json!({"port_id": NOBODY})), "exactly"),
        (but(json!({"network_id": NOBODY})), "no routing"),
        (but(json!({"pod_id": top.pod_id("Pod3")})), "no routing"),
        (but(json!({"pod_id": "x"})), "no pod"),
        (json!({"type": "seg_rule_setup", "resource": {"project_id": "other"}}), "differs"),
    ] {
        refused(operator.post("jobs", merged(&good, &bad)).await, 400, cause);
    }
    for query in ["type=x", "status=x", "kind=x", "marker=x", &format!("marker={NOBODY}")] {
        operator.get(&format!("jobs?{query}")).await.refused(400, "badRequest");
    }
}

#[tokio::test]
async fn a_failed_job_shows_its_error_and_can_be_redone_or_deleted() {
    let top = Federation::start(2).await;
    let (operator, network) = (Operator::of(&top), stretched(&top, &["az1", "az2"]).await);
    let neutron = top.sim.pod("Pod2").neutron();
    neutron.refuse_all("PUT /networks/*", 409, "NotToday");
    top.demo().update("networks", &network, json!({"name": "renamed"})).await;

    let failed = "jobs?all_projects=true&status=fail&type=update_network";
    let mut job = Value::Null;
    eventually(async || operator.list(failed).await.pop().map(|found| job = found).is_some()).await;
    assert_eq!(job["resource"], json!({"pod_id": top.pod_id("Pod2"), "network_id": network}));
    assert!(job["attempts"].as_i64() > Some(0));
    assert!(job["error"].as_str().unwrap().contains("NotToday"), "{job}");

    // It is refused whenever a retry happens to be running.
    let path = at("jobs", &job);
    eventually(async || operator.put(&path, json!({})).await.status == 200).await;
    eventually(async || operator.delete(&path).await.status == 200).await;
    operator.get(&path).await.refused(404, "itemNotFound");

    neutron.heal();
    operator.resync().await;
    top.settle().await;
    assert_eq!(top.sim.pod("Pod2").list("networks")[0]["name"], "renamed");
    let done = at("jobs", &operator.list("jobs?all_projects=true&status=SUCCESS").await[0]);
    refused(operator.put(&done, json!({})).await, 400, "cannot be redone");
    refused(operator.delete(&done).await, 400, "cannot be deleted");
}

#[tokio::test]
async fn lists_give_unfinished_jobs_first_on_every_page_size() {
    let top = Federation::start(2).await;
    let (operator, network) = (Operator::of(&top), stretched(&top, &["az1", "az2"]).await);
    let hold = top.sim.pod("Pod2").neutron().hold_all("*");
    let resource = json!({"pod_id": top.pod_id("Pod2"), "network_id": network});
    let running = operator.create("jobs", order(&top, "update_network", resource)).await;
    hold.reached().await;
    refused(operator.delete(&at("jobs", &running)).await, 400, "RUNNING");
    // Server jobs are left out: they run by the clock, and would move between two pages.
    let networks = format!("jobs/detail?project_id={}&type=update_network", top.demo().project_id);
    let resource = json!({"pod_id": top.pod_id("Pod1"), "network_id": network});
    let newer = at("jobs", &operator.create("jobs", order(&top, "update_network", resource)).await);
    eventually(async || operator.show(&newer).await["status"] == "SUCCESS").await;

    let all = operator.list(&networks).await;
    assert_eq!(Vec::from_iter(all.iter().map(|job| &job["status"])), ["RUNNING", "SUCCESS"]);
    assert_eq!(operator.walk(&format!("{networks}&limit=1")).await, all);
    assert!(operator.list("jobs").await.iter().all(|job| job["project_id"] == ""));
    assert!(operator.list("jobs?all_projects=true&type=trunk_sync").await.is_empty());
}
