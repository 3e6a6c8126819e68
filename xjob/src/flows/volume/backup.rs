//! A new backup, and what a pod needs to make or restore one.

use serde::Deserialize;
use serde_json::Value;
use trefoil_plugin::pod::zone;
use trefoil_plugin::volume::record;
use trefoil_plugin::{Error, Reason};
use trefoil_pods::Method;
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Kind, Record};

use super::create::{self, Asked};
use crate::flows::Flow;
use crate::{Failure, JobError};

const BINARY: &str = "cinder-backup";

#[derive(Deserialize)]
struct Service {
    zone: Option<String>,
    status: String,
    state: String,
}

/// `body` is in the pod's terms, and `flow` at a microversion in which a backup can have a marker.
pub async fn create(
    flow: &Flow,
    (pod, volume): (&Pod, &Record),
    name: Option<String>,
    body: &Value,
) -> Result<Asked, Failure> {
    let pod_zone = body["backup"]["availability_zone"].as_str();
    require_service(flow, pod, pod_zone).await?;
    let new = &Record {
        name,
        size: volume.size,
        volume_id: volume.bottom_id,
        pod_zone: pod_zone.unwrap_or(&volume.pod_zone).into(),
        ..record::blank(Kind::Backup, pod.id, flow.project_id())
    };
    create::reserve_and_ask(flow, pod, new, body).await
}

/// Without one, Cinder accepts a request and then leaves a backup or a volume in error.
pub async fn require_service(
    flow: &Flow,
    pod: &Pod,
    pod_zone: Option<&str>,
) -> Result<(), Failure> {
    const CODE: &str = "NoBackupService";
    let request = flow.jobs.client(pod).cinder().request(Method::GET, &["os-services"]);
    let request = request.query(&[("binary", BINARY)]).deadline(flow.jobs.volume.read_deadline);
    let listed = request.send().await.and_then(|reply| reply.open("services"));
    let mut services: Vec<Service> = listed.map_err(JobError::from)?;
    services.retain(|it| pod_zone.is_none() || it.zone.as_deref() == pod_zone);

    let zone = pod_zone.map_or(zone::label(pod).to_string(), |own| zone::shown(pod, own).into());
    if services.is_empty() {
        return Err(Error::invalid(CODE, format!("Zone {zone} has no backup service.")).into());
    }
    if !services.iter().any(|it| it.status == "enabled" && it.state == "up") {
        let message = format!("The backup service of zone {zone} is not running just now.");
        return Err(Error::Exhausted(Reason::new(CODE, message)).into());
    }
    Ok(())
}
