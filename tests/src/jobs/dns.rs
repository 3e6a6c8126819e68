//! DNS names of ports, and domains of networks.

use serde_json::{Value, json};

use crate::harness::{Federation, id};

/// The port's name at the top and in a pod, once the jobs have caught up.
async fn names(top: &Federation, region: &str, port: &str) -> [Value; 2] {
    top.resync_and_settle(region).await;
    [top.demo().show("ports", port).await, top.copy(region, "ports", port)]
        .map(|mut it| it["dns_name"].take())
}

#[tokio::test]
async fn a_name_and_a_domain_follow_their_port_from_pod_to_pod() {
    let top = Federation::start_with(2, |it| it.network.dns_domain = "top.example.".into()).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    demo.update("networks", &network, json!({"dns_domain": "Blue.example."})).await;
    let port = demo.create("ports", json!({"network_id": network, "dns_name": "Web"})).await;
    assert_eq!(port["dns_assignment"][0]["fqdn"], "web.top.example.");

    for (host, region) in [("pod1-host1", "Pod1"), ("pod2-host1", "Pod2")] {
        top.bind(&port, host).await;
        assert_eq!(names(&top, region, id(&port)).await, ["web", "web"]);
        assert_eq!(top.copy(region, "networks", &network)["dns_domain"], "blue.example.");
        let assigned = top.copy(region, "ports", id(&port))["dns_assignment"].take();
        assert_eq!(demo.show("ports", id(&port)).await["dns_assignment"], assigned);
    }
    assert_eq!(demo.list("ports?dns_name=web").await.len(), 1);

    top.sim.pod("Pod2").tamper(
        "ports",
        id(&top.copy("Pod2", "ports", id(&port))),
        &json!({"dns_name": "odd"}),
    );
    assert_eq!(names(&top, "Pod2", id(&port)).await, ["web", "web"]);
    demo.update("ports", id(&port), json!({"dns_name": ""})).await;
    assert_eq!(names(&top, "Pod2", id(&port)).await, ["", ""]);
}

#[tokio::test]
async fn a_server_names_only_the_ports_that_its_tenant_has_not() {
    let top = Federation::start(1).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;
    let plain = demo.create("ports", json!({"network_id": network})).await;
    let named = demo.create("ports", json!({"network_id": network, "dns_name": "mail"})).await;

    let nics = json!([{"port": id(&plain)}, {"port": id(&named)}]);
    let server = nova.boot(json!({"name": "Web", "networks": nics})).await;
    assert_eq!(names(&top, "Pod1", id(&plain)).await, ["web", "web"]);
    assert_eq!(names(&top, "Pod1", id(&named)).await, ["mail", "mail"]);

    nova.destroy(&server).await;
    top.settle().await;
    assert_eq!(demo.show("ports", id(&plain)).await["dns_name"], "");
    assert_eq!(demo.show("ports", id(&named)).await["dns_name"], "mail");
}

#[tokio::test]
async fn a_name_steers_its_server_past_pods_that_lack_the_extension_or_a_domain() {
    let top = Federation::start(3).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;
    let ports =
        [top.port_in(1, &network, json!({})).await, top.port_in(2, &network, json!({})).await];
    top.without("Pod1", "dns-integration").await;
    top.sim.pod("Pod2").unset_dns_domain();
    top.resync_and_settle("Pod2").await;

    for port in &ports {
        let naming = demo.try_update("ports", id(port), json!({"dns_name": "web"})).await;
        naming.refused(409, "ExtensionNotAvailable");
    }
    let domain = demo.try_update("networks", &network, json!({"dns_domain": "example.org."})).await;
    domain.refused(409, "ExtensionNotAvailable");

    let port = demo.create("ports", json!({"network_id": network, "dns_name": "web"})).await;
    let server = nova.boot(json!({"networks": [{"port": id(&port)}]})).await;
    assert!(top.sim.pod("Pod3").get("servers", &server).is_some());
}
