use std::collections::BTreeMap;

use sea_orm::entity::prelude::*;
use uuid::Uuid;

use crate::value::{Json, Text, Timestamp};

/// Limits on the disk traffic of the volume types that name them.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "volume_qos_specs")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Text<Uuid>,
    pub name: String,
    /// Who enforces them: `front-end`, `back-end` or `both`.
    pub consumer: String,
    pub specs: Json<BTreeMap<String, String>>,
    pub created_at: Timestamp,
}

plain_entity!();
