//! What users send stays text, and what they must not reach or read stays out of reach.

use serde_json::json;
use trefoil_podsim::PASSWORD;
use url::form_urlencoded::byte_serialize;

use super::{Replica, exchange, raw_request, status};
use crate::harness::{AGENT_CREDENTIAL, Federation, User, id, on, texts};

const NASTY: &str =
    "x'); DROP TABLE ports; -- \\\" %_ &all_tenants=1 #?/../ \u{1b}[2J 🌿\r\nFORGED: line";

#[tokio::test]
async fn user_text_comes_back_as_it_was_and_matches_only_itself() {
    let top = Federation::start(1).await;
    let (demo, encoded) = (top.demo(), String::from_iter(byte_serialize(NASTY.as_bytes())));
    for name in [NASTY, "x", "X", "x "] {
        demo.create("networks", json!({"name": name})).await;
    }

    assert_eq!(texts(&demo.list(&format!("networks?name={encoded}")).await, "name"), [NASTY]);
    assert_eq!(texts(&demo.list("networks?name=x").await, "name"), ["x"]);
    demo.nova().get(&format!("servers?name={encoded}")).await;
    let asked = top.sim.pod("Pod1").nova().calls("GET /servers/detail");
    let asked = &asked.iter().rfind(|call| call.user == "demo").unwrap().query;
    assert!(asked.contains(&("name".into(), NASTY.into())), "{asked:?}");
    assert!(asked.iter().all(|(key, _)| key != "all_tenants"), "{asked:?}");
}

#[tokio::test]
async fn no_trick_in_a_path_reaches_a_route_that_is_not_offered() {
    let top = Federation::start(1).await;
    let (admin, pod) = (top.admin(), top.sim.pod("Pod1"));
    let (server, volume) =
        (admin.nova().boot(json!({})).await, admin.cinder().create(json!({})).await);
    let starts = [
        format!("/compute/v2.1/servers/{server}"),
        format!("/compute/v2.1/servers/{server}/tags"),
        format!("/volume/v3/volumes/{volume}"),
        "/compute/v2.1/images".into(),
        "/compute/v2.1/extensions".into(),
    ];
    let ways_up = [
        "/..",
        "/%2e%2e",
        "/.%2E",
        "%2F..",
        "/%252e%252e",
        "/..%09",
        "/.%0a.",
        "\\..",
        "/..;",
        "/%c0%ae%c0%ae",
    ];

    for (start, up) in starts.iter().flat_map(|start| ways_up.map(|up| (start, up))) {
        for (levels, slash) in [(1, "/"), (2, "/"), (3, "/"), (2, "%2f")] {
            let line = format!("GET {start}{}{slash}os-services", up.repeat(levels));
            let answer =
                exchange(top.url(), &raw_request(&admin, (line.as_bytes(), b""), b"")).await;
            assert!((400..500).contains(&status(&answer)), "{line}: {answer}");
        }
    }

    for call in [pod.nova(), pod.cinder()].iter().flat_map(|service| service.calls("*")) {
        let climbs = call.path.split('/').any(|segment| segment == "..");
        assert!(
            !climbs && (call.user != "admin" || !call.path.starts_with("/os-services")),
            "{call:?}"
        );
    }
}

#[tokio::test]
async fn the_most_detailed_log_has_no_secret_and_no_line_of_a_users() {
    let top = Federation::start(2).await;
    let replica = Replica::start(&top, &[("RUST_LOG", "trace")]).await;
    let (demo, admin) = (replica.serving(top.demo()), replica.serving(top.admin()));
    let stranger = User::new(&replica.url, "/network", "a-strangers-token".into(), String::new());
    let network = demo.network("10.0.0.0/24").await;
    demo.update("networks", &network, json!({"name": NASTY})).await;
    // The pod's words are quoted in the log.
    top.sim.pod("Pod1").neutron().refuse_next("POST /networks", 409, NASTY);
    for zone in ["az1", "az2"] {
        let mut request = on(&network, zone);
        request["adminPass"] = json!("a-servers-password");
        demo.nova().boot(request).await;
    }
    let gateway = admin.get("/admin/v1.0/l2_gateways").await.expect(200)["l2_gateways"][0].take();
    let change = json!({"l2_gateway": {"credential": AGENT_CREDENTIAL}});
    admin.put(&format!("/admin/v1.0/l2_gateways/{}", id(&gateway)), change).await.expect(200);
    stranger.get("/network/v2.0/ports").await.expect(401);
    top.settle().await;
    replica.terminate();

    let log = replica.into_log().await;

    assert!(log.contains("POST /compute/v2.1/servers") && log.contains("called"));
    let secrets = [
        PASSWORD,
        AGENT_CREDENTIAL,
        "a-servers-password",
        &demo.token,
        &admin.token,
        &stranger.token,
    ];
    for secret in secrets.into_iter().chain(["\nFORGED", "\u{1b}"]) {
        assert_eq!(log.lines().find(|line| format!("\n{line}").contains(secret)), None);
    }
}
