use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::value::{Direction, Json, QosPolicyId, Timestamp};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "qos_policies")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: QosPolicyId,
    pub project_id: String,
    pub name: String,
    /// The project's new networks get it.
    pub is_default: bool,
    /// Three at most, since no two [conflict](QosEffect::conflicts_with).
    pub rules: Json<Vec<QosRule>>,
    pub description: String,
    pub revision: i64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

plain_entity!();

/// Stored in the shape that Neutron shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QosRule {
    pub id: Uuid,
    #[serde(flatten)]
    pub effect: QosEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum QosEffect {
    BandwidthLimit { max_kbps: u32, max_burst_kbps: u32, direction: Direction },
    DscpMarking { dscp_mark: u8 },
}

impl QosEffect {
    /// Neutron's name for the type of rule.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::BandwidthLimit { .. } => "bandwidth_limit",
            Self::DscpMarking { .. } => "dscp_marking",
        }
    }

    /// Whether both decide the same thing.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let subject = |effect: &Self| match *effect {
            Self::BandwidthLimit { direction, .. } => Some(direction),
            Self::DscpMarking { .. } => None,
        };
        subject(self) == subject(other)
    }
}
