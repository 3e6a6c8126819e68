//! A router as callers see it.

use std::collections::{BTreeSet, HashMap};

use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::Db;
use trefoil_store::job::is_stuck;
use trefoil_store::table::router::{Column, Entity};
use trefoil_store::table::{RouterRow, copy, job, port};
use trefoil_store::value::{JobKind, NetworkId, RouterId, Text};

use super::port::{FixedIp, Port};
use crate::pod::zone;
use crate::tag::Tags;
use crate::{Caller, Resource, Result, query};

const ACTIVE: &str = "ACTIVE";
const ERROR: &str = "ERROR";

#[derive(Clone, Debug)]
pub struct Router {
    pub row: RouterRow,
    /// `ERROR` while a pod keeps refusing its part.
    pub status: &'static str,
    pub gateway: Option<Gateway>,
    /// Where it has parts.
    pub availability_zones: BTreeSet<String>,
    pub tags: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Gateway {
    pub network_id: NetworkId,
    pub fixed_ips: Vec<FixedIp>,
}

impl Resource for Router {
    type Id = RouterId;
    type Entity = Entity;

    const NAME: &str = "Router";
    const NOT_FOUND: &str = "RouterNotFound";
    const COLUMNS: &[&str] = &["admin_state_up"];

    fn visible_to(_: &Db, caller: &Caller) -> Condition {
        caller.owns(Column::ProjectId)
    }

    fn filter(_: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        let stuck = || stuck_jobs().select_only().column(job::Column::ResourceId).into_query();
        Ok((name == "status").then(|| {
            Condition::any()
                .add(query::constant(ACTIVE, values).add(Column::Id.not_in_subquery(stuck())))
                .add(query::constant(ERROR, values).add(Column::Id.in_subquery(stuck())))
        }))
    }

    async fn load(db: &Db, caller: &Caller, rows: Vec<RouterRow>) -> Result<Vec<Self>> {
        let mut tags = Tags::of(db, &rows).await?;
        let ids: Vec<_> = rows.iter().map(|row| Some(row.id.to_string())).collect();
        let (all, parent) = (copy::Entity::find(), copy::Column::ParentId);
        let mut parts =
            query::grouped(db, all, parent, &ids, |part| part.parent_id.clone()).await?;
        let pods = zone::pods_by_id(db, parts.all().map(|part| part.pod_id).collect()).await?;

        let ids: Vec<_> = rows.iter().map(|row| Text(row.id.into())).collect();
        let mut stuck =
            query::grouped(db, stuck_jobs(), job::Column::ResourceId, &ids, |job| job.resource_id)
                .await?;

        let ids: Vec<_> = rows.iter().filter_map(|row| row.gateway_port_id).collect();
        let mut ports =
            query::grouped(db, port::Entity::find(), port::Column::Id, &ids, |port| port.id)
                .await?;
        let ports =
            Port::load(db, caller, ids.iter().flat_map(|&id| ports.take(id)).collect()).await?;
        let mut gateways: HashMap<_, _> = (ports.into_iter())
            .map(|Port { row, fixed_ips, .. }| {
                (row.id, Gateway { network_id: row.network_id, fixed_ips })
            })
            .collect();

        let complete = |row: RouterRow| Self {
            status: if stuck.take(Text(row.id.into())).len() == 0 { ACTIVE } else { ERROR },
            gateway: row.gateway_port_id.and_then(|port| gateways.remove(&port)),
            availability_zones: (parts.take(Some(row.id.to_string())))
                .filter_map(|part| pods.get(&part.pod_id))
                .flat_map(|pod| zone::reached(&row.availability_zone_hints, pod))
                .collect(),
            tags: tags.take(&row),
            row,
        };
        Ok(rows.into_iter().map(complete).collect())
    }
}

fn stuck_jobs() -> Select<job::Entity> {
    job::Entity::find().filter(job::Column::Kind.eq(JobKind::Router)).filter(is_stuck())
}
