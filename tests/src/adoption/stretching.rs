//! Using an adopted project through the top, in its old pod and in a new one.

use serde_json::{Value, json};

use super::{HISTORY, Stack, answers, assert_same};
use crate::harness::{Federation, id, merged, on};

#[tokio::test]
async fn a_server_in_another_pod_joins_the_old_network_and_groups() {
    for (old, new, zone) in
        [("Pod1", "Pod2", "az2"), ("Pod2", "Pod3", "az3"), ("Pod3", "Pod1", "az1")]
    {
        let top = Federation::start(3).await;
        let (demo, nova, pod) = (top.demo(), top.demo().nova(), top.sim.pod(old));
        let stack = Stack::build(&top, &demo, old).await;
        let before = answers(&top.direct(&demo, old)).await;
        let adoption = top.adopt(&demo, old).await;

        let server = nova
            .boot(merged(&on(&stack.network, zone), &json!({"security_groups": [{"name": "db"}]})))
            .await;
        top.assert_in_sync().await;

        let address =
            demo.list(&format!("ports?device_id={server}")).await[0]["fixed_ips"][0]["ip_address"]
                .clone();
        let address = address.as_str().unwrap();
        assert!(pod.list("ports").iter().all(|it| it["fixed_ips"][0]["ip_address"] != address));
        assert_eq!(top.sim.pod(new).find("networks", "name", "old").len(), 1);
        // The old rules stay, and one more admits the new member.
        let rules = pod.find("security-group-rules", "security_group_id", &stack.web);
        assert!(rules.iter().any(|it| it["remote_group_id"] == stack.db));
        let lists = pod.list("address-groups");
        let admits = |it: &Value| {
            let list = lists.iter().find(|list| list["id"] == it["remote_address_group_id"]);
            format!("{} {:?}", it["remote_ip_prefix"], list).contains(&format!("{address}/32"))
        };
        assert!(rules.iter().any(admits), "{rules:?}");
        // The pod can no longer give away what the top might.
        let subnet = pod.get("subnets", &stack.subnet).unwrap();
        let pools = subnet["allocation_pools"].as_array().unwrap();
        assert!(pools.iter().all(|it| it["start"] == it["end"]), "{pools:?}");
        assert!(
            top.release(&adoption)
                .await
                .unwrap()
                .contains(&format!("server {server} is in another pod"))
        );

        nova.destroy(&server).await;
        assert_eq!(top.release(&adoption).await, None);
        top.settle().await;
        assert_same(&before, &answers(&top.direct(&demo, old)).await, HISTORY);
        assert_eq!(top.sim.pod(new).leftovers(), [""; 0]);
    }
}

#[tokio::test]
async fn changes_and_deletions_at_the_top_reach_the_originals() {
    let top = Federation::start(1).await;
    let (demo, nova, pod) = (top.demo(), top.demo().nova(), top.sim.pod("Pod1"));
    let stack = Stack::build(&top, &demo, "Pod1").await;
    top.adopt(&demo, "Pod1").await;

    demo.update("networks", &stack.network, json!({"name": "new"})).await;
    demo.update("ports", &stack.port, json!({"security_groups": [stack.web]})).await;
    demo.update("floatingips", &stack.floating_ip, json!({"port_id": stack.port})).await;
    demo.update("routers", &stack.router, json!({"routes": []})).await;
    let second = nova.boot(json!({"networks": [{"port": stack.port}], "key_name": "old"})).await;
    nova.destroy(&second).await;
    top.assert_in_sync().await;
    // The port has kept its id in the pod, and so has the group that has no members left.
    assert_same(&answers(&top.direct(&demo, "Pod1")).await, &answers(&demo).await, HISTORY);

    demo.remove("floatingips", &stack.floating_ip).await;
    nova.destroy(&stack.server).await;
    nova.delete(&format!("os-server-groups/{}", stack.server_group)).await.expect(204);
    nova.delete("os-keypairs/old").await.expect(204);
    demo.remove("ports", &stack.port).await;
    let path = demo.neutron(&format!("routers/{}/remove_router_interface", stack.router));
    demo.put(&path, json!({"subnet_id": stack.subnet})).await.expect(200);
    demo.remove("routers", &stack.router).await;
    demo.remove("networks", &stack.network).await;
    demo.remove("security-groups", &stack.web).await;
    demo.remove("security-groups", &stack.db).await;
    demo.cinder().delete(&format!("volumes/{}", stack.volume)).await.expect(202);
    top.settle().await;

    let mut left = pod.leftovers();
    left.retain(|it| !it.contains(&stack.external) && !it.contains("rbac-policies"));
    for collection in ["subnets", "ports", "segments"] {
        let external = pod.find(collection, "network_id", &stack.external);
        left.retain(|it| external.iter().all(|own| !it.contains(id(own))));
    }
    assert_eq!(left, [""; 0]);
}
