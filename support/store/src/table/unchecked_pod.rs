use sea_orm::entity::prelude::*;

use crate::value::{Doubt, PodId};

/// A pod that has not been asked what it uses since trefoil last started.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "unchecked_pods")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub pod_id: PodId,
    pub doubt: Doubt,
}

plain_entity!();
