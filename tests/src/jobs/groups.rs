//! Security groups across pods.

use std::collections::BTreeSet;
use std::time::Duration;

use ipnet::IpNet;
use serde_json::{Value, json};
use trefoil_podsim::{Backend, Mishap};
use trefoil_store::job::Job;
use trefoil_store::value::{GroupId, JobKind};
use trefoil_xjob::JobError;

use crate::harness::{Federation, eventually, id};

/// Whom a group's copy lets in over IPv4: prefixes, and `itself` for its members in that pod. An
/// address group counts as the fewest prefixes for those that the pod does not admit as `itself`.
fn admitted(top: &Federation, region: &str, group: &Value) -> Vec<String> {
    let (pod, copy) = (top.sim.pod(region), top.copy(region, "security-groups", id(group)));
    let rules = pod.find("security-group-rules", "security_group_id", id(&copy));
    let (mut admitted, mut listed) = (BTreeSet::new(), Vec::<IpNet>::new());
    for rule in rules.iter().filter(|r| r["direction"] == "ingress" && r["ethertype"] == "IPv4") {
        if let Some(list) = rule["remote_address_group_id"].as_str() {
            let addresses = pod.find("address-groups", "id", list).remove(0)["addresses"].take();
            listed.extend(serde_json::from_value::<Vec<IpNet>>(addresses).unwrap());
            continue;
        }
        admitted.insert(match rule["remote_ip_prefix"].as_str() {
            Some(prefix) => prefix.to_owned(),
            None if rule["remote_group_id"] == copy["id"] => "itself".into(),
            None => "anybody".into(),
        });
    }
    if admitted.contains("itself") {
        let is_own = |ip: String| {
            let ports = pod.find("ports", "project_id", copy["project_id"].as_str().unwrap());
            let mut members = ports
                .iter()
                .filter(|it| it["security_groups"].as_array().unwrap().contains(&copy["id"]));
            members.any(|it| it["fixed_ips"][0]["ip_address"] == ip)
        };
        listed.retain(|it| !is_own(it.addr().to_string()));
    }
    admitted.extend(IpNet::aggregate(&listed).iter().map(IpNet::to_string));
    admitted.into_iter().collect()
}

fn member(group: &Value, host: u8) -> Value {
    json!({"security_groups": [id(group)], "fixed_ips": [{"ip_address": format!("10.0.0.{host}")}]})
}

#[tokio::test]
async fn the_default_group_admits_its_members_in_every_pod() {
    let top = Federation::start(2).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let default = top.demo().list("security-groups").await.remove(0);
    for (pod, host) in [(1, 10), (2, 20), (2, 21), (2, 22)] {
        top.port_in(pod, &network, member(&default, host)).await;
    }

    assert_eq!(admitted(&top, "Pod1", &default), ["10.0.0.20/31", "10.0.0.22/32", "itself"]);
    assert_eq!(admitted(&top, "Pod2", &default), ["10.0.0.10/32", "itself"]);
    assert_eq!(top.demo().list("security-groups").await, [default], "tenants see none of this");
}

#[tokio::test]
async fn a_member_that_is_in_no_pod_is_admitted_too() {
    let top = Federation::start(1).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let default = top.demo().list("security-groups").await.remove(0);
    top.port_in(1, &network, member(&default, 10)).await;

    let mut virtual_address = member(&default, 30);
    virtual_address["network_id"] = json!(network);
    top.demo().create("ports", virtual_address).await;
    top.settle().await;

    assert_eq!(admitted(&top, "Pod1", &default), ["10.0.0.30/32", "itself"]);
}

#[tokio::test]
async fn a_rule_follows_the_members_of_another_group() {
    let top = Federation::start(2).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let web = demo.create("security-groups", json!({"name": "web"})).await;
    let db = demo.create("security-groups", json!({"name": "db"})).await;
    let rule =
        json!({"security_group_id": id(&db), "direction": "ingress", "remote_group_id": id(&web)});
    demo.create("security-group-rules", rule).await;
    top.port_in(1, &network, member(&db, 10)).await;
    assert_eq!(admitted(&top, "Pod1", &db), [""; 0], "an empty group admits nobody");

    let leaving = top.port_in(2, &network, member(&web, 20)).await;
    let moving = top.port_in(1, &network, member(&web, 21)).await;
    assert_eq!(admitted(&top, "Pod1", &db), ["10.0.0.20/31"]);

    demo.update("ports", id(&leaving), json!({"security_groups": []})).await;
    demo.update("ports", id(&moving), member(&web, 30)).await;
    top.settle().await;
    assert_eq!(admitted(&top, "Pod1", &db), ["10.0.0.30/32"]);
    assert_eq!(top.copies("Pod2", "security-groups", id(&web)), [Value::Null; 0]);

    demo.remove("ports", id(&moving)).await;
    demo.remove("security-groups", id(&web)).await;
    top.settle().await;
    assert_eq!(admitted(&top, "Pod1", &db), [""; 0]);
}

