use sea_orm::entity::prelude::*;

use crate::value::SegmentId;

/// A host that reaches a declared segment, as its pod last said.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "segment_hosts")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub segment_id: SegmentId,
    #[sea_orm(primary_key, auto_increment = false)]
    pub host: String,
    /// False once the pod's Nova is known not to have the host.
    pub runs_servers: bool,
    /// Its compute service is enabled and alive.
    pub is_up: bool,
    pub serves_dhcp: bool,
}

plain_entity!();
