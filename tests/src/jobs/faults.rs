//! Pods that fail, lose replies or are down.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter};
use serde_json::{Value, json};
use trefoil_store::job::{Job, Lease};
use trefoil_store::table::{copy, orphan};
use trefoil_store::value::JobKind;

use super::address;
use crate::harness::{Federation, eventually, id};

/// A deadline for tests that wait for one.
const SHORT: Duration = Duration::from_secs(2);

const CREATIONS: [&str; 5] = [
    "POST /networks",
    "POST /subnets",
    "POST /security-groups",
    "POST /security-group-rules",
    "POST /ports",
];

#[tokio::test]
async fn a_lost_reply_creates_nothing_twice() {
    let top = Federation::start(2).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let first = top.port_in(1, &network, json!({})).await;
    top.sim.pod("Pod1").neutron().lose_next_reply("POST /ports");
    let neutron = top.sim.pod("Pod2").neutron();
    CREATIONS.iter().for_each(|call| neutron.lose_next_reply(call));

    let second = top.port_in(2, &network, json!({})).await;

    assert_eq!(CREATIONS.map(|call| neutron.count(call)), [1, 1, 1, 1, 2]);
    assert_eq!(top.sim.pod("Pod1").find("ports", "device_owner", "trefoil:l2gw").len(), 1);
    top.remove_all(&[&first, &second], &network).await;
    top.assert_clean().await;
}

#[tokio::test]
async fn a_copy_whose_reply_was_lost_is_deleted_even_if_nobody_wants_it_any_more() {
    let top = Federation::start(1).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let neutron = top.sim.pod("Pod1").neutron();
    neutron.lose_next_reply("POST /networks");
    neutron.refuse_all("GET /networks", 503, "Unavailable");
    let port = top.start_port_in(1, &network, json!({})).await;
    eventually(async || top.copies("Pod1", "networks", &network).len() == 1).await;

    top.remove_all(&[&port], &network).await;
    neutron.heal();

    top.assert_clean().await;
}

#[tokio::test]
async fn an_address_stays_taken_until_its_pod_has_let_go() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let port = top.port_in(1, &network, json!({})).await;
    let twin = json!({"network_id": network, "fixed_ips": [{"ip_address": address(&port)}]});

    top.sim.pod("Pod1").stop().await;
    demo.remove("ports", id(&port)).await;
    let refusal = demo.post(&demo.neutron("ports"), json!({"port": twin})).await;
    assert!(refusal.refused(409, "IpAddressAlreadyAllocated").contains("until its pod"));

    top.sim.pod("Pod1").start();
    top.settle().await;
    demo.create("ports", twin).await;
}

#[tokio::test]
async fn a_vni_stays_taken_until_every_pod_has_let_go() {
    let one_vni = |config: &mut trefoil_gateway::Config| {
        config.network.vni_ranges = vec!["100000:100000".parse().unwrap()];
    };
    let top = Federation::start_with(1, one_vni).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let port = top.port_in(1, &network, json!({})).await;

    top.sim.pod("Pod1").stop().await;
    top.remove_all(&[&port], &network).await;
    let refusal = demo.post(&demo.neutron("networks"), json!({"network": {}})).await;
    refusal.refused(503, "NoNetworkAvailable");

    top.sim.pod("Pod1").start();
    top.assert_clean().await;
    demo.create("networks", json!({})).await;
}

#[tokio::test]
async fn a_pod_catches_up_on_a_subnet_that_was_replaced_under_a_port() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let old = demo.list("subnets").await.remove(0);
    let port = top.port_in(1, &network, json!({})).await;

    top.sim.pod("Pod1").stop().await;
    demo.update("ports", id(&port), json!({"fixed_ips": []})).await;
    demo.remove("subnets", id(&old)).await;
    let new = json!({"network_id": network, "cidr": "10.0.0.0/25", "ip_version": 4});
    let new = demo.create("subnets", new).await;
    demo.update("ports", id(&port), json!({"fixed_ips": [{"ip_address": "10.0.0.50"}]})).await;
    top.sim.pod("Pod1").start();
    top.settle().await;

    let subnet = top.copy("Pod1", "subnets", id(&new));
    let expected = json!([{"subnet_id": id(&subnet), "ip_address": "10.0.0.50"}]);
    assert_eq!(top.copy("Pod1", "ports", id(&port))["fixed_ips"], expected);
}

#[tokio::test]
async fn a_network_that_is_needed_again_while_it_is_being_removed_comes_back() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let old = top.port_in(1, &network, json!({})).await;
    let hold = top.sim.pod("Pod1").neutron().hold_next("DELETE /networks/*");

    let comeback = async {
        hold.reached().await;
        let release = async {
            eventually(async || demo.list("ports?name=new").await.len() == 1).await;
            hold.release().await;
        };
        tokio::join!(top.start_port_in(1, &network, json!({"name": "new"})), release).0
    };
    let ((), new): ((), Value) = tokio::join!(demo.remove("ports", id(&old)), comeback);
    top.settle().await;

    let copy = top.copy("Pod1", "networks", &network);
    assert_eq!(top.copy("Pod1", "ports", id(&new))["network_id"], copy["id"]);
    assert_eq!(top.admin().list("segments").await.len(), 1);
}

