//! The agent's API and its driver, without root.

use std::{fs, path::Path, time::Duration};

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use trefoil_l2gw::agent::SimulatedAgent;
use trefoil_l2gw_drivers::{Drivers, Error};
use trefoil_l2gw_protocol::{Held, RemoteMac, Role, Wanted};
use uuid::Uuid;

use super::ip;

const CREDENTIAL: &str = "open-sesame";
pub(super) const BLUE: Uuid = Uuid::from_u128(1);
pub(super) const RED: Uuid = Uuid::from_u128(2);
const DEADLINE: Duration = Duration::from_secs(30);

pub(super) fn wanted(generation: u64) -> Wanted {
    Wanted {
        generation,
        vni: 5000,
        mtu: 1442,
        port_id: Uuid::from_u128(7),
        port_mac: "fa:16:3e:00:01:07".parse().ok(),
        tunnel_ip: ip("192.0.2.1"),
        peers: [ip("192.0.2.2"), ip("192.0.2.3")].into(),
        population: true,
        members: Vec::new(),
        standbys: Default::default(),
        udp_port: None,
        local_macs: Default::default(),
        remote_macs: vec![RemoteMac {
            mac: "fa:16:3e:00:00:02".parse().unwrap(),
            ips: [ip("10.0.0.2"), ip("fd00::2")].into(),
            peer: ip("192.0.2.2"),
        }],
    }
}

pub(super) async fn agent() -> SimulatedAgent {
    SimulatedAgent::start(CREDENTIAL).await.unwrap()
}

pub(super) async fn agent_in(dir: &Path) -> Result<SimulatedAgent, String> {
    let started = SimulatedAgent::start_at(([127, 0, 0, 1], 0).into(), CREDENTIAL, Some(dir));
    started.await.map_err(|fault| fault.to_string())
}

/// Calls the API without the driver, which would not send what these tests do.
async fn call(
    agent: &SimulatedAgent,
    (method, path): (Method, &str),
    credential: Option<&str>,
    body: String,
) -> (StatusCode, String) {
    drop(agent.driver()); // Installs the TLS provider that any reqwest client needs.
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let mut request = client.request(method, format!("{}{path}", agent.url())).body(body);
    if let Some(credential) = credential {
        request = request.bearer_auth(credential);
    }
    let response = request.send().await.unwrap();
    (response.status(), response.text().await.unwrap())
}

#[tokio::test]
async fn a_network_is_read_back_until_it_is_withdrawn() {
    let agent = agent().await;
    let (gateway, wanted) = (agent.driver(), wanted(3));

    let observed = gateway.apply(BLUE, &wanted).await.unwrap();

    assert_eq!((observed.generation, observed.vni, observed.mtu), (3, 5000, Some(1442)));
    assert_eq!(observed.port_id, Some(wanted.port_id));
    assert_eq!(observed.tunnel_ip, Some(wanted.tunnel_ip));
    assert_eq!((&observed.peers, &observed.remote_macs), (&wanted.peers, &wanted.remote_macs));
    assert!(observed.population && observed.pending.is_empty());
    assert_eq!(gateway.observe(BLUE).await, Ok(Some(observed)));
    assert_eq!(
        gateway.networks().await.unwrap(),
        [Held {
            network: BLUE,
            generation: 3,
            vni: 5000,
            role: Role::Active,
            ready: Some(true),
            unheard: Vec::new()
        }]
    );

    gateway.withdraw(BLUE, 3).await.unwrap();

    assert_eq!(gateway.observe(BLUE).await, Ok(None));
    assert_eq!(gateway.networks().await.unwrap(), []);
}

#[tokio::test]
async fn an_older_generation_is_refused_and_an_equal_one_taken() {
    let agent = agent().await;
    let gateway = agent.driver();
    let before = gateway.apply(BLUE, &wanted(5)).await.unwrap();

    let late = gateway.apply(BLUE, &Wanted { mtu: 1300, ..wanted(4) }).await;
    assert_eq!(late, Err(Error::Stale { generation: 5 }));
    assert_eq!(gateway.withdraw(BLUE, 4).await, Err(Error::Stale { generation: 5 }));
    assert_eq!(gateway.observe(BLUE).await, Ok(Some(before)));

    let equal = gateway.apply(BLUE, &Wanted { mtu: 1400, ..wanted(5) }).await;
    assert_eq!(equal.unwrap().mtu, Some(1400));
}

