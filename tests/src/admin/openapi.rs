//! The OpenAPI description, against the real router and its answers.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trefoil_podsim::{IMAGE_ID, Sim};

use super::full;
use super::schema::Description;
use crate::foreign::login;
use crate::harness::{Federation, NOBODY, User, eventually, id, inside, on};
use crate::network::access::{METHODS, routes};

async fn description(top: &Federation) -> Description {
    Description(top.demo().get(&full("openapi.json")).await.expect(200))
}

/// Each operation's method, path and id.
fn operations(description: &Description) -> impl Iterator<Item = (&str, &str, &str)> {
    description.0["paths"].as_object().unwrap().iter().flat_map(|(path, item)| {
        item.as_object().unwrap().iter().filter_map(move |(method, operation)| {
            Some((method.as_str(), path.as_str(), operation["operationId"].as_str()?))
        })
    })
}

#[tokio::test]
async fn the_description_has_every_route_and_no_other() {
    let top = Federation::start(0).await;
    let (description, admin) = (description(&top).await, top.admin());
    assert_eq!(description.0["servers"][0]["url"], format!("{}/admin", top.url()));

    let mut served = BTreeSet::new();
    for route in routes().iter().filter(|it| it.starts_with("/admin") && !it.contains("fallback")) {
        for method in METHODS {
            if admin.request(method.clone(), &route.replace("{id}", NOBODY)).await.status != 405 {
                served.insert(format!("{} {route}", method.as_str().to_lowercase()));
            }
        }
    }

    let described = operations(&description)
        .map(|(method, path, _)| format!("{method} /admin{}", path.trim_end_matches('/')));
    assert_eq!(Vec::from_iter(served.symmetric_difference(&described.collect())), [""; 0]);
}

/// Makes calls, checks them against the description, and notes which operations have succeeded.
struct Tour {
    admin: User,
    description: Description,
    seen: BTreeSet<String>,
}

impl Tour {
    /// `line` is a method and a path below `/admin`.
    async fn attempt(&mut self, line: &str, body: Value) -> (u16, Value) {
        let (method, path) = line.split_once(' ').unwrap();
        let call = self.admin.request(method.parse().unwrap(), &format!("/admin{path}"));
        let reply = if body.is_null() { call } else { call.text(body.to_string()) }.await;
        let operation = self.description.check(method, path, &body, &reply);
        self.seen.extend((reply.status == 200).then(|| operation.into()));
        (reply.status, reply.body)
    }

    async fn send(&mut self, line: &str, body: Value) -> Value {
        let (status, answer) = self.attempt(line, body).await;
        assert_eq!(status, 200, "{line}: {answer}");
        answer
    }

    async fn call(&mut self, line: &str) -> Value {
        self.send(line, Value::Null).await
    }

    /// Creates, lists, shows, changes and deletes one item.
    async fn life(&mut self, collection: &str, new: Value, change: Option<Value>) {
        let name = super::envelope(collection);
        let made = self.send(&format!("POST /v1.0/{collection}"), json!({name: new})).await;
        let path = format!("/v1.0/{}", super::at(collection, &made[name]));
        self.call(&format!("GET /v1.0/{collection}")).await;
        self.call(&format!("GET {path}")).await;
        if let Some(change) = change {
            self.send(&format!("PUT {path}"), json!({name: change})).await;
        }
        self.call(&format!("DELETE {path}")).await;
    }
}

