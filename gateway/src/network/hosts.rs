//! Which pod a host is in, for an admin who binds a port to it.

use std::time::Duration;

use axum::http::StatusCode;
use futures::future::join_all;
use serde::de::IgnoredAny;
use trefoil_plugin::zone;
use trefoil_store::table::Pod;
use trefoil_store::value::PodId;

use super::error::{NeutronError, Result};
use super::wire::Call;

/// How long a silent pod can delay a binding in another.
const DEADLINE: Duration = Duration::from_secs(5);

/// `None` if every pod has answered, and none has an agent on the host.
pub(super) async fn pod_of(call: &Call, host: &str) -> Result<Option<PodId>> {
    call.caller.require_admin("set binding:host_id")?;
    let pods = zone::pods(call.app.plugin.db()).await?;
    let answers = join_all(pods.iter().map(|pod| has_host(call, pod, host))).await;
    let saying = |wanted| pods.iter().zip(&answers).filter(move |(_, answer)| **answer == wanted);

    let owners: Vec<_> = saying(Some(true)).map(|(pod, _)| pod).collect();
    match (&owners[..], saying(None).next()) {
        ([pod], _) => Ok(Some(pod.id)),
        ([], None) => Ok(None),
        ([], Some((pod, _))) => Err(NeutronError::http(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("Host {host} may be in {}, which does not answer.", pod.region_name),
        )),
        ([a, b, ..], _) => Err(NeutronError::http(
            StatusCode::CONFLICT,
            format!("Both {} and {} have a host named {host}.", a.region_name, b.region_name),
        )),
    }
}

async fn has_host(call: &Call, pod: &Pod, host: &str) -> Option<bool> {
    let (neutron, filter) = (call.app.cloud.neutron(&pod.region_name), [("host", host)]);
    let agents =
        tokio::time::timeout(DEADLINE, neutron.list::<IgnoredAny>("agents", &filter)).await;
    Some(!agents.ok()?.ok()?.is_empty())
}
