//! `trefoil links`

use clap::{Args, Subcommand};
use trefoil_admin::{Encryption, Link, LinkChoice};
use trefoil_pods::Method;

use super::Out;
use crate::failure::Result;
use crate::names::Names;
use crate::output::cell;
use crate::{Admin, Table};

#[derive(Subcommand)]
pub enum Action {
    /// Ask the gateways which of their links are encrypted, and for the last handshakes
    List,
    /// Let frames pass between two pods without encryption, as a hardware switch needs
    Clear(Pair),
    /// Encrypt the links between two pods, as they are at first
    Encrypt(Pair),
}

#[derive(Args)]
pub struct Pair {
    pod: String,
    /// The same pod again stands for the links among its own gateways
    other_pod: String,
}

pub(super) async fn run(action: Action, admin: &Admin, out: Out) -> Result {
    match action {
        Action::List => {
            let (links, pods) = (admin.list::<Link>("links", &[]).await?, admin.pod_names().await?);
            let mut rows = Vec::from_iter(links.iter().map(|link| row(link, &pods)));
            rows.sort();
            let header = ["GATEWAY", "PEER", "ENCRYPTION", "LAST HANDSHAKE", "ERROR"];
            out.show(&links, Table::of(header, rows))
        }
        Action::Clear(pair) => choose(admin, out, pair, false).await,
        Action::Encrypt(pair) => choose(admin, out, pair, true).await,
    }
}

async fn choose(admin: &Admin, out: Out, pair: Pair, encrypted: bool) -> Result {
    let pods = [admin.pod(&pair.pod).await?, admin.pod(&pair.other_pod).await?];
    let link = LinkChoice { pod_ids: pods.each_ref().map(|pod| pod.pod_id.to_string()), encrypted };
    let link: LinkChoice = admin.write(Method::PUT, &["links"], &link).await?;
    let [one, other] = pods.map(|pod| pod.region_name);
    let how = if encrypted {
        "encrypted"
    } else {
        "clear: whoever is on the way can read and forge frames"
    };
    out.say(&link, &format!("The links between {one} and {other} will be {how}."))
}

fn row(link: &Link, pods: &Names) -> [String; 5] {
    let mut ends = [0, 1].map(|at| pods.gateway(link.pod_ids[at], &link.hosts[at]));
    ends.sort();
    let [one, other] = ends;
    [one, other, cell(&link.observed.encryption), last_handshake(&link.observed), cell(&link.error)]
}

pub(super) fn last_handshake(link: &Encryption) -> String {
    cell(&link.handshake_seconds.map(|age| format!("{age} s ago")))
}
