//! The packet filters in the private namespace, through the `nft` program.
//!
//! A filter is whole if its chains and the comments on its rules are as written here. So when a
//! rule changes, change its comment too, and an upgraded agent will replace it.

use std::{collections::BTreeSet, io, net::Ipv4Addr, process::Stdio, time::Duration};

use serde::Deserialize;
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use super::{devices::Device, namespace::Namespace};
use crate::agent::{
    Context, Fault,
    data_plane::{Entry, Part},
};

const DEADLINE: Duration = Duration::from_secs(20);

/// Nothing reaches or leaves the namespace's own stack, and each pod keeps its DHCP and its routers.
/// At priority 0, `br_netfilter` would take IP packets away before the `forward` chain saw them.
/// `meta protocol`, unlike `ether type`, also matches behind a VLAN tag.
const BORDER: &str = r#"
    add table bridge border
    delete table bridge border
    table bridge border {
        chain input { type filter hook input priority -200; policy drop; }
        chain output { type filter hook output priority -200; policy drop; }
        chain forward {
            type filter hook forward priority -200; policy accept;
            meta protocol ip udp dport { 67, 68 } drop comment "dhcp"
            meta protocol ip6 udp dport { 546, 547 } drop comment "dhcpv6"
            meta protocol ip6 icmpv6 type { nd-router-solicit, nd-router-advert } drop comment "ra"
        }
    }"#;
const BORDER_OUTLINE: [&str; 6] =
    ["input drop", "output drop", "forward accept", "dhcp", "dhcpv6", "ra"];
const ANNOUNCER_OUTLINE: [&str; 4] = ["populated", "announce accept", "arp", "unsolicited na"];

pub(super) struct Filters<'a>(pub(super) &'a Namespace);

/// What `nft --json list` prints. Each item has one field.
#[derive(Deserialize)]
struct Listing {
    nftables: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    table: Option<Table>,
    set: Option<Set>,
    chain: Option<Chain>,
    rule: Option<Rule>,
}

#[derive(Deserialize)]
struct Table {
    name: String,
}

#[derive(Deserialize)]
struct Set {
    name: String,
    #[serde(default)]
    elem: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
struct Chain {
    name: String,
    #[serde(default)]
    policy: String,
}

#[derive(Deserialize)]
struct Rule {
    #[serde(default)]
    comment: String,
}

impl Filters<'_> {
    /// Replaces the filter in one transaction, so no frame passes without it.
    pub(super) async fn install_border(&self) -> Result<(), Fault> {
        self.load(BORDER).await.context("install the border filter")
    }

    pub(super) async fn border_is_whole(&self) -> Result<bool, Fault> {
        let items = self.list("table bridge border").await?;
        Ok(has_outline(&items, &BORDER_OUTLINE))
    }

