use ipnet::IpNet;
use sea_orm::entity::prelude::*;

use crate::value::{AddressGroupId, Direction, Ethertype, GroupId, RuleId, Text, Timestamp};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "security_group_rules")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: RuleId,
    pub project_id: String,
    pub security_group_id: GroupId,
    pub direction: Direction,
    pub ethertype: Ethertype,
    pub protocol: Option<String>,
    pub port_range_min: Option<i64>,
    pub port_range_max: Option<i64>,
    pub remote_ip_prefix: Option<Text<IpNet>>,
    pub remote_group_id: Option<GroupId>,
    pub remote_address_group_id: Option<AddressGroupId>,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();
