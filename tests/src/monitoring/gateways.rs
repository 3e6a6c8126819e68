//! Gateways in a pod's health and in the metrics.

use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::metrics::Scrape;
use crate::harness::{Federation, eventually, id, on};

/// Points `Pod2`'s gateway at `url`, and returns its id.
async fn redirect(top: &Federation, url: &str) -> String {
    let gateways =
        top.admin().get("/admin/v1.0/l2_gateways").await.expect(200)["l2_gateways"].take();
    let own = gateways.as_array().unwrap().iter().find(|it| it["pod_id"] == top.pod_id("Pod2"));
    let path = format!("/admin/v1.0/l2_gateways/{}", id(own.unwrap()));
    top.admin().put(&path, json!({"l2_gateway": {"url": url}})).await.expect(200);
    id(own.unwrap()).into()
}

async fn health(top: &Federation, query: &str) -> Value {
    let pods =
        top.admin().get(&format!("/admin/v1.0/pods{query}")).await.expect(200)["pods"].take();
    pods.as_array().unwrap().iter().find(|it| it["region_name"] == "Pod2").unwrap()["health"]
        .clone()
}

#[tokio::test]
async fn a_gateway_that_hangs_shows_even_if_it_carries_nothing() {
    let top = Federation::start(2).await;
    eventually(async || health(&top, "?probe=true").await["status"] == "up").await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let gateway = redirect(&top, &format!("http://{}", silent.local_addr().unwrap())).await;

    assert_eq!(Scrape::by(&top.admin()).await.sum("gateway_up", &["Pod2"]), 0.0);

    let health = health(&top, "").await;
    assert_eq!([&health["status"], &health["gateways"][gateway]], ["degraded", "down"]);
}

#[tokio::test]
async fn a_networks_view_can_do_without_a_gateway_that_hangs() {
    let top = Federation::start(2).await;
    let network = top.demo().network("10.0.0.0/24").await;
    for zone in ["az1", "az2"] {
        top.demo().nova().boot(on(&network, zone)).await;
    }
    top.settle().await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    redirect(&top, &format!("http://{}", silent.local_addr().unwrap())).await;

    let path = format!("/admin/v1.0/networks/{network}?wait_seconds=1");
    let view = top.admin().get(&path).await.expect(200);

    assert!(view["network"]["gateways"].to_string().contains("did not answer within 1s"), "{view}");
}
