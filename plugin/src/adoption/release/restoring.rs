//! What only the top knows of a project, for its pod to be told.

use std::collections::{BTreeSet, HashMap};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use trefoil_store::Db;
use trefoil_store::table::compute::{KeyPair, key_pair};
use trefoil_store::table::{
    Adoption, SubnetPoolRow, address_group, copy, floating_ip, network, port, qos_policy, router,
    security_group, subnet, subnet_pool, tag, trunk,
};
use trefoil_store::value::{Origin, Presence, ResourceType};

use crate::ledger::{self, Key};
use crate::query::BATCH;
use crate::{Operation, Result};

use ResourceType as Kind;

use super::{LABELLED, entries};

/// A resource as its pod is to show it.
pub struct Labels {
    pub description: String,
    pub tags: BTreeSet<String>,
}

/// For each kind, by the pod's ids.
pub async fn labels(db: &Db, adoption: &Adoption) -> Result<Vec<(Kind, HashMap<String, Labels>)>> {
    let mut all = Vec::new();
    for kind in LABELLED {
        let own = entries(adoption).filter(copy::Column::ResourceType.eq(kind));
        let own = own.filter(copy::Column::BottomId.is_not_null()).select_only();
        let own = own.columns([copy::Column::TopId, copy::Column::BottomId]);
        let ids: HashMap<String, String> = own.into_tuple().all(db).await?.into_iter().collect();
        let mut labels = HashMap::new();
        for batch in Vec::from_iter(ids.keys()).chunks(BATCH) {
            macro_rules! described {
                ($table:ident) => {{
                    let rows =
                        $table::Entity::find().filter($table::Column::Id.is_in(batch.to_vec()));
                    let rows = rows
                        .select_only()
                        .columns([$table::Column::Id, $table::Column::Description]);
                    rows.into_tuple::<(String, String)>().all(db).await?
                }};
            }
            let descriptions = match kind {
                Kind::Network => described!(network),
                Kind::Subnet => described!(subnet),
                Kind::Port => described!(port),
                Kind::SecurityGroup => described!(security_group),
                Kind::AddressGroup => described!(address_group),
                Kind::QosPolicy => described!(qos_policy),
                Kind::Trunk => described!(trunk),
                Kind::Router => described!(router),
                _ => described!(floating_ip),
            };
            for (id, description) in descriptions {
                labels.insert(ids[&id].clone(), Labels { description, tags: BTreeSet::new() });
            }
            let tags = tag::Entity::find().filter(tag::Column::ResourceId.is_in(batch.to_vec()));
            for row in tags.all(db).await? {
                let own = labels.get_mut(&ids[&row.resource_id.to_string()]);
                own.map(|own| own.tags.insert(row.tag));
            }
        }
        all.push((kind, labels));
    }
    Ok(all)
}

/// The pod's ids of the servers, volumes, snapshots and backups that have markers.
pub async fn marked_workloads(db: &Db, adoption: &Adoption) -> Result<Vec<(Kind, String)>> {
    let made = entries(adoption).filter(copy::Column::Origin.eq(Origin::Made));
    let kinds = [Kind::Server, Kind::Volume, Kind::Snapshot, Kind::Backup];
    let made = made.filter(copy::Column::ResourceType.is_in(kinds));
    Ok(made
        .all(db)
        .await?
        .into_iter()
        .filter_map(|it| Some((it.resource_type, it.bottom_id?)))
        .collect())
}

/// The project's pools, and the pod's ids of those that it has deleted.
pub async fn pools(db: &Db, adoption: &Adoption) -> Result<(Vec<SubnetPoolRow>, Vec<String>)> {
    let own =
        subnet_pool::Entity::find().filter(subnet_pool::Column::ProjectId.eq(&adoption.project_id));
    let own = own.all(db).await?;
    let mut known =
        entries(adoption).filter(copy::Column::ResourceType.eq(Kind::SubnetPool)).all(db).await?;
    known.retain(|entry| own.iter().all(|pool| entry.top_id != pool.id.into()));
    Ok((own, known.into_iter().filter_map(|it| it.bottom_id).collect()))
}

/// Records that a pool which was made at the top is in the pod now.
pub async fn pool_made(
    op: &Operation,
    adoption: &Adoption,
    pool: &SubnetPoolRow,
    id: &str,
) -> Result<()> {
    let key = Key::new(Kind::SubnetPool, pool.id, adoption.pod_id);
    ledger::ensure(&op.tx, key.clone(), &adoption.project_id, None).await?;
    key.record(&op.tx, Presence::Present, Some(id)).await
}

pub async fn key_pairs_of(db: &Db, user_id: &str) -> Result<Vec<KeyPair>> {
    Ok(key_pair::Entity::find().filter(key_pair::Column::UserId.eq(user_id)).all(db).await?)
}
