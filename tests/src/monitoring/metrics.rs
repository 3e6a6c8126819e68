use std::collections::BTreeSet;
use std::process::Stdio;

use reqwest::Method;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::harness::{Federation, User, eventually, id, on};

const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/alerts.yml");
const ALERT_TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/alert-tests.yml");
const DASHBOARD: &str = include_str!("../../../packaging/grafana-dashboard.json");
const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/monitoring.md");

pub(super) struct Scrape(String);

impl Scrape {
    pub(super) async fn by(user: &User) -> Self {
        Self(user.get("/metrics").await.expect(200).as_str().unwrap().into())
    }

    /// The sum of the series whose text has all of `labels`.
    pub(super) fn sum(&self, name: &str, labels: &[&str]) -> f64 {
        let wanted = |line: &&str| {
            line.split(['{', ' ']).next().and_then(|it| it.strip_prefix("trefoil_")) == Some(name)
                && labels.iter().all(|label| line.contains(label))
        };
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        self.0.lines().filter(wanted).map(value).sum()
    }
}

/// A federation that has something of everything to count.
async fn busy() -> (Federation, String) {
    let top = Federation::start(2).await;
    let (admin, demo) = (top.admin(), top.demo());
    let network = demo.network("10.0.0.0/24").await;
    for zone in ["az1", "az2"] {
        demo.nova().boot(on(&network, zone)).await;
    }
    let outside = json!({"router:external": true, "availability_zone_hints": ["az1"]});
    let outside = admin.create("networks", outside).await;
    let subnet = json!({"network_id": id(&outside), "cidr": "203.0.113.0/28", "ip_version": 4, "enable_dhcp": false});
    admin.create("subnets", subnet).await;
    demo.create("floatingips", json!({"floating_network_id": id(&outside)})).await;
    admin.create("networks", json!({"provider:network_type": "vlan"})).await;
    top.settle().await;
    (top, network)
}

fn metrics_named_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    words.filter(|word| word.starts_with("trefoil_")).collect()
}

