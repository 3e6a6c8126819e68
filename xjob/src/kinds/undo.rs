//! Takes back a provisional change that its request has neither confirmed nor undone.

use trefoil_plugin::network::provisional;
use trefoil_store::value::Timestamp;

use crate::error::Result;
use crate::runner::run::{Next, Run};

pub(super) async fn reconcile(run: &Run) -> Result<Next> {
    let Some(change) = provisional::get(run.db(), run.resource()).await? else {
        return Ok(Next::Rest);
    };
    let left = change.expires_at.since(Timestamp::now());
    if !left.is_zero() {
        return Ok(Next::LookAgain(left));
    }
    if !provisional::undo(run.plugin(), &change).await?.value {
        tracing::warn!(resource = %change.resource_id, "an update can no longer be undone");
    }
    Ok(Next::Rest)
}
