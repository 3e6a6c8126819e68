use std::collections::{BTreeMap, BTreeSet};

use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};

use crate::table::CatalogCopy;
use crate::value::{Json, PodId, Provenance, Timestamp};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "flavors")]
pub struct Model {
    /// The same in every pod.
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub name: String,
    pub size: Json<Size>,
    pub is_public: bool,
    pub description: Option<String>,
    pub extra_specs: Json<BTreeMap<String, String>>,
    /// Who may use a private flavor.
    pub projects: Json<BTreeSet<String>>,
    /// From the ledger.
    #[sea_orm(ignore)]
    pub copies: BTreeMap<PodId, CatalogCopy>,
    pub provenance: Json<Provenance>,
    /// The row stays, or the flavor would be adopted again from a pod that still has it.
    pub deleted: bool,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub vcpus: i64,
    pub ram: i64,
    pub disk: i64,
    pub ephemeral: i64,
    pub swap: i64,
    pub rxtx_factor: f64,
}

plain_entity!();
