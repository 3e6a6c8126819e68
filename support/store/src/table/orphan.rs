use sea_orm::entity::prelude::*;

use crate::value::{PodId, Timestamp};

/// A marked copy that no routing stands for. It has been seen in the pod, or is expected there.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "orphans")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub pod_id: PodId,
    /// As in Neutron's URLs.
    #[sea_orm(primary_key, auto_increment = false)]
    pub collection: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub top_id: String,
    /// The top has given up on a call to create it, which the pod may yet carry out.
    pub is_expected: bool,
    /// When it was first expected or seen, or last seen in use.
    pub since: Timestamp,
}

plain_entity!();
