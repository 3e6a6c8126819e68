//! Adopting trunks, QoS policies, port forwardings, and stateless and shared groups.

use serde_json::{Value, json};

use super::{HISTORY, Stack, answers, assert_same, obstacles};
use crate::harness::{Federation, User, id};

/// One of each, beside a stack.
struct Extras {
    policy: Value,
    trunk: Value,
    subport: Value,
    forwardings: String,
}

impl Extras {
    /// Both users are at the top, or both in the pod.
    async fn build(top: &Federation, (admin, demo): (&User, &User), stack: &Stack) -> Self {
        let policy = admin.create("qos/policies", json!({"project_id": demo.project_id})).await;
        let rules = format!("qos/policies/{}/bandwidth_limit_rules", id(&policy));
        admin.create(&rules, json!({"max_kbps": 1000})).await;
        let group = demo.create("security-groups", json!({"stateful": false})).await;
        let loan = json!({
            "object_type": "security_group", "object_id": id(&group),
            "action": "access_as_shared", "target_tenant": top.alt().project_id,
        });
        demo.create("rbac-policies", loan).await;

        let port = |name| json!({"name": name, "network_id": stack.network, "qos_policy_id": id(&policy), "security_groups": [id(&group)]});
        let (parent, subport) =
            (demo.create("ports", port("parent")).await, demo.create("ports", port("first")).await);
        let vlan =
            json!({"port_id": id(&subport), "segmentation_type": "vlan", "segmentation_id": 7});
        let trunk =
            demo.create("trunks", json!({"port_id": id(&parent), "sub_ports": [vlan]})).await;

        let public = demo.list("networks?router:external=true").await.remove(0);
        let floating =
            demo.create("floatingips", json!({"floating_network_id": id(&public)})).await;
        let forwardings = format!("floatingips/{}/port_forwardings", id(&floating));
        let ssh = json!({
            "protocol": "tcp", "external_port": 2222, "internal_port": 22,
            "internal_port_id": id(&parent), "internal_ip_address": parent["fixed_ips"][0]["ip_address"],
        });
        demo.create(&forwardings, ssh).await;
        Self { policy, trunk, subport, forwardings }
    }
}

#[tokio::test]
async fn they_are_adopted_without_a_write_and_changes_go_both_ways() {
    let top = Federation::start(2).await;
    let (demo, pod, operator) =
        (top.demo(), top.direct(&top.demo(), "Pod1"), top.pod_neutron("Pod1"));
    let stack = Stack::build(&top, &demo, "Pod1").await;
    let Extras { policy, trunk, subport, forwardings } =
        Extras::build(&top, (&operator, &pod), &stack).await;
    let (before, writes) = (answers(&pod).await, top.calls_that_change());

    let adoption = top.adopt(&demo, "Pod1").await;
    top.assert_in_sync().await;
    assert_same(&before, &answers(&demo).await, &[]);
    assert_eq!(top.calls_that_change(), writes);

    let marks = format!("qos/policies/{}/dscp_marking_rules", id(&policy));
    operator.create(&marks, json!({"dscp_mark": 26})).await;
    let removal = format!("trunks/{}/remove_subports", id(&trunk));
    pod.put(&pod.neutron(&removal), json!({"sub_ports": [{"port_id": id(&subport)}]}))
        .await
        .expect(200);
    pod.update("ports", id(&subport), json!({"qos_policy_id": null})).await;
    pod.remove(&forwardings, id(&pod.list(&forwardings).await[0])).await;
    let changed = answers(&pod).await;
    top.resync_and_settle("Pod1").await;
    assert_same(&changed, &answers(&demo).await, HISTORY);

    let again = json!({"port_id": id(&subport), "segmentation_type": "vlan", "segmentation_id": 8});
    demo.put(&demo.neutron(&removal.replace("remove", "add")), json!({"sub_ports": [again]}))
        .await
        .expect(200);
    top.settle().await;
    assert_eq!(top.trunks(), ["Pod1 parent first=8"]);
    top.assert_in_sync().await;
    assert_eq!(top.release(&adoption).await, None);
    assert!(
        top.admin().list("trunks").await.is_empty()
            && top.admin().list("qos/policies").await.is_empty()
    );
}

