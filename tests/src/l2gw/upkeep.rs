//! The real agent through damage, restarts and removal.

use nix::sys::signal::Signal;
use trefoil_l2gw_drivers::Error;
use trefoil_l2gw_protocol::Wanted;

use super::ip;
use super::site::{MTU, PURGE, Site};
use super::wan::{NETWORK, VNI, Wan};

/// The kernel's and the databases' numbers for the network's parts. Making one again changes them.
fn identities(site: &Site) -> String {
    site.run(
        "ip -n $PRIVATE -oneline link | cut -d: -f1,2
        ip netns exec $PRIVATE nft --handle list table netdev net5000 | grep -o 'handle.*'
        ovs-vsctl get port tfo5000 _uuid",
    )
}

/// Everything that the agent sets, as the usual tools show it.
fn settings(site: &Site) -> String {
    site.run(
        "bridge -n $PRIVATE fdb show | grep -E 'static|dst.*permanent' | sort
        ip -n $PRIVATE neighbour show nud permanent | sort
        ip netns exec $PRIVATE nft list table bridge border
        ip netns exec $PRIVATE nft --stateless list table netdev net5000
        ip netns exec $HOST nft --stateless list ruleset | sort
        ip netns exec $PRIVATE ethtool -k tfi5000 | grep tx-checksumming
        ip -n $PRIVATE -details link show tfx5000 | grep -o 'neigh_suppress o[nf]*'
        for device in tfi5000 tfb5000 tfx5000; do
            ip -n $PRIVATE link show $device | grep -oE 'NOARP|,UP|mtu [0-9]+|master [^ ]+'
        done
        ip -n $HOST link show tfo5000 | grep -oE 'NOARP|,UP|mtu [0-9]+'
        ovs-vsctl port-to-br tfo5000 -- get interface tfo5000 external_ids",
    )
}

