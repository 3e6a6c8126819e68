//! The throw-away networks of `trefoil doctor --probe`. The command deletes its own, unless it dies.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::network::{Column, Entity};
use trefoil_store::value::{NetworkId, Timestamp};

use crate::network::lookup;
use crate::network::view::{Network, Port};
use crate::{Operation, Plugin, Result};

/// With the service user's project, this marks such a network.
pub const PROBE_DESCRIPTION: &str =
    "Made by trefoil doctor --probe, and deleted after five minutes";
pub const PROBE_LIFETIME: Duration = Duration::from_secs(300);

impl Plugin {
    pub async fn abandoned_probes(&self, service_project: &str) -> Result<Vec<NetworkId>> {
        let old = Entity::find()
            .filter(Column::ProjectId.eq(service_project))
            .filter(Column::Description.eq(PROBE_DESCRIPTION))
            .filter(Column::CreatedAt.lt(Timestamp::now() - PROBE_LIFETIME));
        Ok(old.all(self.db()).await?.iter().map(|network| network.id).collect())
    }
}

pub async fn remove_probe(op: &Operation, id: NetworkId) -> Result<()> {
    op.tx.lock(id).await?;
    // Every pod's job looks for these.
    let Some(network) = Entity::find_by_id(id).one(op.db()).await? else { return Ok(()) };
    for port in lookup::ports_on(id).all(op.db()).await? {
        op.remove::<Port>(port).await?;
    }
    op.remove::<Network>(network).await
}
