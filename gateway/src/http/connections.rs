//! A bound on open connections. A new one takes the place of the one that has been idle longest.

use std::collections::BTreeMap;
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

/// The connections on which no project's request is being served, by when that became so.
#[derive(Default)]
struct Idle {
    last: u64,
    queue: BTreeMap<u64, CancellationToken>,
}

/// Clones stand for the same one.
#[derive(Clone)]
pub(super) struct Connection(Arc<Place>);

struct Place {
    all: Arc<Connections>,
    /// Its key among the idle ones.
    since: Mutex<u64>,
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
            let oldest = self.idle.lock().queue.pop_first();
            let is_evicting = oldest.inspect(|(_, eviction)| eviction.cancel()).is_some();
            tokio::select! {
                Ok(place) = self.places.clone().acquire_owned() => break place,
                () = self.fell_idle.notified(), if !is_evicting => {}
            }
        };
        let (since, eviction) = Default::default();
        let connection =
            Connection(Place { all: self.clone(), since, eviction, _place: place }.into());
        connection.fall_idle();
        connection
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

    fn fall_idle(&self) {
        let Place { all, since, eviction, .. } = &*self.0;
        let (mut since, idle) = (since.lock(), &mut *all.idle.lock());
        idle.last += 1;
        *since = idle.last;
        idle.queue.insert(idle.last, eviction.clone());
        all.fell_idle.notify_one();
    }
}

impl Place {
    fn leave_queue(&self) {
        let since = *self.since.lock();
        self.all.idle.lock().queue.remove(&since);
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
