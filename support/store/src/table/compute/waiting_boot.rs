use sea_orm::entity::prelude::*;

use crate::value::BootId;

/// A boot that has been answered, and whose pod has yet to get its image.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "waiting_boots")]
pub struct Model {
    /// Users know the server by this id.
    #[sea_orm(primary_key, auto_increment = false)]
    pub boot_id: BootId,
    /// Sealed, since it holds a password and user data.
    pub request: String,
    /// Why the server will never be made.
    pub fault: Option<String>,
}

plain_entity!();
