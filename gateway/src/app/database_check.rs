//! Whether the database works, for `/readyz` and the metrics. One that can only be read does not.

use std::time::Duration;

use moka::future::Cache;
use trefoil_store::Store;

const DEADLINE: Duration = Duration::from_secs(4);

/// Writes at most once a second, however many ask: `/readyz` needs no token.
#[derive(Clone)]
pub(crate) struct DatabaseCheck(Cache<(), bool>);

impl DatabaseCheck {
    pub(crate) fn new() -> Self {
        Self(Cache::builder().time_to_live(Duration::from_secs(1)).build())
    }

    pub(crate) async fn passes(&self, store: &Store) -> bool {
        let check = async {
            let cause = match tokio::time::timeout(DEADLINE, store.check()).await {
                Ok(Ok(())) => return true,
                Ok(Err(error)) => error.to_string(),
                Err(late) => late.to_string(),
            };
            tracing::warn!(cause, "cannot write to the database");
            false
        };
        self.0.get_with((), Box::pin(check)).await && !store.is_failing()
    }
}
