use std::collections::BTreeMap;
use std::ops::AddAssign;

use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};

use crate::value::{Json, PodId, Timestamp, words};

/// The last that was heard of a pod's room for servers, or for volumes.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "capacities")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub pod_id: PodId,
    #[sea_orm(primary_key, auto_increment = false)]
    pub workload: Workload,
    /// Whether the catalog has the service that the workload needs in the pod.
    pub offered: bool,
    pub usage: Json<Usages>,
    /// The same for each zone, by the pod's name for it, if the pod offers several.
    pub zone_usage: Option<Json<BTreeMap<String, Usages>>>,
    pub read_at: Option<Timestamp>,
    /// Why the latest attempt brought no newer reading.
    pub error: Option<String>,
}

words! {
    Workload {
        Server = "server",
        Volume = "volume",
    }
}

/// By resource, such as `VCPU`.
pub type Usages = BTreeMap<String, Usage>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub used: u64,
    /// What can be given out: less what is reserved, and with overcommitment.
    pub total: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.used = self.used.saturating_add(other.used);
        self.total = self.total.saturating_add(other.total);
    }
}

plain_entity!();
