//! Reads the zones of a pod's Nova and Cinder.

use futures::future::join_all;
use trefoil_plugin::Caller;
use trefoil_plugin::pod::zone;
use trefoil_pods::{Error, Service};
use trefoil_store::table::Pod;
use trefoil_store::table::pod::OwnZones;
use trefoil_store::table::scheduling::Workload;

use crate::Jobs;
use crate::error::Result;

impl Jobs {
    /// Asks the pods again if one of `names` may be a zone that is newer than the records.
    pub async fn look_for_zones(&self, names: &[String]) -> Result<()> {
        self.read_zones(&zone::worth_asking(self.plugin.db(), names).await?, Workload::ALL).await
    }

    /// Brings the records up to date. A service that does not answer keeps the zones it had.
    pub async fn read_zones(&self, pods: &[Pod], workloads: &[Workload]) -> Result<()> {
        let mut readings = Vec::new();
        for pod in pods {
            readings.extend(workloads.iter().map(|&workload| self.read_zones_of(pod, workload)));
        }
        join_all(readings).await.into_iter().collect()
    }

    async fn read_zones_of(&self, pod: &Pod, workload: Workload) -> Result<()> {
        let service = match workload {
            Workload::Server => Service::Compute,
            Workload::Volume => Service::Volume,
        };
        let seen = &match self.client(pod).service(service).zones().await {
            Ok(seen) => seen,
            Err(Error::NoEndpoint { .. }) => OwnZones::new(),
            Err(error) => {
                tracing::debug!(pod = pod.region_name, error = error.detail(), "cannot list zones");
                return Ok(());
            }
        };
        if pod.zones_of(workload) != Some(seen) {
            let record = |op| async move { zone::record(&op, pod, workload, seen).await };
            self.plugin.write(&Caller::system(), record).await?;
        }
        Ok(())
    }
}
