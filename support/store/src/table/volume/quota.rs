use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Limited;
use crate::value::Json;

/// A project's own limits, in place of the configured ones. Negative means none.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "volume_quotas")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub project_id: String,
    pub limits: Json<Vec<(Measure, i64)>>,
}

/// A resource, of one volume type or of all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Measure {
    pub type_id: Option<Uuid>,
    pub resource: Limited,
}

impl From<Limited> for Measure {
    fn from(resource: Limited) -> Self {
        Self { type_id: None, resource }
    }
}

plain_entity!();
