//! `trefoil network`

use clap::Subcommand;
use serde_json::Value;

use super::{Out, jobs, links};
use crate::admin::borrowed;
use crate::failure::Result;
use crate::names::{Names, gateway_name};
use crate::output::{cell, items, text};
use crate::{Admin, Exit, Failure, Table};

#[derive(Subcommand)]
pub enum Action {
    /// List the networks of all projects
    List {
        /// Only those that have reached this pod
        #[arg(long)]
        pod: Option<String>,
        /// Only those of this project
        #[arg(long)]
        project: Option<String>,
    },
    /// Show a network's pods, segments, gateways and sync state
    Show {
        network: String,
        /// Look for it in this project only
        #[arg(long)]
        project: Option<String>,
    },
}

pub(super) async fn run(action: Action, admin: &Admin, out: Out) -> Result {
    match action {
        Action::List { pod, project } => {
            let filters = admin.filters(pod.as_deref(), project.as_deref()).await?;
            let networks = admin.list("networks", &borrowed(&filters)).await?;
            out.show(&networks, overview(&networks, &admin.names().await?))
        }
        Action::Show { network: name, project } => {
            let filters = admin.filters(None, project.as_deref()).await?;
            let found = admin.network(&name, &borrowed(&filters)).await?;
            let network = &admin.get(&["networks", text(&found["id"])], &[]).await?["network"];
            let names = admin.names_for(items(&network["jobs"])).await?;
            out.show(network, details(network, &names))?;
            match text(&network["sync"]) {
                "in_sync" | "syncing" => Ok(()),
                state => Err(Failure::new(Exit::Findings, format!("network {name} is {state}"))),
            }
        }
    }
}

fn overview(networks: &[Value], names: &Names) -> Table<8> {
    let row = |network: &Value| {
        let mut pods = Vec::from_iter(items(&network["pod_ids"]).iter().map(|id| names.of(id)));
        pods.sort();
        [
            cell(&network["name"]),
            names.of(&network["project_id"]),
            cell(&network["type"]),
            cell(&network["segmentation_id"]),
            cell(&network["mtu"]),
            cell(&pods.into()),
            cell(&network["sync"]),
            cell(&network["id"]),
        ]
    };
    let header = ["NETWORK", "PROJECT", "TYPE", "TAG", "MTU", "PODS", "SYNC", "ID"];
    Table::of(header, networks.iter().map(row))
}

fn details(network: &Value, names: &Names) -> String {
    let part = |name: &str| items(&network[name]);
    let segment_pod = |id: &Value| {
        let segment = part("segments").iter().find(|segment| segment["id"] == *id);
        segment.map_or_else(|| "all".into(), |segment| names.of(&segment["pod_id"]))
    };
    let pod = |it: &Value| {
        ["region_name", "zones", "ports", "sync", "expires_at", "bottom_id"]
            .map(|key| cell(&it[key]))
    };
    let segment = |it: &Value| {
        let [id, name, kind, tag] =
            ["id", "name", "network_type", "segmentation_id"].map(|key| cell(&it[key]));
        let physical = text(&it["physical_network"]).split('#').next();
        [
            if it["name"].is_null() { id } else { name },
            names.of(&it["pod_id"]),
            kind,
            cell(&physical.into()),
            tag,
        ]
    };
    let subnet = |it: &Value| {
        let [name, cidr, used, total] = ["name", "cidr", "used", "total"].map(|key| cell(&it[key]));
        [cidr, name, segment_pod(&it["segment_id"]), used, total]
    };
    let gateway = |it: &Value| {
        let [address, role, port, in_sync, macs, error] =
            ["tunnel_ip", "role", "port_status", "in_sync", "remote_macs", "error"]
                .map(|key| cell(&it[key]));
        [gateway_name(it, names), address, role, port, in_sync, macs, error]
    };
    let tunnel = |it: &Value| {
        let mut ends = Vec::from_iter(items(&it["pod_ids"]).iter().map(|id| names.of(id)));
        ends.sort();
        [ends.join(" - "), cell(&it["state"]), cell(&it["encryption"]), links::last_handshake(it)]
    };
    let tables = [
        overview(std::slice::from_ref(network), names).lines(),
        section(
            ["POD", "ZONE", "PORTS", "SYNC", "LEAVES AT (UTC)", "ID IN THE POD"],
            part("pods"),
            pod,
        ),
        section(["SEGMENT", "POD", "TYPE", "PHYSICAL NETWORK", "TAG"], part("segments"), segment),
        section(["SUBNET", "NAME", "PODS", "USED", "ADDRESSES"], part("subnets"), subnet),
        section(
            ["GATEWAY", "TUNNEL IP", "ROLE", "PORT", "IN SYNC", "REMOTE MACS", "ERROR"],
            part("gateways"),
            gateway,
        ),
        section(["TUNNEL", "STATE", "ENCRYPTION", "LAST HANDSHAKE"], part("tunnels"), tunnel),
        jobs::table(part("jobs"), names).lines(),
    ];
    let filled = tables.iter().filter(|lines| lines.len() > 1);
    Vec::from_iter(filled.map(|lines| lines.join("\n"))).join("\n\n")
}

fn section<const N: usize>(
    header: [&str; N],
    items: &[Value],
    row: impl Fn(&Value) -> [String; N],
) -> Vec<String> {
    let mut rows = Vec::from_iter(items.iter().map(row));
    rows.sort();
    Table::of(header, rows).lines()
}
