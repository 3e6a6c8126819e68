use sea_orm::entity::prelude::*;
use uuid::Uuid;

use crate::value::{Secret, Text};

/// The one row that tells this installation from others that use the same pods.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "deployment")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Text<Uuid>,
    /// Signs the markers on copies, which tenants could otherwise forge.
    pub marker_key: Secret,
}

plain_entity!();
