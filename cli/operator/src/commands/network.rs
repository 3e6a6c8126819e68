//! `trefoil network`

use clap::Subcommand;
use trefoil_admin::{Network, NetworkSummary, SyncState};
use uuid::Uuid;

use super::{Out, jobs, links};
use crate::admin::borrowed;
use crate::failure::Result;
use crate::names::Names;
use crate::output::cell;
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
            let id = admin.network_id(&name, &borrowed(&filters)).await?;
            let network: Network = admin.show(&["networks", &id]).await?;
            out.show(&network, details(&network, &admin.names_for(&network.jobs).await?))?;
            match network.summary.sync {
                SyncState::InSync | SyncState::Syncing => Ok(()),
                state => {
                    Err(Failure::new(Exit::Findings, format!("network {name} is {}", cell(&state))))
                }
            }
        }
    }
}

fn overview(networks: &[NetworkSummary], names: &Names) -> Table<8> {
    let row = |it: &NetworkSummary| {
        let (project, pods) = (names.of(&it.project_id), cell(&sorted(&it.pod_ids, names)));
        let (kind, tag) = (cell(&it.r#type), cell(&it.segmentation_id));
        [cell(&it.name), project, kind, tag, cell(&it.mtu), pods, cell(&it.sync), cell(&it.id)]
    };
    let header = ["NETWORK", "PROJECT", "TYPE", "TAG", "MTU", "PODS", "SYNC", "ID"];
    Table::of(header, networks.iter().map(row))
}

fn details(network: &Network, names: &Names) -> String {
    let pods = network.pods.iter().map(|it| {
        let (leaves_at, id) = (cell(&it.expires_at), cell(&it.bottom_id));
        [cell(&it.region_name), cell(&it.zones), cell(&it.ports), cell(&it.sync), leaves_at, id]
    });
    let segments = network.segments.iter().map(|it| {
        let name = cell(&it.name.clone().unwrap_or_else(|| it.id.to_string()));
        let physical = cell(&it.physical_network.split('#').next());
        [name, names.of(it.pod_id), cell(&it.network_type), physical, cell(&it.segmentation_id)]
    });
    let subnets = network.subnets.iter().map(|it| {
        let segment = network.segments.iter().find(|segment| Some(segment.id) == it.segment_id);
        let pods = segment.map_or_else(|| "all".into(), |segment| names.of(segment.pod_id));
        [cell(&it.cidr), cell(&it.name), pods, cell(&it.used), cell(&it.total)]
    });
    let gateways = network.gateways.iter().map(|it| {
        let (name, address) = (names.gateway(it.pod_id, &it.host), cell(&it.tunnel_ip));
        let (port, macs) = (cell(&it.port_status), cell(&it.remote_macs));
        [name, address, cell(&it.role), port, cell(&it.in_sync), macs, cell(&it.error)]
    });
    let tunnels = network.tunnels.iter().map(|it| {
        let (ends, link) = (sorted(&it.pod_ids, names).join(" - "), &it.encryption);
        [ends, cell(&it.state), cell(&link.encryption), links::last_handshake(link)]
    });
    let tables = [
        overview(std::slice::from_ref(&network.summary), names).lines(),
        section(["POD", "ZONE", "PORTS", "SYNC", "LEAVES AT (UTC)", "ID IN THE POD"], pods),
        section(["SEGMENT", "POD", "TYPE", "PHYSICAL NETWORK", "TAG"], segments),
        section(["SUBNET", "NAME", "PODS", "USED", "ADDRESSES"], subnets),
        section(
            ["GATEWAY", "TUNNEL IP", "ROLE", "PORT", "IN SYNC", "REMOTE MACS", "ERROR"],
            gateways,
        ),
        section(["TUNNEL", "STATE", "ENCRYPTION", "LAST HANDSHAKE"], tunnels),
        jobs::table(&network.jobs, names).lines(),
    ];
    let filled = tables.iter().filter(|lines| lines.len() > 1);
    Vec::from_iter(filled.map(|lines| lines.join("\n"))).join("\n\n")
}

fn sorted(pods: &[Uuid], names: &Names) -> Vec<String> {
    let mut pods = Vec::from_iter(pods.iter().map(|id| names.of(id)));
    pods.sort();
    pods
}

fn section<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let mut rows = Vec::from_iter(rows);
    rows.sort();
    Table::of(header, rows).lines()
}
