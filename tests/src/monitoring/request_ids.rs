use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use trefoil_podsim::{IMAGE_ID, Service};
use trefoil_telemetry::RequestId;

use super::metrics::Scrape;
use crate::harness::{Federation, User, eventually, on};

fn ids_of(service: &Service, pattern: &str) -> Vec<String> {
    service.calls(pattern).into_iter().map(|call| call.request_id.unwrap()).collect()
}

#[tokio::test]
async fn a_clients_id_reaches_every_service_that_its_boot_changes() {
    let top = Federation::start(1).await;
    let (demo, id) = (top.demo(), RequestId::random().to_string());
    let network = demo.network("10.0.0.0/24").await;
    top.settle().await;
    let server = json!({"name": "vm", "imageRef": IMAGE_ID, "flavorRef": "1", "networks": [{"uuid": network}]});

    let boot = demo.post("/compute/v2.1/servers", json!({"server": server}));
    boot.header(RequestId::HEADER, &id).await.expect(202);

    let pod = top.sim.pod("Pod1");
    for pattern in ["POST /networks", "POST /subnets", "POST /ports"] {
        assert_eq!(ids_of(pod.neutron(), pattern), [id.as_str()], "{pattern}");
    }
    assert_eq!(ids_of(pod.nova(), "POST /servers"), [id.as_str()]);

    top.settle().await;
    let ports = format!("/admin/v1.0/jobs?all_projects=true&kind=port&request_id={id}");
    assert_eq!(top.admin().get(&ports).await.expect(200)["jobs"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_retry_after_a_resync_still_has_the_id_that_the_client_was_given() {
    let top = Federation::start(1).await;
    let (demo, neutron) = (top.demo(), top.sim.pod("Pod1").neutron());
    let network = demo.network("10.0.0.0/24").await;
    demo.nova().boot(on(&network, "az1")).await;
    top.settle().await;
    neutron.refuse_all("PUT /networks/*", 409, "NotToday");

    let path = demo.neutron(&format!("networks/{network}"));
    let rename = demo.put(&path, json!({"network": {"name": "renamed"}}));
    let reply = rename.header(RequestId::HEADER, "req-not an id").await;
    let id = reply.headers[RequestId::HEADER].to_str().unwrap();
    top.resync("Pod1").await;
    let earlier = neutron.count("PUT /networks/*");
    eventually(async || neutron.count("PUT /networks/*") > earlier + 1).await;

    assert!(ids_of(neutron, "PUT /networks/*").iter().all(|seen| seen == id));
    let jobs =
        top.admin().get(&format!("/admin/v1.0/jobs?all_projects=true&request_id={id}")).await;
    let jobs = jobs.expect(200)["jobs"].take();
    assert!(jobs.as_array().unwrap().iter().any(|job| job["kind"] == "network"), "{jobs}");
}

#[tokio::test]
async fn a_job_process_logs_json_under_the_requests_id_and_serves_metrics() {
    let top = Federation::start_with(1, |config| config.jobs.workers = 0).await;
    let id = RequestId::random().to_string();
    let pod = format!("/admin/v1.0/pods/{}", top.pod_id("Pod1"));
    let change = top.admin().put(&pod, json!({"pod": {"dc_name": "Ghent"}}));
    change.header(RequestId::HEADER, &id).await.expect(200);

    let mut command = top.command(&["xjob"]);
    command.env("TREFOIL_LOG__FORMAT", "JSON").env("TREFOIL_METRICS__LISTEN", "127.0.0.1:0");
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
    let mut line_with = async |text: &str| loop {
        let line = lines.next_line().await.unwrap().expect("the process ended");
        let fields: Value = serde_json::from_str(&line).expect(&line);
        if line.contains(text) {
            break fields;
        }
    };

    let announcement = line_with("metrics at").await;
    let done = line_with("resync").await;
    assert_eq!((&done["message"], &done["request_id"]), (&json!("job done"), &json!(id)));
    let url = announcement["message"].as_str().unwrap().rsplit(' ').next().unwrap();
    let nobody = User::new(url.strip_suffix("/metrics").unwrap(), "", String::new(), String::new());
    let scrape = Scrape::by(&nobody).await;
    assert!(scrape.sum("job_runs_total", &["resync", "success"]) > 0.0);
}
