//! A bound on open connections. A new one takes the place of an idle one, of whoever has the most.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

pub(crate) struct Connections {
    places: Arc<Semaphore>,
    idle: Mutex<Idle>,
    fell_idle: Notify,
}

/// The project of a connection's last request. Those without one are counted together.
type Owner = Option<String>;

/// The connections on which no project's request is being served, by when that became so.
#[derive(Default)]
struct Idle {
    last: u64,
    queues: HashMap<Owner, BTreeMap<u64, CancellationToken>>,
}

/// Clones stand for the same one.
#[derive(Clone)]
pub(super) struct Connection(Arc<Place>);

struct Place {
    all: Arc<Connections>,
    /// Its keys among the idle ones.
    keys: Mutex<(Owner, u64)>,
    eviction: CancellationToken,
    _place: OwnedSemaphorePermit,
}

struct Protection(Connection);

impl Connections {
    /// Half of the files that the process may open are left for the pods and the database.
    pub(crate) fn new(most: usize) -> Arc<Self> {
        let maximum = getrlimit(Resource::Nofile).maximum;
        _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let places = Semaphore::new((files / 2).min(most as u64) as usize).into();
        Arc::new(Self { places, idle: Mutex::default(), fell_idle: Notify::new() })
    }

    /// Waits only while every connection is serving a request.
    pub(super) async fn add(self: &Arc<Self>) -> Connection {
        let place = loop {
            if let Ok(place) = self.places.clone().try_acquire_owned() {
                break place;
            }
            let is_evicting = self.idle.lock().next_to_go().map(|it| it.cancel()).is_some();
            tokio::select! {
                Ok(place) = self.places.clone().acquire_owned() => break place,
                () = self.fell_idle.notified(), if !is_evicting => {}
            }
        };
        let (keys, eviction) = Default::default();
        let connection =
            Connection(Place { all: self.clone(), keys, eviction, _place: place }.into());
        connection.fall_idle();
        connection
    }
}

impl Idle {
    fn next_to_go(&mut self) -> Option<CancellationToken> {
        let (owner, queue) = self.queues.iter().max_by_key(|(owner, it)| (it.len(), *owner))?;
        self.remove(&(owner.clone(), *queue.keys().next()?))
    }

    fn remove(&mut self, (owner, since): &(Owner, u64)) -> Option<CancellationToken> {
        let queue = self.queues.get_mut(owner)?;
        let eviction = queue.remove(since);
        if queue.is_empty() {
            self.queues.remove(owner);
        }
        eviction
    }
}

impl Connection {
    pub(super) async fn evicted(&self) {
        self.0.eviction.cancelled().await;
    }

    /// It is not evicted until the result is dropped.
    pub(super) fn protect(&self) -> impl Send + 'static + use<> {
        self.0.leave_queue();
        Protection(self.clone())
    }

    /// To be called while it is protected.
    pub(super) fn set_owner(&self, owner: Owner) {
        self.0.keys.lock().0 = owner;
    }

    fn fall_idle(&self) {
        let Place { all, keys, eviction, .. } = &*self.0;
        let (mut keys, idle) = (keys.lock(), &mut *all.idle.lock());
        idle.remove(&keys);
        idle.last += 1;
        keys.1 = idle.last;
        idle.queues.entry(keys.0.clone()).or_default().insert(idle.last, eviction.clone());
        all.fell_idle.notify_one();
    }
}

impl Place {
    fn leave_queue(&self) {
        let keys = self.keys.lock();
        self.all.idle.lock().remove(&keys);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave_queue();
    }
}

impl Drop for Protection {
    fn drop(&mut self) {
        self.0.fall_idle();
    }
}
