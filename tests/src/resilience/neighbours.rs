//! What one project, or a client without a token, can do to the others.

use std::time::Duration;

use futures::future::{join_all, select_all};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use trefoil_podsim::Mishap;

use super::{Replica, exchange, raw_request, status};
use crate::harness::{Federation, eventually, id, inside, on};

#[tokio::test]
async fn a_project_gets_half_of_a_pods_calls_and_a_429_for_what_waits_too_long() {
    let top = Federation::start_with(1, |config| {
        config.clients.max_concurrent_writes = 2;
        config.clients.timeout = Duration::from_secs(3);
    })
    .await;
    let (noisy, quiet, nova) = (top.demo().nova(), top.alt().nova(), top.sim.pod("Pod1").nova());
    let (busy, calm) = (noisy.boot(inside("az1")).await, quiet.boot(inside("az1")).await);
    top.settle().await;
    let hold = nova.hold_all(&format!("POST /servers/{busy}/action"));

    let stop = || json!({"os-stop": null});
    let flood = join_all((0..8).map(|_| noisy.act(&busy, stop())));
    let neighbour = async {
        hold.reached().await;
        quiet.act(&calm, stop()).await.expect(202);
    };
    let (replies, ()) = tokio::join!(flood, neighbour);

    let refused = Vec::from_iter(replies.into_iter().filter(|reply| reply.status == 429));
    assert!(refused.len() >= 5, "{refused:?}");
    assert!(refused[0].body.to_string().contains("its share"), "{refused:?}");
    assert_eq!(quiet.server(&calm).await["status"], "SHUTOFF");
}

#[tokio::test]
async fn requests_past_a_projects_limit_are_refused_and_the_others_served() {
    let top = Federation::start_with(1, |config| config.api.project_requests = 1).await;
    let nova = top.demo().nova();
    let path = format!("servers/{}", nova.boot(inside("az1")).await);
    top.settle().await;
    let hold = top.sim.pod("Pod1").nova().hold_all(&format!("GET /{path}"));

    let (first, _, waiting) = select_all((0..5).map(|_| Box::pin(nova.get(&path)))).await;

    assert!(first.refused(429, "overLimit").contains("4 requests"));
    assert!(top.alt().list("networks").await.is_empty());
    hold.release().await;
    assert!(join_all(waiting).await.iter().all(|reply| reply.status == 200));
}

#[tokio::test]
async fn idle_connections_make_room_and_a_busy_one_stays() {
    let top = Federation::start_with(1, |config| config.api.max_connections = 8).await;
    let nova = top.demo().nova();
    let path = format!("servers/{}", nova.boot(inside("az1")).await);
    top.settle().await;
    let hold = top.sim.pod("Pod1").nova().hold_all(&format!("GET /{path}"));

    let crowd = async {
        hold.reached().await;
        let mut idle = Vec::new();
        for _ in 0..30 {
            idle.push(TcpStream::connect(top.url().trim_start_matches("http://")).await.unwrap());
        }
        assert!(top.alt().list("networks").await.is_empty());
        assert_eq!(idle[0].read(&mut [0]).await.unwrap(), 0);
        hold.release().await;
    };

    assert_eq!(tokio::join!(nova.get(&path), crowd).0.status, 200);
}

