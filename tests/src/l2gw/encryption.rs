//! Real gateways on a WAN that nobody trusts.

use std::fs;
use std::process::{Child, Command};
use std::time::Duration;

use nix::sys::signal::Signal;
use tempfile::TempDir;
use trefoil_l2gw_protocol::{Implementation, LinkState, Mac, ObservedLink, WantedLink};

use super::frames::Frame;
use super::ip;
use super::site::{MTU, Site, succeed};
use super::wan::{Counter, NETWORK, VNI, Wan};

const EAVESDROPPER: &str = include_str!("eavesdropper.py");
const SOURCE: Mac = Mac([2, 0, 0x5e, 0xc2, 0xe7, 0x77]);
/// All UDP but WireGuard's, whose later fragments have no port.
const CLEAR: &str = "meta l4proto udp udp dport != 9798";

/// Records all that passes the first site's cable.
struct Tap(Child, TempDir);

impl Tap {
    async fn start(site: &Site) -> Self {
        let dir = TempDir::new().unwrap();
        let tap = Self(Self::command("record", &dir, "site1").spawn().unwrap(), dir);
        site.eventually("the tap listens", async || tap.1.path().join("frames").exists()).await;
        tap
    }

    fn command(action: &str, dir: &TempDir, device: &str) -> Command {
        let mut command = Command::new("python3");
        command.args(["-c", EAVESDROPPER, action, "frames", device]).current_dir(dir);
        command
    }

