//! How many requests a project may send.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::clock::{Clock, DefaultClock};
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use moka::future::Cache;

/// A project that has been quiet may use this many seconds of its allowance at once.
const BURST: NonZeroU32 = NonZeroU32::new(5).unwrap();

type Limiter<C> = RateLimiter<NotKeyed, InMemoryState, C, NoOpMiddleware<<C as Clock>::Instant>>;

#[derive(Clone)]
pub(crate) struct RateLimit<C: Clock = DefaultClock> {
    /// Zero means no limit.
    pub(crate) per_second: u32,
    clock: C,
    /// Unlike governor's own map, it forgets idle projects by itself.
    projects: Cache<String, Arc<Limiter<C>>>,
}

impl<C: Clock + Clone + Default + Send + Sync + 'static> RateLimit<C> {
    pub(crate) fn new(per_second: u32) -> Self {
        let projects = Cache::builder().time_to_idle(Duration::from_secs(BURST.get().into()));
        Self { per_second, clock: C::default(), projects: projects.build() }
    }

    pub(crate) async fn admits(&self, project_id: &str) -> bool {
        let Some(rate) = NonZeroU32::new(self.per_second) else { return true };
        let new = async {
            let quota = Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST));
            Arc::new(RateLimiter::direct_with_clock(quota, self.clock.clone()))
        };
        self.projects.get_with_by_ref(project_id, new).await.check().is_ok()
    }
}

#[cfg(test)]
mod tests {
    use governor::clock::FakeRelativeClock;

    use super::*;

    async fn admitted(limit: &RateLimit<FakeRelativeClock>, project_id: &str) -> usize {
        let mut count = 0;
        for _ in 0..100 {
            count += usize::from(limit.admits(project_id).await);
        }
        count
    }

    #[tokio::test]
    async fn a_burst_is_followed_by_the_rate_and_refusals_cost_nothing() {
        let limit = RateLimit::new(2);
        assert_eq!(admitted(&limit, "busy").await, 10);
        assert_eq!(admitted(&limit, "other").await, 10);
        limit.clock.advance(Duration::from_secs(1));
        assert_eq!(admitted(&limit, "busy").await, 2);
        assert_eq!(admitted(&RateLimit::new(0), "busy").await, 100);
    }
}
