//! What tenants are told while a pod is down.

use serde_json::json;

use crate::harness::{Federation, NOBODY, id, inside, on, texts};

#[tokio::test]
async fn a_list_fails_if_a_server_in_a_dead_pod_might_match() {
    let top = Federation::start(2).await;
    let (nova, alt) = (top.demo().nova(), top.alt().nova());
    let lost = nova.boot(json!({"name": "old", "availability_zone": "az1"})).await;
    nova.boot(json!({"name": "alive", "availability_zone": "az2"})).await;
    alt.boot(inside("az2")).await;
    top.settle().await;
    nova.put(&format!("servers/{lost}"), json!({"server": {"name": "Web-1"}})).await.expect(200);
    top.settle().await;
    top.sim.pod("Pod1").stop().await;

    for query in [
        "status=ACTIVE",
        "name=web&flavor=1",
        "changes-since=2000-01-01T00:00:00Z&name=alive",
        &format!("marker={NOBODY}"),
    ] {
        nova.get(&format!("servers?{query}")).await.refused(503, "serviceUnavailable");
    }
    for (query, names) in [
        ("name=^web-[0-9]$", ["Web-1"]),
        ("status=ACTIVE&name=alive", ["alive"]),
        ("status=ACTIVE&availability_zone=az2", ["alive"]),
    ] {
        assert_eq!(texts(&nova.servers(&format!("?{query}")).await, "name"), names, "{query}");
    }
    assert_eq!(alt.servers("?status=ACTIVE").await.len(), 1);
    top.admin().nova().get("servers?deleted=true").await.refused(503, "serviceUnavailable");
}

#[tokio::test]
async fn a_list_fails_while_a_boot_in_a_dead_pod_has_no_known_outcome() {
    let top = Federation::start(1).await;
    let (nova, pod) = (top.demo().nova(), top.sim.pod("Pod1"));
    nova.get("flavors/1").await.expect(200);
    pod.nova().refuse_all("GET /servers/detail", 503, "");
    pod.nova().lose_next_reply("POST /servers");

    nova.try_boot(json!({"name": "maybe"})).await.expect(502);

    nova.get("servers?name=maybe").await.refused(503, "serviceUnavailable");
    assert!(nova.servers("?name=other").await.is_empty());
    pod.nova().heal();
    assert_eq!(nova.servers("?name=maybe").await.len(), 1);
}

#[tokio::test]
async fn no_error_tells_a_tenant_the_name_of_a_pod() {
    let top = Federation::start(1).await;
    let (demo, pod) = (top.demo(), top.sim.pod("Pod1"));
    let (nova, cinder, network) = (demo.nova(), demo.cinder(), demo.network("10.0.0.0/24").await);
    let (server, volume) = (nova.boot(inside("az1")).await, cinder.create(json!({})).await);
    top.settle().await;
    let fault = "Aborted: public endpoint for image service in Pod1 region not found";
    pod.tamper("servers", &server, &json!({"status": "ERROR", "fault": {"message": fault}}));
    let failed = nova.server(&server).await;
    assert_eq!(
        (id(&failed), &failed["fault"]["message"]),
        (&*server, &json!(fault.replace("Pod1", "the pod's")))
    );

    let attachment = json!({"interfaceAttachment": {"net_id": network}});
    for is_stopped in [false, true] {
        for service in [pod.nova(), pod.cinder(), pod.neutron()] {
            match is_stopped {
                true => service.stop().await,
                false => service.refuse_all("*", 500, ""),
            }
        }
        for reply in [
            nova.act(&server, json!({"os-stop": null})).await,
            nova.post(&format!("servers/{server}/os-interface"), attachment.clone()).await,
            nova.try_boot(on(&network, "az1")).await,
            nova.get("servers?status=ACTIVE").await,
            nova.get(&format!("os-simple-tenant-usage/{}", demo.project_id)).await,
            cinder.get(&format!("volumes/{volume}")).await,
            cinder.try_create(json!({})).await,
            cinder.try_snapshot(&volume).await,
            cinder.get("messages").await,
        ] {
            let text = reply.body.to_string();
            assert!(reply.status >= 500, "{text}");
            assert!(!text.contains("Pod1") && !text.contains(top.pod_id("Pod1")), "{text}");
        }
    }
}