async fn converges(site: &Site) {
    let nothing_pending = async || matches!(site.gateway.observe(NETWORK).await, Ok(Some(seen)) if seen.pending.is_empty());
    site.eventually("nothing is pending", nothing_pending).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn every_kind_of_damage_is_reported_and_mended() {
    let wan = Wan::stretched(2).await;
    let site = &wan.sites[0];
    let sound = settings(site);

    for damage in [
        "ip -n $PRIVATE link del tfx5000",
        "ip -n $PRIVATE link del tfb5000",
        "ip -n $HOST link del tfo5000",
        "ip -n $HOST link set tfo5000 down",
        "ip -n $PRIVATE link set tfb5000 down",
        "ip -n $PRIVATE link set tfb5000 arp off",
        "ip -n $PRIVATE link set tfx5000 nomaster",
        "ip -n $PRIVATE link set tfi5000 mtu 1000",
        "ip netns exec $PRIVATE ethtool -K tfi5000 tx on",
        "bridge -n $PRIVATE link set dev tfx5000 neigh_suppress off",
        "bridge -n $PRIVATE fdb del 00:00:00:00:00:00 dev tfx5000 dst 192.0.2.2",
        "bridge -n $PRIVATE fdb append 00:00:00:00:00:00 dev tfx5000 dst 192.0.2.9",
        "bridge -n $PRIVATE fdb replace fa:16:3e:00:00:02 dev tfx5000 dst 192.0.2.9",
        "bridge -n $PRIVATE fdb del fa:16:3e:00:00:02 dev tfx5000 master",
        "ip -n $PRIVATE neighbour replace 10.0.0.2 lladdr 02:00:00:00:00:09 dev tfb5000",
        "ip -n $PRIVATE neighbour del fd00::2 dev tfb5000",
        "ip netns exec $PRIVATE nft flush ruleset",
        "ip netns exec $PRIVATE nft flush chain bridge border forward",
        "ip netns exec $PRIVATE nft flush chain netdev net5000 local",
        "ip netns exec $PRIVATE nft add element netdev net5000 standby { tfi5000 }",
        "ip netns exec $HOST nft flush ruleset",
        "ip netns exec $HOST nft flush chain inet trefoil-l2gw-$PRIVATE input",
        "ip netns exec $HOST nft flush chain inet trefoil-l2gw-$PRIVATE net5000",
        "ip netns exec $HOST nft flush map inet trefoil-l2gw-$PRIVATE tunnels",
        "ip netns exec $HOST nft add element inet trefoil-l2gw-$PRIVATE peers5000 { 192.0.2.9 }",
        "ovs-vsctl del-port tfo5000",
        "ovs-vsctl remove interface tfo5000 external_ids iface-id",
        "ovs-vsctl clear port tfo5000 tag vlan_mode",
        "ovs-vsctl set port tfo5000 vlan_mode=trunk",
    ] {
        let start = site.agent_log().len();
        site.run(damage);
        let seen = site.gateway.observe(NETWORK).await.unwrap().unwrap();
        // The agent watches its ports, and a look at one may have mended the damage already.
        let is_mended = site.agent_log()[start..].contains("steps=");
        assert!(is_mended || !seen.pending.is_empty(), "unnoticed: {damage}");

        site.gateway.apply(NETWORK, &wan.wanted(site)).await.expect(damage);

        site.gateway.links().await.unwrap();
        assert_eq!(settings(site), sound, "after {damage}");
        site.wire(VNI).await;
        site.reaches(2, MTU).await;
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_agent_repairs_and_sweeps_unasked() {
    let mut wan = Wan::stretched(2).await;
    let site = &mut wan.sites[0];
    site.stop_agent(Signal::SIGTERM);
    site.start_agent_with("--repair-seconds 1").await;

    site.run(
        "ip -n $PRIVATE link del tfx5000
        ip -n $PRIVATE link add tfb77 type bridge
        ip netns del $PRIVATE",
    );

    site.wait_for("ip -n $PRIVATE link show tfx5000 && ! ip -n $PRIVATE link show tfb77").await;
    converges(site).await;
    site.wire(VNI).await;
    site.reaches(2, MTU).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_repeated_or_small_change_rebuilds_nothing() {
    let wan = Wan::stretched(2).await;
    let (site, mut wanted) = (&wan.sites[0], wan.wanted(&wan.sites[0]));
    let (before, start) = (identities(site), site.agent_log().len());
    // A peer's first heartbeat may arrive at any time.
    let logged = || -> Vec<_> {
        let log = site.agent_log().split_off(start);
        log.lines().filter(|line| !line.contains("heartbeats arrive")).map(String::from).collect()
    };

    site.gateway.apply(NETWORK, &wanted).await.unwrap();
    assert_eq!(logged(), [""; 0]);

    wanted.remote_macs.push(wan.sites[1].port_of(9));
    site.gateway.apply(NETWORK, &wanted).await.unwrap();
    let lines = logged();
    assert!(matches!(&lines[..], [only] if only.contains("steps=4")), "{lines:?}");

    let moved =
        Wanted { generation: 2, remote_macs: vec![wan.sites[1].port_of(8)], ..wanted.clone() };
    assert_eq!(
        site.gateway.amend(NETWORK, &super::amendments::between(&wanted, &moved)).await,
        Ok(true)
    );
    let seen = site.gateway.observe(NETWORK).await.unwrap().unwrap();
    assert_eq!((seen.remote_macs, seen.pending), (moved.remote_macs, Vec::new()));
    assert_eq!(identities(site), before);
}

#[tokio::test]
#[ignore = "needs root"]
async fn packets_flow_without_the_agent_and_it_comes_back_to_the_same_devices() {
    let mut wan = Wan::stretched(2).await;
    let site = &mut wan.sites[0];
    let before = identities(site);

    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        assert_eq!(site.stop_agent(signal).success(), signal == Signal::SIGTERM);
        site.run("ip -n $VM neighbour flush dev eth0");
        site.reaches(2, MTU).await;

        site.start_agent().await;
        converges(site).await;
        assert_eq!(identities(site), before);
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn after_a_reboot_the_agent_rebuilds_from_disk_even_if_ovsdb_is_late() {
    let mut wan = Wan::stretched(2).await;
    let site = &mut wan.sites[0];
    let before = settings(site);
    site.stop_agent(Signal::SIGKILL);
    site.stop_ovsdb();
    site.run("ip netns del $PRIVATE");
    site.wait_for("! ip -n $HOST link show tfo5000").await;

    site.start_agent().await;
    let error = site.gateway.observe(NETWORK).await.unwrap_err();
    assert!(
        matches!(&error, Error::Transient(why) if why.contains("OVSDB at unix:db.sock")),
        "{error}"
    );
    site.start_ovsdb().await;

    converges(site).await;
    assert_eq!(settings(site), before);
    // Neutron may have given the old tag to another network meanwhile.
    assert_eq!(site.run("ovs-vsctl get port tfo5000 tag"), "4095\n");
    site.wire(VNI).await;
    site.reaches(2, MTU).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn withdrawal_and_purge_leave_nothing() {
    let mut wan = Wan::stretched(2).await;
    let [withdrawn, purged] = &mut wan.sites[..] else { unreachable!() };

    withdrawn.gateway.withdraw(NETWORK, 1).await.unwrap();
    assert_eq!(withdrawn.run("ip -n $PRIVATE -brief link | cut -d' ' -f1"), "lo\n");
    assert_eq!(withdrawn.run("ip netns exec $PRIVATE nft list tables"), "table bridge border\n");

    assert!(!withdrawn.run("ip netns exec $HOST nft list ruleset").contains("5000"));

    assert!(purged.fail(PURGE).contains("another agent is using it"));
    purged.fail("$AGENT purge --state-dir other --ovsdb unix:db.sock --namespace $PRIVATE");
    assert_eq!(purged.run("ovs-vsctl list-ports br-int"), "tap\ntfo5000\n");
    purged.stop_agent(Signal::SIGTERM);
    purged.run(&format!("{PURGE}; {PURGE}; test ! -e state; test ! -e /run/netns/$PRIVATE"));
    assert_eq!(purged.run("ip netns exec $HOST nft list tables"), "");
    assert_eq!(purged.run("ip -n $HOST rule show priority 97"), "");
    let routing = purged.run("ip -n $HOST route show table all; ip -n $HOST link");
    assert_eq!(purged.run("ip -n $HOST xfrm policy"), "");
    assert!(!["blackhole", "tfw"].iter().any(|ours| routing.contains(ours)), "{routing}");
    purged.wait_for("! ip netns exec $HOST ss -Hlun | grep -w 9798").await;

    for site in &wan.sites {
        assert!(!site.run("ip -n $HOST link; ovs-vsctl list interface").contains("tfo"));
        assert_eq!(site.run("ovs-vsctl list-ports br-int"), "tap\n");
        site.wait_for("! ip netns exec $HOST ss -Hlun | grep -w 4790").await;
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn what_is_not_the_agents_is_named_and_left_alone() {
    let wan = Wan::with_sites(1).await;
    let (site, wanted) = (&wan.sites[0], wan.wanted(&wan.sites[0]));
    let refusal = async |wanted: &Wanted| site.gateway.apply(NETWORK, wanted).await.unwrap_err();

    let error = refusal(&Wanted { tunnel_ip: ip("192.0.2.77"), ..wanted.clone() }).await;
    assert!(error.to_string().contains("tunnel address 192.0.2.77"), "{error}");

    site.run("ovs-vsctl --no-wait add-port br-int tfo5000");
    let error = refusal(&wanted).await;
    assert!(error.to_string().contains("cannot add port tfo5000"), "{error}");
    site.gateway.withdraw(NETWORK, 1).await.unwrap();
    assert_eq!(site.run("ovs-vsctl list-ports br-int"), "tap\ntfo5000\n");

    let purge = "$AGENT purge --state-dir other --ovsdb unix:db.sock --namespace";
    assert!(site.fail(&format!("{purge} $VM")).contains("eth0 is not a gateway's"));
    assert!(site.fail(&format!("{purge} $PRIVATE")).contains("another agent is using it"));
    site.run("ip -n $VM link show eth0; ip -n $PRIVATE link");
}
