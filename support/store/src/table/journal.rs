use sea_orm::entity::prelude::*;
use uuid::Uuid;

use crate::journal::Items;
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

plain_entity!();
