use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::LazyLock;

use thread_priority::{
    NormalThreadSchedulePolicy as Policy, ThreadPriority, ThreadSchedulePolicy,
    set_thread_priority_and_policy, thread_native_id,
};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

/// How readily the kernel interrupts costly work for the sake of other requests.
#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    Usual,
    /// About a tenth of the usual share, so that a lock which it holds is still given back soon.
    Low,
    /// It runs only on a processor that nothing else wants.
    Idle,
}

impl Priority {
    /// That of this thread, which any thread that it starts inherits.
    pub fn current() -> Self {
        CURRENT.get()
    }
}

thread_local!(static CURRENT: Cell<Priority> = const { Cell::new(Priority::Usual) });

static THREADS: [LazyLock<Runtime>; 3] = [
    LazyLock::new(|| threads(|| ())),
    LazyLock::new(|| threads(|| _ = rustix::process::nice(10))),
    LazyLock::new(|| {
        let idle = ThreadSchedulePolicy::Normal(Policy::Idle);
        threads(move || {
            _ = set_thread_priority_and_policy(thread_native_id(), ThreadPriority::Min, idle)
        })
    }),
];

/// A sandbox may forbid `lower`, and the threads then keep the usual priority.
fn threads(lower: impl Fn() + Send + Sync + 'static) -> Runtime {
    let threads = Builder::new_multi_thread().thread_name("aside").on_thread_start(lower).build();
    threads.expect("a runtime without drivers needs only threads")
}

/// Runs `work` on threads that only costly work uses.
///
/// A task keeps its thread until it waits, and one that writes a large list does not wait for tens
/// of milliseconds. The kernel can interrupt it there, which the runtime cannot.
pub async fn aside<T: Send + 'static>(
    priority: Priority,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, JoinError> {
    let home = Handle::current();
    let task = THREADS[priority as usize].spawn(async move {
        let mut work = pin!(work);
        // Others will use the connections that it opens, so those must not depend on these threads.
        poll_fn(|context| {
            let _entered = home.enter();
            CURRENT.set(priority);
            work.as_mut().poll(context)
        })
        .await
    });
    AbortOnDropHandle::new(task).await
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn work_that_keeps_its_thread_holds_up_no_other_task_and_may_use_timers() {
        let (tell, told) = mpsc::channel();
        let costly = aside(Priority::Usual, async move {
            let outcome = told.recv_timeout(Duration::from_secs(30));
            tokio::time::sleep(Duration::from_millis(1)).await;
            outcome
        });
        let (outcome, _) = tokio::join!(biased; costly, async { tell.send("served") });
        assert_eq!(outcome.unwrap(), Ok("served"));
    }

    #[tokio::test]
    async fn only_the_threads_aside_lose_priority() {
        let nice = || rustix::process::getpriority_process(None).unwrap();
        let usual = nice();
        assert_eq!(
            aside(Priority::Low, async move { nice() }).await.unwrap(),
            (usual + 10).min(19)
        );
        let policy = aside(Priority::Idle, async { thread_priority::thread_schedule_policy() });
        assert_eq!(policy.await.unwrap(), Ok(ThreadSchedulePolicy::Normal(Policy::Idle)));
        assert_eq!(nice(), usual);
    }
}
