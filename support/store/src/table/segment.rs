use sea_orm::entity::prelude::*;

use crate::value::{NetworkId, PodId, SegmentId, Timestamp};

/// A part of a network that is in one pod.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "segments")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: SegmentId,
    pub network_id: NetworkId,
    pub pod_id: PodId,
    /// An admin has asked for it. Otherwise it is a pod's copy of a stretched network.
    pub declared: bool,
    pub name: Option<String>,
    pub network_type: String,
    /// `<physical network in the pod>#<pod id>`.
    pub physical_network: String,
    pub segmentation_id: Option<i64>,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();