#[tokio::test]
async fn a_late_call_cannot_bring_a_withdrawn_network_back() {
    let agent = agent().await;
    let gateway = agent.driver();
    gateway.apply(BLUE, &wanted(1)).await.unwrap();

    // The withdrawal of RED overtakes the only call that would have built it.
    for network in [BLUE, RED] {
        gateway.withdraw(network, 6).await.unwrap();
        gateway.withdraw(network, 2).await.unwrap();
        assert_eq!(gateway.apply(network, &wanted(6)).await, Err(Error::Stale { generation: 6 }));
    }

    assert_eq!(gateway.networks().await.unwrap(), []);
    assert_eq!(gateway.apply(BLUE, &wanted(7)).await.unwrap().generation, 7);
}

#[tokio::test]
async fn a_vni_serves_one_network_at_a_time() {
    let agent = agent().await;
    let gateway = agent.driver();
    gateway.apply(BLUE, &wanted(1)).await.unwrap();

    assert_eq!(gateway.apply(RED, &wanted(1)).await, Err(Error::VniInUse { network: BLUE }));

    gateway.apply(BLUE, &Wanted { vni: 5001, ..wanted(2) }).await.unwrap();
    assert_eq!(gateway.apply(RED, &wanted(1)).await.unwrap().vni, 5000);
}

#[tokio::test]
async fn networks_and_withdrawals_survive_a_reboot() {
    let dir = tempfile::tempdir().unwrap();
    let agent = agent_in(dir.path()).await.unwrap();
    let before = agent.driver().apply(BLUE, &wanted(3)).await.unwrap();
    agent.driver().withdraw(RED, 9).await.unwrap();
    let rival = agent_in(dir.path()).await.err().unwrap();
    assert!(rival.contains("another agent is using it"), "{rival}");

    agent.stop().await.unwrap();
    let agent = agent_in(dir.path()).await.unwrap();

    let gateway = agent.driver();
    assert_eq!(gateway.observe(BLUE).await, Ok(Some(before)));
    assert_eq!(gateway.apply(BLUE, &wanted(2)).await, Err(Error::Stale { generation: 3 }));
    assert_eq!(gateway.apply(RED, &wanted(8)).await, Err(Error::Stale { generation: 9 }));
}

#[tokio::test]
async fn a_state_file_that_cannot_be_read_stops_the_start() {
    for (content, cause) in [("{\"format\":2,\"state\":[]}", "format 2"), ("{\"form", "EOF")] {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("networks")).unwrap();
        fs::write(dir.path().join(format!("networks/{BLUE}.json")), content).unwrap();

        let error = agent_in(dir.path()).await.err().unwrap();

        assert!(error.contains(cause) && error.contains(&BLUE.to_string()), "{error}");
    }
}

#[tokio::test]
async fn a_change_that_cannot_be_saved_is_not_made() {
    let dir = tempfile::tempdir().unwrap();
    let agent = agent_in(dir.path()).await.unwrap();
    fs::remove_dir(dir.path().join("networks")).unwrap();

    let error = agent.driver().apply(BLUE, &wanted(1)).await.unwrap_err();

    assert!(matches!(&error, Error::Transient(why) if why.contains("cannot write")), "{error}");
    assert_eq!(agent.driver().observe(BLUE).await, Ok(None));
}

#[tokio::test]
async fn only_the_health_check_is_open() {
    let agent = agent().await;
    let network = format!("/v1/networks/{BLUE}?generation=1");
    let body = || json!(wanted(1)).to_string();

    for credential in [None, Some("open-sesam"), Some("open-sesame2")] {
        for route in [
            (Method::GET, "/v1/networks"),
            (Method::GET, &network),
            (Method::PUT, &network),
            (Method::PATCH, &network),
            (Method::DELETE, &network),
            (Method::POST, &network),
            (Method::GET, "/elsewhere"),
        ] {
            let (status, _) = call(&agent, route.clone(), credential, body()).await;
            assert_eq!(status, StatusCode::UNAUTHORIZED, "{route:?} with {credential:?}");
        }
    }

    assert_eq!(call(&agent, (Method::GET, "/healthz"), None, body()).await.0, StatusCode::OK);
    assert_eq!(agent.driver().networks().await.unwrap(), []);
}

