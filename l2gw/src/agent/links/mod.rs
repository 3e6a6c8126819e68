//! The links to the other gateways: WireGuard, and the closure of every other way to them.
//!
//! VXLAN devices and heartbeats use the tunnel addresses whether a link is encrypted or not. The
//! host's routes take their packets into WireGuard, or nowhere. A network is [covered](Links::cover)
//! before any part of it is built, so it never sends to a gateway that has no such route.

mod record;
mod simulated;
mod state;
mod tunnel;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use record::Record;
pub(super) use simulated::Simulated;
use state::State;
pub(super) use state::{Closure, Coverage, Ports};
use tokio::sync::{Mutex, Notify};
use trefoil_l2gw_protocol::{ObservedLink, ObservedLinks, Reason, Refusal, Wanted, WantedLinks};
pub(super) use tunnel::{Change, Peer, PrivateKey, Session, Status};

use super::Fault;
use super::state::{Identity, LINKS, StateDir};

/// The pause between checks, and the same while a link is changing or the last check has failed.
const PAUSE: Duration = Duration::from_secs(2);
const SHORT_PAUSE: Duration = Duration::from_millis(250);

/// The host's side of the links.
#[async_trait]
pub(super) trait Underlay: Send + Sync {
    /// Returns whether the host's firewall had lost its part.
    async fn close(&self, closure: &Closure) -> Result<bool, Fault>;

    /// Starts WireGuard unless it runs, for the IP version of `tunnel_ip`.
    async fn start_tunnel(&self, tunnel_ip: IpAddr, port: u16) -> Result<Status, Fault>;

    async fn change_tunnel(&self, change: &Change) -> Result<Status, Fault>;

    async fn stop_tunnel(&self) -> Result<(), Fault>;

    /// Waits until somebody may have undone the closure.
    async fn disturbance(&self);
}

/// Clones share them.
#[derive(Clone)]
pub(super) struct Links {
    underlay: Arc<dyn Underlay>,
    state: Arc<Mutex<State>>,
    /// Signalled when the host's firewall has been flushed.
    pub(super) flushed: Arc<Notify>,
}

impl Links {
    /// An agent whose links were all clear keeps them so until the top says otherwise. That is over
    /// once `identity` says so, so the loss of the links' file never makes a link clear.
    pub(super) fn load(
        dir: &StateDir,
        identity: &mut Identity,
        coverage: Coverage,
        ports: Ports,
        underlay: impl Underlay + 'static,
    ) -> Result<Self, Fault> {
        let (file, clear) =
            (dir.file(LINKS), coverage.gateways.iter().filter(|_| !identity.has_links));
        let record = file.load_or(|| Ok(Record::new(clear.copied())))?;
        identity.has_links = true;
        dir.keep(identity)?;
        Ok(Self::around(State::new(record, Some(file), coverage, ports), underlay))
    }

    pub(super) fn in_memory() -> Self {
        let state = State::new(Record::new([]), None, Coverage::default(), Ports::DEFAULT);
        Self::around(state, Simulated::default())
    }

    fn around(state: State, underlay: impl Underlay + 'static) -> Self {
        Self {
            underlay: Arc::new(underlay),
            state: Arc::new(state.into()),
            flushed: Arc::default(),
        }
    }

    pub(super) async fn has_been_told(&self) -> bool {
        self.state.lock().await.record.tunnel_ip.is_some()
    }

    pub(super) async fn close_now(&self) -> Result<(), Fault> {
        self.close(&mut *self.state.lock().await).await
    }

    /// Closes the clear way to a network's gateways, unless their links are clear.
    pub(super) async fn cover(&self, network: &Wanted) -> Result<(), Fault> {
        let state = &mut *self.state.lock().await;
        state.coverage.add(network);
        if state.closure.as_ref() == Some(&state.wanted_closure()) {
            return Ok(());
        }
        self.close(state).await
    }

    /// Lets go of the gateways that neither the top nor a network names any more.
    pub(super) async fn narrow(&self, coverage: Coverage) -> Result<(), Fault> {
        let state = &mut *self.state.lock().await;
        state.save(state.record.used_by(&coverage.gateways))?;
        state.coverage = coverage;
        Ok(())
    }

    pub(super) async fn apply(&self, wanted: &WantedLinks) -> Result<ObservedLinks, Refusal> {
        let state = &mut *self.state.lock().await;
        let own_key = state.record.private_key.public();
        wanted.validate(own_key).map_err(|why| Reason::Invalid.because(why))?;
        if wanted.generation < state.record.generation {
            return Err(Refusal::stale(state.record.generation));
        }
        let record = state.record.told(wanted).used_by(&state.coverage.gateways);
        let moved = record.moved_since(&state.record);
        state.save(record)?;
        self.converge(state, &moved).await?;
        Ok(state.report())
    }

    pub(super) async fn rotate_key(&self) -> Result<ObservedLinks, Refusal> {
        let state = &mut *self.state.lock().await;
        state.save(Record { private_key: PrivateKey::new(), ..state.record.clone() })?;
        tracing::info!(public_key = %state.record.private_key.public(), "rotated the key");
        self.converge(state, &BTreeSet::new()).await?;
        Ok(state.report())
    }

    /// Also mends what it finds amiss.
    pub(super) async fn check(&self) -> Result<ObservedLinks, Fault> {
        let state = &mut *self.state.lock().await;
        self.converge(state, &BTreeSet::new()).await?;
        Ok(state.report())
    }

    /// As at the last check.
    pub(super) async fn of(&self, network: &Wanted) -> BTreeMap<IpAddr, ObservedLink> {
        let state = self.state.lock().await;
        network.other_gateways().map(|address| (address, state.link(address))).collect()
    }

    pub(super) async fn keep_checking(&self) {
        let mut last_fault = None;
        loop {
            let fault = self.check().await.err().map(|fault| fault.to_string());
            if let Some(error) = fault.as_ref().filter(|_| fault != last_fault) {
                tracing::warn!(error, "the links to other gateways are not as wanted");
            }
            let is_changing = self.state.lock().await.record.is_changing();
            let pause = if is_changing || fault.is_some() { SHORT_PAUSE } else { PAUSE };
            last_fault = fault;
            _ = tokio::time::timeout(pause, self.underlay.disturbance()).await;
        }
    }

    async fn converge(&self, state: &mut State, moved: &BTreeSet<IpAddr>) -> Result<(), Fault> {
        self.close(state).await?;
        let (peers, former) = (state.record.wireguard_peers(), state.status.take());
        let Some(tunnel_ip) = state.record.tunnel_ip.filter(|_| !peers.is_empty()) else {
            return self.underlay.stop_tunnel().await;
        };
        let mut status = self.underlay.start_tunnel(tunnel_ip, state.ports.wireguard).await?;
        let change = Change::between(&status, &state.record.private_key, &peers, moved);
        // A device that is new, or was down, has no routes yet. They must be there for the first reply.
        if change.is_some() || former.is_none() {
            self.close(state).await?;
        }
        if let Some(change) = &change {
            status = self.underlay.change_tunnel(change).await?;
        }
        state.status = Some(status);
        if state.advance()? { self.close(state).await } else { Ok(()) }
    }

    async fn close(&self, state: &mut State) -> Result<(), Fault> {
        let (wanted, former) = (state.wanted_closure(), state.closure.take());
        if self.underlay.close(&wanted).await? && former.is_some() {
            tracing::warn!("the host's firewall had lost our rules");
            self.flushed.notify_one();
        }
        state.closure = Some(wanted);
        Ok(())
    }
}
