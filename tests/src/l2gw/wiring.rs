//! The gateway's port on a bridge that switches by VLAN tag, as under ML2/OVS.

use std::slice;

use nix::sys::signal::Signal;
use trefoil_l2gw_protocol::{Mac, Wanted};
use uuid::Uuid;

use super::{
    frames::Frame,
    site::{MTU, Site},
    wan::{Counter, NETWORK, VNI, Wan},
};

const DEAD: &str = "4095\ntrunk\n[4095]\n";
const BARE: &str = "ovs-vsctl clear port tfo5000 tag vlan_mode trunks \\
    -- remove interface tfo5000 external_ids attached-mac";

fn vlan(site: &Site) -> String {
    site.run("ovs-vsctl get port tfo5000 tag vlan_mode trunks")
}

fn row(site: &Site) -> String {
    site.run("ovs-vsctl get port tfo5000 _uuid")
}

/// Both answers, of which the list's follows the switch only if the agent watches it.
async fn becomes_ready(site: &Site, ready: bool) {
    let listed = async || site.gateway.networks().await.unwrap()[0].ready == Some(ready);
    site.eventually("the agent notices", listed).await;
    assert_eq!(site.gateway.observe(NETWORK).await.unwrap().unwrap().ready, ready);
}

#[tokio::test]
#[ignore = "needs root"]
async fn ports_that_nobody_has_wired_pass_nothing_in_or_out() {
    let wan = Wan::with_sites(2).await;
    let [near, far] = &wan.sites[..] else { unreachable!() };
    for site in &wan.sites {
        let blue = wan.wanted(site);
        let red = Wanted { vni: 6000, port_id: Uuid::new_v4(), ..blue.clone() };
        assert!(!site.gateway.apply(NETWORK, &blue).await.unwrap().ready);
        assert!(!site.gateway.apply(Uuid::new_v4(), &red).await.unwrap().ready);
    }
    near.wire(VNI).await;
    assert_eq!(vlan(far), DEAD);
    far.run("ovs-vsctl set port tap vlan_mode=trunk tag=[]");
    let stranger = Mac([2, 0, 0, 0, 0, 0x77]);
    let heard = Counter::arriving(far, &format!("ether saddr {stranger}"));
    let sent_on = Counter::leaving(far, "");

    let plain = Frame::udp4(7);
    let tags = [(0x8100, 1), (0x8100, 0xfff), (0x8100, 0xefff), (0x88a8, 0xfff)];
    let frames = tags.map(|(tag_type, tag)| plain.clone().tagged(tag_type, tag).hex(stranger));
    for site in [near, far] {
        site.send(&frames);
        site.send(slice::from_ref(&plain.hex(stranger)));
    }
    let received = async || far.gateway.observe(NETWORK).await.unwrap().unwrap().counters;
    far.eventually("the frames reach the port", async || received().await.received_packets >= 2)
        .await;
    // Time enough for the switch to have passed them on.
    near.fail("ip netns exec $VM ping -c 1 -W 1 10.0.0.2");

    assert_eq!((heard.packets(), sent_on.packets()), (0, 0));
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_tag_is_neutrons_and_readiness_follows_it() {
    let mut wan = Wan::stretched(2).await;
    let (wanted, site) = (wan.wanted(&wan.sites[0]), &mut wan.sites[0]);
    let plugged = row(site);
    let mac = site.run("ovs-vsctl get interface tfo5000 external_ids:attached-mac");
    assert_eq!(mac, "\"fa:16:3e:00:01:01\"\n");

    for (tag, ready) in [(7, true), (4095, false), (9, true)] {
        site.run(&format!("ovs-vsctl set port tfo5000 tag={tag} vlan_mode=[]"));
        becomes_ready(site, ready).await;
        site.stop_agent(Signal::SIGTERM);
        site.start_agent().await;
        site.gateway.apply(NETWORK, &wanted).await.unwrap();
        assert_eq!(vlan(site), format!("{tag}\n[]\n[]\n"));
    }

    site.wire(VNI).await;
    site.start_vswitchd();
    site.reaches(2, MTU).await;
    becomes_ready(site, true).await;
    assert_eq!(row(site), plugged);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_port_that_was_left_as_a_trunk_is_closed_at_start_and_replugged_with_its_mac() {
    let mut wan = Wan::with_sites(1).await;
    let (wanted, site) = (wan.wanted(&wan.sites[0]), &mut wan.sites[0]);
    site.gateway.apply(NETWORK, &Wanted { port_mac: None, ..wanted.clone() }).await.unwrap();
    site.stop_agent(Signal::SIGTERM);
    site.run(BARE);
    let bare = row(site);

    site.start_agent().await;
    site.eventually("the port is dead", async || vlan(site) == DEAD).await;

    site.gateway.apply(NETWORK, &wanted).await.unwrap();
    assert!(row(site) != bare && vlan(site) == DEAD);
    site.wire(VNI).await;
    becomes_ready(site, true).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_port_that_ovn_has_installed_is_ready_and_stays_plugged() {
    let wan = Wan::with_sites(1).await;
    let (wanted, site) = (wan.wanted(&wan.sites[0]), &wan.sites[0]);
    site.gateway.apply(NETWORK, &wanted).await.unwrap();
    let plugged = row(site);

    site.run(&format!("{BARE} -- set interface tfo5000 external_ids:ovn-installed=true"));
    site.gateway.apply(NETWORK, &wanted).await.unwrap();

    becomes_ready(site, true).await;
    assert_eq!((row(site), vlan(site)), (plugged, DEAD.into()));
}
