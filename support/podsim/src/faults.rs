//! The calls that a service has received, and what is to go wrong with coming ones.

use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::http::Error;

/// A request that reached a service.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// Without the API's version, project id and query: `/servers/detail`.
    pub path: String,
    pub query: Vec<(String, String)>,
    /// Null if there was none.
    pub body: Value,
    /// The name of the token's user. Empty without a valid token.
    pub user: String,
    pub has_service_token: bool,
    pub request_id: Option<String>,
}

impl Call {
    /// A pattern is a method and a path, such as `DELETE /ports/*`, where `*` stands for any
    /// method or any one segment. A method alone matches every path, so `*` matches every call.
    pub fn matches(&self, pattern: &str) -> bool {
        let fits = |wanted: &str, actual: &str| wanted == "*" || wanted == actual;
        let Some((method, path)) = pattern.split_once(' ') else {
            return fits(pattern, &self.method);
        };
        let (wanted, actual) = (path.split('/'), self.path.split('/'));
        fits(method, &self.method)
            && wanted.clone().count() == actual.clone().count()
            && wanted.zip(actual).all(|(wanted, actual)| fits(wanted, actual))
    }
}

/// What can befall a call without a test's further help.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    /// The connection breaks before the service has acted.
    Drop,
    /// It breaks afterwards.
    LoseReply,
    /// An error with this status, and nothing done.
    Refuse(u16),
    /// A 500, though the work is done.
    FailAfterActing,
    /// Waits before acting, and again before answering.
    Delay { request: Duration, reply: Duration },
    /// A proxy answers 504 at once, and the service acts after this long.
    ActLate(Duration),
}

pub(crate) type Fate = Box<dyn FnMut(&Call) -> Option<Mishap> + Send>;

#[derive(Clone)]
pub(crate) enum Fault {
    Refuse(Error),
    Mishap(Mishap),
    HoldRequest(Gate),
    HoldReply(Gate),
}

impl Fault {
    fn is_released(&self) -> bool {
        match self {
            Self::HoldRequest(gate) | Self::HoldReply(gate) => gate.released.is_cancelled(),
            Self::Refuse(_) | Self::Mishap(_) => false,
        }
    }
}

/// The service's side of a [`Hold`].
#[derive(Clone, Default)]
pub(crate) struct Gate {
    reached: CancellationToken,
    released: CancellationToken,
    acted: CancellationToken,
}

impl Gate {
    pub(crate) async fn pass(&self) {
        self.reached.cancel();
        self.released.cancelled().await;
    }

    pub(crate) fn note_acted(&self) {
        self.acted.cancel();
    }
}

/// Keeps calls waiting until it is released or dropped.
#[must_use = "dropping a hold releases it"]
pub struct Hold {
    gate: Gate,
    _release: DropGuard,
}

impl Hold {
    pub(crate) fn new(gate: Gate) -> Self {
        Self { _release: gate.released.clone().drop_guard(), gate }
    }

    /// Waits until a call is being held.
    pub async fn reached(&self) {
        self.gate.reached.cancelled().await;
    }

    /// Returns once the service has acted on a held call, even if its client has given up.
    pub async fn release(self) {
        self.gate.released.cancel();
        if self.gate.reached.is_cancelled() {
            self.gate.acted.cancelled().await;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeat {
    Once,
    Always,
}

/// Keeps a long-running demo from growing without end.
const MAX_CALLS: usize = 20_000;

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) calls: Vec<Call>,
    /// Decides about the calls that no fault is meant for.
    pub(crate) fate: Option<Fate>,
    faults: Vec<(String, Repeat, Fault)>,
}

impl Script {
    pub(crate) fn add(&mut self, pattern: &str, repeat: Repeat, fault: Fault) {
        self.faults.push((pattern.into(), repeat, fault));
    }

    pub(crate) fn clear_faults(&mut self) {
        self.faults.clear();
        self.fate = None;
    }

    /// Logs the call, and returns the oldest fault that is meant for it.
    pub(crate) fn receive(&mut self, call: Call) -> Option<Fault> {
        self.faults.retain(|(.., fault)| !fault.is_released());
        let index = self.faults.iter().position(|(pattern, ..)| call.matches(pattern));
        if self.calls.len() == MAX_CALLS {
            self.calls.drain(..MAX_CALLS / 2);
        }
        let fault = match index.map(|index| (index, &self.faults[index])) {
            Some((_, (_, Repeat::Always, fault))) => Some(fault.clone()),
            Some((index, (_, Repeat::Once, _))) => Some(self.faults.remove(index).2),
            None => self.fate.as_mut().and_then(|fate| fate(&call)).map(Fault::Mishap),
        };
        self.calls.push(call);
        fault
    }
}