async fn await_end_of_routing(top: &Federation, port: &Value) {
    let own = copy::Entity::find().filter(copy::Column::TopId.eq(id(port)));
    eventually(async || own.clone().count(top.app().store.read()).await.unwrap() == 0).await;
}

#[tokio::test]
async fn a_servers_port_that_goes_while_it_is_being_listed_keeps_no_network() {
    let top = Federation::start(1).await;
    let (demo, pod) = (top.demo(), top.sim.pod("Pod1"));
    let network = demo.network("10.0.0.0/24").await;
    let device = json!({"device_id": "server", "device_owner": "compute:az1"});
    let port = top.port_in(1, &network, device).await;
    top.settle().await;
    let deletion = pod.neutron().hold_next("DELETE /ports/*");
    let list = pod.neutron().hold_next_reply("GET /ports");

    let overtake = async {
        list.reached().await;
        deletion.release().await;
        await_end_of_routing(&top, &port).await;
        list.release().await;
    };
    tokio::join!(demo.remove("ports", id(&port)), overtake);
    top.settle().await;

    assert_eq!(pod.list("networks"), [Value::Null; 0]);
}

#[tokio::test]
async fn a_port_that_goes_while_it_is_being_listed_is_no_orphan() {
    let top = Federation::start(1).await;
    let (demo, network) = (top.demo(), top.demo().network("10.0.0.0/24").await);
    // The first keeps the network in the pod.
    top.port_in(1, &network, json!({})).await;
    let port = top.port_in(1, &network, json!({})).await;
    top.settle().await;
    let list = top.sim.pod("Pod1").neutron().hold_next_reply("GET /ports");

    top.enqueue_pod_job(JobKind::Orphans, "Pod1").await;
    list.reached().await;
    demo.remove("ports", id(&port)).await;
    await_end_of_routing(&top, &port).await;
    list.release().await;
    top.settle().await;

    assert_eq!(orphan::Entity::find().count(top.app().store.read()).await.unwrap(), 0);
}

#[tokio::test]
async fn a_late_deletion_does_not_take_a_port_from_its_next_server() {
    let top = Federation::start_with(1, |config| config.clients.timeout = SHORT).await;
    let (demo, network) = (top.demo(), top.demo().network("10.0.0.0/24").await);
    // The first keeps the network and the group in the pod.
    top.port_in(1, &network, json!({})).await;
    let port = top.port_in(1, &network, json!({})).await;
    let neutron = top.sim.pod("Pod1").neutron();
    let late = neutron.hold_next("DELETE /ports/*");
    neutron.refuse_all("DELETE /ports/*", 503, "Unavailable");
    top.bind(&port, "").await;
    late.reached().await;

    let boot = json!({"networks": [{"port": id(&port)}], "availability_zone": "az1"});
    assert_eq!(demo.nova().try_boot(boot.clone()).await.status, 503);
    neutron.heal();
    let server = demo.nova().boot(boot).await;
    late.release().await;

    assert_eq!(top.copy("Pod1", "ports", id(&port))["device_id"], server);
}

#[tokio::test]
async fn a_request_gets_the_pods_refusal_although_another_worker_has_met_it() {
    let top = Federation::start_with(1, |config| config.jobs.workers = 0).await;
    let network = top.demo().network("10.0.0.0/24").await;
    top.sim.pod("Pod1").neutron().refuse_all("POST /networks", 409, "VlanIdInUse");
    top.start_port_in(1, &network, json!({})).await;
    let (store, pod) = (&top.app().store, top.pod_id("Pod1").parse().unwrap());
    let job = Job::new(JobKind::Network, network.parse::<uuid::Uuid>().unwrap(), pod);
    let record = job.record(store.read()).await.unwrap().unwrap();
    let (error, obstacle) = (&record.error.unwrap(), &record.obstacle.unwrap().0);

    // It fails in the same way again and again, and never lets go of the job in between.
    let term = Duration::from_secs(3600);
    let claim = |tx| async move { Lease::claim_early(&tx, job, term).await };
    let mut lease = None;
    while lease.is_none() {
        lease = store.write(claim).await.unwrap().value;
    }
    let other_worker = async {
        while let Some(held) = &lease.take() {
            let again = |tx| async move {
                held.fail(&tx, error, Some(obstacle.clone()), term).await?;
                claim(tx).await
            };
            lease = store.write(again).await.unwrap().value;
        }
    };
    let outcome = tokio::select! {
        outcome = top.app().jobs.finish(job) => outcome,
        () = other_worker => panic!("the job was lost"),
    };

    let error = outcome.unwrap_err();
    let refusal = error.refusal().expect("the status is lost");
    assert_eq!((refusal.status.as_u16(), &*refusal.kind.to_string()), (409, "VlanIdInUse"));
}
