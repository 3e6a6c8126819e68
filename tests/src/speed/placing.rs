//! What it costs to put a port into a pod, on a network that three pods have.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_store::value::QuotaResource;

use crate::harness::{Federation, eventually, id};

/// A port that should be up is watched until it is, which would be counted too.
fn down() -> Value {
    json!({"admin_state_up": false})
}

/// The second pod is Zed's, which is given rules in place of address groups.
async fn stretched(idle_members: usize) -> (Federation, String) {
    let top =
        Federation::start_with(3, |it| _ = it.network.quotas.insert(QuotaResource::Port, -1)).await;
    let network = top.demo().network("10.0.0.0/16").await;
    let ports = json!({"ports": vec![json!({"network_id": network}); idle_members]});
    top.demo().post(&top.demo().neutron("ports"), ports).await.expect(201);
    for pod in [1, 2, 3] {
        top.port_in(pod, &network, down()).await;
    }
    (top, network)
}

/// The least of several, since routine jobs run meanwhile.
async fn statements(top: &Federation, network: &str) -> u64 {
    let mut fewest = u64::MAX;
    for _ in 0..8 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let before = top.app().store.statements();
        top.start_port_in(1, network, down()).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        fewest = fewest.min(top.app().store.statements() - before);
    }
    fewest
}

#[tokio::test]
async fn a_placed_port_takes_a_bounded_number_of_statements() {
    let (top, network) = stretched(1).await;
    let top = top.restart(async |config| config.jobs.tick = Duration::from_secs(3600)).await;
    let count = statements(&top, &network).await;
    println!("{count} statements");
    assert!((1..=150).contains(&count), "{count}");
}

#[tokio::test]
async fn a_new_member_is_one_call_to_a_pod_that_honours_address_groups() {
    let (top, network) = stretched(300).await;
    let neutron = top.sim.pod("Pod3").neutron();
    neutron.forget_calls();

    let port = top.port_in(1, &network, json!({})).await;

    assert_eq!(neutron.count("PUT /address-groups/*/add_addresses"), 1);
    assert_eq!(neutron.count("GET /address-groups/*") + neutron.count("GET /security-groups/*"), 0);
    let list = top.sim.pod("Pod3").list("address-groups").remove(0);
    let address = format!("{}/32", port["fixed_ips"][0]["ip_address"].as_str().unwrap());
    assert!(list["addresses"].as_array().unwrap().contains(&Value::from(address)));
    assert_eq!(list["addresses"].as_array().unwrap().len(), 304);
}

#[tokio::test]
async fn a_large_group_is_not_read_again_for_each_member_and_a_resync_repairs_it() {
    let (top, network) = stretched(1).await;
    let at = |host: u8| json!({"fixed_ips": [{"ip_address": format!("10.0.1.{host}")}], "network_id": network});
    let apart = json!({"ports": Vec::from_iter((0..110).map(|half| at(half * 2)))});
    top.demo().post(&top.demo().neutron("ports"), apart).await.expect(201);
    top.settle().await;
    let pod = top.sim.pod("Pod2");
    let rule_for = |prefix| pod.find("security-group-rules", "remote_ip_prefix", prefix).pop();
    pod.neutron().forget_calls();

    let neighbour = top.port_in(1, &network, at(1)).await;
    assert!(rule_for("10.0.1.0/31").is_some() && rule_for("10.0.1.0/32").is_none());
    top.demo().remove("ports", id(&neighbour)).await;
    top.settle().await;
    assert!(rule_for("10.0.1.0/31").is_none() && rule_for("10.0.1.0/32").is_some());
    assert_eq!(pod.neutron().count("GET /security-groups/*"), 0);

    let lost = rule_for("10.0.1.8/32").unwrap();
    top.pod_neutron("Pod2").remove("security-group-rules", id(&lost)).await;
    top.resync_and_settle("Pod2").await;
    assert!(rule_for("10.0.1.8/32").is_some());
}

#[tokio::test]
async fn ports_that_come_together_share_calls_and_all_reach_the_gateways() {
    let (top, network) = stretched(1).await;
    let (neutron, adding) = (top.sim.pod("Pod3").neutron(), "PUT /address-groups/*/add_addresses");
    neutron.forget_calls();
    let first_call = neutron.hold_next(adding);
    let all_made = async {
        let bound = "ports?binding:host_id=pod1-host2";
        eventually(async || top.admin().list(bound).await.len() == 1 + 40).await;
        first_call.release().await;
    };
    let ports = join_all((0..40).map(|_| top.start_port_in(1, &network, down())));
    let (ports, ()) = tokio::join!(ports, all_made);
    top.settle().await;
    assert!((1..=2).contains(&neutron.count(adding)), "{}", neutron.count(adding));

    let changed = json!({"binding:host_id": "pod3-host2"});
    top.admin().update("ports", id(&ports[0]), changed).await;
    top.demo().remove("ports", id(&ports[1])).await;
    top.settle().await;

    let seen = top.agent("Pod2").driver().observe(network.parse().unwrap()).await.unwrap().unwrap();
    assert_eq!(seen.remote_macs.len(), 2 + 39);
    assert_eq!(top.app().jobs.audit().await.unwrap(), []);
}
