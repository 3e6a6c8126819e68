use sea_orm::entity::prelude::*;

use crate::value::{NetworkId, PodId, ResourceType, Timestamp};

/// A resource's copy in one pod. The row appears before the copy and goes after it, so once the
/// resource is deleted it is the tombstone.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "routings")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub resource_type: ResourceType,
    pub top_id: String,
    pub pod_id: PodId,
    pub project_id: String,
    pub bottom_id: Option<String>,
    /// A create call has gone out and its answer has not been recorded.
    pub uncertain: bool,
    /// The network that the copy is, or is part of.
    pub network_id: Option<NetworkId>,
    /// The copy is the pod's own, and stays when the top lets go.
    pub adopted: bool,
    /// The router or floating IP that the copy is a part of. A port has one once it is attached.
    pub parent_id: Option<String>,
    /// When a network's copy that no port needs is to go. For a group's copy, when it was found to
    /// have no member, or until when the pod may be busy with its last one.
    pub expires_at: Option<Timestamp>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
