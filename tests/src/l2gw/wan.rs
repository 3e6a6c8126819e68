//! Sites joined by a WAN, with one tenant network stretched between them.

use std::{collections::BTreeMap, fs::File, process::Command};

use nix::sched::{CloneFlags, setns, unshare};
use trefoil_l2gw_protocol::{Mac, Wanted, WantedLink, WantedLinks};
use uuid::Uuid;

use super::{
    frames::Frame,
    site::{MTU, Site, agent_program, succeed},
};

pub(super) const NETWORK: Uuid = Uuid::from_u128(1);
pub(super) const VNI: u32 = 5000;

/// While it lives, the test's thread is in a namespace of its own, which is the WAN.
pub(super) struct Wan {
    pub(super) sites: Vec<Site>,
    home: File,
}

impl Wan {
    /// VM number N is at site N, and they count from 1. All links are encrypted.
    pub(super) async fn with_sites(count: u8) -> Self {
        let wan = Self::unlinked(count).await;
        wan.link(|_, _| {}).await;
        wan
    }

    /// Gives every gateway encrypted links to all others, as `change` leaves them.
    pub(super) async fn link(&self, change: impl Fn(&Site, &mut WantedLinks)) {
        for site in &self.sites {
            let mut wanted = self.links_of(site).await;
            change(site, &mut wanted);
            site.gateway.set_links(&wanted).await.unwrap();
        }
    }

    pub(super) async fn links_of(&self, site: &Site) -> WantedLinks {
        let mut peers = BTreeMap::new();
        for other in self.sites.iter().filter(|other| other.number != site.number) {
            peers.insert(other.tunnel_ip(), WantedLink::Encrypted(other.as_peer().await));
        }
        WantedLinks { generation: 1, tunnel_ip: site.tunnel_ip(), peers }
    }

    pub(super) async fn unlinked(count: u8) -> Self {
        agent_program(); // Built while cargo can still reach its registry.
        let home = File::open("/proc/thread-self/ns/net").unwrap();
        unshare(CloneFlags::CLONE_NEWNET).expect("this test needs root");
        let mut wan = Self { sites: Vec::new(), home };
        let bridge = "ip link add wan up address 02:00:00:00:00:fe type bridge mcast_snooping 0
            ip address add 192.0.2.254/24 dev wan";
        succeed(Command::new("sh").args(["-ec", bridge]));
        for number in 1..=count {
            wan.sites.push(Site::new(number).await);
        }
        wan
    }

    /// Sites whose VMs already reach one another, with population on.
    pub(super) async fn stretched(count: u8) -> Self {
        let wan = Self::with_sites(count).await;
        wan.apply(|_, _| {}).await;
        wan.all_reach_all(MTU).await;
        wan
    }

    pub(super) fn wanted(&self, site: &Site) -> Wanted {
        let others = || self.sites.iter().filter(|other| other.number != site.number);
        Wanted {
            generation: 1,
            vni: VNI,
            mtu: MTU,
            port_id: Uuid::from_u128(site.number.into()),
            port_mac: Some(Mac([0xfa, 0x16, 0x3e, 0, 1, site.number])),
            tunnel_ip: site.tunnel_ip(),
            peers: others().map(Site::tunnel_ip).collect(),
            population: true,
            members: Vec::new(),
            standbys: Default::default(),
            udp_port: None,
            local_macs: Default::default(),
            remote_macs: others().map(|other| other.port_of(other.number)).collect(),
        }
    }

    /// Gives every gateway its usual wanted state, as `change` leaves it.
    pub(super) async fn apply(&self, change: impl Fn(&Site, &mut Wanted)) {
        for site in &self.sites {
            let mut wanted = self.wanted(site);
            change(site, &mut wanted);
            let observed = site.gateway.apply(NETWORK, &wanted).await.unwrap();
            site.wire(wanted.vni).await;
            wanted.remote_macs.retain(|_| wanted.population);
            assert_eq!((observed.peers, observed.remote_macs), (wanted.peers, wanted.remote_macs));
        }
    }

    pub(super) async fn all_reach_all(&self, size: u32) {
        for site in &self.sites {
            for other in site.number + 1..=self.sites.len() as u8 {
                site.reaches(other, size).await;
            }
        }
    }

    /// Sends the frame once from the first VM, and counts the copies that each VM receives.
    pub(super) async fn copies_of(&self, frame: &Frame) -> Vec<u64> {
        let [probe, marker] = [(); 2].map(|()| {
            let [a, b, c, d]: [u8; 4] = rand::random();
            Mac([2, 0, a, b, c, d])
        });
        let from = |mac: Mac| {
            let count = |site| Counter::arriving(site, &format!("ether saddr {mac}"));
            self.sites.iter().map(count).collect::<Vec<_>>()
        };
        let (probes, markers) = (from(probe), from(marker));
        self.sites[0].send(&[frame.hex(probe), Frame::udp4(9).hex(marker)]);
        // The marker follows the probe, so once it is everywhere, the probe has been there too.
        for (site, marker) in self.sites.iter().zip(&markers).skip(1) {
            site.eventually("the marker arrives", async || marker.packets() > 0).await;
        }
        probes.iter().map(Counter::packets).collect()
    }
}

impl Drop for Wan {
    fn drop(&mut self) {
        setns(&self.home, CloneFlags::CLONE_NEWNET).unwrap();
    }
}

/// Counts the packets that match an nftables expression.
pub(super) struct Counter<'a> {
    site: &'a Site,
    list: String,
}

impl<'a> Counter<'a> {
    /// The VXLAN packets that a site sends whose inner frame matches.
    pub(super) fn leaving(site: &'a Site, inner: &str) -> Self {
        Self::new(site, "$HOST", "output", &format!("udp dport 4790 {inner}"))
    }

    /// What a site's host puts on the WAN.
    pub(super) fn on_wan(site: &'a Site, matching: &str) -> Self {
        Self::new(site, "$HOST", "postrouting", &format!("oifname wan {matching}"))
    }

    /// The packets that a site's VM sends.
    pub(super) fn sent(site: &'a Site, matching: &str) -> Self {
        Self::new(site, "$VM", "output", matching)
    }

    /// The frames that a site's VM receives.
    pub(super) fn arriving(site: &'a Site, matching: &str) -> Self {
        Self::new(site, "$VM", "ingress device eth0", matching)
    }

    /// The packets that the host's own stack takes in.
    pub(super) fn delivered(site: &'a Site, matching: &str) -> Self {
        Self::new(site, "$HOST", "input", matching)
    }

    pub(super) fn packets(&self) -> u64 {
        let listing = self.site.run(&self.list);
        let mut words = listing.split_whitespace().skip_while(|&word| word != "packets");
        words.nth(1).unwrap().parse().unwrap()
    }

    fn new(site: &'a Site, namespace: &str, hook: &str, matching: &str) -> Self {
        let family = if hook.starts_with("ingress") { "netdev" } else { "inet" };
        let nft = format!("ip netns exec {namespace} nft");
        let table = format!("table {family} count{}", rand::random::<u32>());
        site.run(&format!(
            "{nft} '{table} {{ chain count {{ type filter hook {hook} priority 0; {matching} counter; }}; }}'"
        ));
        Self { site, list: format!("{nft} list {table}") }
    }
}
