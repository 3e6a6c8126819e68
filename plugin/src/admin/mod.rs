//! What operators manage: pods, their L2 gateways, bindings, routings and jobs, and what they watch.

mod abandon;
mod adoption;
mod avoidance;
mod binding;
mod caseless;
mod connection;
mod counterpart;
mod figures;
mod gateway;
mod holdings;
mod job;
mod lost_pod;
mod mapping;
mod moves;
mod names;
mod network;
mod pod;
mod routing;
mod search;
mod wiring;

use std::fmt::Display;

pub use connection::{ConnectionSearch, connection_id};
pub use figures::{Backlog, PoolUse};
pub use gateway::DriverCheck;
pub use job::{JobOrder, status_of};
pub use moves::shown as shown_move;
pub use network::{NetworkDetail, NetworkSummary};
pub use search::Search;
use trefoil_admin::Name;
use trefoil_store::Db;
use trefoil_store::value::Timestamp;

use crate::{Caller, Error, Operation, Plugin, Reason, Result};

/// The plugin in the hands of a caller who has been found to be an admin, or an auditor who only reads.
pub struct Admin {
    plugin: Plugin,
    caller: Caller,
}

impl Plugin {
    pub fn admin(&self, caller: Caller) -> Result<Admin> {
        caller.require_admin("use the Admin API")?;
        Ok(Admin { plugin: self.clone(), caller })
    }
}

impl Admin {
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    fn db(&self) -> &Db {
        self.plugin.db()
    }

    /// Operators' changes are rare, and most are checked against all the others, so they take turns.
    async fn write<T, F>(&self, work: impl Fn(Operation) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let in_turn = |op: Operation| async {
            op.tx.lock("operators").await?;
            work(op).await
        };
        Ok(self.plugin.write(&self.caller, in_turn).await?.value)
    }
}

/// Sets `field` if the caller has sent a value for it.
fn assign_name(field: &mut String, sent: &Option<Name>) {
    if let Some(name) = sent {
        (**name).clone_into(field);
    }
}

/// As the Admin API shows a time.
pub fn time(time: Timestamp) -> String {
    time.utc().naive_utc().format("%F %T").to_string()
}

fn required<'a, T>(name: &str, sent: &'a Option<T>) -> Result<&'a T> {
    sent.as_ref().ok_or_else(|| invalid(format!("{name} is required")))
}

fn invalid(cause: impl Display) -> Error {
    Error::invalid_input(cause)
}

fn unprocessable(message: String) -> Error {
    Error::Unprocessable(Reason::new("UnprocessableEntity", message))
}

fn missing(what: &str, id: impl Display) -> Error {
    Error::not_found("NotFound", format!("{what} {id} does not exist."))
}
