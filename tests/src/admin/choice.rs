//! `Pod1` and `Pod2` share zone `az1`.

use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_store::value::JobKind;

use super::{Operator, pod_path, refused};
use crate::harness::{Federation, NOBODY, Reply, User, id, merged, on};

struct Zone {
    top: Federation,
    operator: Operator,
    demo: User,
    network: String,
}

impl Zone {
    async fn start() -> Self {
        Self::in_federation(Federation::start(2).await).await
    }

    async fn in_federation(top: Federation) -> Self {
        let (operator, demo) = (Operator::of(&top), top.demo());
        let network = demo.network("10.0.0.0/24").await;
        let zone = Self { top, operator, demo, network };
        zone.change("Pod2", json!({"az_name": "az1"})).await;
        zone
    }

    async fn change(&self, region: &str, attributes: Value) {
        self.operator.update(&pod_path(&self.top, region), attributes).await;
        self.top.settle().await;
    }

    /// Returns the region that the server has landed in.
    async fn boot(&self) -> &str {
        self.boot_with(json!({})).await
    }

    async fn boot_with(&self, fields: Value) -> &str {
        self.region_of("servers", id(&self.try_boot(fields).await.expect(202)["server"]))
    }

    async fn try_boot(&self, fields: Value) -> Reply {
        self.demo.nova().try_boot(merged(&on(&self.network, "az1"), &fields)).await
    }

    async fn create_volume(&self, size: u64) -> &str {
        let volume = json!({"volume": {"size": size, "availability_zone": "az1"}});
        let path = format!("/volume/v3/{}/volumes", self.demo.project_id);
        self.region_of("volumes", id(&self.demo.post(&path, volume).await.expect(202)["volume"]))
    }

    fn region_of(&self, collection: &str, id: &str) -> &str {
        self.top.sim.pods().iter().find(|pod| pod.get(collection, id).is_some()).unwrap().region()
    }

    async fn bound_to(&self) -> Vec<&str> {
        let bindings = self.operator.list("bindings").await;
        let active = Vec::from_iter(bindings.iter().filter(|found| found["is_binding"] == true));
        let is_bound =
            |region: &&str| active.iter().any(|it| it["pod_id"] == self.top.pod_id(region));
        ["Pod1", "Pod2"].into_iter().filter(is_bound).collect()
    }

    /// Instead of waiting for the job's next run.
    async fn read_capacity(&self, region: &str) -> Value {
        self.top.enqueue_pod_job(JobKind::Capacity, region).await;
        self.top.settle().await;
        self.operator.show(&pod_path(&self.top, region)).await["capacity"].take()
    }

    /// Asks where [`Self::try_boot`] would go.
    async fn try_ask(&self, fields: Value) -> Reply {
        let server =
            merged(&merged(&on(&self.network, "az1"), &json!({"flavorRef": "1"})), &fields);
        let question = json!({"project_id": self.demo.project_id, "server": server});
        self.operator.post("pod_choice", question).await
    }

    async fn ask(&self, fields: Value) -> Value {
        self.try_ask(fields).await.expect(200)["pod_choice"].take()
    }
}

#[tokio::test]
async fn when_a_pod_is_full_the_next_server_lands_in_the_other_on_the_same_network() {
    let zone = Zone::start().await;
    zone.top.sim.pod("Pod1").set_host_vcpus(2);
    for used in 1..=4 {
        assert_eq!(zone.boot().await, "Pod1");
        let capacity = zone.read_capacity("Pod1").await;
        assert_eq!(capacity["server"]["usage"]["VCPU"], json!({"used": used, "total": 4}));
    }

    let choice = zone.ask(json!({})).await;
    assert_eq!((&choice["region_name"], &choice["binds"]), (&json!("Pod2"), &json!(true)));
    let reason = "the pod has used 100% of its VCPU, and its threshold is 90%";
    assert_eq!(
        choice["pods"][0]["ruled_out_by"],
        json!([{"filter": "capacity", "reason": reason}])
    );
    assert_eq!(zone.bound_to().await, ["Pod1"], "asking changes nothing");

    assert_eq!(zone.boot().await, "Pod2");
    assert_eq!(zone.bound_to().await, ["Pod2"]);
    zone.top.settle().await;
    let gateway = zone.top.agent("Pod2").driver();
    let seen = gateway.observe(zone.network.parse().unwrap()).await.unwrap().unwrap();
    assert_eq!(seen.remote_macs.len(), 4);

    zone.top.sim.pod("Pod1").set_host_vcpus(1000);
    zone.read_capacity("Pod1").await;
    assert_eq!(zone.boot().await, "Pod2", "a binding does not move back");
}

#[tokio::test]
async fn a_failed_reading_leaves_the_last_figures() {
    let zone = Zone::start().await;
    zone.boot().await;
    let before = zone.read_capacity("Pod1").await;
    zone.top.sim.pod("Pod1").placement().refuse_all("*", 503, "");

    let after = zone.read_capacity("Pod1").await;

    assert_eq!(after["server"]["usage"], before["server"]["usage"]);
    assert!(after["server"]["error"].as_str().unwrap().contains("Placement in Pod1"));
    assert_eq!(after["volume"]["error"], Value::Null);
}

