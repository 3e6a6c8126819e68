//! `trefoil doctor --probe`, as far as it gets with agents that send no frames.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sea_orm::ConnectionTrait;
use serde_json::{Value, json};
use tokio::process::Child;
use trefoil_gateway::register_catalog;
use trefoil_store::value::JobKind;

use super::assert_lines;
use crate::harness::{Federation, eventually};

const REGIONS: [&str; 2] = ["Pod1", "Pod2"];

async fn start() -> Federation {
    let top = Federation::start(2).await;
    register_catalog(&top.app().cloud, "Central", top.url()).await.unwrap();
    top.settle().await;
    top
}

impl Federation {
    async fn probe(&self, seconds: &str) -> Value {
        let run =
            self.run_trefoil(&["doctor", "--probe", "--json", "--timeout", seconds], &[]).await;
        let findings: Vec<Value> = serde_json::from_str(&run.out).expect(&run.err);
        findings.into_iter().filter(|finding| finding["check"] == "probe").collect()
    }

    /// A probe that has its network in both pods, and waits for a port.
    async fn stalled_probe(&self) -> Child {
        self.agent("Pod2").set_wired(false);
        let mut command = self.command(&["doctor", "--probe", "--timeout", "60"]);
        let command = command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
        let child = command.spawn().unwrap();
        eventually(async || self.held().await == 2).await;
        child
    }

    async fn held(&self) -> usize {
        let mut held = 0;
        for region in REGIONS {
            held += self.agent(region).driver().networks().await.unwrap().len();
        }
        held
    }

    async fn assert_nothing_is_left(&self) {
        assert_eq!(self.admin().list("networks").await, [Value::Null; 0]);
        self.settle().await;
        assert_eq!(REGIONS.map(|region| self.sim.pod(region).leftovers()).concat(), [""; 0]);
        assert_eq!(self.held().await, 0);
    }
}

#[tokio::test]
async fn agents_that_send_no_frames_are_not_said_to_pass_any() {
    let top = start().await;

    let found = top.probe("60").await;

    let hosts = ["Pod1/pod1-host1: *simulated", "Pod2/pod2-host1: *simulated"];
    assert_lines(&found, "unchecked", &[hosts[0], hosts[1], "all: no frame was sent"]);
    assert_eq!(found.as_array().unwrap().len(), 3, "{found}");
    top.assert_nothing_is_left().await;
}

#[tokio::test]
async fn a_gateway_whose_port_is_never_wired_is_named() {
    let top = start().await;
    top.agent("Pod2").set_wired(false);

    let found = top.probe("10").await;

    assert_lines(&found, "failed", &["Pod2/pod2-host1: the pod has not wired the gateway's port"]);
    top.assert_nothing_is_left().await;
}

#[tokio::test]
async fn a_hardware_switch_is_said_to_be_left_out() {
    let top = start().await;
    let switch = json!({
        "pod_id": top.pod_id("Pod2"), "driver": "vtep", "url": "unix:/nonexistent/vtep.sock",
        "host": "tor", "tunnel_ip": "192.0.2.99",
        "switch": {"physical_network": "physnet1", "ports": ["eth1"]},
    });
    let (admin, path) = (top.admin(), "/admin/v1.0/l2_gateways");
    let all = admin.get(path).await.expect(200);
    let agent = all["l2_gateways"].as_array().unwrap().iter().find(|it| it["host"] == "pod2-host1");
    admin.delete(&format!("{path}/{}", agent.unwrap()["id"].as_str().unwrap())).await.expect(200);
    admin.post(path, json!({ "l2_gateway": switch })).await.expect(200);

    let found = top.probe("60").await;

    assert_lines(&found, "unchecked", &["Pod2: *hardware switch", "all: it needs two pods"]);
}

#[tokio::test]
async fn an_interrupted_probe_deletes_its_network() {
    let top = start().await;
    let mut probe = top.stalled_probe().await;

    kill(Pid::from_raw(probe.id().unwrap() as i32), Signal::SIGINT).unwrap();

    assert_eq!(probe.wait().await.unwrap().code(), Some(1));
    top.assert_nothing_is_left().await;
}

#[tokio::test]
async fn the_network_of_a_probe_that_has_died_goes_once_it_is_old_and_no_other_does() {
    let top = start().await;
    top.stalled_probe().await.kill().await.unwrap();
    let description = &top.admin().list("networks").await[0]["description"];
    let tenants = top.demo().create("networks", json!({ "description": description })).await;
    let watch = async || {
        top.enqueue_pod_job(JobKind::GatewayWatch, "Pod1").await;
        top.settle().await;
        top.admin().list("networks").await
    };
    assert_eq!(watch().await.len(), 2);

    let age = "UPDATE networks SET created_at = created_at - 300000";
    let aging =
        |tx: trefoil_store::Tx| async move { tx.db().execute_unprepared(age).await.map(drop) };
    top.app().store.write(aging).await.unwrap();

    let left = watch().await;
    assert!(left.len() == 1 && left[0]["id"] == tenants["id"], "{left:?}");
    top.demo().remove("networks", tenants["id"].as_str().unwrap()).await;
    top.assert_nothing_is_left().await;
}
