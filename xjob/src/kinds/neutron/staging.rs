//! Making a port with the addresses that a pod gives only to routers.
//!
//! Those are a subnet's anycast address and any chosen one on a SLAAC subnet, and only a router's
//! port can be on a network without an address on each of its SLAAC subnets. From 2024.1 on, OVN
//! fails on such a port unless its device is a router that exists, and a router takes only a port
//! without a device. So the port is *staged*: made with a router as its device, and then released.
//!
//! Neutron shows a staged port as it does an interface, and refuses to delete it, but routes
//! nothing through it. To tell the two apart after a crash, it has its marker as its name.

use serde_json::{Value, json};
use trefoil_pods::RefusalKind;

use super::listed::Listed;
use super::owner;
use crate::error::Result;
use crate::runner::run::Run;

/// What makes a new port a staged one. `router` is any router in the pod.
pub(super) fn attributes(marker: &str, router: &str) -> Value {
    json!({
        "name": marker,
        "admin_state_up": false,
        "device_owner": owner::ROUTER_INTERFACE,
        "device_id": router,
    })
}

/// Takes the port from its router if it is staged, and says whether it was.
pub(super) async fn release(run: &Run, id: &str, name: &str, admin_state_up: bool) -> Result<bool> {
    let neutron = run.neutron();
    let port = neutron.show::<Listed>("ports", id).await?;
    let Some(port) = port.filter(Listed::is_staged) else { return Ok(false) };
    let free = json!({
        "name": name, "admin_state_up": admin_state_up, "device_owner": "", "device_id": "",
    });
    let mut request = neutron.client().put(&["ports", id]).body(&json!({"port": free}));
    // A pod that acts late must not do this to the interface that the port has become by then.
    if let Some(revision) = port.revision_number {
        request = request.header("If-Match", &format!("revision_number={revision}"));
    }
    request.send().await?;
    Ok(true)
}

/// Deletes a resource in the pod, even a staged port.
pub(super) async fn delete(run: &Run, collection: &str, id: &str) -> Result<()> {
    match run.neutron().delete(collection, id).await {
        Err(error) if error.is_kind(RefusalKind::ServicePortInUse) => {
            match release(run, id, "", false).await? {
                true => Ok(run.neutron().delete(collection, id).await?),
                false => Err(error.into()),
            }
        }
        outcome => Ok(outcome?),
    }
}