#[tokio::test]
async fn a_port_is_not_made_while_its_group_allows_more_than_it_should() {
    let top = Federation::start(1).await;
    let (demo, pod) = (top.demo(), top.sim.pod("Pod1"));
    let network = demo.network("10.0.0.0/24").await;
    let closed = demo.create("security-groups", json!({})).await;
    for rule in closed["security_group_rules"].as_array().unwrap() {
        demo.remove("security-group-rules", id(rule)).await;
    }
    pod.neutron().refuse_all("DELETE /security-group-rules/*", 409, "Conflict");

    let port = top.start_port_in(1, &network, member(&closed, 10)).await;
    eventually(async || pod.neutron().count("DELETE /security-group-rules/*") >= 3).await;
    assert_eq!(top.copies("Pod1", "ports", id(&port)), [Value::Null; 0]);

    pod.neutron().heal();
    top.settle().await;
    let copy = top.copy("Pod1", "security-groups", id(&closed));
    assert_eq!(pod.find("security-group-rules", "security_group_id", id(&copy)).len(), 0);
    assert_eq!(top.copy("Pod1", "ports", id(&port))["security_groups"], json!([id(&copy)]));
}

#[tokio::test]
async fn a_copy_outlasts_the_update_that_takes_its_last_port_out_but_not_later_work() {
    let top = Federation::start(1).await;
    let (demo, neutron) = (top.demo(), top.sim.pod("Pod1").neutron());
    let network = demo.network("10.0.0.0/24").await;
    let group = demo.create("security-groups", json!({})).await;
    let port = top.port_in(1, &network, member(&group, 10)).await;
    let (group_id, pod) = (id(&group).parse::<GroupId>().unwrap(), top.pod_id("Pod1"));
    let job = Job::new(JobKind::SecurityGroup, group_id, pod.parse().unwrap());
    let (update, creation) =
        (neutron.hold_next_reply("PUT /ports/*"), neutron.hold_next("POST /ports"));

    let meanwhile = async {
        update.reached().await;
        assert!(matches!(top.app().jobs.finish(job).await, Err(JobError::Waiting)));
        assert_eq!(neutron.count("DELETE /security-groups/*"), 0);

        let emptying = async {
            creation.reached().await;
            update.release().await;
            eventually(async || top.copies("Pod1", "security-groups", id(&group)).is_empty()).await;
            creation.release().await;
        };
        tokio::join!(top.start_port_in(1, &network, json!({})), emptying);
    };
    tokio::join!(demo.update("ports", id(&port), json!({"security_groups": []})), meanwhile);
}

#[tokio::test]
async fn a_copy_outlasts_an_update_that_has_failed_or_is_unanswered() {
    let top = Federation::start_with(1, |it| it.jobs.lease = Duration::from_secs(3600)).await;
    let (demo, neutron) = (top.demo(), top.sim.pod("Pod1").neutron());
    let network = demo.network("10.0.0.0/24").await;
    let group = demo.create("security-groups", json!({})).await;
    let port = top.port_in(1, &network, member(&group, 10)).await;
    let (group_id, pod) = (id(&group).parse::<GroupId>().unwrap(), top.pod_id("Pod1"));
    let job = Job::new(JobKind::SecurityGroup, group_id, pod.parse().unwrap());

    neutron.set_fate(|call| call.matches("PUT /ports/*").then_some(Mishap::Refuse(409)));
    demo.update("ports", id(&port), json!({"security_groups": []})).await;
    // The port's job could start again, and meet a deletion in the pod.
    top.await_complaint("is in use by port").await;
    assert_eq!(neutron.count("DELETE /security-groups/*"), 0);

    neutron.set_fate(|call| call.matches("PUT /ports/*").then_some(Mishap::LoseReply));
    eventually(async || top.copy("Pod1", "ports", id(&port))["security_groups"] == json!([])).await;
    assert!(top.app().jobs.finish(job).await.is_err());
    assert_eq!(neutron.count("DELETE /security-groups/*"), 0);
}

