use std::collections::{BTreeMap, BTreeSet};

use sea_orm::entity::prelude::*;

use crate::value::{Json, PodId, QuotaService, Timestamp};

/// A project's limits in one service of a pod, where they are not the pod's defaults.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "pod_quotas")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub project_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub service: QuotaService,
    #[sea_orm(primary_key, auto_increment = false)]
    pub pod_id: PodId,
    /// What the pod's operator has set, by the pod's names. Negative means no limit.
    pub caps: Json<BTreeMap<String, i64>>,
    /// What trefoil has asked for. Of several concurrent calls, any may be the last to arrive.
    pub raised: Json<BTreeMap<String, BTreeSet<i64>>>,
    pub raised_at: Timestamp,
    /// The limits that the pod has said it has raised.
    pub granted: Option<Json<BTreeSet<String>>>,
    /// The project used the pod before raises were recorded, and has not been looked at since.
    pub is_inherited: bool,
}

plain_entity!();
