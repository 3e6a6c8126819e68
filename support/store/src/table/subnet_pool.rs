use ipnet::IpNet;
use sea_orm::entity::prelude::*;

use crate::value::{AddressScopeId, Json, SubnetPoolId, Timestamp};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "subnet_pools")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: SubnetPoolId,
    pub project_id: String,
    pub name: String,
    pub ip_version: i64,
    pub prefixes: Json<Vec<IpNet>>,
    pub min_prefixlen: i64,
    pub max_prefixlen: i64,
    pub default_prefixlen: i64,
    /// Per project: addresses for IPv4, /64s for IPv6.
    pub default_quota: Option<i64>,
    pub is_default: bool,
    pub address_scope_id: Option<AddressScopeId>,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();
