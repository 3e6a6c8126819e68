//! One pod's parts of a router.
//!
//! All that is outdated is taken off all parts before anything is added, because a port, a prefix
//! or a subnet's gateway address may be passing from one to another.

mod external;
mod part;
mod plan;

use part::Part;
use trefoil_plugin::intent::{self, RouterIntent};
use trefoil_store::value::RouterId;

use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let (id, pod): (RouterId, _) = (run.resource(), run.pod.id);
    let service = &run.jobs.cloud().service_identity().await?.project_id;
    let prepare = |op| async move { intent::prepare_router(&op, id, pod, service).await };
    let RouterIntent { parts, stale, former_gateways, homeless } =
        &run.intent(prepare, intent::router_intent(run.db(), id, pod)).await?;
    for copy in stale {
        part::remove(run, copy).await?;
        run.write(|op| async move { intent::router_part_removed(&op, id, copy).await }).await?;
    }
    let mut opened = Vec::new();
    for wanted in parts {
        opened.push(Part::open(run, wanted).await?);
    }
    // What cannot go yet should not keep what is new from working.
    let mut outcome = Ok(());
    for part in &mut opened {
        outcome = outcome.and(part.shed().await);
    }
    for part in &mut opened {
        outcome = outcome.and(part.complete().await);
    }
    outcome?;
    for copy in former_gateways {
        run.write(|op| async move { intent::external_port_removed(&op, copy).await }).await?;
    }
    for part in &opened {
        part.check_hosted().await?;
    }
    match homeless.first() {
        Some(port) => Err(JobError::Blocked(format!(
            "interface {port} is not routed: its network is in no pod that the router's hints allow"
        ))),
        None => Ok(Next::Rest),
    }
}
