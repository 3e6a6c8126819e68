//! `trefoil servers move`, `trefoil volumes move` and `trefoil moves`

use clap::{Args, Subcommand};
use serde_json::json;
use trefoil_admin::{Move, NewMove};
use trefoil_pods::Method;

use super::Out;
use super::wait::{Patience, Watch};
use crate::admin::parse;
use crate::failure::Result;
use crate::names::{Names, open_move};
use crate::output::cell;
use crate::{Admin, Exit, Failure, Table};

#[derive(Subcommand)]
pub enum ServerAction {
    /// Move a server with its volumes to another pod. It is stopped meanwhile, and keeps its id
    Move {
        /// A name or an id
        server: String,
        /// Delete the source as soon as the target runs, without `trefoil moves confirm`
        #[arg(long)]
        confirm: bool,
        #[command(flatten)]
        way: Way,
    },
}

#[derive(Subcommand)]
pub enum VolumeAction {
    /// Move a volume that is not attached to another pod. It keeps its id
    Move {
        /// A name or an id
        volume: String,
        #[command(flatten)]
        way: Way,
    },
}

#[derive(Subcommand)]
pub enum Action {
    /// List the moves that are under way, and those of the last two days
    List,
    /// Keep a server's move, and delete its source
    Confirm(Verdict),
    /// Take a move back. What was written in the target is lost
    Revert(Verdict),
}

#[derive(Args)]
pub struct Way {
    /// The pod to go to [default: the one that a new server or volume would get]
    #[arg(long, value_name = "POD")]
    pub(super) to: Option<String>,
    /// Say what would be moved and what is in the way, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Stop waiting for a move after this long. It goes on by itself
    #[arg(long, value_name = "SECONDS", default_value_t = 86_400)]
    timeout: u32,
}

#[derive(Args)]
pub struct Verdict {
    /// The name or id of the server or volume
    what: String,
    #[command(flatten)]
    patience: Patience,
}

impl Way {
    pub(super) async fn order(&self, admin: &Admin) -> Result<NewMove> {
        let mut order = NewMove { dry_run: self.dry_run, ..NewMove::default() };
        if let Some(pod) = &self.to {
            order.target_pod_id = Some(admin.pod(pod).await?.pod_id);
        }
        Ok(order)
    }

    pub(super) fn watch(&self) -> Watch {
        Watch::start(Patience { timeout: self.timeout })
    }
}

pub(super) async fn server(action: ServerAction, admin: &Admin, out: Out) -> Result {
    let ServerAction::Move { server, confirm, way } = action;
    let server_id = Some(admin.workload_id("server", &server).await?);
    let order = NewMove { server_id, confirm, ..way.order(admin).await? };
    report(admin, admin.write(Method::POST, &["moves"], &order).await?, way.watch(), out).await
}

pub(super) async fn volume(action: VolumeAction, admin: &Admin, out: Out) -> Result {
    let VolumeAction::Move { volume, way } = action;
    let volume_id = Some(admin.workload_id("volume", &volume).await?);
    let order = NewMove { volume_id, ..way.order(admin).await? };
    report(admin, admin.write(Method::POST, &["moves"], &order).await?, way.watch(), out).await
}

pub(super) async fn run(action: Action, admin: &Admin, out: Out) -> Result {
    let (moves, names) = (admin.list::<Move>("moves", &[]).await?, admin.names().await?);
    let (word, Verdict { what, patience }) = match action {
        Action::List => {
            let header = [
                "STARTED", "KIND", "NAME", "ID", "PROJECT", "FROM", "TO", "STATE", "DOWNTIME",
                "ERROR",
            ];
            return out.show(&moves, Table::of(header, moves.iter().map(|it| row(it, &names))));
        }
        Action::Confirm(verdict) => ("confirm", verdict),
        Action::Revert(verdict) => ("revert", verdict),
    };
    let id = cell(&open_move(&what, moves)?.id);
    let answer = admin.act(Method::POST, &["moves", &id, word], json!({})).await?;
    report(admin, parse(&answer["move"])?, Watch::start(patience), out).await
}

async fn report(admin: &Admin, mut shown: Move, mut watch: Watch, out: Out) -> Result {
    let names = admin.pod_names().await?;
    while shown.is_busy {
        let left = (shown.gigabytes - shown.copied_gigabytes).unsigned_abs();
        if !watch.pause(left, &progress(&shown)).await {
            let message = format!("still {}; that goes on by itself", progress(&shown));
            return Err(Failure::new(Exit::TimedOut, message));
        }
        shown = admin.show(&["moves", &cell(&shown.id)]).await?;
    }
    drop(watch);
    out.say(&shown, &account(&shown, &names))?;
    shown.error.map_or(Ok(()), |error| Err(Failure::new(Exit::Failed, error)))
}

pub(super) fn progress(shown: &Move) -> String {
    let doing = match shown.state.as_str() {
        "moved" => "deleting the source",
        "reverted" => "clearing the target",
        other => other,
    };
    let again = shown.job_error.as_ref().map(|error| format!(", to be tried again: {error}"));
    format!("{}: {doing}{}", subject(shown), again.unwrap_or_default())
}

pub(super) fn account(shown: &Move, names: &Names) -> String {
    let (from, to) = (names.of(shown.source_pod_id), names.of(shown.target_pod_id));
    let (what, id, size) = (subject(shown), shown.resource_id, shown.gigabytes);
    let down = shown.downtime_seconds.map(|seconds| format!(" It was down for {seconds:.0} s."));
    let outcome = match shown.state.as_str() {
        "planned" => {
            format!("The {what} can be moved from {from} to {to}, with {size} GiB of disks.")
        }
        "reverted" => return format!("The {what} has not left {from}."),
        "verifying" => format!(
            "The {what} is in {to}, and {from} still has its source. \
             Run `trefoil moves confirm {id}` or `trefoil moves revert {id}`."
        ),
        _ => format!("The {what} has moved from {from} to {to}."),
    };
    outcome + &down.unwrap_or_default()
}

fn subject(shown: &Move) -> String {
    match shown.name.as_str() {
        "" => format!("{} {}", shown.kind, shown.resource_id),
        name => format!("{} {name}", shown.kind),
    }
}

fn row(shown: &Move, names: &Names) -> [String; 10] {
    [
        cell(&shown.created_at),
        cell(&shown.kind),
        cell(&shown.name),
        cell(&shown.resource_id),
        names.of(&shown.project_id),
        names.of(shown.source_pod_id),
        names.of(shown.target_pod_id),
        cell(&shown.state),
        cell(&shown.downtime_seconds.map(|seconds| format!("{seconds:.0} s"))),
        cell(&shown.job_error.as_ref().or(shown.error.as_ref())),
    ]
}
