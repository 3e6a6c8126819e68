use std::collections::BTreeSet;

use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::value::{Json, Text};

/// See [`crate::journal`].
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "journal")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub subject_id: Text<Uuid>,
    #[sea_orm(primary_key, auto_increment = false)]
    pub position: i64,
    pub items: Json<Items>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Items {
    Only(BTreeSet<String>),
    All,
}

plain_entity!();