#[tokio::test]
async fn a_bad_request_is_told_why_and_changes_nothing() {
    let agent = agent().await;
    let before = agent.driver().apply(BLUE, &wanted(1)).await.unwrap();
    let with = |field: &str, value: Value| {
        let mut body = json!(wanted(2));
        body[field] = value;
        body.to_string()
    };
    let remote = |mac: &str, ip: &str| json!({"mac": mac, "ips": [ip], "peer": "192.0.2.2"});
    let remotes = |list: &[Value]| with("remote_macs", json!(list));
    let (a, b) = ("02:00:00:00:00:0a", "02:00:00:00:00:0b");
    let network = format!("/v1/networks/{BLUE}");

    let bodies = [
        (String::new(), "EOF"),
        (with("mtu", json!(1400)) + "}", "trailing"),
        (json!({"generation": 2}).to_string(), "missing field `vni`"),
        (with("colour", json!("blue")), "unknown field `colour`"),
        (with("generation", json!(-1)), "generation"),
        (with("vni", json!(0)), "vni: 0 is not between"),
        (with("vni", json!(1 << 24)), "vni: 16777216 is not between"),
        (with("mtu", json!(67)), "mtu: 67 is not between"),
        (with("mtu", json!(1279)), "fd00::2 needs an mtu of 1280"),
        (with("port_id", json!("eth0")), "port_id"),
        (with("port_mac", json!("ff:ff:ff:ff:ff:ff")), "port_mac"),
        (with("tunnel_ip", json!("0.0.0.0")), "tunnel_ip: 0.0.0.0 is not a unicast"),
        (with("peers", json!(["192.0.2.1"])), "own tunnel address"),
        (with("peers", json!(["2001:db8::2"])), "differ in IP version"),
        (with("peers", json!(["192.0.2.3"])), "192.0.2.2, which is not a peer"),
        (with("udp_port", json!(0)), "udp_port: 0 is not between"),
        (with("members", json!(["192.0.2.7"])), "members: 192.0.2.1 must be listed once"),
        (with("members", json!(["192.0.2.1", "192.0.2.2"])), "members: 192.0.2.2 is listed twice"),
        (with("standbys", json!({"192.0.2.7": []})), "standbys: 192.0.2.7 is not a peer"),
        (with("standbys", json!({"192.0.2.2": ["192.0.2.1"]})), "own tunnel address"),
        (remotes(&[remote("02:00:00:00:00:+a", "10.0.0.1")]), "remote_macs[0].mac"),
        (remotes(&[remote("01:00:5e:00:00:01", "10.0.0.1")]), "01:00:5e:00:00:01 is not a unicast"),
        (remotes(&[remote(a, "224.0.0.1")]), "224.0.0.1 is not a unicast"),
        (remotes(&[remote(a, "10.0.0.1"), remote(a, "10.0.0.2")]), "listed twice"),
        (remotes(&[remote(a, "10.0.0.1"), remote(b, "10.0.0.1")]), "belongs to two MACs"),
    ];
    let puts = bodies.map(|(body, cause)| ((Method::PUT, network.as_str()), body, cause));
    let others = [
        ((Method::GET, "/v1/networks/blue"), String::new(), "must be a UUID"),
        ((Method::DELETE, network.as_str()), String::new(), "generation"),
    ];
    for (route, body, cause) in puts.into_iter().chain(others) {
        let (status, answer) = call(&agent, route, Some(CREDENTIAL), body).await;
        assert!(status == StatusCode::BAD_REQUEST && answer.contains(cause), "{cause}: {answer}");
    }

    assert_eq!(agent.driver().observe(BLUE).await, Ok(Some(before)));
}

#[tokio::test]
async fn wrong_settings_are_permanent_errors_that_keep_the_secret() {
    let agent = agent().await;
    let (url, elsewhere) = (agent.url(), format!("{}/elsewhere", agent.url()));
    let with_password = url.replace("//", "//admin:hunter2@");

    for (kind, url, credential, cause) in [
        ("linux", url.as_str(), "hunter2", "credential is missing or wrong"),
        ("linux", &url, "hunter2\n", "printable ASCII"),
        ("linux", &elsewhere, CREDENTIAL, "no such path"),
        ("linux", &with_password, CREDENTIAL, "must not have a user"),
        ("linux", "gateway:9", CREDENTIAL, "must start with http"),
        ("cisco", &url, CREDENTIAL, "unknown driver"),
    ] {
        let observed = async {
            Drivers::new(DEADLINE).connect(kind, url, &credential.into())?.observe(BLUE).await
        };
        let Err(Error::Permanent(why)) = observed.await else { panic!("{cause}: not permanent") };
        assert!(why.contains(cause) && !why.contains("hunter2"), "{cause}: {why}");
    }
}

#[tokio::test]
async fn a_gateway_that_never_answers_is_a_transient_error() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let drivers = Drivers::new(Duration::from_millis(50));

    let error = drivers.connect("linux", &url, &CREDENTIAL.into()).unwrap().networks().await;

    assert!(matches!(&error, Err(Error::Transient(why)) if why.contains(&url)), "{error:?}");
}
