//! The top's records, while a pod works on a request and after it has.

use std::fmt::Display;
use std::time::Duration;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// Runs a step whose failure must not change the answer, since a job makes up for it.
pub async fn afterwards<T, E: Display>(step: impl Future<Output = Result<T, E>>) -> Option<T> {
    let complain = |cause: E| tracing::warn!(%cause, "a request's bookkeeping is left to its job");
    step.await.map_err(complain).ok()
}

/// Keeps what is held for `term` from running out for as long as `work` takes.
pub async fn renewing<T, F>(
    term: Duration,
    renew: impl Fn() -> F,
    work: impl Future<Output = T>,
) -> T
where
    F: Future<Output = trefoil_plugin::Result<()>>,
{
    let renewals = async {
        loop {
            tokio::time::sleep(SHORTEST_PAUSE.max(term / 3)).await;
            if let Err(error) = renew().await {
                tracing::warn!(%error, "cannot renew what a request holds");
            }
        }
    };
    tokio::select! {
        outcome = work => outcome,
        never = renewals => never,
    }
}
