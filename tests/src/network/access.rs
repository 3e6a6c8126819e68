//! Who may do what, on every route of every API.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};

use super::generated::samples::COLLECTIONS;
use super::generated::{Generator, Player};
use crate::harness::{Federation, NOBODY, User, envelope, id};

/// Routes that answer a `GET` without a token. They show only versions, health and a description.
const OPEN: &[&str] = &[
    "/healthz",
    "/readyz",
    "/network",
    "/compute",
    "/volume",
    "/placement",
    "/admin",
    "/admin/v1.0",
    "/admin/v1.0/openapi.json",
];

/// Nova's and Cinder's APIs each have one route for all paths, which checks the token first.
const RELAYED: &[(&str, &str)] =
    &[("/compute/{*path}", "/compute/v2.1/{*path}"), ("/volume/{*path}", "/volume/v3/{*path}")];

pub(crate) const METHODS: [Method; 5] =
    [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];

/// The paths of the real router. Axum lists them nowhere but in its `Debug` text.
pub(crate) fn routes() -> BTreeSet<String> {
    let text = format!("{:?}", trefoil_gateway::routes());
    let paths = text.split('"').filter(|part| part.starts_with('/') && *part != "/");
    let versioned = |path| RELAYED.iter().find(|pair| pair.0 == path).map_or(path, |pair| pair.1);
    let paths: BTreeSet<_> = paths.map(versioned).map(String::from).collect();
    for known in ["/network/v2.0/ports/{id}", "/admin/v1.0/pods"] {
        assert!(paths.contains(known), "the router's text has changed: {text}");
    }
    paths
}

/// `route` with `value` for each of its parameters.
fn fill(route: &str, value: &str) -> String {
    let parts = route.split('/').map(|part| if part.starts_with('{') { value } else { part });
    parts.collect::<Vec<_>>().join("/")
}

/// The requests for which `user` gets anything but one of `refusals`, or a 405.
async fn admitted(user: &User, prefix: &str, methods: &[Method], refusals: &[u16]) -> Vec<String> {
    let mut admitted = Vec::new();
    for route in routes().iter().filter(|route| route.starts_with(prefix)) {
        for method in methods {
            if method == Method::GET && OPEN.contains(&route.as_str()) {
                continue;
            }
            let status = user.request(method.clone(), &fill(route, NOBODY)).await.status;
            let has_no_handler = status == 405 || status == 404 && route.contains("fallback");
            if !refusals.contains(&status) && !has_no_handler {
                admitted.push(format!("{method} {route}: {status}"));
            }
        }
    }
    admitted
}

#[tokio::test]
async fn every_route_checks_access() {
    let top = Federation::start(1).await;
    let stranger = User::new(top.url(), "/network", "not-a-token".into(), String::new());

    let unchecked = [
        admitted(&stranger, "/", &METHODS, &[401]).await,
        admitted(&top.reader(), "/network", &METHODS[1..], &[403]).await,
        admitted(&top.demo(), "/admin", &METHODS, &[401, 403]).await,
        admitted(&top.demo(), "/placement/", &METHODS, &[403]).await,
    ];

    assert_eq!(unchecked.concat(), [""; 0]);
}

#[tokio::test]
async fn no_route_shows_or_changes_what_another_project_has() {
    let top = Federation::start(1).await;
    let (demo, alt) = (top.demo(), top.alt());
    // The first steps create one of everything. The policy among them is for a third project.
    let mut player = Player::new(top.admin(), top.demo(), top.admin());
    let mut generator = Generator::new(0);
    let mut owned = Vec::new();
    for collection in COLLECTIONS {
        let step = generator.step();
        let id = player.send(&step).await.created(&step).remove(0);
        player.bind(&generator.label(collection), &id);
        owned.push((collection, id));
    }
    let public = json!({"router:external": true, "availability_zone_hints": ["az1"]});
    let public = top.admin().create("networks", public).await;
    let subnet = json!({"network_id": id(&public), "ip_version": 4, "cidr": "198.51.100.0/24"});
    top.admin().create("subnets", subnet).await;
    demo.create("floatingips", json!({"floating_network_id": id(&public)})).await;
    demo.create("address-groups", json!({})).await;
    top.admin().create("qos/policies", json!({"project_id": demo.project_id})).await;
    top.trunked().await;
    top.settle().await;
    let everything = async || {
        let mut all = Vec::new();
        for collection in
            COLLECTIONS.iter().chain(&["floatingips", "address-groups", "qos/policies", "trunks"])
        {
            all.extend(demo.list(&format!("{collection}?project_id={}", demo.project_id)).await);
        }
        all
    };
    let before = everything().await;

    let targets: Vec<_> = before.iter().map(id).chain([demo.project_id.as_str()]).collect();
    for route in routes().iter().filter(|route| route.starts_with("/network/v2.0/")) {
        if !route.contains('{') {
            let text = alt.get(route).await.body.to_string();
            assert!(!targets.iter().any(|target| text.contains(target)), "{route}: {text}");
            continue;
        }
        let body = match route.rsplit('_').next() {
            Some("interface") => json!({"subnet_id": NOBODY}),
            Some("addresses") => json!({"addresses": ["0.0.0.0/0"]}),
            Some("extraroutes") => json!({"router": {"routes": []}}),
            Some("subports") => json!({"sub_ports": []}),
            _ => {
                let collections = route.split('/').filter(|it| it.ends_with('s'));
                collections
                    .map(|it| (envelope(it), json!({})))
                    .chain([("tags".into(), json!(["mine"]))])
                    .collect()
            }
        };
        for path in targets.iter().map(|target| fill(route, target)) {
            for reply in
                [alt.get(&path).await, alt.put(&path, body.clone()).await, alt.delete(&path).await]
            {
                assert!((403..=405).contains(&reply.status), "{path}: {reply:?}");
            }
        }
    }

    assert_eq!(everything().await, before);
    for (collection, id) in owned {
        assert_eq!(top.reader().show(collection, &id).await, demo.show(collection, &id).await);
    }
}

#[tokio::test]
async fn only_admins_see_how_networks_and_ports_are_built() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let port = demo.create("ports", json!({"network_id": network})).await;

    for (collection, id, attribute) in [
        ("networks", network.as_str(), "provider:network_type"),
        ("ports", id(&port), "binding:vif_type"),
    ] {
        assert_eq!(demo.show(collection, id).await[attribute], Value::Null);
        assert!(top.admin().show(collection, id).await[attribute].is_string());
    }
}
