//! The audit trail, and who the log says has called.

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use trefoil_podsim::PASSWORD;
use trefoil_telemetry::RequestId;

use crate::harness::{Federation, User, eventually, id, inside, merged};

async fn audited(file: &Path) -> Federation {
    let top = Federation::start_with(1, |it| it.observability.audit_file = Some(file.into())).await;
    std::fs::remove_file(file).unwrap();
    top
}

fn events(file: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// Who, what, to which resource, and how it ended.
fn gist(event: &Value) -> String {
    let pointers = [
        "/initiator/name",
        "/action",
        "/target/typeURI",
        "/target/id",
        "/outcome",
        "/reason/reasonCode",
    ];
    pointers.map(|it| event.pointer(it).and_then(Value::as_str).unwrap_or("-")).join(" ")
}

#[tokio::test]
async fn changes_refusals_and_admin_calls_each_leave_an_event_without_secrets() {
    let home = tempfile::tempdir().unwrap();
    let file = &home.path().join("audit");
    let top = audited(file).await;
    let (demo, request_id) = (top.demo(), RequestId::random().to_string());
    let nobody = User::new(top.url(), "/network", "a-secret-token".into(), String::new());

    let bulk = demo.post(&demo.neutron("networks"), json!({"networks": [{}, {}]}));
    let made = bulk.header(RequestId::HEADER, &request_id).await.expect(201);
    let [first, second] = [0, 1].map(|at| id(&made["networks"][at]));
    demo.list("networks").await;
    top.reader().try_remove("networks", first).await.expect(403);
    demo.remove("networks", first).await;
    let server = demo.nova().boot(merged(&inside("az1"), &json!({"adminPass": "a-secret"}))).await;
    demo.nova().act(&server, json!({"os-stop": null})).await.expect(202);
    nobody.get("/compute/v2.1/os-console-auth-tokens/a-secret?a=a-secret").await.expect(401);
    let host =
        json!({"host": "pod1-host2", "binary": "nova-compute", "disabled_reason": "a-secret"});
    top.admin().nova().at(52).put("os-services/disable", host).await.expect(200);
    top.admin().get("/admin/v1.0/pods").await.expect(200);
    let account = json!({"username": "admin", "password": PASSWORD, "project_name": "", "user_domain_name": "Default", "project_domain_name": "Default"});
    let session = nobody.post("/ui/session", account).await.expect(200);
    demo.get(&demo.neutron("networks?name=%00")).await.expect(400);

    let events = events(file);
    assert_eq!(
        Vec::from_iter(events.iter().map(gist)),
        [
            &format!("demo create service/network/networks {first} success 201"),
            &format!("demo create service/network/networks {second} success 201"),
            &format!("reader delete service/network/networks {first} failure 403"),
            &format!("demo delete service/network/networks {first} success 204"),
            &format!("demo create service/compute/servers {server} success 202"),
            &format!("demo update/os-stop service/compute/servers {server} success 202"),
            "- read/list service/compute/os-console-auth-tokens unknown failure 401",
            "admin update service/compute/os-services pod1-host2 success 200",
            "admin read/list service/oss/configuration/pods unknown success 200",
            "admin authenticate/login service/oss/configuration/session unknown success 200",
            "demo read/list service/network/networks unknown failure 400",
        ]
    );
    assert_eq!(events[0]["initiator"]["request_id"], request_id);
    assert_eq!(events[0]["initiator"]["project_id"], demo.project_id);
    let text = json!(events).to_string();
    for secret in ["a-secret", PASSWORD, &demo.token, session["session"]["token"].as_str().unwrap()]
    {
        assert!(!text.contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn a_change_is_recorded_although_its_client_has_hung_up() {
    let home = tempfile::tempdir().unwrap();
    let file = &home.path().join("audit");
    let top = audited(file).await;
    let (nova, hold) = (top.demo().nova(), top.sim.pod("Pod1").nova().hold_next("POST /servers"));

    tokio::select! {
        _ = nova.boot(inside("az1")) => unreachable!(),
        () = hold.reached() => drop(hold),
    }

    eventually(async || events(file).iter().any(|event| gist(event).ends_with("success 202")))
        .await;
}

#[tokio::test]
async fn without_a_file_the_events_are_in_the_log_whose_lines_name_the_caller() {
    let top = Federation::start(1).await;
    let mut command = top.command(&["serve"]);
    command.env("TREFOIL_LOG__FORMAT", "json").stderr(Stdio::piped());
    let mut process = command.spawn().unwrap();
    let (url, mut lines) = crate::programs::address_in_log(&mut process).await;
    let mut next = async || lines.next_line().await.unwrap().unwrap().parse::<Value>().unwrap();
    let (demo, request_id) = (top.demo(), RequestId::random().to_string());
    let boot = demo.at(&url).post(
        "/compute/v2.1/servers",
        json!({"server": {"name": "a", "imageRef": trefoil_podsim::IMAGE_ID, "flavorRef": "1"}}),
    );
    boot.header(RequestId::HEADER, &request_id).await.expect(202);

    let mut own = Vec::<Value>::new();
    while own.last().is_none_or(|line| line["message"] != "POST /compute/v2.1/servers") {
        own.extend(Some(next().await).filter(|line| line["request_id"] == request_id));
    }
    // A job's lines name its resource, as it may work for several requests.
    own.retain(|line| line.get("kind").is_none());
    for line in &own {
        // Who calls is not known until Keystone has answered.
        let caller = match line["peer"] == "Keystone" {
            true => [json!("-"), json!("-")],
            false => [json!(top.sim.user_id("demo")), json!(demo.project_id)],
        };
        assert_eq!([&line["user_id"], &line["project_id"]], caller.each_ref(), "{line}");
    }
    let event = own.iter().find(|line| line["target"] == "trefoil_audit").unwrap();
    assert_eq!(event["message"].as_str().unwrap().parse::<Value>().unwrap()["action"], "create");
}
