//! Two real gateways in one pod, and a third in another.

use std::net::Ipv6Addr;

use nix::sys::signal::Signal;
use trefoil_l2gw_protocol::{Mac, Role, Wanted};

use super::{
    frames::Frame,
    site::{IN_VLAN, MTU, Site},
    wan::{NETWORK, VNI, Wan},
};

/// The first two sites are hosts of one pod, and the first is active.
async fn pod_of_two() -> Wan {
    let wan = Wan::with_sites(3).await;
    let second = wan.sites[1].run("echo $HOST");
    wan.sites[0].run(&format!("ip -n $HOST link add trunk type veth peer trunk netns {second}"));
    for site in &wan.sites[..2] {
        site.run(&format!(
            "ip netns exec $HOST sysctl -qw net.ipv6.conf.trunk.disable_ipv6=1
            ip -n $HOST link set trunk up; ovs-vsctl add-port br-int trunk {IN_VLAN}"
        ));
    }
    prefer(&wan, [0, 1]).await;
    for site in &wan.sites {
        site.wire(VNI).await;
    }
    is_active(&wan, 0).await;
    wan
}

async fn prefer(wan: &Wan, order: [usize; 2]) {
    let [first, second, far] = &wan.sites[..] else { unreachable!() };
    for site in [first, second] {
        let wanted = Wanted {
            peers: [far.tunnel_ip()].into(),
            remote_macs: vec![far.port_of(3)],
            members: order.map(|site| wan.sites[site].tunnel_ip()).into(),
            ..wan.wanted(site)
        };
        site.gateway.apply(NETWORK, &wanted).await.unwrap();
    }
    let wanted = Wanted {
        peers: [first.tunnel_ip()].into(),
        remote_macs: vec![first.port_of(1), first.port_of(2)],
        standbys: [(first.tunnel_ip(), [second.tunnel_ip()].into())].into(),
        ..wan.wanted(far)
    };
    far.gateway.apply(NETWORK, &wanted).await.unwrap();
}

/// Waits until the other pod follows that site, and frames pass, each once.
async fn is_active(wan: &Wan, site: usize) {
    let (site, far) = (&wan.sites[site], &wan.sites[2]);
    let followed = async || {
        let seen = far.gateway.observe(NETWORK).await.unwrap().unwrap();
        let at_site = seen.remote_macs.iter().all(|remote| remote.peer == site.tunnel_ip());
        at_site && seen.peers == [site.tunnel_ip()].into() && seen.pending.is_empty()
    };
    site.eventually("it is active", async || role(site).await == Role::Active).await;
    far.eventually("the peer follows", followed).await;
    wan.all_reach_all(MTU).await;
    assert_eq!(wan.copies_of(&Frame::udp4(7)).await, [0, 1, 1]);
}

async fn role(site: &Site) -> Role {
    site.gateway.observe(NETWORK).await.unwrap().unwrap().role
}

/// Read from the kernel, since the agent may be dead or out of reach.
async fn stands_by(site: &Site) {
    site.wait_for("ip netns exec $PRIVATE nft list set netdev net5000 standby | grep tfi").await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_standby_stands_in_for_a_gateway_that_is_cut_off_or_drained() {
    let wan = pod_of_two().await;
    let [first, second, far] = &wan.sites[..] else { unreachable!() };
    stands_by(second).await;

    first.run("ip link set site1 nomaster");
    is_active(&wan, 1).await;
    stands_by(first).await;
    let reachable = far.gateway.observe(NETWORK).await.unwrap().unwrap().reachable;
    assert_eq!(reachable, [(first.tunnel_ip(), false), (second.tunnel_ip(), true)].into());

    first.run("ip link set site1 master wan");
    is_active(&wan, 0).await;

    prefer(&wan, [1, 0]).await;
    is_active(&wan, 1).await;
    stands_by(first).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_gateway_whose_agent_stays_dead_is_stopped_and_refused() {
    let mut wan = pod_of_two().await;
    wan.sites[1].stop_agent(Signal::SIGTERM);
    wan.sites[1].start_agent_with("--restart-seconds 0").await;

    wan.sites[0].stop_agent(Signal::SIGKILL);
    is_active(&wan, 1).await;
    let [first, _, far] = &wan.sites[..] else { unreachable!() };
    stands_by(first).await;

    // Even if it does forward, its copy gets no further than the peer's host.
    let rejected = async || far.gateway.observe(NETWORK).await.unwrap().unwrap().counters.rejected;
    let before = rejected().await;
    first.run("ip netns exec $PRIVATE nft flush chain netdev net5000 local");
    assert_eq!(wan.copies_of(&Frame::udp4(7)).await, [0, 1, 1]);
    far.eventually("it counts the copy", async || rejected().await > before).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_takeover_frame_stops_a_gateway_only_with_the_key_of_its_present_claim() {
    let wan = pod_of_two().await;
    let first = &wan.sites[0];
    let key = || -> Ipv6Addr {
        let set = first.run("ip netns exec $PRIVATE nft list set netdev net5000 keys");
        set.split_whitespace().find_map(|word| word.parse().ok()).expect(&set)
    };
    let send = |key| first.send(&[Frame::takeover(key).hex(Mac(*b"\x02l2gw\x01"))]);
    let announced = key();
    for site in [1, 0] {
        prefer(&wan, [site, 1 - site]).await;
        is_active(&wan, site).await;
    }

    [Ipv6Addr::UNSPECIFIED, announced].into_iter().for_each(send);
    is_active(&wan, 0).await;

    send(key());
    stands_by(first).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_gateway_that_has_lost_its_own_pod_hands_over() {
    let mut wan = pod_of_two().await;
    wan.sites[0].run("ip address add 2001:db8::fe/64 dev wan nodad");
    wan.sites[0].stop_agent(Signal::SIGTERM);
    wan.sites[0].start_agent_with("--track 192.0.2.253 --track 2001:db8::fe").await;
    is_active(&wan, 0).await;

    wan.sites[0].run("ip address del 2001:db8::fe/64 dev wan");
    is_active(&wan, 1).await;
    assert!(!wan.sites[0].gateway.observe(NETWORK).await.unwrap().unwrap().ready);

    wan.sites[0].run("ip address add 192.0.2.253/24 dev wan");
    is_active(&wan, 0).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_gateway_whose_port_neutron_has_killed_hands_over_until_it_is_wired_again() {
    let wan = pod_of_two().await;

    wan.sites[0].run("ovs-vsctl set port tfo5000 tag=4095 vlan_mode=[]");
    is_active(&wan, 1).await;

    wan.sites[0].wire(VNI).await;
    is_active(&wan, 0).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_restart_of_every_agent_leaves_the_claim_where_it_was() {
    let mut wan = pod_of_two().await;
    prefer(&wan, [1, 0]).await;
    is_active(&wan, 1).await;

    for site in &mut wan.sites {
        site.stop_agent(Signal::SIGKILL);
    }
    wan.all_reach_all(MTU).await;
    let logs: Vec<_> = wan.sites.iter().map(|site| site.agent_log().len()).collect();
    for site in &mut wan.sites {
        site.start_agent().await;
    }

    let first = &wan.sites[0];
    let has_claim = async || first.gateway.observe(NETWORK).await.unwrap().unwrap().claim.is_some();
    first.eventually("the claim is known again", has_claim).await;
    is_active(&wan, 1).await;
    for (site, before) in wan.sites.iter().zip(logs) {
        let since = site.agent_log().split_off(before);
        assert!(!since.contains("changing"), "{since}");
    }
}