    /// Returns the frames in hexadecimal.
    fn stop(&mut self) -> String {
        _ = self.0.kill();
        _ = self.0.wait();
        fs::read_to_string(self.1.path().join("frames")).unwrap()
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn assert_reveals_nothing(frames: &str, site: &Site) {
    let macs = [SOURCE, site.port_of(1).mac, site.port_of(2).mac]
        .map(|mac| mac.to_string().replace(':', ""));
    let (vxlan, heartbeat) = (format!("08000000{VNI:06x}00"), "226e6f746963657322".to_owned());
    for secret in macs.iter().chain([&vxlan, &heartbeat]) {
        assert!(!frames.contains(secret), "{secret} is on the WAN");
    }
}

async fn link(from: &Site, to: &Site) -> ObservedLink {
    from.gateway.links().await.unwrap().peers[&to.tunnel_ip()]
}

async fn make_clear(wan: &Wan) {
    wan.link(|_, links| links.peers.values_mut().for_each(|link| *link = WantedLink::Clear)).await;
}

/// Sends the second site clear VXLAN from the first site's address, but not from its host.
fn forge(wan: &Wan) {
    forge_from(wan, "192.0.2.1");
}

fn forge_from(wan: &Wan, sender: &str) {
    let packet = format!("08000000{VNI:06x}00{}", Frame::udp4(7).hex(SOURCE));
    wan.sites[0].run(&format!(
        "python3 -c 'import socket
out = socket.socket(type=socket.SOCK_DGRAM)
out.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
out.bind((\"{sender}\", 0))
out.sendto(bytes.fromhex(\"{packet}\"), (\"192.0.2.2\", 4790))
out.sendto(b\"{{}}\", (\"192.0.2.2\", 9797))'"
    ));
}

/// Pings from the first VM to the second for as long as `work` takes, and returns how many were lost.
async fn pings_lost_during(site: &Site, work: impl Future<Output = ()>) -> u64 {
    let [asked, answered] = ["echo-request", "echo-reply"].map(|kind| format!("icmp type {kind}"));
    let (asked, answered) = (Counter::sent(site, &asked), Counter::arriving(site, &answered));
    site.run(
        "ip netns exec $VM ping -q -i 0.02 -w 300 10.0.0.2 >/dev/null 2>&1 & echo $! >ping.pid",
    );
    site.eventually("the pings begin", async || answered.packets() > 0).await;
    work.await;
    site.run("kill $(cat ping.pid)");
    for _ in 0..30 {
        if asked.packets() == answered.packets() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    asked.packets() - answered.packets()
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_wan_shows_nothing_and_what_is_replayed_or_forged_there_is_dropped() {
    let wan = Wan::with_sites(2).await;
    let [near, far] = &wan.sites[..] else { unreachable!() };
    let mut tap = Tap::start(near).await;
    wan.apply(|_, _| {}).await;
    wan.all_reach_all(MTU).await;
    let heard = Counter::arriving(far, &format!("ether saddr {SOURCE}"));
    near.send(&[Frame::udp4(7).hex(SOURCE)]);
    far.eventually("the frame arrives", async || heard.packets() == 1).await;

    assert_reveals_nothing(&tap.stop(), near);

    let beats = Counter::delivered(far, "iifname wan udp dport 9797");
    let replays = Counter::delivered(far, "udp dport 9798");
    succeed(&mut Tap::command("replay", &tap.1, "site2"));
    forge(&wan);
    wan.all_reach_all(MTU).await;
    assert!(replays.packets() > 0);
    assert_eq!([heard.packets(), beats.packets()], [1, 0]);
    assert!(link(far, near).await.has_session());

    // The same forgery does pass where the operator has chosen a clear link.
    make_clear(&wan).await;
    forge(&wan);
    far.eventually("the forged frame arrives", async || heard.packets() == 2).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn nothing_leaves_before_the_first_tunnel_or_after_any_one_safeguard_has_gone() {
    let mut wan = Wan::unlinked(2).await;
    let mut tap = Tap::start(&wan.sites[0]).await;
    let try_to_send = |wan: &Wan| {
        wan.sites[0].send(&[Frame::udp4(7).hex(SOURCE)]);
        wan.sites[0].fail("ip netns exec $VM ping -c 2 -i 0.2 -W 0.5 10.0.0.2");
    };
    wan.apply(|_, _| {}).await;
    try_to_send(&wan);

    wan.link(|_, _| {}).await;
    for damage in [
        "ip netns exec $HOST nft flush ruleset; ip -n $HOST link del $(ip -n $HOST -o link | grep -o 'tfw[0-9a-f]*')",
        "while ip -n $HOST rule del priority 97; do :; done",
    ] {
        wan.all_reach_all(MTU).await;
        wan.sites[0].stop_agent(Signal::SIGKILL);
        wan.sites[0].run(damage);
        try_to_send(&wan);
        wan.sites[0].start_agent().await;
    }

    // Nor does the loss of its own record make a link clear.
    wan.sites[0].stop_agent(Signal::SIGKILL);
    wan.sites[0].run("rm state/links.json");
    wan.sites[0].start_agent().await;
    wan.sites[0].gateway.links().await.unwrap();
    try_to_send(&wan);
    wan.link(|_, _| {}).await;
    wan.all_reach_all(MTU).await;
    assert_reveals_nothing(&tap.stop(), &wan.sites[0]);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_flushed_firewall_and_a_dead_wireguard_are_mended_unasked() {
    let wan = Wan::stretched(2).await;
    let far = &wan.sites[1];

    far.run("ip netns exec $HOST nft flush ruleset");
    far.wait_for("ip netns exec $HOST nft list ruleset | grep -c 192.0.2.1 | grep -x 3").await;
    let heard = Counter::arriving(far, &format!("ether saddr {SOURCE}"));
    forge(&wan);
    far.kill_wireguard();

    wan.all_reach_all(MTU).await;
    assert_eq!(heard.packets(), 0);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_firewall_flushed_while_the_agent_is_stopped_lets_no_forgery_in() {
    let mut wan = Wan::stretched(2).await;
    wan.all_reach_all(MTU).await;
    wan.sites[1].stop_agent(Signal::SIGKILL);
    let far = &wan.sites[1];
    far.run("ip netns exec $HOST nft flush ruleset");
    let heard = Counter::arriving(far, &format!("ether saddr {SOURCE}"));
    let arrived = Counter::delivered(far, "iifname wan udp dport 4790");

    forge(&wan);
    forge_from(&wan, "192.0.2.99");

    far.eventually("both reach the host", async || arrived.packets() == 2).await;
    assert!(!far.run("bridge -n $PRIVATE fdb show").contains(&SOURCE.to_string()));
    assert_eq!(heard.packets(), 0);

    // It is the policies that have stopped them, and the agent puts those back too.
    far.run("ip -n $HOST xfrm policy flush");
    forge(&wan);
    far.eventually("the forged frame arrives", async || heard.packets() == 1).await;
    wan.sites[1].start_agent().await;
    wan.all_reach_all(MTU).await;
    wan.sites[1].wait_for("ip -n $HOST xfrm policy | grep -c 'action block' | grep -x 2").await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_peer_reaches_no_other_service_of_the_host_through_the_tunnel() {
    let wan = Wan::stretched(2).await;
    let [near, far] = &wan.sites[..] else { unreachable!() };
    let api =
        "ip netns exec $HOST curl -ksf --max-time 2 --noproxy '*' https://192.0.2.2:9000/healthz";
    near.wait_for(api).await;
    let delivered = Counter::delivered(far, "iifname \"tfw*\" tcp dport 9000");

    near.run("ip -n $HOST route add 192.0.2.2 src 192.0.2.1 dev $(ip -n $HOST -o link | grep -o 'tfw[0-9a-f]*')");
    near.run("ip -n $HOST rule add priority 98 ipproto udp table 98; ip -n $HOST route add 192.0.2.2 dev wan table 98");

    near.fail(api);
    wan.all_reach_all(MTU).await;
    assert_eq!(delivered.packets(), 0);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_clear_link_stays_until_wireguard_works_and_then_loses_no_ping() {
    let wan = Wan::unlinked(2).await;
    let [near, far] = &wan.sites[..] else { unreachable!() };
    make_clear(&wan).await;
    wan.apply(|_, _| {}).await;
    wan.all_reach_all(MTU).await;

    let switch = async {
        near.gateway.set_links(&wan.links_of(near).await).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(link(near, far).await.state, LinkState::StillClear);
        far.gateway.set_links(&wan.links_of(far).await).await.unwrap();
        for (from, to) in [(near, far), (far, near)] {
            let is_encrypted = async || link(from, to).await.state == LinkState::Encrypted;
            from.eventually("the link is encrypted", is_encrypted).await;
        }
    };

    assert_eq!(pings_lost_during(near, switch).await, 0);
    let clear = Counter::on_wan(near, CLEAR);
    wan.all_reach_all(MTU).await;
    assert_eq!(clear.packets(), 0);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_rotated_key_works_once_the_peer_has_it() {
    let wan = Wan::stretched(2).await;
    let [near, far] = &wan.sites[..] else { unreachable!() };
    let before = far.as_peer().await.public_key;

    assert_ne!(far.gateway.rotate_key().await.unwrap().public_key, before);

    near.fail("ip netns exec $VM ping -c 1 -W 0.5 10.0.0.2");
    wan.link(|_, _| {}).await;
    wan.all_reach_all(MTU).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn any_mtu_passes_a_1500_byte_wan_and_the_default_passes_whole() {
    let wan = Wan::with_sites(2).await;
    let far = &wan.sites[1];
    far.run(
        "ip netns exec $HOST nft 'table netdev cut { chain count {
            type filter hook ingress device wan priority 0; ip frag-off & 0x3fff != 0 counter; }; }'",
    );
    for (mtu, is_whole) in [(1390, true), (1442, false), (1500, false)] {
        wan.sites
            .iter()
            .for_each(|site| drop(site.run(&format!("ip -n $VM link set eth0 mtu {mtu}"))));
        wan.apply(|_, wanted| wanted.mtu = mtu).await;

        wan.all_reach_all(mtu).await;

        let fragments = far.run("ip netns exec $HOST nft list table netdev cut");
        assert_eq!(fragments.contains("packets 0 "), is_whole, "{mtu}: {fragments}");
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_gateway_behind_nat_works_if_either_end_can_be_reached() {
    let wan = Wan::unlinked(2).await;
    let [hidden, open] = &wan.sites[..] else { unreachable!() };
    // The WAN's own namespace becomes the NAT, and the other site has no route to what is behind it.
    hidden.run(
        "ip link set site1 nomaster; ip address add 10.9.0.254/24 dev site1; ip route add 192.0.2.1 dev site1 src 192.0.2.254
        ip -n $HOST neighbour flush all
        sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.site1.proxy_arp=1
        nft 'table ip nat {
            chain out { type nat hook postrouting priority 0; oifname wan ip saddr 192.0.2.1 snat to 192.0.2.254 random; }
            chain in { type nat hook prerouting priority 0; }
        }'",
    );
    open.run(
        "ip -n $HOST route add unreachable 192.0.2.1
        ip netns exec $HOST sysctl -qw net.ipv4.conf.all.rp_filter=1",
    );
    wan.link(|_, _| {}).await;
    wan.apply(|_, _| {}).await;

    wan.all_reach_all(MTU).await;
    assert_eq!(link(open, hidden).await.endpoint.unwrap().ip(), ip("192.0.2.254"));

    // With a port forward, it is the other end that cannot be reached.
    hidden.run("nft add rule ip nat in udp dport 4000 dnat to 192.0.2.1:9798");
    hidden.gateway.rotate_key().await.unwrap();
    wan.link(|site, links| {
        let Some(WantedLink::Encrypted(peer)) = links.peers.values_mut().next() else {
            unreachable!()
        };
        peer.endpoint = (ip("192.0.2.254"), if site.number == 2 { 4000 } else { 9 }).into();
    })
    .await;
    wan.all_reach_all(MTU).await;
    assert_eq!(link(open, hidden).await.endpoint.unwrap().port(), 4000);
}

/// On a kernel without WireGuard both ends are in userspace. `tests/kernel/run` has one with.
#[tokio::test]
#[ignore = "needs root"]
async fn the_kernels_wireguard_is_preferred_and_talks_to_the_one_in_userspace() {
    let mut wan = Wan::stretched(2).await;
    let has_kernel =
        wan.sites[0].run("ip link add trial type wireguard && echo yes || :") == "yes\n";
    wan.sites[1].stop_agent(Signal::SIGTERM);

    wan.sites[1].start_agent_with("--wireguard userspace").await;

    let implementation =
        async |site: &Site| site.gateway.links().await.unwrap().implementation.unwrap();
    let preferred = if has_kernel { Implementation::Kernel } else { Implementation::Userspace };
    assert_eq!(implementation(&wan.sites[0]).await, preferred);
    assert_eq!(implementation(&wan.sites[1]).await, Implementation::Userspace);
    wan.all_reach_all(MTU).await;
    let links = wan.sites[0].gateway.observe(NETWORK).await.unwrap().unwrap().links;
    assert_eq!(links[&ip("192.0.2.2")].state, LinkState::Encrypted);
}
