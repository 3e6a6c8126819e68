//! Reads how full a pod is, for the choice of pod.
//!
//! The figures are only advice, so a pod that gives none does not fail the job. The error is kept
//! beside the last figures instead.

mod hosts;
mod storage;

use std::time::Duration;

use trefoil_plugin::scheduling::Workload;
use trefoil_plugin::scheduling::capacity::{self, Reading};
use trefoil_pods::{Cloud, Service};

use crate::error::Result;
use crate::run::{Next, Run};

const INTERVAL: Duration = Duration::from_secs(60);

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let update = async |workload| {
        let reading = &read(&run.jobs.cloud, &run.pod.region_name, workload).await;
        run.write(|op| async move {
            Ok(capacity::record(&op.tx, run.pod.id, workload, reading.clone()).await?)
        })
        .await
    };
    tokio::try_join!(update(Workload::Server), update(Workload::Volume))?;
    Ok(Next::LookAgain(INTERVAL))
}

async fn read(cloud: &Cloud, region: &str, workload: Workload) -> Reading {
    let (needed, source) = match workload {
        Workload::Server => (Service::Compute, Service::Placement),
        Workload::Volume => (Service::Volume, Service::Volume),
    };
    if cloud.lacks(region, needed).await {
        return Reading::NotOffered;
    }
    let source = cloud.as_service(region, source);
    let usage = match workload {
        Workload::Server => hosts::usage(&source).await,
        Workload::Volume => storage::usage(&source).await,
    };
    usage.map_or_else(|error| Reading::Failed(error.detail()), Reading::Usage)
}
