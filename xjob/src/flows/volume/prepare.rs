//! Giving a pod the volume or group type that a request needs.

use trefoil_plugin::pod::zone;
use trefoil_plugin::volume::catalog;
use trefoil_plugin::{Error, Reason};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::VolumeType;

use crate::Failure;
use crate::flows::Flow;

/// Makes sure that the pod has the type as the catalog does, and returns its id there.
pub(crate) async fn volume_type(
    flow: &Flow,
    pod: &Pod,
    wanted: &VolumeType,
) -> Result<String, Failure> {
    const CODE: &str = "VolumeTypeNotAvailable";
    flow.jobs.finish(catalog::job(pod.id)).await?;
    let now = catalog::show(flow.db(), &flow.caller, wanted.family, &wanted.id.to_string()).await?;
    let zone = zone::label(pod);
    if let Some(obstacle) = catalog::obstacle(&now, pod) {
        return Err(Error::invalid(CODE, format!("In zone {zone}, {obstacle}.")).into());
    }
    let late = || Reason::new(CODE, format!("Zone {zone} does not have type {} yet.", now.name));
    let id = now.copies.get(&pod.id).and_then(|copy| copy.id.clone());
    Ok(id.ok_or_else(|| Error::Exhausted(late()))?)
}
