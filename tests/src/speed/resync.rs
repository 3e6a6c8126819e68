use std::time::Duration;

use sea_orm::EntityTrait;
use serde_json::json;
use trefoil_store::job::Job;
use trefoil_store::table::job;
use trefoil_store::value::{JobKind, PodId, Timestamp};

use crate::harness::{Federation, eventually, id, on};

/// Has `Pod1`'s periodic resync fall due, and waits for the jobs that it starts.
async fn periodic_resync(top: &Federation) {
    let (store, pod) = (&top.app().store, top.pod_id("Pod1").parse::<PodId>().unwrap());
    let schedule = async |tx: trefoil_store::Tx| {
        tx.schedule(Job::new(JobKind::Resync, pod, pod), "", tx.now());
        Ok::<_, trefoil_store::DbErr>(())
    };
    store.write(schedule).await.unwrap();
    eventually(async || {
        let soon = Timestamp::now() + Duration::from_secs(2);
        let jobs = job::Entity::find().all(store.read()).await.unwrap();
        jobs.iter().all(|job| job.leased_until.is_none() && job.due_at.is_none_or(|at| at > soon))
    })
    .await;
}

/// Two pods that share some networks, each with a router, after which `Pod1` has come to rest.
async fn at_rest(networks: usize) -> Federation {
    let top = Federation::start(2).await;
    let user = top.demo();
    for number in 0..networks {
        let network = user.network(&format!("10.0.{number}.0/24")).await;
        let subnet = user.show("networks", &network).await["subnets"][0].clone();
        let router = user.create("routers", json!({"availability_zone_hints": ["az1"]})).await;
        let path = user.neutron(&format!("routers/{}/add_router_interface", id(&router)));
        user.put(&path, json!({"subnet_id": subnet})).await.expect(200);
        top.admin().update("networks", &network, json!({"shared": true})).await;
        for zone in ["az1", "az2"] {
            user.nova().boot(on(&network, zone)).await;
        }
    }
    top.settle().await;
    periodic_resync(&top).await;
    periodic_resync(&top).await;
    top
}

#[tokio::test]
async fn an_idle_pod_is_asked_for_lists_and_not_for_each_resource() {
    let top = at_rest(2).await;
    let neutron = top.sim.pod("Pod1").neutron();
    neutron.forget_calls();

    periodic_resync(&top).await;

    assert!(neutron.count("GET /rbac-policies") == 1, "{:#?}", neutron.calls("*"));
    assert_eq!(
        neutron.count("* /*/*"),
        neutron.count("GET /qos/policies"),
        "{:#?}",
        neutron.calls("* /*/*")
    );
}

#[tokio::test]
async fn what_changes_in_a_pod_at_rest_is_repaired_each_time() {
    let top = at_rest(1).await;
    let pod = top.sim.pod("Pod1");
    let one = |collection, field, value| pod.find(collection, field, value).remove(0);
    let damages = [
        ("ports", one("ports", "device_owner", "trefoil:l2gw"), "admin_state_up", json!(false)),
        ("ports", one("ports", "device_owner", "compute:nova"), "name", json!("theirs")),
        ("subnets", one("subnets", "cidr", "10.0.0.0/24"), "name", json!("theirs")),
        ("routers", pod.list("routers").remove(0), "name", json!("theirs")),
    ];
    for (collection, copy, field, value) in &damages {
        pod.tamper(collection, id(copy), &json!({ *field: value }));
    }

    periodic_resync(&top).await;

    for (collection, copy, field, _) in &damages {
        assert_eq!(pod.get(collection, id(copy)).unwrap()[field], copy[field], "{collection}");
    }
    let neutron = top.app().cloud.region("Pod1").neutron();
    for _ in 0..2 {
        let policy = one("rbac-policies", "action", "access_as_shared");
        pod.tamper("rbac-policies", id(&policy), &json!({"target_tenant": "nobody"}));
        neutron.delete("rbac-policies", id(&policy)).await.unwrap();
        periodic_resync(&top).await;
        assert_eq!(pod.find("rbac-policies", "target_tenant", "*").len(), 1);
    }
}

#[tokio::test]
async fn a_pod_that_refuses_a_list_is_repaired_all_the_same() {
    let top = at_rest(1).await;
    let pod = top.sim.pod("Pod1");
    let subnet = pod.find("subnets", "cidr", "10.0.0.0/24").remove(0);
    pod.tamper("subnets", id(&subnet), &json!({"name": "theirs"}));
    pod.neutron().refuse_next("GET /rbac-policies", 403, "PolicyNotAuthorized");

    periodic_resync(&top).await;

    assert_eq!(pod.get("subnets", id(&subnet)).unwrap()["name"], subnet["name"]);
}
