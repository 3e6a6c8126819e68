//! Port forwardings, with the external network in `Pod1`.

use serde_json::{Value, json};

use super::address;
use crate::harness::{Federation, eventually, id};

struct Setting {
    top: Federation,
    public: String,
    /// In `Pod2`.
    port: Value,
}

impl Setting {
    async fn new(hints: &[&str]) -> Self {
        let top = Federation::start(2).await;
        let (public, net) = (top.public().await, top.net("10.0.1.0/24", hints).await);
        top.set_gateway(&top.router(&[&net]).await, Some(&public)).await;
        let port = top.port_in(2, &net.id, json!({"name": "real"})).await;
        Self { top, public, port }
    }

    /// A new floating IP, and the path of its forwardings.
    async fn floating_ip(&self) -> (Value, String) {
        let new = self
            .top
            .demo()
            .create("floatingips", json!({"floating_network_id": self.public}))
            .await;
        let path = format!("floatingips/{}/port_forwardings", id(&new));
        (new, path)
    }

    fn to(&self, external: u16, internal: u16) -> Value {
        json!({
            "protocol": "tcp", "external_port": external, "internal_port": internal,
            "internal_port_id": id(&self.port), "internal_ip_address": address(&self.port),
        })
    }

    /// What the hub forwards once it has caught up, with the names of the ports.
    async fn forwarded(&self) -> Vec<String> {
        self.top.settle().await;
        let hub = self.top.sim.pod("Pod1");
        let line = |it: &Value| {
            assert_eq!(it["internal_ip_address"], address(&self.port));
            let port = hub.get("ports", it["internal_port_id"].as_str().unwrap()).unwrap();
            format!("{} to {} of {}", it["external_port"], it["internal_port"], port["name"])
                .replace('"', "")
        };
        let mut lines = Vec::from_iter(hub.list("port_forwardings").iter().map(line));
        lines.sort();
        lines
    }
}

#[tokio::test]
async fn forwardings_of_two_floating_ips_follow_their_port_into_the_hub_and_out_again() {
    let it = Setting::new(&[]).await;
    let (top, demo) = (&it.top, it.top.demo());
    let ((first, one), (_, other)) = (it.floating_ip().await, it.floating_ip().await);
    top.sim.pod("Pod1").neutron().lose_next_reply("POST /floatingips/*/port_forwardings");
    let ssh = demo.create(&one, it.to(2222, 22)).await;
    demo.create(&other, it.to(8080, 80)).await;

    for (host, name) in [
        ("pod2-host1", "trefoil-placeholder"),
        ("pod1-host1", "real"),
        ("pod2-host1", "trefoil-placeholder"),
    ] {
        top.bind(&it.port, host).await;
        assert_eq!(
            it.forwarded().await,
            [format!("2222 to 22 of {name}"), format!("8080 to 80 of {name}")]
        );
        assert_eq!(demo.show("floatingips", id(&first)).await["status"], "ACTIVE");
    }

    demo.update(&one, id(&ssh), json!({"external_port": 2200})).await;
    assert_eq!(it.forwarded().await[0], "2200 to 22 of trefoil-placeholder");
    demo.remove("floatingips", id(&first)).await;
    assert_eq!(it.forwarded().await, ["8080 to 80 of trefoil-placeholder"]);
    demo.remove("ports", id(&it.port)).await;
    assert_eq!((it.forwarded().await, demo.list(&other).await), (vec![], vec![]));
    top.dismantle().await;
}

#[tokio::test]
async fn a_placeholder_stays_until_the_forwardings_to_it_are_deleted() {
    let it = Setting::new(&[]).await;
    let (top, (_, path)) = (&it.top, it.floating_ip().await);
    let ssh = top.demo().create(&path, it.to(2222, 22)).await;
    assert_eq!(it.forwarded().await, ["2222 to 22 of trefoil-placeholder"]);
    let hub = top.sim.pod("Pod1");
    let (neutron, deletion) = (hub.neutron(), "DELETE /floatingips/*/port_forwardings/*");
    neutron.forget_calls();
    neutron.refuse_all(deletion, 409, "Conflict");

    top.demo().remove(&path, id(&ssh)).await;
    eventually(async || neutron.count(deletion) > 1).await;

    assert_eq!(neutron.count("DELETE /ports/*"), 0);
}

#[tokio::test]
async fn a_network_that_cannot_reach_the_hub_is_forwarded_to_all_the_same() {
    let it = Setting::new(&["az2"]).await;
    let (demo, (floating, path)) = (it.top.demo(), it.floating_ip().await);
    let ssh = demo.create(&path, it.to(2222, 22)).await;
    assert_eq!(it.forwarded().await, ["2222 to 22 of trefoil-placeholder"]);

    demo.remove(&path, id(&ssh)).await;
    demo.update("floatingips", id(&floating), json!({"port_id": id(&it.port)})).await;
    assert_eq!(it.forwarded().await, [""; 0]);
    assert_eq!(address(&it.top.target(&floating)), address(&it.port));
    it.top.dismantle().await;
}

#[tokio::test]
async fn nobody_else_sees_or_changes_a_forwarding() {
    let it = Setting::new(&[]).await;
    let (alt, (_, path)) = (it.top.alt(), it.floating_ip().await);
    let ssh = it.top.demo().create(&path, it.to(2222, 22)).await;

    alt.get(&alt.neutron(&path)).await.refused(404, "FloatingIPNotFound");
    alt.try_remove(&path, id(&ssh)).await.refused(404, "FloatingIPNotFound");
    it.top.reader().try_remove(&path, id(&ssh)).await.refused(403, "PolicyNotAuthorized");
    let own = alt.create("floatingips", json!({"floating_network_id": it.public})).await;
    let own = format!("floatingips/{}/port_forwardings", id(&own));
    alt.try_create(&own, it.to(1, 1)).await.refused(404, "PortNotFound");
    alt.try_remove(&own, id(&ssh)).await.refused(404, "PortForwardingNotFound");
    assert_eq!(it.forwarded().await.len(), 1);
}

#[tokio::test]
async fn a_hub_without_the_extension_is_named() {
    let it = Setting::new(&[]).await;
    it.top.without("Pod1", "floating-ip-port-forwarding").await;
    let refusal = it.top.demo().try_create(&it.floating_ip().await.1, it.to(2222, 22)).await;
    assert!(refusal.refused(409, "ExtensionNotAvailable").contains("az1"));
}

#[tokio::test]
async fn a_port_in_the_hub_loses_its_forwardings_before_it_goes() {
    let it = Setting::new(&[]).await;
    let (top, hub) = (&it.top, it.top.sim.pod("Pod1"));
    top.bind(&it.port, "pod1-host1").await;
    top.demo().create(&it.floating_ip().await.1, it.to(2222, 22)).await;
    assert_eq!(it.forwarded().await, ["2222 to 22 of real"]);

    // The floating IP's own job comes too late.
    hub.neutron().fail_next("GET /floatingips/*");
    top.demo().remove("ports", id(&it.port)).await;
    top.settle().await;
    assert_eq!(hub.neutron().count("DELETE /floatingips/*/port_forwardings/*"), 1);
}

#[tokio::test]
async fn a_port_has_forwardings_or_a_floating_ip_but_not_both() {
    let it = Setting::new(&[]).await;
    let (demo, (_, forwardings)) = (it.top.demo(), it.floating_ip().await);
    demo.create(&forwardings, it.to(2222, 22)).await;

    let own = json!({"floatingip": {"floating_network_id": it.public, "port_id": id(&it.port)}});

    demo.post("/network/v2.0/floatingips", own).await.refused(400, "PortHasPortForwarding");
}
