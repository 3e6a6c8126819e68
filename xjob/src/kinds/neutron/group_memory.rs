//! What earlier runs about security groups have found. Losing any of it only costs time.

use std::hash::Hash;
use std::sync::Arc;

use moka::future::Cache;
use trefoil_plugin::intent::Members;
use trefoil_store::job::Job;
use trefoil_store::journal;
use trefoil_store::value::{GroupId, PodId};

use super::group::Known;

/// Addresses or rules in each cache, which comes to 25 MB in all.
const CAPACITY: u64 = 100_000;

#[derive(Clone)]
pub(crate) struct GroupMemory {
    /// Whether a pod honours address groups.
    pub(super) honouring: Cache<PodId, bool>,
    pub(super) members: Cache<GroupId, Arc<Members>>,
    /// The members that a job has listed in its pod, with the fence of that run.
    pub(super) listed: Cache<Job, (i64, Arc<Members>)>,
    /// The large copies, as their jobs have left them.
    pub(super) left: Cache<Job, Arc<Known>>,
}

impl GroupMemory {
    pub(crate) fn new() -> Self {
        Self {
            honouring: bounded(|_| 0),
            members: bounded(|it: &Arc<Members>| it.count()),
            listed: bounded(|it: &(i64, Arc<Members>)| it.1.count()),
            left: bounded(|it: &Arc<Known>| it.rules.len()),
        }
    }
}

fn bounded<K, V>(size: fn(&V) -> usize) -> Cache<K, V>
where
    K: Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    // An entry itself takes as much as ten items.
    let weight = move |_: &K, value: &V| u32::try_from(size(value) + 10).unwrap_or(u32::MAX);
    Cache::builder().weigher(weight).max_capacity(CAPACITY).time_to_live(journal::MEMORY).build()
}
