//! Which of the ids in a foreign pod's answer are of something that is not its own.

use std::collections::HashSet;

use sea_orm::sea_query::any;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use trefoil_store::table::compute::server;
use trefoil_store::table::copy;
use trefoil_store::table::volume::record;
use trefoil_store::value::{PodId, Text};
use trefoil_store::{Db, DbErr};
use uuid::Uuid;

use crate::query::BATCH;
use crate::{alias, ledger};

/// The top's ids of network resources, but for those that it has from this pod.
pub async fn neutrons_elsewhere(db: &Db, pod: PodId, ids: &[Uuid]) -> Result<HashSet<Uuid>, DbErr> {
    let mut found = HashSet::new();
    for batch in ids.chunks(BATCH) {
        let named = copy::Column::TopId.is_in(batch.iter().copied().map(Text));
        let copies = ledger::in_neutron().filter(named).all(db).await?;
        let is_own = |it: &&copy::Model| {
            it.pod_id == pod && it.bottom_id.as_deref() == Some(it.top_id.as_str())
        };
        let own: HashSet<_> = copies.iter().filter(is_own).map(|it| &it.top_id).collect();
        let others = copies.iter().filter(|it| !own.contains(&it.top_id));
        found.extend(others.filter_map(|it| it.top_id.parse::<Uuid>().ok()));
    }
    Ok(found)
}

/// Those of servers, volumes, snapshots and backups. What has left the pod keeps its id there.
pub async fn workloads_elsewhere(
    db: &Db,
    pod: PodId,
    ids: &[Uuid],
) -> Result<HashSet<Uuid>, DbErr> {
    let mut found = HashSet::new();
    for batch in ids.chunks(BATCH) {
        let aliases = alias::among(db, batch.iter().copied()).await?;
        found.extend(aliases.iter().filter(|it| it.pod_id != Some(pod)).map(|it| *it.id));

        let ids = Vec::from_iter(batch.iter().copied().map(Text));
        // Users know a server by its record's id while it waits for its image.
        let named = any![
            server::Column::ServerId.is_in(ids.clone()),
            server::Column::Id.is_in(ids.clone())
        ];
        for server in server::Entity::find().filter(named).all(db).await? {
            found.insert(server.id.into());
            found.extend(server.server_id.filter(|_| server.pod_id != pod).map(|id| *id));
        }
        let volumes = record::Entity::find().filter(record::Column::BottomId.is_in(ids));
        let volumes = volumes.filter(record::Column::PodId.ne(pod)).select_only();
        let volumes: Vec<Text<Uuid>> =
            volumes.column(record::Column::BottomId).into_tuple().all(db).await?;
        found.extend(volumes.into_iter().map(|id| *id));
    }
    Ok(found)
}