#[tokio::test]
async fn maintenance_moves_a_project_for_good() {
    let zone = Zone::start().await;
    assert_eq!(zone.boot().await, "Pod1");

    zone.change("Pod1", json!({"maintenance": true})).await;
    assert_eq!(zone.boot().await, "Pod2");

    zone.change("Pod2", json!({"maintenance": true})).await;
    refused(zone.try_boot(json!({})).await, 503, "in maintenance");

    zone.change("Pod1", json!({"maintenance": false})).await;
    zone.change("Pod2", json!({"maintenance": false})).await;
    assert_eq!(zone.boot().await, "Pod2");
}

#[tokio::test]
async fn one_boot_that_needs_the_other_pod_does_not_move_the_project() {
    let zone = Zone::start().await;
    assert_eq!(zone.boot().await, "Pod1");
    let network = zone.demo.create("networks", json!({"availability_zone_hints": ["Pod2"]})).await;
    let subnet = json!({"network_id": id(&network), "cidr": "10.0.1.0/24", "ip_version": 4});
    zone.demo.create("subnets", subnet).await;

    let choice = zone.ask(json!({"networks": [{"uuid": id(&network)}]})).await;
    assert_eq!((&choice["region_name"], &choice["binds"]), (&json!("Pod2"), &json!(false)));
    assert_eq!(choice["pods"][0]["ruled_out_by"][0]["filter"], "constraint");

    assert_eq!(zone.boot_with(json!({"networks": [{"uuid": id(&network)}]})).await, "Pod2");
    assert_eq!(zone.boot().await, "Pod1");
}

#[tokio::test]
async fn boots_go_around_a_pod_that_has_stopped_answering() {
    let cooldown = std::time::Duration::from_secs(3600);
    let top = Federation::start_with(2, |config| config.clients.breaker_cooldown = cooldown).await;
    let zone = Zone::in_federation(top).await;
    assert_eq!(zone.boot().await, "Pod1");

    zone.top.sim.pod("Pod1").nova().stop().await;
    for _ in 0..3 {
        zone.demo.get("/compute/v2.1/servers").await;
    }

    assert_eq!(zone.boot().await, "Pod2");
    assert_eq!(zone.bound_to().await, ["Pod1"]);
}

#[tokio::test]
async fn a_tagged_flavor_goes_to_the_pod_that_is_set_aside_for_it() {
    let zone = Zone::start().await;
    let specs = json!({"extra_specs": {"trefoil:resource_affinity_tag": "gpu"}});
    zone.top.admin().post("/compute/v2.1/flavors/2/os-extra_specs", specs).await.expect(200);
    let gpu = json!({"flavorRef": "2"});
    refused(zone.try_boot(gpu.clone()).await, 400, "tag 'gpu'");
    let choice = zone.ask(gpu.clone()).await;
    assert!(choice["pod_id"].is_null() && choice["refusal"].as_str().unwrap().contains("'gpu'"));

    zone.change("Pod1", json!({"resource_affinity_tag": "gpu"})).await;

    assert_eq!(zone.boot().await, "Pod2");
    assert_eq!(zone.boot_with(gpu).await, "Pod1");
    assert_eq!(zone.bound_to().await, ["Pod1", "Pod2"]);
}

#[tokio::test]
async fn servers_and_volumes_share_a_binding() {
    let zone = Zone::start().await;
    let binding = json!({"tenant_id": zone.demo.project_id, "pod_id": zone.top.pod_id("Pod2")});
    zone.operator.create("bindings", binding).await;
    zone.top.sim.pod("Pod2").set_pool_gigabytes(100);
    assert_eq!(zone.boot().await, "Pod2");
    assert_eq!(zone.create_volume(95).await, "Pod2");
    refused(zone.operator.delete(&pod_path(&zone.top, "Pod2")).await, 409, "1 server, 1 volume");

    let capacity = zone.read_capacity("Pod2").await;
    assert_eq!(capacity["volume"]["usage"]["VOLUME_GB"], json!({"used": 95, "total": 100}));
    assert_eq!(zone.boot().await, "Pod1");
    assert_eq!(zone.create_volume(1).await, "Pod1");
}

#[tokio::test]
async fn parallel_first_boots_make_one_binding() {
    let zone = Zone::start().await;
    join_all((0..8).map(|_| zone.boot())).await;
    assert_eq!(zone.operator.list("bindings").await.len(), 1);
}

#[tokio::test]
async fn a_question_about_things_that_do_not_exist_is_refused() {
    let zone = Zone::start().await;
    let not_demos = zone.top.alt().network("10.0.0.0/24").await;
    let volume = json!({"source_type": "volume", "destination_type": "volume", "uuid": NOBODY});
    for (fields, cause) in [
        (json!({"networks": [{"uuid": not_demos}]}), &*not_demos),
        (json!({"networks": [{"port": NOBODY}]}), NOBODY),
        (json!({"block_device_mapping_v2": [volume]}), NOBODY),
        (json!({"flavorRef": "huge"}), "huge"),
    ] {
        refused(zone.try_ask(fields).await, 400, cause);
    }
    zone.demo.post("/admin/v1.0/pod_choice", json!({"pod_choice": {}})).await.expect(403);
}
