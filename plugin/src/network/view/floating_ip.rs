//! A floating IP as callers see it.

use sea_orm::{Condition, EntityTrait, QueryOrder};
use trefoil_store::Db;
use trefoil_store::table::floating_ip::{Column, Entity};
use trefoil_store::table::{FloatingIpRow, Forwarding, port_forwarding};
use trefoil_store::value::FloatingIpId;
use uuid::Uuid;

use crate::tag::Tags;
use crate::{Caller, Resource, Result, query};

#[derive(Clone, Debug)]
pub struct FloatingIp {
    pub row: FloatingIpRow,
    pub forwardings: Vec<Forwarding>,
    pub tags: Vec<String>,
}

impl Resource for FloatingIp {
    type Id = FloatingIpId;
    type Entity = Entity;

    const NAME: &str = "Floating IP";
    const NOT_FOUND: &str = "FloatingIPNotFound";
    const COLUMNS: &[&str] = &[
        "floating_network_id",
        "floating_ip_address",
        "status",
        "port_id",
        "fixed_ip_address",
        "router_id",
        "qos_policy_id",
    ];

    fn visible_to(_: &Db, caller: &Caller) -> Condition {
        caller.owns(Column::ProjectId)
    }

    async fn load(db: &Db, _: &Caller, rows: Vec<FloatingIpRow>) -> Result<Vec<Self>> {
        let mut tags = Tags::of(db, &rows).await?;
        let ids = Vec::from_iter(rows.iter().filter(|it| it.has_forwardings()).map(|it| it.id));
        let all = port_forwarding::Entity::find().order_by_asc(port_forwarding::Column::Id);
        let parent = port_forwarding::Column::FloatingIpId;
        let mut all = query::grouped(db, all, parent, &ids, |it| it.floating_ip_id).await?;
        let complete = |row: FloatingIpRow| Self {
            forwardings: all.take(row.id).collect(),
            tags: tags.take(&row),
            row,
        };
        Ok(rows.into_iter().map(complete).collect())
    }

    fn guard(row: &FloatingIpRow) -> Uuid {
        row.floating_network_id.into()
    }
}
