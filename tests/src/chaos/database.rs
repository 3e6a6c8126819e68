//! What befalls the replicas' accesses to their database.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use trefoil_store::faults::{Access, Mishap};

type Fate = Box<dyn FnMut(Access) -> Option<Mishap> + Send>;

/// All clones are one, and it outlives the replicas' restarts.
#[derive(Clone, Default)]
pub(super) struct DatabaseFaults(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    fate: Option<Fate>,
    is_down: bool,
    next_stall: Option<Duration>,
}

impl DatabaseFaults {
    pub(super) fn set_fate(&self, fate: impl FnMut(Access) -> Option<Mishap> + Send + 'static) {
        self.0.lock().unwrap().fate = Some(Box::new(fate));
    }

    pub(super) async fn go_down(&self, time: Duration) {
        self.0.lock().unwrap().is_down = true;
        tokio::time::sleep(time).await;
        self.0.lock().unwrap().is_down = false;
    }

    /// Holds up the next commit, and all that wait for its locks.
    pub(super) async fn stall(&self, time: Duration) {
        self.0.lock().unwrap().next_stall = Some(time);
        tokio::time::sleep(time).await;
        self.0.lock().unwrap().next_stall = None;
    }

    pub(super) fn decide(&self, access: Access) -> Option<Mishap> {
        let mut state = self.0.lock().unwrap();
        if state.is_down {
            return Some(Mishap::Outage);
        }
        let stall = state.next_stall.take_if(|_| access == Access::Commit);
        stall.map(Mishap::Stall).or_else(|| state.fate.as_mut()?(access))
    }
}
