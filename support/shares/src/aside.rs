use std::future::poll_fn;
use std::pin::pin;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = Builder::new_multi_thread().thread_name("aside").build();
    threads.expect("a runtime without drivers needs only threads")
});

/// Runs `work` on threads that only costly work uses.
///
/// A task keeps its thread until it waits, and one that writes a large list does not wait for tens
/// of milliseconds. The kernel can interrupt it there, which the runtime cannot.
pub async fn aside<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, JoinError> {
    let home = Handle::current();
    let task = THREADS.spawn(async move {
        let mut work = pin!(work);
        // Others will use the connections that it opens, so those must not depend on these threads.
        poll_fn(|context| {
            let _entered = home.enter();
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
        let costly = aside(async move {
            let outcome = told.recv_timeout(Duration::from_secs(30));
            tokio::time::sleep(Duration::from_millis(1)).await;
            outcome
        });
        let (outcome, _) = tokio::join!(biased; costly, async { tell.send("served") });
        assert_eq!(outcome.unwrap(), Ok("served"));
    }
}