#[tokio::test]
async fn a_crowd_of_connections_leaves_another_projects_idle_one_open() {
    let top = Federation::start_with(0, |config| config.api.max_connections = 8).await;
    let connect =
        async || TcpStream::connect(top.url().trim_start_matches("http://")).await.unwrap();
    let ask = async |stream: &mut TcpStream, token: &str| {
        let head =
            format!("GET /network/v2.0/networks HTTP/1.1\r\nHost: top\r\nX-Auth-Token: {token}");
        stream.write_all(format!("{head}\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = Vec::new();
        while !answer.ends_with(b"}") {
            assert_ne!(stream.read_buf(&mut answer).await.unwrap(), 0, "it has been closed");
        }
    };
    let (mut own, mut crowd, token) = (connect().await, Vec::new(), top.demo().token);
    ask(&mut own, &token).await;

    for others in [top.alt().token, "forged".into()] {
        for _ in 0..20 {
            crowd.push(connect().await);
            ask(crowd.last_mut().unwrap(), &others).await;
        }
        ask(&mut own, &token).await;
    }
}

#[tokio::test]
async fn a_bad_token_reaches_keystone_once_and_its_body_is_not_looked_at() {
    let top = Federation::start(0).await;
    let mut stranger = top.demo();
    stranger.token = "forged".into();
    top.sim.keystone().forget_calls();

    for body in [b"{}".to_vec(), vec![b'['; 1 << 20], vec![0; 1 << 19]] {
        let request = raw_request(&stranger, (b"POST /network/v2.0/networks", b""), &body);
        assert_eq!(status(&exchange(top.url(), &request).await), 401);
    }

    assert_eq!(top.sim.keystone().count("GET /auth/tokens"), 1);
}

#[tokio::test]
async fn the_longest_queries_are_answered_or_refused_by_name() {
    let top = Federation::start(0).await;
    let demo = top.demo();
    let marker = demo.network("10.0.0.0/24").await;
    let port = demo.create("ports", json!({"network_id": marker})).await;
    let get = async |collection: &str, times: u32, term: &dyn Fn(u32) -> String| {
        let query = Vec::from_iter((0..times).map(term)).join("&");
        demo.get(&demo.neutron(&format!("{collection}&{query}"))).await
    };

    let paged = format!("networks?limit=1&marker={marker}");
    get(&paged, 499, &|_| "sort_key=name&sort_dir=asc".into()).await.expect(200);
    let address = |at: u32| format!("fixed_ips=ip_address%3D10.0.{}.{}", at / 256, at % 256);
    assert_eq!(get("ports?limit=9", 999, &address).await.expect(200)["ports"][0], port);
    for (collection, term) in [
        ("networks", "shared=true"),
        ("networks", "router:external=false"),
        ("networks", "fields=id"),
        ("ports", "fixed_ips=subnet_id%3Dx"),
        ("ports", "security_groups=x"),
        ("subnets", "ip_version=4"),
    ] {
        get(&format!("{collection}?limit=9"), 999, &|_| term.into()).await.expect(200);
    }
    for (times, term, limit) in [
        (1000, "name=", "1000 parameters"),
        (101, "fixed_ips=ip_address_substr%3D", "at most 100"),
        (101, "tags=", "at most 100"),
    ] {
        let reply = get("ports?limit=9", times, &|at| format!("{term}{at}")).await;
        assert!(reply.body.to_string().contains(limit) && reply.status == 400, "{reply:?}");
    }
}

#[tokio::test]
async fn every_list_in_a_resource_has_a_limit_that_its_refusal_names() {
    let top = Federation::start_with(1, |config| config.network.max_address_groups = 0).await;
    let demo = top.demo();
    let network = demo.network("10.0.0.0/16").await;
    let tags = demo.neutron(&format!("networks/{network}/tags"));
    let numbered =
        |count: u32, width: usize| Vec::from_iter((0..count).map(|at| format!("{at:0width$}")));
    let options =
        numbered(40, 2).into_iter().map(|it| json!({"opt_name": it, "opt_value": "x".repeat(255)}));
    let port =
        |name: &str, value| demo.try_create("ports", json!({"network_id": network, name: value}));
    let nics = json!({"networks": vec![json!({"uuid": network}); 257]});
    demo.put(&tags, json!({"tags": numbered(100, 1)})).await.expect(200);

    let long_key = json!({"keypair": {"name": "long", "public_key": "x".repeat(20_000)}});
    for (reply, limit) in [
        (demo.put(&format!("{tags}/more"), json!(null)).await, "at most 100 tags"),
        (demo.put(&tags, json!({"tags": numbered(40, 255)})).await, "8192 bytes"),
        (demo.put(&tags, json!({"tags": numbered(1001, 1)})).await, "at most 1000 items"),
        (demo.put(&tags, json!({"tags": numbered(70_000, 1)})).await, "65536 JSON values"),
        (port("fixed_ips", json!(vec![json!({}); 129])).await, "at most 128 fixed IPs"),
        (port("extra_dhcp_opts", options.collect()).await, "8192 bytes"),
        (demo.try_create("address-groups", json!({})).await, "at most 0 address groups"),
        (demo.nova().try_boot(nics).await, "at most 256 items"),
        (demo.nova().post("os-keypairs", long_key).await, "at most 16384 bytes"),
    ] {
        assert!(reply.body.to_string().contains(limit) && reply.status < 500, "{limit}: {reply:?}");
    }
    assert_eq!(demo.get(&tags).await.expect(200)["tags"].as_array().unwrap().len(), 100);
    assert!(demo.list("ports").await.is_empty());
}

#[tokio::test]
async fn a_group_that_is_too_large_is_named_and_still_shuts_out_who_has_left() {
    let top = Federation::start_with(1, |config| config.network.max_expanded_rules = 6).await;
    top.sim.pod("Pod1").set_backend(trefoil_podsim::Backend::OvnZed);
    let demo = top.demo();
    let network = demo.network("10.0.0.0/24").await;
    let (guarded, members) = (json!({"name": "guarded"}), json!({"name": "members"}));
    let guarded = demo.create("security-groups", guarded).await;
    let members = demo.create("security-groups", members).await;
    let rule = json!({"security_group_id": id(&guarded), "direction": "ingress", "remote_group_id": id(&members)});
    demo.create("security-group-rules", rule).await;
    let at = |hosts: &[u8]| {
        let ips = hosts.iter().map(|host| json!({"ip_address": format!("10.0.0.{host}")}));
        json!({"fixed_ips": Vec::from_iter(ips), "security_groups": [id(&members)]})
    };
    let mut member = at(&[100, 102]);
    member["network_id"] = json!(network);
    let member = demo.create("ports", member).await;
    let mut server = on(&network, "az1");
    server["security_groups"] = json!([{"name": "guarded"}]);
    demo.nova().boot(server.clone()).await;
    let admitted = || {
        let rules = top.sim.pod("Pod1").list("security-group-rules");
        Vec::from_iter(
            rules.iter().filter_map(|it| Some(it["remote_ip_prefix"].as_str()?.to_owned())),
        )
    };
    assert_eq!(admitted().len(), 2);

    demo.update("ports", id(&member), at(&[102, 104, 106, 108, 110])).await;

    eventually(async || admitted() == ["10.0.0.102/32"]).await;
    let refusal = demo.nova().try_boot(server).await;
    assert!(refusal.body.to_string().contains("needs 7 rules"), "{refusal:?}");
}

#[tokio::test]
async fn large_bodies_leave_no_memory_behind_in_their_connections() {
    const CONNECTIONS: u64 = 300;
    let top = Federation::start(0).await;
    let replica = Replica::start(&top, &[]).await;
    let peak_kibibytes = || {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", replica.process.id().unwrap()));
        let line = status.unwrap().lines().find(|it| it.starts_with("VmHWM")).unwrap().to_owned();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let mut stranger = top.demo();
    stranger.token = "forged".into();
    let request =
        raw_request(&stranger, (b"POST /network/v2.0/networks", b""), &vec![b' '; 1 << 20]);
    assert_eq!(status(&exchange(&replica.url, &request).await), 401);
    let (before, mut held) = (peak_kibibytes(), Vec::new());

    for _ in 0..CONNECTIONS {
        let mut stream = TcpStream::connect(&replica.url["http://".len()..]).await.unwrap();
        stream.write_all(&request[..request.len() - 1]).await.unwrap();
        held.push(stream);
    }

    assert_eq!(status(&exchange(&replica.url, &request).await), 401);
    let each = (peak_kibibytes() - before) / CONNECTIONS;
    assert!(each < 128, "{each} KiB for each connection");
}

#[tokio::test]
async fn calls_that_a_pod_chokes_on_shut_off_only_their_project() {
    let top = Federation::start_with(1, |config| {
        config.clients.breaker_cooldown = Duration::from_secs(3600)
    })
    .await;
    let (noisy, quiet, nova) = (top.demo().nova(), top.alt().nova(), top.sim.pod("Pod1").nova());
    noisy.boot(inside("az1")).await;
    let calm = quiet.boot(inside("az1")).await;
    top.settle().await;
    nova.set_fate(|call| {
        call.query.iter().any(|(key, _)| key == "name").then_some(Mishap::LoseReply)
    });

    for _ in 0..5 {
        let reply = noisy.get(&format!("servers?name={}", ",".repeat(22_000))).await;
        assert!(reply.expect(400).to_string().contains("at most 65000 bytes"));
    }
    assert_eq!(quiet.server(&calm).await["status"], "ACTIVE");
    for _ in 0..5 {
        noisy.get("servers?name=fatal").await;
    }
    assert_eq!(quiet.server(&calm).await["status"], "ACTIVE");
}