#[tokio::test]
async fn a_real_answer_of_every_operation_fits_its_schema() {
    let top = Federation::start(3).await;
    let (demo, pod) = (top.demo(), top.pod_id("Pod1"));
    let network = demo.network("10.0.0.0/24").await;
    let (router, subnets) = (demo.create("routers", json!({})).await, demo.list("subnets").await);
    let attach = demo.neutron(&format!("routers/{}/add_router_interface", id(&router)));
    demo.put(&attach, json!({"subnet_id": id(&subnets[0])})).await.expect(200);
    let from = demo.nova().boot(on(&network, "az1")).await;
    let to = demo.nova().boot(on(&network, "az2")).await;
    top.settle().await;
    let description = description(&top).await;
    let mut tour = Tour { admin: top.admin(), description, seen: BTreeSet::new() };

    let gateways = tour.call("GET /v1.0/l2_gateways").await;
    for path in ["/", "/v1.0", "/v1.0/openapi.json"] {
        tour.call(&format!("GET {path}")).await;
    }
    for path in [
        "pods?probe=true",
        "l2_connections?limit=1",
        "l2_remote_connections",
        "l2_remote_macs",
        "networks?limit=1",
        "routings?all_projects=true&limit=3",
        "jobs?all_projects=true",
        "jobs/detail?limit=1",
        "jobs/schemas",
        "jobs?offset=1",
        &format!("names?project_id={}&resource_id={network}", demo.project_id),
        &format!("l2_gateways/{}/status", id(&gateways["l2_gateways"][0])),
        &format!("routers/{}", id(&router)),
        &format!("trace?from={from}&to={to}&port=22"),
    ] {
        tour.call(&format!("GET /v1.0/{path}")).await;
    }
    tour.call("GET /v1.0/links").await;
    tour.call(&format!("POST /v1.0/l2_gateways/{}/key", id(&gateways["l2_gateways"][0]))).await;
    tour.send("PUT /v1.0/links", json!({"link": {"pod_ids": [pod, pod], "encrypted": false}}))
        .await;
    let avoid = json!({"router": {"avoided_pods": [top.pod_id("Pod3")]}});
    tour.send(&format!("PUT /v1.0/routers/{}", id(&router)), avoid).await;
    let adoption =
        json!({"adoption": {"pod_id": top.pod_id("Pod1"), "project_id": top.alt().project_id}});
    let adoption = format!(
        "/v1.0/adoptions/{}",
        id(&tour.send("POST /v1.0/adoptions", adoption).await["adoption"])
    );
    top.settle().await;
    tour.call("GET /v1.0/adoptions").await;
    tour.call(&format!("GET {adoption}")).await;
    tour.call(&format!("DELETE {adoption}")).await;
    let order = json!({"move": {"server_id": demo.nova().boot(inside("az1")).await}});
    for verdict in ["revert", "confirm"] {
        let path = format!(
            "/v1.0/moves/{}",
            id(&tour.send("POST /v1.0/moves", order.clone()).await["move"])
        );
        top.await_moves().await;
        tour.call(&format!("GET {path}")).await;
        tour.call(&format!("POST {path}/{verdict}")).await;
        top.await_moves().await;
    }
    tour.call("GET /v1.0/moves").await;
    let drained = format!("/v1.0/pods/{}", top.pod_id("Pod3"));
    tour.send(&format!("PUT {drained}"), json!({"pod": {"maintenance": true}})).await;
    tour.call(&format!("GET {drained}/evacuation")).await;
    tour.call(&format!("POST {drained}/evacuation")).await;
    let server = json!({"imageRef": IMAGE_ID, "flavorRef": "1", "availability_zone": "az1", "networks": [{"uuid": network}]});
    let question = json!({"pod_choice": {"project_id": demo.project_id, "server": server}});
    tour.send("POST /v1.0/pod_choice", question).await;

    let (new, change) = (json!({"region_name": "New", "az_name": "az9"}), json!({"dc_name": "a"}));
    tour.life("pods", new, Some(change)).await;
    let agent = json!({
        "pod_id": top.pod_id("Pod3"),
        "url": format!("{}/second", top.agent("Pod3").url()),
        "credential": "secret",
        "host": "pod3-host2",
        "tunnel_ip": "192.0.2.33",
    });
    tour.life("l2_gateways", agent, Some(json!({"drained": true}))).await;
    tour.life("bindings", json!({"tenant_id": "other", "pod_id": pod}), None).await;
    let routing = json!({"resource_type": "trunk", "top_id": "a", "bottom_id": "b", "pod_id": pod, "project_id": "c"});
    tour.life("routings", routing, Some(json!({"bottom_id": "d"}))).await;

    let away = Sim::start(1).await.unwrap();
    let foreign = json!({"region_name": "Away", "az_name": "az8", "keystone": login(&away)});
    let foreign = tour.send("POST /v1.0/pods", json!({"pod": foreign})).await["pod"].take();
    let mapping =
        json!({"pod_id": foreign["pod_id"], "project_id": demo.project_id, "pod_project": "demo"});
    let mapped = tour.send("POST /v1.0/counterparts", json!({"counterpart": mapping})).await;
    tour.call("GET /v1.0/counterparts").await;
    tour.call(&format!("DELETE /v1.0/counterparts/{}", id(&mapped["counterpart"]))).await;

    top.sim.pod("Pod1").neutron().refuse_all("GET /networks/*", 409, "NotToday");
    top.sim.pod("Pod1").neutron().refuse_all("GET /networks", 409, "NotToday");
    let resource = json!({"pod_id": pod, "network_id": network});
    let job =
        json!({"type": "update_network", "project_id": demo.project_id, "resource": resource});
    let job = format!(
        "/v1.0/jobs/{}",
        id(&tour.send("POST /v1.0/jobs", json!({"job": job})).await["job"])
    );
    eventually(async || tour.call(&format!("GET {job}")).await["job"]["error"].is_string()).await;
    tour.call(&format!("GET /v1.0/networks/{network}")).await;
    for method in ["PUT", "DELETE"] {
        // It is refused whenever a retry happens to be running.
        eventually(async || tour.attempt(&format!("{method} {job}"), Value::Null).await.0 == 200)
            .await;
    }

    let lost = format!("/v1.0/pods/{}", top.pod_id("Pod3"));
    top.sim.pod("Pod3").stop().await;
    tour.send(&format!("PUT {lost}"), json!({"pod": {"maintenance": true}})).await;
    tour.call(&format!("POST {lost}/abandon")).await;
    assert_eq!(tour.attempt(&format!("DELETE /v1.0/pods/{pod}"), Value::Null).await.0, 409);
    assert_eq!(tour.attempt("GET /v1.0/jobs?colour=red", Value::Null).await.0, 400);

    let unseen = operations(&tour.description).filter(|(.., id)| !tour.seen.contains(*id));
    assert_eq!(Vec::from_iter(unseen), []);
}

#[tokio::test]
async fn the_check_notices_an_answer_that_does_not_fit() {
    let description = description(&Federation::start(0).await).await;
    let usage = json!({"$ref": "#/components/schemas/Usage"});
    assert_eq!(description.fits(&usage, &json!({"used": 1, "total": 2})), Ok(()));
    for bad in [
        json!({"used": 1}),
        json!({"used": "1", "total": 2}),
        json!({"used": 1, "total": 2, "free": 1}),
        json!(null),
    ] {
        assert!(description.fits(&usage, &bad).is_err(), "{bad}");
    }
}