#[tokio::test]
async fn the_metrics_count_what_has_happened() {
    let (top, network) = busy().await;
    top.demo().show("networks", &network).await;

    let scrape = Scrape::by(&top.admin()).await;

    let (boots, shows) = (r#""POST",route="/compute/servers""#, r#"/networks/{id}",status="200""#);
    for (name, labels, expected) in [
        ("http_requests_total", &[boots, r#"status="202""#][..], 2),
        ("http_request_duration_seconds_count", &[boots], 2),
        ("http_requests_total", &[shows], 1),
        ("segment_pool_used", &[r#""vni""#], 1),
        ("segment_pool_used", &[r#""vlan:physnet1""#], 1),
        ("segment_pool_size", &[r#""vlan:physnet1""#], 800),
        ("address_pool_used", &[], 1),
        ("address_pool_size", &[], 13),
        ("jobs_pending", &[r#""failing""#], 0),
        ("database_up", &[], 1),
    ] {
        assert_eq!(
            scrape.sum(name, labels),
            f64::from(expected),
            "{name} {labels:?}\n{}",
            scrape.0
        );
    }
    assert!(
        scrape.sum("pod_calls_total", &[r#""Pod2",service="compute",outcome="success""#]) > 0.0
    );
    assert!(scrape.sum("convergence_seconds_count", &[r#""port""#]) >= 2.0);
}

#[tokio::test]
async fn a_dead_pod_shows_in_its_breaker_and_its_queue_until_it_is_back() {
    let (top, network) = busy().await;
    let signs = async |pod| {
        let scrape = Scrape::by(&top.admin()).await;
        [
            scrape.sum("pod_breaker_open", &[pod, "network"]),
            scrape.sum("jobs_pending", &[pod, "failing"]),
            scrape.sum("jobs_pending_age_seconds", &[pod]),
        ]
    };

    top.sim.pod("Pod2").neutron().stop().await;
    top.demo().update("networks", &network, json!({"name": "renamed"})).await;
    eventually(async || signs("Pod2").await.iter().all(|&sign| sign > 0.0)).await;
    assert_eq!(signs("Pod1").await[..2], [0.0; 2]);

    top.sim.pod("Pod2").neutron().start();
    eventually(async || signs("Pod2").await == [0.0; 3]).await;
}

#[tokio::test]
async fn nothing_that_a_client_chooses_becomes_a_label() {
    let (top, network) = busy().await;
    let demo = top.demo();
    for path in
        ["", "/network", "/network/v2.0/ports", "/compute/v2.1", "/compute/v2.1/servers", "/ui"]
    {
        demo.get(&format!("{path}/CHOSEN")).await;
        demo.request(Method::from_bytes(b"CHOSEN").unwrap(), &format!("{path}/CHOSEN/CHOSEN"))
            .await;
    }

    let Scrape(text) = Scrape::by(&top.admin()).await;

    for chosen in ["CHOSEN", &network, &demo.project_id] {
        assert!(!text.contains(chosen), "{chosen}\n{text}");
    }
}

#[tokio::test]
async fn the_alerts_the_dashboard_and_the_manual_name_the_metrics_that_are_exported() {
    let Scrape(text) = Scrape::by(&busy().await.0.admin()).await;
    let samples = String::from_iter(text.split_inclusive('\n').filter(|it| !it.starts_with('#')));
    let exported = metrics_named_in(&samples);

    let alerts = std::fs::read_to_string(ALERTS).unwrap() + DASHBOARD;
    assert!(metrics_named_in(&alerts).len() > 10);
    assert_eq!(Vec::from_iter(metrics_named_in(&alerts).difference(&exported).copied()), [""; 0]);

    let manual = std::fs::read_to_string(MANUAL).unwrap();
    for line in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        assert!(manual.contains(line.split(' ').next().unwrap()), "the manual lacks {line}");
    }
}

#[tokio::test]
async fn beside_the_apis_only_an_admin_reads_the_metrics() {
    let top = Federation::start(1).await;
    let nobody = User::new(top.url(), "", String::new(), String::new());
    for (user, status) in [(nobody, 401), (top.demo(), 403), (top.admin(), 200)] {
        let text = user.get("/metrics").await.expect(status).to_string();
        assert_eq!(text.contains("Pod1"), status == 200, "{text}");
    }
}

#[tokio::test]
async fn with_a_listener_of_their_own_the_metrics_leave_the_api() {
    let own = |config: &mut trefoil_gateway::Config| {
        config.observability.metrics_listen = Some("127.0.0.1:0".parse().unwrap());
    };
    Federation::start_with(0, own).await.admin().get("/metrics").await.expect(404);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_alerts_and_reads_the_metrics() {
    let rules = Command::new("promtool").args(["check", "rules", ALERTS]).output().await.unwrap();
    assert!(rules.status.success(), "{rules:?}");

    let Scrape(text) = Scrape::by(&busy().await.0.admin()).await;
    let mut command = Command::new("promtool");
    command.args(["check", "metrics"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut lint = command.spawn().unwrap();
    lint.stdin.take().unwrap().write_all(text.as_bytes()).await.unwrap();
    let complaints = String::from_utf8(lint.wait_with_output().await.unwrap().stderr).unwrap();
    // It reads the older text format, in which a counter's help is filed under its `_total`.
    let is_real = |line: &&str| !line.ends_with("_total no help text");
    assert_eq!(Vec::from_iter(complaints.lines().filter(is_real)), [""; 0]);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_sees_each_alert_fire_and_parses_the_dashboards_queries() {
    let promtool = async |words: &[&str]| {
        let output = Command::new("promtool").args(words).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let tests = std::fs::read_to_string(ALERT_TESTS).unwrap();
    for line in std::fs::read_to_string(ALERTS).unwrap().lines() {
        let name = line.trim().strip_prefix("- alert: ");
        assert!(
            name.is_none_or(|name| tests.contains(&format!("- alertname: {name}\n"))),
            "{line}"
        );
    }
    promtool(&["test", "rules", ALERT_TESTS]).await;

    let dashboard: serde_json::Value = DASHBOARD.parse().unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let rules = panels.map(
        |it| json!({"record": format!("panel{}", it["id"]), "expr": it["targets"][0]["expr"]}),
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    let group = json!({"name": "panels", "rules": Vec::from_iter(rules)});
    std::fs::write(&file, json!({"groups": [group]}).to_string()).unwrap();
    promtool(&["check", "rules", file.path().to_str().unwrap()]).await;
}
