//! Reads which zones a pod has and how full it is, for the choice of pod.
//!
//! The figures are only advice, so a pod that gives none does not fail the job. The error is kept
//! beside the last figures instead.

mod hosts;
mod storage;
mod zones;

use std::time::Duration;

use trefoil_plugin::pod::scheduling::capacity::{self, Reading};
use trefoil_plugin::pod::zone;
use trefoil_pods::{PodClient, Service};
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload;

use crate::error::Result;
use crate::runner::run::{Next, Run};

const INTERVAL: Duration = Duration::from_secs(60);

pub(super) async fn reconcile(run: &Run) -> Result<Next> {
    run.jobs.read_zones(std::slice::from_ref(&run.pod), Workload::ALL).await?;
    let pod = &zone::pod(run.db(), run.pod.id).await?;
    let update = async |workload| {
        let reading = &read(&run.client(), pod, workload).await;
        run.write(|op| async move {
            Ok(capacity::record(&op.tx, run.pod.id, workload, reading.clone()).await?)
        })
        .await
    };
    tokio::try_join!(update(Workload::Server), update(Workload::Volume))?;
    Ok(Next::LookAgain(INTERVAL))
}

async fn read(client: &PodClient, pod: &Pod, workload: Workload) -> Reading {
    let (needed, source) = match workload {
        Workload::Server => (Service::Compute, Service::Placement),
        Workload::Volume => (Service::Volume, Service::Volume),
    };
    if client.lacks(needed).await {
        return Reading::NotOffered;
    }
    let source = client.service(source);
    let zones = pod.zones_of(workload).filter(|zones| pod.own_zones && zones.len() > 1);
    let reading = match workload {
        Workload::Server => hosts::read(&source, &client.nova(), zones).await,
        Workload::Volume => storage::read(&source, zones.is_some()).await,
    };
    reading.unwrap_or_else(|error| Reading::Failed(error.detail()))
}
