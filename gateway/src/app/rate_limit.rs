//! How many requests a project may send.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use moka::future::Cache;

/// A project that has been quiet may use this many seconds of its allowance at once.
const BURST: NonZeroU32 = NonZeroU32::new(5).unwrap();

#[derive(Clone)]
pub(crate) struct RateLimit {
    /// Zero means no limit.
    pub(crate) per_second: u32,
    /// Unlike governor's own map, it forgets idle projects by itself.
    projects: Cache<String, Arc<DefaultDirectRateLimiter>>,
}

impl RateLimit {
    pub(crate) fn new(per_second: u32) -> Self {
        let idle = Duration::from_secs(BURST.get().into());
        Self { per_second, projects: Cache::builder().time_to_idle(idle).build() }
    }

    pub(crate) async fn admits(&self, project_id: &str) -> bool {
        let Some(rate) = NonZeroU32::new(self.per_second) else { return true };
        let quota = Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST));
        let new = async { Arc::new(RateLimiter::direct(quota)) };
        self.projects.get_with_by_ref(project_id, new).await.check().is_ok()
    }
}
