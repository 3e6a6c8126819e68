//! A segment as callers see it.

use sea_orm::{
    ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
};
use trefoil_store::Db;
use trefoil_store::table::segment::{Column, Entity};
use trefoil_store::table::{Segment as SegmentRow, SegmentHost, SubnetRow, segment_host, subnet};
use trefoil_store::value::SegmentId;
use uuid::Uuid;

use crate::{Caller, Resource, Result, query};

#[derive(Clone, Debug)]
pub struct Segment {
    pub row: SegmentRow,
    /// By name. Empty unless the segment is declared.
    pub hosts: Vec<SegmentHost>,
    /// What keeps it from serving its ports, in words for the operator.
    pub warnings: Vec<&'static str>,
}

impl Resource for Segment {
    type Id = SegmentId;
    type Entity = Entity;

    const NAME: &str = "Segment";
    const NOT_FOUND: &str = "SegmentNotFound";
    const HAS_TAGS: bool = false;
    const COLUMNS: &[&str] = &["network_id", "network_type", "physical_network", "segmentation_id"];

    fn visible_to(_: &Db, _: &Caller) -> Condition {
        query::nothing()
    }

    fn filter(_: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        let reached = segment_host::Entity::find()
            .filter(segment_host::Column::Host.is_in(values))
            .select_only()
            .column(segment_host::Column::SegmentId);
        let reached = Condition::all().add(Column::Id.in_subquery(reached.into_query()));
        Ok((name == "host").then_some(reached))
    }

    async fn load(db: &Db, _: &Caller, rows: Vec<SegmentRow>) -> Result<Vec<Self>> {
        let ids: Vec<_> = rows.iter().filter(|row| row.declared).map(|row| row.id).collect();
        let hosts = segment_host::Entity::find().order_by_asc(segment_host::Column::Host);
        let mut hosts =
            query::grouped(db, hosts, segment_host::Column::SegmentId, &ids, |row| row.segment_id)
                .await?;
        let (all, keys) = (subnet::Entity::find(), Vec::from_iter(ids.into_iter().map(Some)));
        let mut subnets =
            query::grouped(db, all, subnet::Column::SegmentId, &keys, |row| row.segment_id).await?;
        let complete = |row: SegmentRow| {
            let hosts: Vec<_> = hosts.take(row.id).collect();
            let subnets = subnets.take(Some(row.id));
            let warnings =
                if row.declared { warnings(&hosts, subnets.as_slice()) } else { Vec::new() };
            Self { row, hosts, warnings }
        };
        Ok(rows.into_iter().map(complete).collect())
    }

    fn guard(row: &SegmentRow) -> Uuid {
        row.network_id.into()
    }
}

pub(crate) fn warnings(hosts: &[SegmentHost], subnets: &[SubnetRow]) -> Vec<&'static str> {
    let lacks_dhcp = subnets.iter().any(|subnet| subnet.enable_dhcp)
        && !hosts.iter().any(|host| host.serves_dhcp);
    let lacks_servers = !hosts.is_empty() && !hosts.iter().any(|host| host.runs_servers);
    let warnings = [
        (hosts.is_empty(), "No host reaches the segment."),
        (lacks_servers, "No compute host reaches the segment."),
        (lacks_dhcp, "No DHCP service reaches the segment."),
    ];
    warnings.into_iter().filter_map(|(holds, warning)| holds.then_some(warning)).collect()
}
