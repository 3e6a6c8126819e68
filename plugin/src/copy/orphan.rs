//! What a pod holds in the top's name, though the top has no record of it.
//!
//! That comes about in two ways. A pod carries out a call long after the top has given up on it,
//! and the result is of no use to anybody. Or the database has been restored from a backup, and
//! has forgotten what tenants are still using.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::orphan::{Column, Entity};
use trefoil_store::table::{OrphanRow, Pod, network};
use trefoil_store::value::{NetworkId, PodId, PortId, ResourceType, Timestamp};
use uuid::Uuid;

use super::Key;
use crate::compute::server;
use crate::network::driver;
use crate::placement::{Nic, Socket};
use crate::{Operation, Result};

/// How long after it was sent a call is still taken to be capable of an effect.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);

/// A collection, and the top id in the marker.
pub type Name<'a> = (&'a str, &'a str);

pub async fn find(
    db: &Db,
    pod: PodId,
    (collection, top_id): Name<'_>,
) -> Result<Option<OrphanRow>> {
    Ok(Entity::find_by_id((pod, collection.to_owned(), top_id.to_owned())).one(db).await?)
}

pub async fn in_pod(db: &Db, pod: PodId) -> Result<Vec<OrphanRow>> {
    Ok(Entity::find().filter(Column::PodId.eq(pod)).all(db).await?)
}

/// The pod's id for a network's copy that is due to go only because no known port needs it.
pub async fn idle_copy(db: &Db, id: NetworkId, pod: PodId) -> Result<Option<String>> {
    let routing = Key::new(ResourceType::Network, id, pod).find(db).await?;
    let due = routing.filter(|it| it.expires_at.is_some_and(|end| end <= Timestamp::now()));
    let Some(bottom_id) = due.and_then(|routing| routing.bottom_id) else { return Ok(None) };
    Ok(network::Entity::find_by_id(id).one(db).await?.map(|_| bottom_id))
}

impl Operation {
    pub async fn expect_orphan(&self, pod: PodId, name: Name<'_>) -> Result<()> {
        let row = OrphanRow { is_expected: true, ..self.orphan(pod, name) };
        match find(self.db(), pod, name).await? {
            Some(_) => Ok(self.tx.save(row).await?),
            None => Ok(self.tx.insert(row).await?),
        }
    }

    /// Brings the pod's records in line with its orphans, each with whether it is in use.
    pub async fn note_orphans(
        &self,
        pod: PodId,
        seen: &BTreeMap<Name<'_>, bool>,
    ) -> Result<Vec<OrphanRow>> {
        let mut rows = Vec::new();
        for mut row in in_pod(self.db(), pod).await? {
            let is_in_use = seen.get(&(&*row.collection, &*row.top_id)).copied();
            let is_awaited = row.is_expected && self.tx.now().since(row.since) < PATIENCE;
            match is_in_use {
                Some(is_in_use) => {
                    if is_in_use {
                        row.since = self.tx.now();
                        self.tx.save(row.clone()).await?;
                    }
                    rows.push(row);
                }
                None if is_awaited => {}
                None => self.forget_orphan(row).await?,
            }
        }
        let known: BTreeSet<Name> = rows.iter().map(|it| (&*it.collection, &*it.top_id)).collect();
        let new = seen.keys().filter(|name| !known.contains(*name));
        let new: Vec<_> = new.map(|&name| self.orphan(pod, name)).collect();
        self.tx.insert_all(new.clone()).await?;
        Ok([rows, new].concat())
    }

    /// For a pod that is being deleted.
    pub(crate) async fn forget_orphans(&self, pod: PodId) -> Result<()> {
        for row in in_pod(self.db(), pod).await? {
            self.forget_orphan(row).await?;
        }
        Ok(())
    }

    async fn forget_orphan(&self, row: OrphanRow) -> Result<()> {
        // An older database holds such a port's addresses as released allocations.
        if let ("ports", Ok(id)) = (&*row.collection, row.top_id.parse()) {
            self.free_unless_copied(id).await?;
        }
        Ok(self.tx.delete(row).await?)
    }

    /// Takes back a copy of one of the top's networks. It stays if it turns out to have servers.
    pub async fn readmit_copy(&self, id: NetworkId, pod: PodId, time: Duration) -> Result<()> {
        self.tx.lock(id).await?;
        let network = network::Entity::find_by_id(id).one(self.db()).await?;
        let known = Key::new(ResourceType::Network, id, pod).find(self.db()).await?;
        let Some(network) =
            network.filter(|it| driver(it.driver).uses_gateways() && known.is_none())
        else {
            return Ok(());
        };
        self.want_network(&network, pod).await?;
        self.release_network(&network, pod, time).await
    }

    /// Gives an idle copy of a network more time.
    pub async fn prolong_copy(&self, id: NetworkId, pod: PodId, time: Duration) -> Result<()> {
        self.tx.lock(id).await?;
        match Key::new(ResourceType::Network, id, pod).find(self.db()).await? {
            Some(routing) if routing.expires_at.is_some() => {
                self.expire_network(routing, self.tx.now() + time).await
            }
            _ => Ok(()),
        }
    }

    /// Records that a free port is in fact a server's. False if there is no such server.
    pub async fn reattach(&self, id: PortId, pod: &Pod, server_id: Uuid) -> Result<bool> {
        let Some(boot) = server::find(self.db(), server_id).await? else { return Ok(false) };
        self.lock_project(&boot.project_id).await?;
        let socket = Socket { boot: boot.id, project_id: &boot.project_id, pod, groups: &[] };
        self.plug_one(Nic::Port(id), socket).await?;
        self.attach(boot.id, &server_id.to_string(), &crate::zone::of_server(pod, &boot)).await?;
        Ok(true)
    }

    fn orphan(&self, pod_id: PodId, (collection, top_id): Name) -> OrphanRow {
        let (collection, top_id) = (collection.into(), top_id.into());
        OrphanRow { pod_id, collection, top_id, is_expected: false, since: self.tx.now() }
    }
}
