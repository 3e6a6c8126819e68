//! The start of a process, whose database may be a backup that knows less than the pods hold.

use futures::future::join_all;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use trefoil_plugin::pod::links::Mesh;
use trefoil_plugin::pod::withheld;
use trefoil_pods::Service;
use trefoil_store::table::Pod;
use trefoil_store::{DbErr, Tx};

use crate::Jobs;

/// How long changes wait for a pod, before it counts as silent.
const CHECK_TICKS: u32 = 60;

impl Jobs {
    /// As [`Self::run`]. Signals `checked` once every pod that answers has said what it uses.
    pub async fn check_pods_and_run(&self, checked: CancellationToken, stop: CancellationToken) {
        // Before the queue starts, or a routine run could meet a restore's traces first.
        let doubt = |tx: Tx| async move {
            // After a restore or an upgrade, the gateways' keys may not be the recorded ones.
            Mesh::read(tx.db())
                .await?
                .jobs()
                .into_iter()
                .for_each(|job| tx.schedule(job, "", tx.now()));
            withheld::doubt_all(&tx).await
        };
        let Some(pods) = &self.keep_writing(doubt, &stop).await else { return };
        let check = async {
            join_all(pods.iter().map(|pod| self.check(pod))).await;
            let note = |tx: Tx| async move { withheld::note_silence(&tx, pods).await };
            if self.keep_writing(note, &stop).await.is_some() {
                checked.cancel();
            }
        };
        tokio::join!(check, self.run(stop.clone()));
    }

    /// After a failure the queue goes on trying.
    async fn check(&self, pod: &Pod) {
        let check = async {
            self.client(pod).is_answering(Service::Network).await
                && self.finish(withheld::job(pod.id)).await.is_ok()
        };
        if timeout(self.settings.tick * CHECK_TICKS, check).await != Ok(true) {
            tracing::warn!(pod = pod.region_name, "cannot check what the pod uses");
        }
    }

    /// `None` if the process stops before the database takes the change.
    async fn keep_writing<T, F>(
        &self,
        work: impl Fn(Tx) -> F,
        stop: &CancellationToken,
    ) -> Option<T>
    where
        F: Future<Output = Result<T, DbErr>>,
    {
        loop {
            match self.plugin.store().write(&work).await {
                Ok(written) => return Some(written.value),
                Err(error) => tracing::warn!(%error, "cannot record the start"),
            }
            stop.run_until_cancelled(tokio::time::sleep(self.settings.tick)).await?;
        }
    }
}
