//! Why one port cannot reach another.
//!
//! The [`top`]'s records say which copies and gateways matter, [`bottom`] asks for all of those at
//! once, and the [`judge`] then follows a packet there and back until something is missing. No
//! packet is sent, so a server's own firewall and routes stay unseen.

mod bottom;
mod flow;
mod judge;
mod names;
mod path;
mod top;

use std::time::Duration;

use bottom::Bottom;
use flow::Flow;
use serde::{Deserialize, Serialize};
use top::Top;
use trefoil_plugin::{Plugin, Result};
use trefoil_xjob::{Clients, Inspector};

use crate::{Finding, Status};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// A port or a server, by name or id.
    pub from: String,
    pub to: String,
    pub protocol: Option<String>,
    pub port: Option<u16>,
    pub ip_version: Option<u8>,
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Trace {
    /// What was traced, in words.
    pub flow: String,
    pub verdict: Verdict,
    /// They end with the first that has failed.
    pub steps: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Open,
    Blocked,
    /// Nothing is missing in the steps that could be checked.
    Unknown,
}

pub struct Tracer<'a> {
    pub plugin: &'a Plugin,
    pub clients: &'a Clients,
    pub inspector: &'a Inspector,
    /// How long a pod has for each answer.
    pub deadline: Duration,
}

impl Tracer<'_> {
    /// It reads every project's resources, so the caller must be an admin.
    pub async fn trace(&self, question: &Question) -> Result<Trace> {
        let (flow, db) = (Flow::of(question)?, self.plugin.db());
        let from = names::resolve(db, &question.from).await?;
        let to = names::resolve(db, &question.to).await?;
        let top = Top::read(db, from, to).await?;

        let (flow, steps) = match path::choose_ends(&top, question.ip_version)? {
            Ok(ends) => {
                let bottom = Bottom::observe(self, &top, ends).await?;
                let [from, to] = ends;
                (format!("{flow} from {from} to {to}"), judge::walk(flow, &top, &bottom, ends))
            }
            Err(lack) => {
                (format!("{flow} from {} to {}", top.from.label, top.to.label), vec![lack])
            }
        };
        let has = |status| steps.iter().any(|step| step.status == status);
        let verdict = match (has(Status::Failed), has(Status::Unchecked)) {
            (true, _) => Verdict::Blocked,
            (false, true) => Verdict::Unknown,
            (false, false) => Verdict::Open,
        };
        Ok(Trace { flow, verdict, steps })
    }
}