    /// Suppression also swallows gratuitous ARP and unsolicited NA, so a moved virtual address would
    /// go unnoticed. This filter hands them straight to the VXLAN device.
    pub(super) async fn install_announcer(&self, vni: u32) -> Result<(), Fault> {
        let (inner, vxlan) = (Device::Inner.name(vni), Device::Vxlan.name(vni));
        let script = format!(
            r#"table netdev net{vni} {{
                set populated {{ type ipv4_addr; }}
                chain announce {{
                    type filter hook ingress device {inner} priority 0; policy accept;
                    ether daddr ff:ff:ff:ff:ff:ff arp daddr ip != @populated \
                        fwd to {vxlan} comment "arp"
                    ether daddr 33:33:00:00:00:01 icmpv6 type nd-neighbor-advert \
                        fwd to {vxlan} comment "unsolicited na"
                }}
            }}"#
        );
        self.load(&script).await.context(format!("install the announce filter of VNI {vni}"))
    }

    pub(super) async fn remove_announcer(&self, vni: u32) -> Result<(), Fault> {
        let removed = self.load(&format!("delete table netdev net{vni}")).await;
        removed.context(format!("remove the announce filter of VNI {vni}"))
    }

    pub(super) async fn announcer(&self, vni: u32) -> Result<(Part<()>, BTreeSet<Entry>), Fault> {
        let items = self.list(&format!("table netdev net{vni}")).await?;
        let elements = items.iter().flat_map(|item| &item.set).flat_map(|set| &set.elem);
        let entries: Option<_> =
            elements.map(|ip| ip.as_str()?.parse().ok().map(Entry::Answered)).collect();
        Ok(match entries {
            _ if items.is_empty() => (Part::Absent, BTreeSet::new()),
            Some(entries) if has_outline(&items, &ANNOUNCER_OUTLINE) => (Part::Intact(()), entries),
            _ => (Part::Damaged, BTreeSet::new()),
        })
    }

    pub(super) async fn change_answered(
        &self,
        vni: u32,
        add: &[Ipv4Addr],
        delete: &[Ipv4Addr],
    ) -> Result<(), Fault> {
        for (verb, ips) in [("delete", delete), ("add", add)] {
            if !ips.is_empty() {
                let ips = ips.iter().map(Ipv4Addr::to_string).collect::<Vec<_>>().join(", ");
                let script = format!("{verb} element netdev net{vni} populated {{ {ips} }}");
                self.load(&script)
                    .await
                    .context(format!("change the announce filter of VNI {vni}"))?;
            }
        }
        Ok(())
    }

    /// The networks that have an announce filter.
    pub(super) async fn vnis(&self) -> Result<Vec<u32>, Fault> {
        let tables = self.list("tables netdev").await?.into_iter().filter_map(|item| item.table);
        Ok(tables.filter_map(|table| table.name.strip_prefix("net")?.parse().ok()).collect())
    }

    async fn load(&self, script: &str) -> io::Result<()> {
        self.nft(&["--file", "-"], &format!("{script}\n")).await.map(drop)
    }

    /// Empty if there is no such thing.
    async fn list(&self, what: &str) -> Result<Vec<Item>, Fault> {
        let doing = format!("list nftables' {what}");
        match self.nft(&["--json", "list", what], "").await {
            Err(error) if error.to_string().starts_with("Error: No such file") => Ok(Vec::new()),
            listed => {
                let listing = serde_json::from_slice::<Listing>(&listed.context(&doing)?);
                Ok(listing.context(doing)?.nftables)
            }
        }
    }

    async fn nft(&self, arguments: &[&str], input: &str) -> io::Result<Vec<u8>> {
        let mut command = Command::new("nft");
        command.args(arguments).env("LC_ALL", "C").kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let started = self.0.enter(|| command.spawn());
        let mut child = started.map_err(|error| io::Error::other(format!("nft: {error}")))?;
        let mut stdin = child.stdin.take().expect("stdin is piped");
        let feed = async move { stdin.write_all(input.as_bytes()).await };
        let (fed, output) =
            timeout(DEADLINE, async { tokio::join!(feed, child.wait_with_output()) }).await?;
        let output = output?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            let complaint = complaint.lines().next().unwrap_or("nft failed without a word");
            return Err(io::Error::other(complaint.to_owned()));
        }
        fed.map(|()| output.stdout)
    }
}

/// Whether the sets, chains and rules are these and no others. Versions of `nft` differ in order.
fn has_outline(items: &[Item], expected: &[&str]) -> bool {
    let describe = |item: &Item| match item {
        Item { set: Some(set), .. } => Some(set.name.clone()),
        Item { chain: Some(chain), .. } => Some(format!("{} {}", chain.name, chain.policy)),
        Item { rule: Some(rule), .. } => Some(rule.comment.clone()),
        Item { .. } => None,
    };
    let found: Vec<String> = items.iter().filter_map(describe).collect();
    found.len() == expected.len() && expected.iter().all(|line| found.iter().any(|f| f == line))
}
