//! `trefoil links`

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::Out;
use crate::failure::Result;
use crate::names::Names;
use crate::output::{cell, text};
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
            let (links, pods) = (admin.list("links", &[]).await?, admin.pod_names().await?);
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
    let link =
        json!({"pod_ids": pods.each_ref().map(|pod| &pod["pod_id"]), "encrypted": encrypted});
    let answer = admin.put(&["links"], json!({ "link": link })).await?;
    let [one, other] = pods.each_ref().map(|pod| text(&pod["region_name"]));
    let how = if encrypted {
        "encrypted"
    } else {
        "clear: whoever is on the way can read and forge frames"
    };
    out.say(&answer["link"], &format!("The links between {one} and {other} will be {how}."))
}

fn row(link: &Value, pods: &Names) -> [String; 5] {
    let mut ends =
        [0, 1].map(|at| format!("{}/{}", pods.of(&link["pod_ids"][at]), text(&link["hosts"][at])));
    ends.sort();
    let [one, other] = ends;
    [one, other, cell(&link["encryption"]), last_handshake(link), cell(&link["error"])]
}

/// Of a link, or of a network's tunnel.
pub(super) fn last_handshake(link: &Value) -> String {
    link["handshake_seconds"]
        .as_u64()
        .map_or_else(|| cell(&Value::Null), |age| format!("{age} s ago"))
}
