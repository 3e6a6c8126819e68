//! The jobs behind Nova's API.

pub(crate) mod audit;

mod flavor;
mod leftovers;
mod server;
mod survey;

pub(crate) use leftovers::{delete_key_pair, server_groups};
use trefoil_plugin::Caller;
use trefoil_store::table::Pod;
use trefoil_store::value::{JobKind, PodId};
use uuid::Uuid;

use crate::Jobs;
use crate::error::Result;
use crate::runner::run::{Next, Run};

pub(super) async fn reconcile(run: &Run) -> Result<Next> {
    let nova = &run.client().nova();
    match run.lease.job.kind {
        JobKind::Flavor => flavor::reconcile(run, nova).await?,
        JobKind::Leftovers => leftovers::reconcile(run, nova).await?,
        _ if run.resource::<PodId>() == run.pod.id => survey::survey(run, nova).await?,
        _ => return server::follow(run, nova).await,
    }
    Ok(Next::Rest)
}

impl Jobs {
    /// Records one of a pod's servers without waiting for the next survey.
    pub async fn adopt_server(&self, pod: &Pod, id: Uuid) -> Result<()> {
        let nova = self.client(pod).nova();
        let found = nova.show(&["servers", &id.to_string()], "server").await?;
        if let Some(found) = &found.filter(server::PodServer::is_a_tenants) {
            let adopt = |op| async move { survey::adopt(self, &op, pod, found).await };
            self.plugin.write(&Caller::system(), adopt).await?;
        }
        Ok(())
    }
}
