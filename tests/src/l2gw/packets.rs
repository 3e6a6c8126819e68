//! What crosses between real gateways, and what does not.

use std::net::IpAddr;

use trefoil_l2gw_protocol::{Mac, Wanted, WantedLink, WantedLinks};
use uuid::Uuid;

use super::frames::Frame;
use super::ip;
use super::site::{MTU, Site};
use super::wan::{Counter, NETWORK, Wan};

// Offsets in bits from the UDP header: the inner EtherType is at byte 28.
const ARP: &str = "@th,224,16 0x0806";
const NEIGHBOUR_SOLICITATION: &str = "@th,224,16 0x86dd @th,288,8 58 @th,560,8 135";

#[tokio::test]
#[ignore = "needs root"]
async fn three_pods_carry_full_frames_and_each_broadcast_once() {
    let wan = Wan::with_sites(3).await;
    let unsolicited_na = Frame::icmp6(136);
    let moved_address = Frame::arp([10, 0, 0, 100], [10, 0, 0, 100]);
    let (probe, unknown) =
        (Frame::arp([0; 4], [10, 0, 0, 2]), Frame::arp([10, 0, 0, 1], [10, 0, 0, 9]));

    for population in [false, true] {
        wan.apply(|_, wanted| wanted.population = population).await;

        wan.all_reach_all(MTU).await;
        let data = [Frame::udp4(7), Frame::udp6(7)];
        for frame in data.iter().chain([&moved_address, &unsolicited_na, &probe, &unknown]) {
            assert_eq!(wan.copies_of(frame).await, [0, 1, 1], "population {population}");
        }
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn population_keeps_arp_and_nd_off_the_wan_until_it_is_switched_off() {
    let wan = Wan::stretched(3).await;
    let site = &wan.sites[0];
    let cold_resolutions = async || {
        // A VM also refreshes its cache by unicast, which is not the gateway's to answer.
        for site in &wan.sites {
            site.run("ip -n $VM neighbour flush dev eth0");
            site.run("ip -n $VM ntable change name arp_cache dev eth0 delay_probe 600000");
            site.run("ip -n $VM ntable change name ndisc_cache dev eth0 delay_probe 600000");
        }
        let counters = [ARP, NEIGHBOUR_SOLICITATION].map(|kind| Counter::leaving(site, kind));
        site.reaches(2, MTU).await;
        site.reaches(3, MTU).await;
        counters.map(|counter| counter.packets())
    };

    assert_eq!(cold_resolutions().await, [0, 0]);

    wan.apply(|_, wanted| wanted.population = false).await;
    let [arp, solicitations] = cold_resolutions().await;
    assert!(arp >= 4 && solicitations >= 4, "two each to two peers: {arp} and {solicitations}");
    assert_eq!(site.run("ip -n $PRIVATE neighbour show nud permanent"), "");
    assert!(!site.run("ip netns exec $PRIVATE nft list ruleset").contains("fwd"));
    assert!(!site.run("bridge -n $PRIVATE fdb show").contains("static"));
}

#[tokio::test]
#[ignore = "needs root"]
async fn unicast_that_the_pod_floods_for_its_own_port_stays_there() {
    let wan = Wan::stretched(2).await;
    let (site, silent) = (&wan.sites[0], Mac([0xfa, 0x16, 0x3e, 0, 0, 9]));
    let frame = Frame::udp4(7).addressed(silent);
    assert_eq!(wan.copies_of(&frame).await, [0, 1]);

    let mut wanted = wan.wanted(site);
    wanted.local_macs = [silent, site.port_of(1).mac].into();
    let observed = site.gateway.apply(NETWORK, &wanted).await.unwrap();
    assert_eq!(observed.local_macs, wanted.local_macs);
    assert_eq!(wan.copies_of(&frame).await, [0, 0]);
    wan.all_reach_all(MTU).await;

    let mut moved = Wanted { generation: 2, ..wanted.clone() };
    moved.local_macs.remove(&silent);
    moved.remote_macs.push(wan.sites[1].port_of(9));
    assert_eq!(
        site.gateway.amend(NETWORK, &super::amendments::between(&wanted, &moved)).await,
        Ok(true)
    );
    assert_eq!(wan.copies_of(&frame).await, [0, 1]);
}

#[tokio::test]
#[ignore = "needs root"]
async fn dhcp_and_router_discovery_stay_in_their_pod() {
    let wan = Wan::stretched(2).await;

    for (what, frame, copies) in [
        ("other UDP", Frame::udp4(69), 1),
        ("DHCP request", Frame::udp4(67), 0),
        ("DHCP reply", Frame::udp4(68), 0),
        ("other UDP over IPv6", Frame::udp6(548), 1),
        ("DHCPv6 request", Frame::udp6(547), 0),
        ("DHCPv6 reply", Frame::udp6(546), 0),
        ("other ICMPv6", Frame::icmp6(128), 1),
        ("router solicitation", Frame::icmp6(133), 0),
        ("router advertisement", Frame::icmp6(134), 0),
    ] {
        assert_eq!(wan.copies_of(&frame).await, [0, copies], "{what}");
        assert_eq!(wan.copies_of(&frame.in_vlan(7)).await, [0, copies], "{what} in a VLAN");
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_port_that_moves_to_another_pod_is_reached_there() {
    let wan = Wan::stretched(3).await;
    let [first, second, third] = &wan.sites[..] else { unreachable!() };

    second.run("ip -n $VM link set eth0 down");
    third.become_vm(2);
    wan.apply(|site, wanted| {
        wanted.remote_macs = vec![first.port_of(1), third.port_of(2)];
        wanted.remote_macs.retain(|remote| remote.peer != site.tunnel_ip());
    })
    .await;

    first.reaches(2, MTU).await;
    let rows = |site: &Site| site.run("bridge -n $PRIVATE fdb show | grep fa:16:3e:00:00:02");
    assert!(rows(first).contains("dst 192.0.2.3") && !rows(first).contains("dst 192.0.2.2"));
    let local = rows(third);
    assert!(!local.contains("tfx") && !local.contains("static"), "{local}");
    assert!(!third.run("ip -n $PRIVATE neighbour show").contains("fa:16:3e:00:00:02"));
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_former_peer_is_sent_nothing_more() {
    let wan = Wan::with_sites(3).await;
    wan.apply(|_, wanted| wanted.population = false).await;
    wan.all_reach_all(MTU).await;
    let [first, _, third] = &wan.sites[..] else { unreachable!() };
    assert!(first.run("bridge -n $PRIVATE fdb show dynamic").contains("dst 192.0.2.3"));

    third.gateway.withdraw(NETWORK, 1).await.unwrap();
    let mut wanted = Wanted { population: false, remote_macs: Vec::new(), ..wan.wanted(first) };
    wanted.peers.remove(&third.tunnel_ip());
    first.gateway.apply(NETWORK, &wanted).await.unwrap();

    assert!(!first.run("bridge -n $PRIVATE fdb show").contains("192.0.2.3"));
    first.reaches(2, MTU).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn mtu_port_tunnel_address_and_vni_can_all_change() {
    let wan = Wan::stretched(2).await;
    let site = &wan.sites[0];

    wan.sites.iter().for_each(|site| drop(site.run("ip -n $VM link set eth0 mtu 1450")));
    site.fail("ip netns exec $VM ping -c 1 -W 0.5 -M do -s 1422 10.0.0.2");
    wan.apply(|_, wanted| wanted.mtu = 1450).await;
    wan.all_reach_all(1450).await;

    let port_id = Uuid::new_v4();
    wan.apply(|_, wanted| wanted.port_id = port_id).await;
    let plugged = site.run("ovs-vsctl get interface tfo5000 external_ids:iface-id");
    assert_eq!(plugged, format!("\"{port_id}\"\n"));
    wan.all_reach_all(MTU).await;

    wan.apply(|_, wanted| {
        over_ipv6(wanted);
        wanted.mtu = 1450;
    })
    .await;
    wan.link(|_, links| links_over_ipv6(links)).await;
    let over_ipv4 = Counter::on_wan(site, "meta nfproto ipv4 meta l4proto udp");
    wan.all_reach_all(1450).await;
    assert_eq!(over_ipv4.packets(), 0);

    wan.apply(|_, wanted| wanted.vni = 0xff_ffff).await;
    wan.link(|_, _| {}).await;
    wan.all_reach_all(MTU).await;
    assert_eq!(site.run("ovs-vsctl list-ports br-int"), "tap\ntfo16777215\n");
    assert!(!site.run("ip -n $PRIVATE -brief link").contains("5000"));
}

fn twin(address: IpAddr) -> IpAddr {
    ip(&address.to_string().replace("192.0.2.", "2001:db8::"))
}

fn links_over_ipv6(links: &mut WantedLinks) {
    links.tunnel_ip = twin(links.tunnel_ip);
    for (address, mut link) in std::mem::take(&mut links.peers) {
        if let WantedLink::Encrypted(peer) = &mut link {
            peer.endpoint.set_ip(twin(address));
        }
        links.peers.insert(twin(address), link);
    }
}

fn over_ipv6(wanted: &mut Wanted) {
    wanted.tunnel_ip = twin(wanted.tunnel_ip);
    wanted.peers = wanted.peers.iter().copied().map(twin).collect();
    wanted.remote_macs.iter_mut().for_each(|remote| remote.peer = twin(remote.peer));
}
