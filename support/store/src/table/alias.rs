use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::value::{Json, PodId, Text};

/// One of the ids that pods have given a server or volume which has moved. The row outlasts the
/// resource, as the pod's own record of a deleted server does.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "aliases")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Text<Uuid>,
    /// The id that users know, which is the first.
    pub top_id: Text<Uuid>,
    /// The id in the pod where the resource is now.
    pub current_id: Text<Uuid>,
    /// The pod that has given it, where that is known.
    pub pod_id: Option<PodId>,
    pub kept: Json<Vec<Kept>>,
}

/// A field that no pod lets anybody set, and that a move must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub field: String,
    /// Once the pod shows another value, as after a rebuild, that one is true.
    pub in_pod: Value,
    pub shown: Value,
}

plain_entity!();