#[tokio::test]
async fn stock_quotas_in_a_pod_are_raised_for_what_the_top_allows() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    top.sim.pod("Pod1").use_stock_quotas();
    let network = demo.network("10.0.0.0/24").await;
    let mut groups = demo.list("security-groups").await;
    for _ in 1..10 {
        groups.push(demo.create("security-groups", json!({})).await);
    }
    // No two of these addresses merge.
    let ports: Vec<_> = (5..125)
        .map(|half| {
            let mut port = member(&groups[0], half * 2);
            port["network_id"] = json!(network);
            port
        })
        .collect();
    demo.post(&demo.neutron("ports"), json!({"ports": ports})).await.expect(201);

    let ids: Vec<_> = groups.iter().map(id).collect();
    let port = top.port_in(1, &network, json!({"security_groups": ids})).await;

    let copy = top.copy("Pod1", "ports", id(&port));
    assert_eq!(copy["security_groups"].as_array().unwrap().len(), 10);
    assert_eq!(admitted(&top, "Pod1", &groups[0]).len(), 121);
}

#[tokio::test]
async fn rules_give_way_to_an_address_group_without_shutting_anybody_out() {
    let top = Federation::start(2).await;
    let (demo, pod) = (top.demo(), top.sim.pod("Pod2"));
    let network = demo.network("10.0.0.0/24").await;
    let default = demo.list("security-groups").await.remove(0);
    top.port_in(2, &network, member(&default, 10)).await;
    let leaving = top.port_in(1, &network, member(&default, 20)).await;
    top.port_in(1, &network, member(&default, 30)).await;
    assert_eq!(pod.list("address-groups"), [Value::Null; 0], "Zed's OVN would admit everybody");

    pod.set_backend(Backend::Ovn);
    pod.neutron().refuse_all("POST /address-groups", 409, "Conflict");
    top.resync("Pod2").await;
    top.await_complaint("Conflict").await;
    demo.update("ports", id(&leaving), json!({"security_groups": []})).await;
    eventually(async || admitted(&top, "Pod2", &default) == ["10.0.0.30/32", "itself"]).await;

    pod.neutron().heal();
    top.settle().await;
    assert_eq!(admitted(&top, "Pod2", &default), ["10.0.0.30/32", "itself"]);
    assert_eq!(pod.list("address-groups")[0]["addresses"], json!(["10.0.0.10/32", "10.0.0.30/32"]));
    assert!(pod.list("security-group-rules").iter().all(|it| it["remote_ip_prefix"].is_null()));
}

#[tokio::test]
async fn the_list_of_members_goes_with_the_last_rule_that_names_it() {
    let top = Federation::start(1).await;
    let (demo, pod) = (top.demo(), top.sim.pod("Pod1"));
    let network = demo.network("10.0.0.0/24").await;
    let web = demo.create("security-groups", json!({})).await;
    let db = demo.create("security-groups", json!({})).await;
    top.port_in(1, &network, member(&web, 20)).await;
    top.port_in(1, &network, member(&db, 10)).await;
    let rule =
        json!({"security_group_id": id(&db), "direction": "ingress", "remote_group_id": id(&web)});
    let rule = demo.create("security-group-rules", rule).await;
    top.settle().await;
    assert_eq!(pod.list("address-groups")[0]["addresses"], json!(["10.0.0.20/32"]));

    demo.remove("security-group-rules", id(&rule)).await;
    top.settle().await;
    assert_eq!(pod.list("address-groups"), [Value::Null; 0]);
}

#[tokio::test]
async fn members_that_change_while_no_copy_names_their_group_are_not_missed() {
    let top = Federation::start(2).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let web = demo.create("security-groups", json!({})).await;
    let db = demo.create("security-groups", json!({})).await;
    let rule =
        json!({"security_group_id": id(&db), "direction": "ingress", "remote_group_id": id(&web)});
    let first_rule = demo.create("security-group-rules", rule.clone()).await;
    let roaming = top.port_in(1, &network, member(&web, 20)).await;
    let guarded = top.port_in(2, &network, member(&db, 10)).await;
    let change = async |collection, gone: &Value, host| {
        demo.remove(collection, id(gone)).await;
        top.settle().await;
        demo.update("ports", id(&roaming), member(&web, host)).await;
    };

    change("ports", &guarded, 30).await;
    top.port_in(2, &network, member(&db, 11)).await;
    assert_eq!(admitted(&top, "Pod2", &db), ["10.0.0.30/32"]);

    change("security-group-rules", &first_rule, 40).await;
    demo.create("security-group-rules", rule).await;
    top.settle().await;
    assert_eq!(admitted(&top, "Pod2", &db), ["10.0.0.40/32"]);
}
