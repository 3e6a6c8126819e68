//! How often people may try to sign in to the console.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use moka::future::Cache;

use super::rate_limit::RateLimit;
use crate::error::Fault;

const TRIES_PER_USER: u32 = 5;
const WINDOW: Duration = Duration::from_secs(60);
/// Of all users together. Checking a password is the dearest thing that Keystone does.
const TRIES_PER_SECOND: u32 = 5;

/// Recent attempts to sign in.
pub(crate) struct Attempts {
    of_all: RateLimit,
    by_user: Cache<String, Arc<AtomicU32>>,
}

impl Attempts {
    pub(crate) fn new() -> Self {
        let by_user = Cache::builder().time_to_live(WINDOW).build();
        Self { of_all: RateLimit::new(TRIES_PER_SECOND), by_user }
    }

    /// Counts before Keystone is asked, so that parallel guesses gain nothing. Returns the count.
    pub(crate) async fn admit(&self, user: &str) -> Result<Arc<AtomicU32>, Fault> {
        // This goes first, and so bounds how many names are remembered.
        if self.of_all.admits("").await {
            let tries = self.by_user.get_with_by_ref(user, async { Arc::default() }).await;
            if tries.fetch_add(1, Ordering::Relaxed) < TRIES_PER_USER {
                return Ok(tries);
            }
        }
        let message = "Too many attempts to sign in. Try again in a minute, or use a token.";
        Err(Fault::new(StatusCode::TOO_MANY_REQUESTS, message))
    }
}
