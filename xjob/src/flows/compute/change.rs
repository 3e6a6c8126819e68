//! Changes to a server that its record has a part in.

use trefoil_plugin::compute::ports::ports_of;
use trefoil_plugin::compute::server;
use trefoil_pods::{Reply, Request};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Change, Flavor, Server};

use super::{pod_quota, prepare, quota};
use crate::Failure;
use crate::flows::flow::send;
use crate::flows::{Flow, afterwards};

/// Records `change` before it is sent, so that a crash after the pod has acted loses nothing.
pub async fn announced(
    flow: &Flow,
    record: &Server,
    change: Change,
    request: Request,
) -> Result<Reply, Failure> {
    server::hold(flow.plugin(), record, change, flow.jobs.compute.hold).await?;
    let outcome = send(request).await;
    match &outcome {
        Ok(_) | Err(Failure::Unknown(_)) => {
            afterwards(server::refresh(flow.plugin(), record)).await
        }
        Err(_) => afterwards(server::end(flow.plugin(), record, change)).await,
    };
    outcome
}

/// Holds the quota for `flavor` while the pod is asked.
pub async fn resize(
    flow: &Flow,
    (pod, record): (&Pod, &Server),
    flavor: &Flavor,
    request: &(dyn Fn() -> Request + Sync),
) -> Result<Reply, Failure> {
    prepare::flavor(flow, pod, flavor).await?;
    let (plugin, term) = (flow.plugin(), flow.jobs.compute.hold);
    let hold =
        |limits| async move { server::hold_resize(plugin, record, flavor, &limits, term).await };
    quota::admit(flow, (&record.project_id, &record.user_id), hold).await?;
    let outcome = pod_quota::send(flow, pod, &record.project_id, request).await;
    if !outcome.as_ref().is_err_and(Failure::is_unknown) {
        flow.deliver(afterwards(server::end(plugin, record, Change::Resize)).await).await;
    }
    outcome
}

/// Brings a server's record and its ports in line with the pod.
pub async fn catch_up(flow: &Flow, record: &Server) -> trefoil_plugin::Result<()> {
    flow.deliver(Some(server::refresh(flow.plugin(), record).await?)).await;
    let ports = ports_of(flow.db(), record.id).await?.into_iter();
    let mirroring = Vec::from_iter(ports.map(|port| server::port_job(port.id, record.pod_id)));
    flow.jobs.run_now(&mirroring).await;
    Ok(())
}
