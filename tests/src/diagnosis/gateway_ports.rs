//! A gateway's port that passes no frames shows wherever trefoil speaks of health.

use serde_json::{Value, json};
use trefoil_store::value::JobKind;

use super::{assert_blocked, assert_open, lines};
use crate::harness::{Federation, eventually, id};

/// Returns the network, which has the servers `web` in `Pod1` and `db` in `Pod2`.
async fn stretch(top: &Federation) -> String {
    let network = top.demo().network("10.0.0.0/24").await;
    top.server_called("web", &network, "az1").await;
    top.server_called("db", &network, "az2").await;
    network
}

impl Federation {
    async fn admin_api(&self, path: &str) -> Value {
        self.admin().get(&format!("/admin/v1.0/{path}")).await.expect(200)
    }

    /// Until the list of networks, which asks no gateway, says so of its one network.
    async fn becomes(&self, sync: &str) {
        eventually(async || {
            self.enqueue_pod_job(JobKind::GatewayWatch, "Pod2").await;
            self.admin_api("networks").await["networks"][0]["sync"] == sync
        })
        .await;
    }

    async fn says_everywhere(&self, network: &str, status: &str) {
        self.becomes("degraded").await;

        let shown = &self.admin_api(&format!("networks/{network}")).await["network"];
        let of = |part: &str, field: &str| [0, 1].map(|pod| shown[part][pod][field].clone());
        assert_eq!(of("gateways", "port_status"), ["up", status]);
        assert_eq!(of("gateways", "in_sync"), [true, false]);
        assert_eq!(shown["sync"], "degraded");

        let series = format!("trefoil_gateway_ports{{pod=\"Pod2\",status=\"{status}\"}} 1");
        let scrape = async || self.admin().get("/metrics").await.expect(200);
        eventually(async || scrape().await.as_str().unwrap().contains(&series)).await;

        let doctor = self.run_trefoil(&["doctor", "--json", "--timeout", "60"], &[]).await;
        let mut failed = lines(&serde_json::from_str(&doctor.out).unwrap(), "failed");
        failed.retain(|line| line.starts_with("gateway"));
        assert_eq!(
            failed,
            [format!("gateway-ports: Pod2/pod2-host1: not up on networks {network}")]
        );
    }
}

#[tokio::test]
async fn a_port_that_its_host_has_unwired_is_not_healthy_whatever_neutron_says() {
    let top = Federation::start(2).await;
    let network = stretch(&top).await;
    assert_open(&top.trace("web&to=db").await);

    top.agent("Pod2").set_wired(false);

    top.says_everywhere(&network, "not_ready").await;
    assert_blocked(&top.trace("web&to=db").await, "gateways: *Pod2: no gateway is ready");
    let shown = top.admin_api(&format!("networks/{network}")).await;
    assert_eq!(shown["network"]["tunnels"][0]["state"], "down");

    top.agent("Pod2").set_wired(true);
    top.becomes("in_sync").await;
}

#[tokio::test]
async fn a_port_that_is_down_in_neutron_is_not_healthy_whatever_the_gateway_says() {
    let top = Federation::start(2).await;
    let (network, pod) = (stretch(&top).await, top.sim.pod("Pod2"));
    let port = &pod.find("ports", "device_owner", "trefoil:l2gw")[0];

    pod.tamper("ports", id(port), &json!({"binding:vif_type": "unbound", "status": "DOWN"}));

    top.says_everywhere(&network, "down").await;
    pod.tamper("ports", id(port), port);
    top.becomes("in_sync").await;
}

#[tokio::test]
async fn a_network_is_syncing_until_its_new_ports_are_up() {
    let top = Federation::start(2).await;
    top.agent("Pod2").set_wired(false);

    stretch(&top).await;

    assert_eq!(top.admin_api("networks").await["networks"][0]["sync"], "syncing");
    top.agent("Pod2").set_wired(true);
    top.becomes("in_sync").await;
}

#[tokio::test]
async fn the_gateways_are_watched_while_their_pods_api_is_down() {
    let top = Federation::start(2).await;
    stretch(&top).await;
    top.sim.pod("Pod2").neutron().stop().await;

    top.agent("Pod2").set_wired(false);
    top.becomes("degraded").await;
    top.agent("Pod2").set_wired(true);
    top.becomes("in_sync").await;
}
