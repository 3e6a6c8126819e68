//! A QoS policy as callers see it.

use sea_orm::Condition;
use trefoil_store::Db;
use trefoil_store::table::QosPolicyRow;
use trefoil_store::table::qos_policy::{Column, Entity};
use trefoil_store::value::QosPolicyId;

use super::rbac;
use crate::tag::Tags;
use crate::{Caller, Resource, Result};

#[derive(Clone, Debug)]
pub struct QosPolicy {
    pub row: QosPolicyRow,
    /// With every project, or with the caller's.
    pub shared: bool,
    pub tags: Vec<String>,
}

impl Resource for QosPolicy {
    type Id = QosPolicyId;
    type Entity = Entity;

    const NAME: &str = "QoS policy";
    const NOT_FOUND: &str = "QosPolicyNotFound";
    const COLUMNS: &[&str] = &["is_default"];

    fn visible_to(db: &Db, caller: &Caller) -> Condition {
        rbac::own_or_shared(db, caller, (Column::ProjectId, Column::Id))
    }

    fn filter(caller: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        rbac::shared_filter(caller, Column::Id, (name, values))
    }

    async fn load(db: &Db, caller: &Caller, rows: Vec<QosPolicyRow>) -> Result<Vec<Self>> {
        let ids = Vec::from_iter(rows.iter().map(|row| row.id));
        let shared = rbac::shared_with(db, &caller.project_id, &ids).await?;
        let mut tags = Tags::of(db, &rows).await?;
        let complete = |row: QosPolicyRow| Self {
            shared: shared.contains(&row.id),
            tags: tags.take(&row),
            row,
        };
        Ok(rows.into_iter().map(complete).collect())
    }
}
