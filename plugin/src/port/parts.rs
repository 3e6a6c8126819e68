//! What belongs to a port in other tables. Ports are read more than anything else, so these come
//! as further columns of the one query.

use std::collections::HashMap;
use std::net::IpAddr;

use sea_orm::{
    ColumnTrait, DbErr, EntityTrait, FromQueryResult, QueryFilter, QueryResult, QuerySelect, Select,
};
use trefoil_store::Db;
use trefoil_store::table::PortRow;
use trefoil_store::table::port::{Column, Entity};
use trefoil_store::value::{GroupId, Json, PortId, SegmentId, SubnetId};

use super::{FixedIp, Port};
use crate::Result;
use crate::listing::BATCH;

type Rows<T> = Option<Json<Vec<T>>>;

#[derive(Clone, Default, FromQueryResult)]
struct Parts {
    part_addresses: Rows<(IpAddr, SubnetId, Option<SegmentId>)>,
    part_groups: Rows<(GroupId,)>,
    part_tags: Rows<(String,)>,
}

/// A row of the query with the parts in it.
struct With<T>(T, Parts);

#[derive(FromQueryResult)]
struct Key {
    id: PortId,
}

pub(super) async fn fetch(db: &Db, query: Select<Entity>) -> Result<Vec<Port>> {
    let found = select(db, query).await?.into_iter();
    Ok(found.map(|With(row, parts)| parts.complete(row)).collect())
}

pub(super) async fn load(db: &Db, rows: Vec<PortRow>) -> Result<Vec<Port>> {
    let mut parts = HashMap::new();
    for batch in rows.chunks(BATCH) {
        let wanted = Entity::find().filter(Column::Id.is_in(batch.iter().map(|row| row.id)));
        let found = select(db, wanted.select_only().column(Column::Id)).await?;
        parts.extend(found.into_iter().map(|With(Key { id }, parts)| (id, parts)));
    }
    let complete = |row: PortRow| parts.get(&row.id).cloned().unwrap_or_default().complete(row);
    Ok(rows.into_iter().map(complete).collect())
}

async fn select<T: FromQueryResult>(db: &Db, query: Select<Entity>) -> Result<Vec<With<T>>> {
    let addresses = db.rows_as_json(
        "a.address, a.subnet_id, s.segment_id",
        "ip_allocations a LEFT JOIN subnets s ON s.id = a.subnet_id \
         WHERE a.port_id = ports.id AND NOT a.released",
    );
    let groups = db.rows_as_json("m.security_group_id", "memberships m WHERE m.port_id = ports.id");
    let tags = db.rows_as_json("t.tag", "tags t WHERE t.resource_id = ports.id");
    let query = query.expr_as(addresses, "part_addresses").expr_as(groups, "part_groups");
    Ok(query.expr_as(tags, "part_tags").into_model().all(db).await?)
}

impl<T: FromQueryResult> FromQueryResult for With<T> {
    fn from_query_result(found: &QueryResult, prefix: &str) -> Result<Self, DbErr> {
        Ok(Self(T::from_query_result(found, prefix)?, Parts::from_query_result(found, prefix)?))
    }
}

impl Parts {
    fn complete(self, row: PortRow) -> Port {
        let addresses = sorted(self.part_addresses);
        Port {
            row,
            segment_id: addresses.as_slice().first().and_then(|&(_, _, segment)| segment),
            fixed_ips: addresses
                .map(|(ip_address, subnet_id, _)| FixedIp { subnet_id, ip_address })
                .collect(),
            security_groups: sorted(self.part_groups).map(|(id,)| id).collect(),
            tags: sorted(self.part_tags).map(|(tag,)| tag).collect(),
        }
    }
}

fn sorted<T: Ord>(rows: Rows<T>) -> std::vec::IntoIter<T> {
    let mut rows = rows.unwrap_or_default().0;
    rows.sort();
    rows.into_iter()
}
