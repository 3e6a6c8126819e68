//! How many requests a project may send.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use moka::future::Cache;

/// A project that has been quiet may use this much of its allowance at once.
const BURST: Duration = Duration::from_secs(5);

/// For each project, the time by which its requests so far will have been paid for.
#[derive(Clone)]
pub(crate) struct RateLimit {
    pub(crate) per_second: u32,
    debts: Cache<String, Arc<Mutex<Instant>>>,
}

impl RateLimit {
    /// Zero means no limit.
    pub(crate) fn new(per_second: u32) -> Self {
        Self { per_second, debts: Cache::builder().time_to_idle(BURST * 2).build() }
    }

    pub(crate) async fn admits(&self, project_id: &str, now: Instant) -> bool {
        let Some(price) = Duration::from_secs(1).checked_div(self.per_second) else { return true };
        let paid = self.debts.get_with_by_ref(project_id, async { Arc::new(now.into()) }).await;
        let mut paid = paid.lock().unwrap_or_else(PoisonError::into_inner);
        let next = now.max(*paid) + price;
        let is_admitted = next <= now + BURST;
        if is_admitted {
            *paid = next;
        }
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn admitted(limit: &RateLimit, project_id: &str, now: Instant) -> usize {
        let mut count = 0;
        for _ in 0..100 {
            count += usize::from(limit.admits(project_id, now).await);
        }
        count
    }

    #[tokio::test]
    async fn a_burst_is_followed_by_the_rate_and_refusals_cost_nothing() {
        let (limit, start) = (RateLimit::new(2), Instant::now());
        assert_eq!(admitted(&limit, "busy", start).await, 10);
        assert_eq!(admitted(&limit, "other", start).await, 10);
        assert_eq!(admitted(&limit, "busy", start + Duration::from_secs(1)).await, 2);
        assert_eq!(admitted(&RateLimit::new(0), "busy", start).await, 100);
    }
}
