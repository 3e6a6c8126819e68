//! What operators see of the gateways' state.

use sea_orm::EntityTrait;
use serde_json::{Value, json};
use trefoil_store::table::{connection, gateway};

use super::{Operator, at, full, refused, stretched};
use crate::harness::{AGENT_CREDENTIAL, Federation, NOBODY};

const VIEWS: [&str; 3] = ["l2_connections", "l2_remote_connections", "l2_remote_macs"];

/// Returns a network in `Pod1` and `Pod2`, and the filter for the first's part of it.
async fn network_and_filter(top: &Federation) -> (String, String) {
    let network = stretched(top, &["az1", "az2"]).await;
    let filter = format!("network_id={network}&pod_id={}", top.pod_id("Pod1"));
    (network, filter)
}

async fn only(operator: &Operator, view: &str, filter: &str) -> Value {
    let [row] = operator.list(&format!("{view}?{filter}")).await.try_into().unwrap();
    row
}

#[tokio::test]
async fn wanted_state_is_shown_beside_observed_state() {
    let top = Federation::start(2).await;
    let (operator, (network, filter)) = (Operator::of(&top), network_and_filter(&top).await);

    let connection = only(&operator, "l2_connections", &filter).await;
    let (wanted, observed) = (&connection["wanted"], &connection["observed"]);
    for name in ["role", "vni", "mtu", "port_id", "remote_macs"] {
        assert!(!wanted[name].is_null() && wanted[name] == observed[name], "{name}: {connection}");
    }
    assert_eq!(
        (&connection["in_sync"], &observed["counters"]["sent_bytes"]),
        (&json!(true), &json!(0))
    );
    let remote = only(&operator, "l2_remote_connections", &filter).await;
    assert_eq!(remote["wanted"]["pod_id"], top.pod_id("Pod2"));
    assert_eq!(remote["observed"], json!({"in_use": true, "reachable": true}));
    let mac = only(&operator, "l2_remote_macs", &filter).await;
    assert_eq!(
        (&mac["observed"]["tunnel_ip"], &mac["in_sync"]),
        (&json!("192.0.2.2"), &json!(true))
    );

    let driver = top.agent("Pod1").driver();
    let generation = driver.networks().await.unwrap()[0].generation;
    driver.withdraw(network.parse().unwrap(), generation).await.unwrap();
    for view in VIEWS {
        let row = only(&operator, view, &filter).await;
        assert!(row["wanted"].is_object() && row["observed"].is_null(), "{row}");
        assert!(row["in_sync"] != true && row["error"].is_null(), "{row}");
    }
    let path = format!("l2_gateways/{}/status", connection["gateway_id"].as_str().unwrap());
    let status = operator.get(&path).await.expect(200);
    assert_eq!(status["status"]["observed"]["missing"], json!([network]));
}

#[tokio::test]
async fn a_gateway_that_cannot_be_asked_spoils_only_its_own_rows() {
    let top = Federation::start(2).await;
    let (operator, (_, filter)) = (Operator::of(&top), network_and_filter(&top).await);
    let gateway = json!({"id": only(&operator, "l2_connections", &filter).await["gateway_id"]});
    let path = at("l2_gateways", &gateway);

    operator.update(&path, json!({"credential": "another"})).await;

    let status = operator.get(&format!("{path}/status")).await.expect(200)["status"].take();
    assert!(status["observed"].is_null() && status["error"].is_string(), "{status}");
    for row in operator.list("l2_connections").await {
        let is_broken = row["gateway_id"] == gateway["id"];
        assert_eq!((row["error"].is_string(), row["observed"].is_null()), (is_broken, is_broken));
    }
}

#[tokio::test]
async fn the_views_are_paged_and_refuse_what_they_should() {
    let top = Federation::start(2).await;
    let operator = Operator::of(&top);
    stretched(&top, &["az1", "az2"]).await;
    stretched(&top, &["az1", "az2"]).await;

    for view in VIEWS {
        let all = operator.list(view).await;
        assert_eq!(all.len(), 4);
        assert_eq!(operator.walk(&format!("{view}?limit=3")).await, all);
        assert!(operator.list(&format!("{view}?gateway_id={NOBODY}")).await.is_empty());
        for (query, cause) in [
            ("colour=red", "colour"),
            ("pod_id=1", "pod_id"),
            ("limit=-1", "limit"),
            ("marker=x", "marker"),
        ] {
            refused(operator.get(&format!("{view}?{query}")).await, 400, cause);
        }
        operator.post(view, json!({})).await.expect(405);
        top.demo().get(&full(view)).await.expect(403);
    }
    let status = format!("l2_gateways/{NOBODY}/status");
    operator.get(&status).await.expect(404);
    top.demo().get(&full(&status)).await.expect(403);
}

/// For each gateway and connection, whether the database holds its credential as it is.
async fn in_the_clear(top: &Federation) -> Vec<bool> {
    let db = top.app().store.read();
    let own = gateway::Entity::find().all(db).await.unwrap().into_iter().map(|it| it.credential);
    let copies = connection::Entity::find().all(db).await.unwrap();
    let all = own.chain(copies.into_iter().map(|it| it.credential));
    all.map(|it| it.expose().contains(AGENT_CREDENTIAL)).collect()
}

#[tokio::test]
async fn a_key_seals_the_credentials_that_are_stored_and_those_that_come() {
    let top = Federation::start(2).await;
    let (_, filter) = network_and_filter(&top).await;
    assert_eq!(in_the_clear(&top).await, [false; 4]);

    let key = top.app().config.jobs.credential_key.clone();
    let top = top.restart(async |config| config.jobs.credential_key = None).await;
    let operator = Operator::of(&top);
    assert!(
        only(&operator, "l2_connections", &filter).await.to_string().contains("credential_key")
    );
    for gateway in operator.list("l2_gateways").await {
        let path = format!("l2_gateways/{}", gateway["id"].as_str().unwrap());
        operator.update(&path, json!({"credential": AGENT_CREDENTIAL})).await;
    }
    top.settle().await;
    assert_eq!(in_the_clear(&top).await, [true; 4]);

    let top = top.restart(async |config| config.jobs.credential_key = key).await;
    assert_eq!(in_the_clear(&top).await, [false; 4]);
    assert_eq!(only(&Operator::of(&top), "l2_connections", &filter).await["in_sync"], true);
}
