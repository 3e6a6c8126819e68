//! Reads the zones of a pod's Nova and Cinder.

use std::time::Duration;

use futures::future::join_all;
use serde::Deserialize;
use trefoil_plugin::Caller;
use trefoil_plugin::pod::zone;
use trefoil_pods::{Client, Error, Service};
use trefoil_store::table::Pod;
use trefoil_store::table::pod::OwnZones;
use trefoil_store::table::scheduling::Workload;

use crate::Jobs;
use crate::error::Result;

/// Requests wait for this too.
const DEADLINE: Duration = Duration::from_secs(5);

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
        let seen = &match list_zones(&self.client(pod).service(service)).await {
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

/// Nova and Cinder answer alike.
pub async fn list_zones(service: &Client) -> Result<OwnZones, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Listed {
        zone_name: String,
        zone_state: State,
    }
    #[derive(Deserialize)]
    struct State {
        available: bool,
    }

    let reply = service.get(&["os-availability-zone"]).deadline(DEADLINE).send().await?;
    let mut zones = OwnZones::new();
    for listed in reply.open::<Vec<Listed>>("availabilityZoneInfo")? {
        *zones.entry(listed.zone_name).or_default() |= listed.zone_state.available;
    }
    Ok(zones)
}
