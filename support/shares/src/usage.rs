use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

tokio::task_local! {
    static CURRENT: Usage;
    static POLLED_SINCE: Instant;
}

/// Whom one request or job works for, and how much time it has taken of the processors and the
/// database. Waiting for a pod is not counted.
#[derive(Clone)]
pub struct Usage {
    pub(crate) project: Arc<str>,
    micros: Arc<AtomicU64>,
}

impl Usage {
    pub fn of(project: &str) -> Self {
        Self { project: project.into(), micros: Arc::default() }
    }

    /// That of the task. `None` while it works for no project.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Makes this the current one while `work` runs.
    pub async fn scope<F: Future>(self, work: F) -> F::Output {
        let mut work = pin!(work);
        let timed = poll_fn(|context| {
            let began = Instant::now();
            let outcome = POLLED_SINCE.sync_scope(began, || work.as_mut().poll(context));
            Self::charge(began.elapsed());
            outcome
        });
        CURRENT.scope(self, timed).await
    }

    /// Adds to the current one, if any, what was spent for it elsewhere.
    pub fn charge(time: Duration) {
        _ = CURRENT.try_with(|it| it.micros.fetch_add(time.as_micros() as u64, Ordering::Relaxed));
    }

    pub fn project(&self) -> &str {
        &self.project
    }

    /// Asked within its scope, it includes the present poll, which may be all of a request's work.
    pub fn spent(&self) -> Duration {
        let uncharged = POLLED_SINCE.try_with(Instant::elapsed).unwrap_or_default();
        Duration::from_micros(self.micros.load(Ordering::Relaxed)) + uncharged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_never_waits_is_counted_before_it_ends() {
        let (usage, cost) = (Usage::of("noisy"), Duration::from_millis(5));
        let work = async {
            std::thread::sleep(cost);
            usage.spent()
        };
        assert!(usage.clone().scope(work).await >= cost);
    }
}
