use sea_orm::entity::prelude::*;

/// A role that the service user has given itself in a project, for the length of a move.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "borrowed_roles")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub project_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub role_id: String,
}

plain_entity!();
