//! Copies in the pods' Neutron.

pub(crate) mod group;
pub(crate) mod network;
pub(crate) mod port;

mod copy;
mod hosts;
mod quota;
mod sharing;
mod subnet;

pub(crate) use copy::BottomCopy;
use trefoil_pods::{Neutron, StatusCode};

use crate::JobError;
use crate::error::Result;
use crate::run::Run;

impl Run {
    pub(crate) fn neutron(&self) -> Neutron {
        self.jobs.cloud.neutron(&self.pod.region_name)
    }

    /// Deletes something that ports can hold on to. That they do is no failure while their own
    /// jobs are under way.
    async fn delete_when_free(&self, deleting: impl Future<Output = Result<()>>) -> Result<()> {
        let may_get_free = trefoil_plugin::copy::ports_are_changing(self.db(), self.pod.id).await?;
        deleting.await.map_err(|error| match error.refusal() {
            Some(refusal) if refusal.status == StatusCode::CONFLICT && may_get_free => {
                JobError::Waiting
            }
            _ => error,
        })
    }
}
