//! The top's records, while a pod works on a request and after it has.
//!
//! A request records what it is about to do, with a time after which a job looks at the pod and
//! settles the matter. So only that first write has to succeed.

use std::time::Duration;

use crate::error::Fault;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// Runs a step whose failure must not change the answer, since a job makes up for it.
pub(crate) async fn afterwards<T, E: Into<Fault>>(
    step: impl Future<Output = Result<T, E>>,
) -> Option<T> {
    let complain = |error: E| {
        let fault: Fault = error.into();
        tracing::warn!(cause = fault.message, "a request's bookkeeping is left to its job");
    };
    step.await.map_err(complain).ok()
}

/// Keeps what is held for `term` from running out for as long as `work` takes.
pub(crate) async fn renewing<T, F>(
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
