use std::collections::{BTreeMap, BTreeSet};

use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Family;
use crate::table::CatalogCopy;
use crate::value::{Json, PodId, Provenance, Text, Timestamp};

/// A volume type or a group type.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "volume_types")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Text<Uuid>,
    pub family: Family,
    pub name: String,
    pub description: Option<String>,
    pub is_public: bool,
    /// False for an adopted type with encryption or QoS, which a copy would silently lack.
    pub is_portable: bool,
    pub extra_specs: Json<BTreeMap<String, String>>,
    /// The specs that an admin has set or unset at the top. In the others, pods may differ.
    pub edited_specs: Json<BTreeSet<String>>,
    pub encryption: Json<Imposed<Encryption>>,
    /// The id of its [`super::QosSpecs`].
    pub qos: Json<Imposed<Uuid>>,
    /// Who may use a private type.
    pub projects: Json<BTreeSet<String>>,
    /// From the ledger.
    #[sea_orm(ignore)]
    pub copies: BTreeMap<PodId, CatalogCopy>,
    pub provenance: Json<Provenance>,
    /// The row stays, or the type would be adopted again from a pod that still has it.
    pub deleted: bool,
    pub created_at: Timestamp,
}

/// What an admin has decided for all pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Imposed<T> {
    /// Each pod keeps what it has.
    #[default]
    Nothing,
    Absence,
    Value(T),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Encryption {
    pub provider: String,
    pub control_location: String,
    pub cipher: Option<String>,
    pub key_size: Option<u32>,
}

plain_entity!();
