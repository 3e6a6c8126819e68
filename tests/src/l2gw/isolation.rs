//! What a gateway keeps out: strangers, storms, and tenants from its own host.

use nix::sys::signal::Signal;
use trefoil_l2gw_drivers::Error;
use trefoil_l2gw_protocol::{Counters, JoinToken, Mac};

use super::{
    frames::Frame,
    site::{MTU, Site},
    wan::{Counter, NETWORK, Wan},
};

async fn counters(site: &Site) -> Counters {
    site.gateway.observe(NETWORK).await.unwrap().unwrap().counters
}

#[tokio::test]
#[ignore = "needs root"]
async fn vxlan_is_taken_from_peers_alone_on_the_networks_own_port() {
    let wan = Wan::with_sites(3).await;
    let [sender, second, third] = &wan.sites[..] else { unreachable!() };

    for udp_port in [None, Some(4789)] {
        wan.apply(|_, wanted| wanted.udp_port = udp_port).await;
        wan.all_reach_all(MTU).await;
        let port = udp_port.unwrap_or(4790);
        assert!(third.run("ip netns exec $HOST ss -Hlun").contains(&format!(":{port}")));

        let mut wanted = wan.wanted(third);
        wanted.udp_port = udp_port;
        wanted.peers.remove(&sender.tunnel_ip());
        wanted.remote_macs = vec![second.port_of(2)];
        let before = third.gateway.apply(NETWORK, &wanted).await.unwrap().counters;
        let heard = Counter::arriving(third, "ether saddr 02:00:00:00:00:77");
        sender.send(&[Frame::udp4(7).hex(Mac([2, 0, 0, 0, 0, 0x77]))]);

        let counted = async || counters(third).await.rejected > before.rejected;
        third.eventually("the packet is rejected", counted).await;
        third.reaches(2, MTU).await;
        assert_eq!(heard.packets(), 0);
        let after = counters(third).await;
        assert!(
            after.sent_bytes > before.sent_bytes && after.received_bytes > before.received_bytes
        );
    }
    // An operator's saved firewall must load again with our table in it.
    third.run("ip netns exec $HOST nft list ruleset > saved; unshare --net nft --file saved");
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_storm_is_cut_to_the_limit_and_unicast_is_not() {
    let mut wan = Wan::stretched(2).await;
    wan.sites[0].stop_agent(Signal::SIGTERM);
    wan.sites[0].start_agent_with("--broadcast-limit 2").await;
    wan.apply(|_, _| {}).await;
    let [near, far] = &wan.sites[..] else { unreachable!() };
    let source = Mac([2, 0, 0, 0, 0, 0x77]);
    let heard = Counter::arriving(far, &format!("ether saddr {source}"));

    let storm = [Frame::udp4(7), Frame::udp6(7), Frame::arp([10, 0, 0, 99], [10, 0, 0, 99])];
    near.send(&storm.iter().cycle().take(90).map(|frame| frame.hex(source)).collect::<Vec<_>>());

    let accounted = async || counters(near).await.rate_limited + heard.packets() >= 90;
    near.eventually("each frame has arrived or is counted", accounted).await;
    assert!((1..30).contains(&heard.packets()), "{} crossed", heard.packets());
    near.run("ip netns exec $VM ping -q -c 50 -i 0.002 -w 30 10.0.0.2");
}

#[tokio::test]
#[ignore = "needs root"]
async fn no_frame_of_a_tenant_reaches_the_hosts_stack() {
    let wan = Wan::stretched(2).await;
    let [near, far] = &wan.sites[..] else { unreachable!() };
    let heard = [near, far].map(|site| Counter::delivered(site, "iifname \"tfo*\""));

    // It comes from 0.0.0.0, which passes any check of the return path.
    for frame in [Frame::udp4(7), Frame::udp6(7)] {
        assert_eq!(wan.copies_of(&frame).await, [0, 1]);
    }
    near.run("ip -n $VM route add 192.0.2.2 dev eth0");
    near.fail("ip netns exec $VM ping -c 1 -W 0.5 192.0.2.2");

    assert_eq!(heard.map(|counter| counter.packets()), [0, 0]);
}

#[tokio::test]
#[ignore = "needs root"]
async fn with_a_certificate_the_api_serves_only_tls_and_the_driver_checks_it() {
    let mut wan = Wan::with_sites(1).await;
    let wanted = wan.wanted(&wan.sites[0]);
    let site = &mut wan.sites[0];
    site.run(
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc'
        for ca in ca other; do $new -subj /CN=$ca -keyout $ca.key -out $ca.pem; done
        $new -subj /CN=agent -keyout agent.key -out agent.pem -CA ca.pem -CAkey ca.key \\
            -addext subjectAltName=IP:192.0.2.1 -addext basicConstraints=CA:FALSE",
    );
    let trusting = |site: &Site, ca: &str| {
        let ca_certificate = Some(site.run(&format!("cat {ca}.pem")));
        site.joined_by(JoinToken { ca_certificate, ..site.token() })
    };
    let (pinned, misled) = (site.gateway.clone(), trusting(site, "other"));
    site.gateway = trusting(site, "ca");
    site.stop_agent(Signal::SIGTERM);
    let start = "$AGENT --listen 192.0.2.254:0 --state-dir state \
                 --ovsdb unix:db.sock --tls-cert agent.pem";
    assert!(site.fail(start).contains("--tls-key"));
    assert!(site.fail(&format!("{start} --tls-key ca.key")).contains("certificate agent.pem"));

    site.start_agent_with("--tls-cert agent.pem --tls-key agent.key").await;

    let _stalled = tokio::net::TcpStream::connect("192.0.2.1:9000").await.unwrap();
    trusting(site, "ca").apply(NETWORK, &wanted).await.unwrap();
    for caller in [pinned, misled] {
        let refusal = caller.networks().await;
        assert!(
            matches!(&refusal, Err(Error::Transient(why)) if why.contains("certificate")),
            "{refusal:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn without_a_certificate_the_agent_keeps_its_own_and_prints_its_token_until_it_has_joined() {
    let mut wan = Wan::with_sites(1).await;
    let site = &mut wan.sites[0];
    let token = site.token();
    assert_eq!((&*token.url, token.tunnel_ip), ("https://192.0.2.1:9000", site.tunnel_ip()));
    assert_eq!(token.host, site.run("uname -n").trim());
    site.fail("curl -sf --max-time 20 --noproxy '*' http://192.0.2.1:9000/healthz");
    assert_eq!(site.run("find state -type f -perm /077"), "");

    site.stop_agent(Signal::SIGTERM);
    site.run("ovs-vsctl --no-wait set open_vswitch . external_ids:ovn-remote=unix:sb external_ids:hostname=net1");
    site.start_agent_with("--public-ip 198.51.100.1").await;

    let JoinToken { url, host, endpoint, .. } = site.token();
    assert_eq!(
        [url, host, endpoint.unwrap().to_string()],
        ["https://198.51.100.1:9000", "net1", "198.51.100.1:9798"]
    );
    assert_eq!(site.agent_log().matches("trefoil1.").count(), 1);
}
