//! Finding out that a pod has no room for a new volume, so that another can be asked.
//!
//! Like Nova, Cinder answers before it asks its scheduler.

use std::time::Duration;

use axum::http::{Method, StatusCode};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use trefoil_plugin::pod::scheduling::Demand;
use trefoil_pods::{Error, Service};
use trefoil_store::table::Pod;

use super::usage;
use crate::error::Fault;
use crate::relay::{Call, Outcome};

const PAUSE: Duration = Duration::from_millis(200);

/// Whether the volume is to go to another pod that suits `demand`. If so, it is gone from `pod`.
pub(super) async fn withdraw(
    call: &Call,
    demand: &Demand,
    pod: &Pod,
    outcome: &Outcome,
) -> Result<bool, Fault> {
    let wait = call.app.config.volume.reschedule;
    if wait.is_zero() || !call.app.may_try_again(demand).await {
        return Ok(false);
    }
    let id = match outcome {
        Ok(made) => made.body["volume"]["id"].as_str().unwrap_or_default(),
        // The top's own quotas were checked before the pod was asked.
        Err(fault) => return Ok(fault.status == StatusCode::PAYLOAD_TOO_LARGE),
    };
    if !matches!(timeout(wait, lacks_back_end(call, pod, id)).await, Ok(Ok(true))) {
        return Ok(false);
    }
    let deleted = call.send(call.request(pod, Method::DELETE, &["volumes", id])).await;
    usage::recount_in(call, pod, Some(call.project_id())).await;
    match deleted {
        Err(fault) if fault.may_have_acted() => Err(fault),
        deleted => Ok(deleted.is_ok()),
    }
}

/// Waits for the pod's scheduler. Only an admin sees the host that it chooses.
async fn lacks_back_end(call: &Call, pod: &Pod, id: &str) -> Result<bool, Error> {
    let cinder = call.app.jobs.client(pod).service(Service::Volume);
    loop {
        match cinder.get(&["volumes", id]).deadline(call.read_deadline()).send().await {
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
