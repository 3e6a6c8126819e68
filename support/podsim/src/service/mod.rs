//! One service on its own port, and the ways a test can break it.

mod exchange;
mod port;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use parking_lot::{Mutex, MutexGuard};
use port::Port;
use tokio_util::task::TaskTracker;

use crate::api::{Api, Microversions};
use crate::faults::{Fault, Gate, Repeat, Script};
use crate::http::{Error, Request, Result};
use crate::keystone::Keystone;
use crate::{Call, Hold, Mishap};

type Handler = Box<dyn Fn(&Request) -> Result + Send + Sync>;

/// Faults and counts select calls by a pattern such as `POST /networks`: see [`Call::matches`].
pub struct Service {
    port: Port,
    responder: Arc<Responder>,
}

struct Responder {
    api: Api,
    url: String,
    keystone: Arc<Mutex<Keystone>>,
    handler: Handler,
    microversions: Mutex<Option<Microversions>>,
    script: Mutex<Script>,
    exchanges: TaskTracker,
    keeps_connections: AtomicBool,
    is_down: AtomicBool,
}

impl Service {
    /// Starts serving, and enters the service in the catalog of each of `regions`.
    pub(crate) fn launch(
        api: Api,
        regions: &[String],
        keystone: &Arc<Mutex<Keystone>>,
        handler: impl Fn(&Request) -> Result + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let port = Port::reserve()?;
        let responder = Arc::new(Responder {
            api,
            url: format!("http://{}", port.address()),
            keystone: keystone.clone(),
            handler: Box::new(handler),
            microversions: Mutex::new(api.microversions()),
            script: Mutex::default(),
            exchanges: TaskTracker::new(),
            keeps_connections: false.into(),
            is_down: false.into(),
        });
        for region in regions {
            keystone.lock().catalog.register(api, region, &responder.url);
        }
        let service = Self { port, responder };
        service.listen()?;
        Ok(service)
    }

    fn listen(&self) -> io::Result<()> {
        self.port.open(Router::new().fallback(exchange::serve).with_state(self.responder.clone()))
    }

    /// The scheme, host and port.
    pub fn url(&self) -> &str {
        &self.responder.url
    }

    /// Lets a connection outlive its call, as real services do. In an outage such a connection
    /// breaks, so that a client cannot tell whether its call was acted on.
    pub fn keep_connections(&self) {
        self.responder.keeps_connections.store(true, Relaxed);
    }

    /// From now on connections are refused.
    pub async fn stop(&self) {
        self.responder.is_down.store(true, Relaxed);
        self.port.close().await;
    }

    /// Ends an outage. The service still holds what it held.
    pub fn start(&self) {
        self.responder.is_down.store(false, Relaxed);
        self.listen().expect("the port is reserved");
    }

    /// Answers the next such call with an error, without acting. `kind` is Neutron's error type;
    /// the other APIs name their errors after the status.
    pub fn refuse_next(&self, pattern: &str, status: u16, kind: &str) {
        self.script().add(pattern, Repeat::Once, refusal(status, kind));
    }

    /// Like [`Self::refuse_next`], until [`Self::heal`].
    pub fn refuse_all(&self, pattern: &str, status: u16, kind: &str) {
        self.script().add(pattern, Repeat::Always, refusal(status, kind));
    }

    /// Answers the next such call with 500, without acting.
    pub fn fail_next(&self, pattern: &str) {
        self.refuse_next(pattern, 500, "HTTPInternalServerError");
    }

    /// Acts on the next such call, and then breaks the connection.
    pub fn lose_next_reply(&self, pattern: &str) {
        self.script().add(pattern, Repeat::Once, Fault::Mishap(Mishap::LoseReply));
    }

    /// Has `fate` decide what befalls each call, until [`Self::heal`].
    pub fn set_fate(&self, fate: impl FnMut(&Call) -> Option<Mishap> + Send + 'static) {
        self.script().fate = Some(Box::new(fate));
    }

    /// Whether it has dealt with every call, even those whose clients have given up.
    pub fn is_idle(&self) -> bool {
        self.responder.exchanges.is_empty()
    }

    /// Keeps the next such call waiting before it is acted on.
    pub fn hold_next(&self, pattern: &str) -> Hold {
        self.hold(pattern, Repeat::Once, Fault::HoldRequest)
    }

    /// Keeps all such calls waiting, as a service that hangs does.
    pub fn hold_all(&self, pattern: &str) -> Hold {
        self.hold(pattern, Repeat::Always, Fault::HoldRequest)
    }

    /// Acts on the next such call, and keeps its reply waiting.
    pub fn hold_next_reply(&self, pattern: &str) -> Hold {
        self.hold(pattern, Repeat::Once, Fault::HoldReply)
    }

    fn hold(&self, pattern: &str, repeat: Repeat, fault: fn(Gate) -> Fault) -> Hold {
        let gate = Gate::default();
        self.script().add(pattern, repeat, fault(gate.clone()));
        Hold::new(gate)
    }

    /// Forgets every fault that coming calls would meet.
    pub fn heal(&self) {
        self.script().clear_faults();
    }

    /// Makes this an older release, whose highest microversion has this minor number.
    pub fn set_max_microversion(&self, minor: u32) {
        let mut microversions = self.responder.microversions.lock();
        microversions.as_mut().expect("this API has no microversions").max = minor;
    }

    /// The calls received so far that match, oldest first.
    pub fn calls(&self, pattern: &str) -> Vec<Call> {
        self.script().calls.iter().filter(|call| call.matches(pattern)).cloned().collect()
    }

    pub fn count(&self, pattern: &str) -> usize {
        self.calls(pattern).len()
    }

    pub fn forget_calls(&self) {
        self.script().calls.clear();
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.responder.script.lock()
    }
}

fn refusal(status: u16, kind: &str) -> Fault {
    Fault::Refuse(Error::typed(status, kind, format!("Injected fault: {kind}.")))
}
