//! Where in each pod's list a page has ended, so that the next need not start from the top.

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use sha2::{Digest, Sha256};
use trefoil_store::value::PodId;

/// Places in pods' lists, of all cursors together: about 20 MB.
const MOST_PLACES: u64 = 100_000;
const KEPT_FOR: Duration = Duration::from_secs(600);

pub(crate) struct Place {
    pub(crate) pod: PodId,
    /// The pod's last item that has been listed, if any has.
    pub(crate) after: Option<String>,
    pub(crate) next: Next,
    /// How many items of the page were this pod's.
    pub(crate) taken: usize,
}

/// What followed in the pod's list. If that has changed, the place is no longer the merge's.
#[derive(PartialEq)]
pub(crate) enum Next {
    Item(String),
    End,
    /// The page ended with this pod's last item at hand.
    Unread,
}

/// Any may be lost, which only costs time.
#[derive(Clone)]
pub(crate) struct Cursors(Cache<[u8; 32], Arc<[Place]>>);

impl Cursors {
    pub(crate) fn new() -> Self {
        let cache = Cache::builder().weigher(|_, places: &Arc<[Place]>| places.len() as u32 + 1);
        Self(cache.max_capacity(MOST_PLACES).time_to_live(KEPT_FOR).build())
    }

    /// `list` says who has asked for what, in full.
    pub(crate) async fn get(&self, list: &str, marker: &str) -> Option<Arc<[Place]>> {
        self.0.get(&key(list, marker)).await
    }

    pub(crate) async fn keep(&self, list: &str, marker: &str, places: Arc<[Place]>) {
        self.0.insert(key(list, marker), places).await;
    }
}

fn key(list: &str, marker: &str) -> [u8; 32] {
    Sha256::digest(format!("{marker:?} {list}")).into()
}
