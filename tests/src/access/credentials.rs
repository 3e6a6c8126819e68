//! Application credentials, and the tokens of services in front of trefoil.

use serde_json::{Value, json};
use trefoil_pods::Login;
use trefoil_podsim::{PASSWORD, Scope};

use crate::harness::{Federation, User, inside, on};

const SERVICE_TOKEN: &str = "X-Service-Token";

/// Each rule is a service, a method and a path.
fn limited(top: &Federation, rules: &[&str]) -> User {
    let rule = |rule: &&str| {
        Value::from_iter(["service", "method", "path"].into_iter().zip(rule.split(' ')))
    };
    top.scoped("demo", Scope::Credential("id".into(), rules.iter().map(rule).collect()))
}

#[tokio::test]
async fn access_rules_allow_their_calls_and_no_other() {
    let top = Federation::start(1).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let rules = ["compute POST /v2.1/servers", "compute GET /compute/v2.1/servers/*"];
    let user = limited(&top, &[&rules[..], &["network GET /v2.0/networks/{id}"]].concat());

    let server = user.nova().boot(on(&network, "az1")).await;
    user.nova().server(&server).await;
    user.show("networks", &network).await;

    for refused in [
        user.nova().get("servers").await,
        user.nova().get(&format!("servers/{server}/ips")).await,
        user.nova().get(&format!("servers/{server}%2Fips")).await,
        user.nova().delete(&format!("servers/{server}")).await,
        user.try_remove("networks", &network).await,
        user.try_create("ports", json!({"network_id": network})).await,
        user.cinder().get("volumes").await,
        user.get("/ui/session").await,
        limited(&top, &[]).nova().get("servers").await,
    ] {
        assert!(refused.refused(401, "error").contains("access rules"));
    }
}

#[tokio::test]
async fn a_limited_token_does_not_borrow_a_services_right_to_detach() {
    let top = Federation::start(1).await;
    let volume = top.demo().cinder().create(json!({})).await;
    let action = format!("volumev3 POST /v3/volumes/{volume}/action");
    let cinder = limited(&top, &[&action, "volumev3 GET /v3/**"]).cinder();

    cinder.volume(&volume).await;
    assert_ne!(cinder.act(&volume, json!({"os-detach": {}})).await.status, 401);

    let calls = top.sim.pod("Pod1").cinder().calls("POST /volumes/*/action");
    assert_eq!(Vec::from_iter(calls.iter().map(|call| call.has_service_token)), [false]);
}

#[tokio::test]
async fn beside_a_services_token_a_users_may_have_expired() {
    let top = Federation::start(1).await;
    let server = top.demo().nova().boot(inside("az1")).await;
    let (late, service) = (top.demo(), top.sim.token("trefoil"));
    top.sim.expire_token(&late.token);
    let paths = [&format!("/compute/v2.1/servers/{server}"), "/network/v2.0/networks"];

    for path in paths {
        late.get(path).header(SERVICE_TOKEN, &service).await.expect(200);
        late.get(path).await.expect(401);
        for no_service in [&top.admin().token, "made-up"] {
            late.get(path).header(SERVICE_TOKEN, no_service).await.expect(401);
            top.demo().get(path).header(SERVICE_TOKEN, no_service).await.expect(401);
        }
        limited(&top, &[]).get(path).header(SERVICE_TOKEN, &service).await.expect(200);
    }
    top.sim.revoke_tokens("demo");
    late.get(paths[1]).header(SERVICE_TOKEN, &service).await.expect(401);
}

#[tokio::test]
async fn the_service_user_can_be_an_application_credential_but_then_nothing_moves() {
    let top = Federation::start(2).await;
    top.sim.add_application_credential("trefoil", "abc");
    let login = Login::ApplicationCredential { id: "abc".into(), secret: PASSWORD.into() };
    let top = top.restart(async |config| config.credentials.login = login).await;

    let demo = top.demo();
    let server = demo.nova().boot(on(&demo.network("10.0.0.0/24").await, "az1")).await;

    let refusal = top.try_move(json!({"server_id": server}), "Pod2").await;
    assert!(refusal.refused(409, "conflictingRequest").contains("application credential"));
}
