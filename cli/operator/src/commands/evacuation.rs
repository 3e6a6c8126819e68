//! `trefoil pods evacuate`. It only starts moves and waits, so it can be stopped and run again.

use clap::Args;
use serde::Serialize;
use serde_json::json;
use trefoil_admin::{Evacuation, Move, NewMove, Pod, PodChange};
use trefoil_pods::Method;
use uuid::Uuid;

use super::Out;
use super::moves::{Way, account, progress};
use super::wait::Watch;
use crate::admin::parse;
use crate::failure::Result;
use crate::output::cell;
use crate::{Admin, Exit, Failure, printable};

/// Jobs bring about other jobs, so one look at an idle pod proves little.
const IDLE_LOOKS: usize = 4;

#[derive(Args)]
pub struct Evacuate {
    pod: String,
    /// How many servers or volumes are out of their owners' hands at a time
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    at_once: u16,
    #[command(flatten)]
    way: Way,
}

#[derive(Default, Serialize)]
struct Report {
    moves: Vec<Move>,
    refusals: Vec<String>,
    /// What is left in the pod. A dry run does not tell.
    holdings: Vec<String>,
}

pub(super) async fn run(wanted: Evacuate, admin: &Admin, out: Out) -> Result {
    let (pod, order) = (admin.pod(&wanted.pod).await?, wanted.way.order(admin).await?);
    let (id, region) = (&pod.pod_id.to_string(), &pod.region_name);
    if !order.dry_run {
        let drain = PodChange { maintenance: Some(true), ..PodChange::default() };
        admin.write::<_, Pod>(Method::PUT, &["pods", id], &drain).await?;
    }
    let mut earlier = admin.list::<Move>("moves", &[]).await?;
    earlier.retain(|it| it.is_busy && it.source_pod_id == pod.pod_id);
    let found: Evacuation = admin.show(&["pods", id, "evacuation"]).await?;
    let is_new = |id: &&Uuid| earlier.iter().all(|it| it.resource_id != **id);
    let order = NewMove { confirm: true, ..order };
    let servers =
        found.server_ids.iter().filter(is_new).map(|&id| NewMove { server_id: Some(id), ..order });
    let volumes =
        found.volume_ids.iter().filter(is_new).map(|&id| NewMove { volume_id: Some(id), ..order });
    let orders = servers.chain(volumes).rev().collect();

    let mut report = Report::default();
    let running = if order.dry_run { Vec::new() } else { earlier };
    report.carry_out(admin, orders, running, &wanted).await?;
    if !order.dry_run {
        report.holdings = clear(admin, id, wanted.way.watch()).await?;
    }

    let names = admin.pod_names().await?;
    let told =
        |it: &Move| [Some(account(it, &names)), it.error.as_ref().map(|why| format!("  {why}"))];
    let mut lines = Vec::from_iter(report.moves.iter().flat_map(told).flatten());
    lines.extend(report.refusals.iter().cloned());
    lines.push(match (order.dry_run, &report.holdings[..]) {
        (true, _) => {
            format!("{} routers would leave {region} where they can.", found.router_ids.len())
        }
        (false, []) => format!("Pod {region} is empty. `trefoil pods remove {region}` forgets it."),
        (false, held) => format!("Pod {region} still holds {}.", held.join(", ")),
    });
    out.show(&report, Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n"))?;
    match report.refusals.is_empty() && report.holdings.is_empty() {
        true => Ok(()),
        false => Err(Failure::new(Exit::Findings, format!("not everything can leave {region}"))),
    }
}

impl Report {
    /// Takes `orders` from their end.
    async fn carry_out(
        &mut self,
        admin: &Admin,
        mut orders: Vec<NewMove>,
        mut running: Vec<Move>,
        wanted: &Evacuate,
    ) -> Result {
        let mut watch = wanted.way.watch();
        loop {
            self.moves.extend(running.extract_if(.., |it| !it.is_busy));
            if let Some(order) = orders.pop_if(|_| running.len() < wanted.at_once.into()) {
                match admin.write(Method::POST, &["moves"], &order).await {
                    Ok(started) => running.push(started),
                    Err(failure) => {
                        let id = cell(&order.server_id.or(order.volume_id));
                        let why = failure.to_string();
                        self.refusals.push(if why.contains(&id) {
                            why
                        } else {
                            format!("{id}: {why}")
                        });
                    }
                }
                continue;
            }
            let Some(first) = running.first() else { return Ok(()) };
            let left = orders.len() + running.len();
            if !watch.pause(left as u64, &format!("{left} to go; {}", progress(first))).await {
                let message = format!("{left} moves are left; run this again to go on");
                return Err(Failure::new(Exit::TimedOut, message));
            }
            for shown in &mut running {
                *shown = admin.show(&["moves", &cell(&shown.id)]).await?;
            }
        }
    }
}

/// Has the routers and networks leave, and returns what the pod holds when its jobs have rested.
async fn clear(admin: &Admin, pod: &str, mut watch: Watch) -> Result<Vec<String>> {
    let (path, mut before) = (["pods", pod, "evacuation"], None);
    loop {
        let answer = admin.act(Method::POST, &path, json!({})).await?;
        let Evacuation { holdings, .. } = parse(&answer["evacuation"])?;
        if holdings.is_empty() || before.as_ref() == Some(&holdings) {
            return Ok(holdings);
        }
        let mut idle = 0;
        while idle < IDLE_LOOKS {
            let pods = admin.list::<Pod>("pods", &[]).await?;
            let waiting = pods.iter().map(|it| it.health.jobs.waiting.unsigned_abs()).sum();
            idle = if waiting == 0 { idle + 1 } else { 0 };
            if !watch.pause(waiting, "taking routers and networks out of the pod").await {
                return Ok(holdings);
            }
        }
        before = Some(holdings);
    }
}