#[tokio::test]
async fn those_made_at_the_top_are_in_the_pod_after_a_release() {
    let top = Federation::start(1).await;
    let (demo, pod) = (top.demo(), top.direct(&top.demo(), "Pod1"));
    let stack = Stack::build(&top, &demo, "Pod1").await;
    let adoption = top.adopt(&demo, "Pod1").await;
    Extras::build(&top, (&top.admin(), &demo), &stack).await;

    assert_eq!(top.release(&adoption).await, None);
    top.assert_in_sync().await;

    assert_eq!(top.trunks(), ["Pod1 parent first=7"]);
    let policy = pod.list("qos/policies").await.remove(0);
    assert_eq!(
        (&policy["description"], &policy["rules"][0]["max_kbps"]),
        (&json!(""), &json!(1000))
    );
    assert_eq!(pod.list("ports?name=parent").await[0]["qos_policy_id"], policy["id"]);
    assert_eq!(top.sim.pod("Pod1").list("port_forwardings").len(), 1);
    assert_eq!(
        top.direct(&top.alt(), "Pod1").list("security-groups?stateful=false").await.len(),
        1
    );
}

#[tokio::test]
async fn another_projects_policy_is_named_when_it_is_in_the_way() {
    let top = Federation::start(1).await;
    let (demo, admin) = (top.demo(), top.admin());
    let stack = Stack::build(&top, &demo, "Pod1").await;
    let theirs = top.pod_neutron("Pod1").create("qos/policies", json!({"shared": true})).await;
    top.direct(&demo, "Pod1")
        .update("ports", &stack.port, json!({"qos_policy_id": id(&theirs)}))
        .await;
    let said = obstacles(&top.ask_to_adopt(&demo, "Pod1", true).await);
    assert!(said.contains(&format!("qos_policy {} is used by the project", id(&theirs))), "{said}");

    top.adopt(&admin, "Pod1").await;
    let adoption = top.adopt(&demo, "Pod1").await;
    let tops = admin.create("qos/policies", json!({"shared": true})).await;
    demo.update("ports", &stack.port, json!({"qos_policy_id": id(&tops)})).await;
    assert!(top.release(&adoption).await.unwrap().contains(id(&tops)));
    demo.update("ports", &stack.port, json!({"qos_policy_id": id(&theirs)})).await;
    assert_eq!(top.release(&adoption).await, None);
}

#[tokio::test]
async fn dns_names_are_adopted_with_the_pods_domain_and_changes_go_both_ways() {
    let top = Federation::start_with(1, |it| it.network.dns_domain = "top.example.".into()).await;
    let (demo, pod) = (top.demo(), top.direct(&top.demo(), "Pod1"));
    let stack = Stack::build(&top, &demo, "Pod1").await;
    pod.update("networks", &stack.network, json!({"dns_domain": "blue.example."})).await;
    let port = pod.create("ports", json!({"network_id": stack.network, "dns_name": "web"})).await;
    let (before, writes) = (answers(&pod).await, top.calls_that_change());

    top.adopt(&demo, "Pod1").await;
    top.assert_in_sync().await;
    assert_same(&before, &answers(&demo).await, &[]);
    assert_eq!(top.calls_that_change(), writes);

    for (changer, reader, name) in [(&pod, &demo, "mail"), (&demo, &pod, "ftp"), (&pod, &demo, "")]
    {
        let domain = format!("{name}net.example.");
        changer.update("ports", id(&port), json!({"dns_name": name})).await;
        changer.update("networks", &stack.network, json!({"dns_domain": domain})).await;
        top.resync_and_settle("Pod1").await;
        assert_eq!(reader.show("ports", id(&port)).await["dns_name"], name);
        assert_eq!(reader.show("networks", &stack.network).await["dns_domain"], domain);
    }
}

#[tokio::test]
async fn an_address_scope_is_not_lost_in_a_release() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    Stack::build(&top, &demo, "Pod1").await;
    let adoption = top.adopt(&demo, "Pod1").await;
    let scope = demo.create("address-scopes", json!({"ip_version": 4})).await;

    assert!(top.release(&adoption).await.unwrap().contains(id(&scope)));
    demo.remove("address-scopes", id(&scope)).await;
    assert_eq!(top.release(&adoption).await, None);
}
