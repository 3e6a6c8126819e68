//! Finding the servers of a boot that their pod has no room for, so that another can be asked.
//!
//! Only a pod's scheduler knows all that rules a host out, and Nova answers a boot before asking
//! it. A server's id is its pod's, so the boot's own answer has to wait for that verdict.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{sleep, timeout};
use trefoil_plugin::Operation;
use trefoil_plugin::compute::boot::Request;
use trefoil_plugin::compute::ports::{self, ports_of};
use trefoil_plugin::compute::server;
use trefoil_pods::Method;
use trefoil_store::table::compute::{GroupPolicy, Server};

use super::attempt::{Attempt, Made};
use crate::Failure;
use crate::flows::Flow;
use crate::flows::flow::send;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How the messages of Nova's `NoValidHost` and `MaxRetriesExceeded` start. A fault has no type.
const NO_HOST: [&str; 2] = ["No valid host", "Exceeded maximum number of retries"];

/// Takes out of `attempt` the servers that are to go to another pod. They are gone from this one.
pub(super) async fn withdraw(flow: &Flow, request: &Request, attempt: &mut Attempt) -> Vec<Server> {
    let wait = flow.jobs.compute.reschedule;
    let has_failed_otherwise = attempt.failure.as_ref().is_some_and(|it| !it.is_over_pods_quota());
    if !attempt.has_alternative || has_failed_otherwise || wait.is_zero() {
        return Vec::new();
    }
    let policy = request.group.as_ref().map(|group| group.policy);
    let mut hostless = Vec::new();
    for server in &attempt.made {
        match timeout(wait, lacks_host(flow, server, policy.is_some())).await {
            Ok(Ok(true)) => hostless.push(server.record.id),
            Ok(Ok(false)) => {}
            _ => break,
        }
    }
    if policy == Some(GroupPolicy::Affinity) && hostless.len() < attempt.made.len() {
        return Vec::new();
    }

    let (mut withdrawn, mut doubt) = (Vec::new(), None);
    for server in std::mem::take(&mut attempt.made) {
        if !hostless.contains(&server.record.id) {
            attempt.made.push(server);
            continue;
        }
        match remove(flow, &server).await {
            Ok(()) => withdrawn.push(server.record),
            // It can neither be shown to the user nor be replaced.
            Err(failure @ Failure::Unknown(_)) => doubt = Some(failure),
            Err(_) => attempt.made.push(server),
        }
    }
    if doubt.is_some() {
        attempt.failure = doubt;
        return Vec::new();
    }
    withdrawn.append(&mut attempt.unmade);
    withdrawn
}

/// Deletes a server, and waits for the quota and the addresses that the next one needs.
async fn remove(flow: &Flow, server: &Made) -> Result<(), Failure> {
    let record = &server.record;
    let ports = ports_of(flow.db(), record.id).await?;
    server.delete(flow).await?;
    flow.jobs.run_now(&[record.job()]).await;
    // A `local` network is tied to a pod for as long as its copy is kept there.
    let leave = async |op: Operation| ports::leave_pod(&op, &ports, record.pod_id).await;
    flow.note(leave).await;
    flow.jobs
        .run_now(&Vec::from_iter(ports.iter().map(|port| server::port_job(port.id, record.pod_id))))
        .await;
    Ok(())
}

/// Waits for the pod's scheduler.
async fn lacks_host(flow: &Flow, made: &Made, is_in_group: bool) -> Result<bool, Failure> {
    let mut pause = FIRST_PAUSE;
    loop {
        let request = flow.request(&made.pod, Method::GET, &["servers", &made.id.to_string()]);
        match send(request).await {
            Ok(shown) => {
                if let Some(verdict) = verdict(&shown.open("server")?, is_in_group) {
                    return Ok(verdict);
                }
            }
            // A busy pod may miss one answer.
            Err(Failure::Unknown(_)) => {}
            Err(failure) => return Err(failure),
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Whether the server has failed for want of a host. `None` while that is open.
fn verdict(server: &Value, is_in_group: bool) -> Option<bool> {
    match (server["status"].as_str(), server["OS-EXT-STS:task_state"].as_str()) {
        (Some("BUILD"), Some("scheduling")) => None,
        // Members that are scheduled at once may get one host, which notices before its first task.
        (Some("BUILD"), None) if is_in_group => None,
        (Some("ERROR"), _) => {
            // Nova records the fault after the status.
            let message = server["fault"]["message"].as_str()?;
            // Volumes that a host has made for it would be left behind.
            let has_volumes = server["os-extended-volumes:volumes_attached"].get(0).is_some();
            Some(!has_volumes && NO_HOST.iter().any(|start| message.starts_with(start)))
        }
        _ => Some(false),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_server_that_no_host_took_is_moved() {
        let building = |task| json!({"status": "BUILD", "OS-EXT-STS:task_state": task});
        let failed = |message| json!({"status": "ERROR", "fault": {"message": message}});
        let exhausted = "Exceeded maximum number of retries. Exhausted all hosts";
        let mut with_volume = failed(exhausted);
        with_volume["os-extended-volumes:volumes_attached"] = json!([{"id": "1"}]);
        for (server, alone, in_group) in [
            (building(Some("scheduling")), None, None),
            (building(None), Some(false), None),
            (building(Some("spawning")), Some(false), Some(false)),
            (json!({"status": "ERROR"}), None, None),
            (failed("No valid host was found. "), Some(true), Some(true)),
            (failed(exhausted), Some(true), Some(true)),
            (failed("Build of instance 1 aborted"), Some(false), Some(false)),
            (with_volume, Some(false), Some(false)),
        ] {
            assert_eq!(
                (verdict(&server, false), verdict(&server, true)),
                (alone, in_group),
                "{server}"
            );
        }
    }
}
