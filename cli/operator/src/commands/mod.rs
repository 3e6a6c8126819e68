//! The commands over the Admin API. With `--json`, each prints the API's own attributes.

mod adoption;
mod bindings;
mod evacuation;
mod gateways;
mod jobs;
mod links;
mod moves;
mod network;
mod pods;
mod projects;
mod wait;

use std::fmt::Display;

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};

use crate::failure::Result;
use crate::{Account, Connection, Failure, print, print_json, printable};

#[derive(Subcommand)]
pub enum Command {
    /// Register, change and remove pods
    #[command(alias = "pod")]
    Pods(Group<pods::Action>),
    /// Register, change and remove the pods' L2 gateways
    #[command(alias = "gateway")]
    Gateways(Group<gateways::Action>),
    /// See and choose which links between gateways are encrypted
    #[command(alias = "link")]
    Links(Group<links::Action>),
    /// See and set which pod a project's new servers and volumes go to
    #[command(alias = "binding")]
    Bindings(Group<bindings::Action>),
    /// See and choose what stands for projects in pods with a Keystone of their own
    #[command(alias = "project")]
    Projects(Group<projects::Action>),
    /// Take over what projects have in a pod, under the same ids
    Adopt(adoption::Adopt),
    /// Give an adopted project back to its pod
    Release(adoption::Release),
    /// Move servers between pods
    #[command(alias = "server")]
    Servers(Group<moves::ServerAction>),
    /// Move volumes between pods
    #[command(alias = "volume")]
    Volumes(Group<moves::VolumeAction>),
    /// Follow, confirm and revert moves
    #[command(alias = "move")]
    Moves(Group<moves::Action>),
    /// Follow the work that brings the pods up to date
    #[command(alias = "job")]
    Jobs(Group<jobs::Action>),
    /// See where networks reach, and whether they are in sync
    #[command(alias = "networks")]
    Network(Group<network::Action>),
}

#[derive(Args)]
pub struct Group<A: Subcommand> {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    action: A,
}

impl Command {
    pub fn connection(&self) -> &Connection {
        match self {
            Self::Pods(Group { connection, .. })
            | Self::Projects(Group { connection, .. })
            | Self::Gateways(Group { connection, .. })
            | Self::Links(Group { connection, .. })
            | Self::Bindings(Group { connection, .. })
            | Self::Adopt(adoption::Adopt { connection, .. })
            | Self::Release(adoption::Release { connection, .. })
            | Self::Servers(Group { connection, .. })
            | Self::Volumes(Group { connection, .. })
            | Self::Moves(Group { connection, .. })
            | Self::Jobs(Group { connection, .. })
            | Self::Network(Group { connection, .. }) => connection,
        }
    }

    /// `service_user` is as for [`Connection::open`].
    pub async fn run(self, service_user: impl Fn() -> Result<Account>) -> Result {
        let (connection, out) = (self.connection(), Out { json: self.connection().json });
        let (admin, login) = match &self {
            Self::Pods(Group {
                action: pods::Action::Add { .. } | pods::Action::Set { .. },
                ..
            }) => connection.open_beside_pod(service_user).await?,
            _ => (connection.open(service_user).await?, None),
        };
        let admin = &admin;
        match self {
            Self::Pods(group) => pods::run(group.action, login, admin, out).await,
            Self::Projects(group) => projects::run(group.action, admin, out).await,
            Self::Gateways(group) => gateways::run(group.action, admin, out).await,
            Self::Links(group) => links::run(group.action, admin, out).await,
            Self::Bindings(group) => bindings::run(group.action, admin, out).await,
            Self::Adopt(wanted) => adoption::adopt(wanted, admin, out).await,
            Self::Release(wanted) => adoption::release(wanted, admin, out).await,
            Self::Servers(group) => moves::server(group.action, admin, out).await,
            Self::Volumes(group) => moves::volume(group.action, admin, out).await,
            Self::Moves(group) => moves::run(group.action, admin, out).await,
            Self::Jobs(group) => jobs::run(group.action, admin, out).await,
            Self::Network(group) => network::run(group.action, admin, out).await,
        }
    }
}

#[derive(Clone, Copy)]
struct Out {
    json: bool,
}

impl Out {
    /// `tables` must have escaped what they hold.
    fn show(self, result: &impl Serialize, tables: impl Display) -> Result {
        if self.json { print_json(result) } else { print(tables) }
    }

    fn say(self, result: &impl Serialize, sentence: &str) -> Result {
        self.show(result, printable(sentence))
    }
}

fn require_some(change: &impl Serialize) -> Result {
    let is_set = |value: &Value| !value.is_null();
    match json!(change).as_object().is_some_and(|fields| fields.values().any(is_set)) {
        true => Ok(()),
        false => Err(Failure::usage("nothing to change; --help lists the settings")),
    }
}
