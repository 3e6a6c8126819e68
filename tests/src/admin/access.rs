use reqwest::Method;
use serde_json::json;

use super::{Operator, full};
use crate::harness::{Federation, NOBODY};

#[tokio::test]
async fn only_admins_get_past_the_version_documents() {
    let top = Federation::start(1).await;
    let mut stranger = top.demo();
    stranger.token = "not-a-token".into();

    let versions = stranger.get("/admin").await.expect(200);
    assert_eq!(versions["versions"][0]["links"][0]["href"], format!("{}/admin/v1.0/", top.url()));
    stranger.post("/admin/v1.0", json!({})).await.expect(405);

    let version = stranger.get("/admin/v1.0/").await.expect(200);
    let links = version["links"].as_array().unwrap();
    assert_eq!(links.len(), 6);
    for collection in links[1..].iter().map(|link| link["rel"].as_str().unwrap()) {
        let refusal = if ["pods", "bindings"].contains(&collection) { 401 } else { 403 };
        let item = format!("{collection}/{NOBODY}");
        let mut calls = vec![(Method::GET, collection), (Method::POST, collection)];
        calls.extend([(Method::GET, &*item), (Method::DELETE, &*item)]);
        calls.extend((collection != "bindings").then_some((Method::PUT, &*item)));
        for (method, path) in calls {
            top.demo().request(method.clone(), &full(path)).await.expect(refusal);
            stranger.request(method, &full(path)).await.expect(401);
        }
    }
    top.demo().get(&full("jobs/schemas")).await.expect(403);
    top.demo().get(&full("jobs/detail")).await.expect(403);
}

#[tokio::test]
async fn malformed_requests_get_a_clear_refusal() {
    let top = Federation::start(0).await;
    let operator = Operator::of(&top);
    for collection in ["pods", "l2_gateways", "bindings", "routings", "jobs"] {
        let name = super::envelope(collection);
        let enveloped = [json!({name: []}), json!({name: {"colour": "red"}}), json!({name: null})];
        let bare = ["", "{", "[]", "null", "{}", r#"{"region_name": "Pod1"}"#].map(String::from);
        for body in bare.into_iter().chain(enveloped.map(|body| body.to_string())) {
            let call = operator.0.request(Method::POST, &full(collection)).text(body);
            call.await.refused(400, "badRequest");
        }
        for id in [NOBODY, "x", "-1", "0", "9223372036854775807", "99999999999999999999", "%ff"] {
            operator.get(&format!("{collection}/{id}")).await.refused(404, "itemNotFound");
            operator.delete(&format!("{collection}/{id}")).await.refused(404, "itemNotFound");
        }
        operator.get(&format!("{collection}?colour=red")).await.refused(400, "badRequest");
        assert!(operator.list(collection).await.is_empty());
    }
}
