//! Finding out that a pod has no room for a new volume, so that another can be asked.
//!
//! Like Nova, Cinder answers before it asks its scheduler.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{sleep, timeout};
use trefoil_plugin::pod::scheduling::Demand;
use trefoil_pods::{Error, Method, Reply, Service};
use trefoil_store::table::Pod;

use super::usage;
use crate::Failure;
use crate::flows::flow::{id_in, send};
use crate::flows::{Flow, choice};

const PAUSE: Duration = Duration::from_millis(200);

/// Whether the volume is to go to another pod that suits `demand`. If so, it is gone from `pod`.
pub(super) async fn withdraw(
    flow: &Flow,
    demand: &Demand,
    pod: &Pod,
    outcome: &Result<Reply, Failure>,
) -> Result<bool, Failure> {
    let wait = flow.jobs.volume.reschedule;
    if wait.is_zero() || !choice::may_try_again(&flow.jobs, demand).await {
        return Ok(false);
    }
    let id = &match outcome {
        Ok(made) => id_in(made, "volume")?.to_string(),
        Err(failure) => return Ok(failure.is_over_pods_quota()),
    };
    if !matches!(timeout(wait, lacks_back_end(flow, pod, id)).await, Ok(Ok(true))) {
        return Ok(false);
    }
    let deleted = send(flow.request(pod, Method::DELETE, &["volumes", id])).await;
    usage::recount_in(flow, pod, Some(flow.project_id())).await;
    match deleted {
        Err(failure @ Failure::Unknown(_)) => Err(failure),
        deleted => Ok(deleted.is_ok()),
    }
}

/// Waits for the pod's scheduler. Only an admin sees the host that it chooses.
async fn lacks_back_end(flow: &Flow, pod: &Pod, id: &str) -> Result<bool, Error> {
    let cinder = flow.jobs.client(pod).service(Service::Volume);
    loop {
        match cinder.get(&["volumes", id]).deadline(flow.jobs.volume.read_deadline).send().await {
            // A busy pod may miss one answer.
            Err(error) if error.is_unknown() => {}
            reply => {
                let volume: Value = reply?.open("volume")?;
                let has_no_host = volume.get("os-vol-host-attr:host").is_some_and(Value::is_null);
                if !has_no_host || volume["status"] != "creating" {
                    return Ok(has_no_host && volume["status"] == "error");
                }
            }
        }
        sleep(PAUSE).await;
    }
}
