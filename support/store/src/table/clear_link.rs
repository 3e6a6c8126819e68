use sea_orm::entity::prelude::*;

use crate::value::PodId;

/// Two pods, or one twice, whose gateways the operator lets talk without encryption.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, DeriveEntityModel)]
#[sea_orm(table_name = "clear_links")]
pub struct Model {
    /// The lesser of the two.
    #[sea_orm(primary_key, auto_increment = false)]
    pub first_pod_id: PodId,
    #[sea_orm(primary_key, auto_increment = false)]
    pub second_pod_id: PodId,
}

impl Model {
    pub fn between(one: PodId, other: PodId) -> Self {
        Self { first_pod_id: one.min(other), second_pod_id: one.max(other) }
    }
}

plain_entity!();
