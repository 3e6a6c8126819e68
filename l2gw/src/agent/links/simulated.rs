//! An underlay in memory. It sends nothing, so it never has a handshake.

use std::future;
use std::net::IpAddr;

use async_trait::async_trait;
use parking_lot::Mutex;
use trefoil_l2gw_protocol::Implementation;

use super::{Change, Closure, Session, Status, Underlay};
use crate::agent::Fault;

#[derive(Default)]
pub(in crate::agent) struct Simulated(Mutex<Option<Status>>);

impl Simulated {
    fn changed(&self, change: &Change) -> Status {
        let mut device = self.0.lock();
        let implementation = Implementation::Simulated;
        let status =
            device.get_or_insert(Status { implementation, public_key: None, sessions: Vec::new() });
        status.public_key =
            change.private_key.as_ref().map(|key| key.public()).or(status.public_key);
        let replaced = change.set.iter().map(|peer| peer.public_key);
        let gone = Vec::from_iter(replaced.chain(change.remove.iter().copied()));
        status.sessions.retain(|session| !gone.contains(&session.peer.public_key));
        status
            .sessions
            .extend(change.set.iter().map(|&peer| Session { peer, last_handshake: None }));
        status.clone()
    }
}

#[async_trait]
impl Underlay for Simulated {
    async fn close(&self, _: &Closure) -> Result<bool, Fault> {
        Ok(false)
    }

    async fn start_tunnel(&self, _: IpAddr, _: u16) -> Result<Status, Fault> {
        Ok(self.changed(&Change::default()))
    }

    async fn change_tunnel(&self, change: &Change) -> Result<Status, Fault> {
        Ok(self.changed(change))
    }

    async fn stop_tunnel(&self) -> Result<(), Fault> {
        *self.0.lock() = None;
        Ok(())
    }

    async fn disturbance(&self) {
        future::pending().await
    }
}
