use std::collections::{BTreeMap, BTreeSet};

use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};

use super::scheduling::Workload;
use crate::value::{Extension, Json, PodId, Timestamp, VlanRange, VniRange};

/// The pod's names for its zones, each with whether it has an enabled host or back end.
pub type OwnZones = BTreeMap<String, bool>;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "pods")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: PodId,
    /// Its name. Unless it is foreign, that is its region in the catalog.
    pub region_name: String,
    /// The zone that users see. With `own_zones`, their name for `pod_az_name`, if there is one.
    pub az_name: String,
    /// The zone inside the pod; empty for the pod's default.
    pub pod_az_name: String,
    /// Users see each of the pod's own zones, and not the whole pod as one.
    pub own_zones: bool,
    /// As last read. A workload is missing until its service has answered once.
    pub zones: Option<Json<BTreeMap<Workload, OwnZones>>>,
    /// As last read. `None` until its Neutron has answered once.
    pub extensions: Option<Json<BTreeSet<Extension>>>,
    pub dc_name: String,
    /// What the pod allocates from by itself.
    pub vlan_ranges: Json<Vec<VlanRange>>,
    pub vni_ranges: Json<Vec<VniRange>>,
    /// The highest VNI that the pod accepts for a network.
    pub max_vni: i64,
    /// How many addresses of a DHCP subnet the pod takes for its own ports.
    pub service_addresses: i64,
    /// The pod keeps what it has, and gets no new servers or volumes.
    pub maintenance: bool,
    /// What the pod is set aside for; empty for general use.
    pub resource_affinity_tag: String,
    /// The percentage of any one resource at which the pod counts as full.
    pub capacity_threshold: i64,
    /// The pod passes a flow of which its routers see only one direction.
    pub asymmetric_routing: bool,
    pub foreign_cloud: Option<Json<ForeignCloud>>,
    pub created_at: Timestamp,
}

/// What only a pod with a Keystone and a Glance of its own has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ForeignCloud {
    pub keystone: OwnKeystone,
    /// The pod's flavor for each of these of the top's, by id or name.
    pub flavors: BTreeMap<String, String>,
    pub volume_types: BTreeMap<String, String>,
    /// Trefoil makes no flavors and no volume types there.
    pub has_fixed_catalog: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnKeystone {
    pub auth_url: String,
    pub region: String,
    pub interface: String,
    pub ca_certificates: Option<String>,
    /// The domain that trefoil has made there.
    pub domain_id: String,
    pub sealed_login: String,
    /// Counts the changes, so that a row that was read earlier brings no old login back.
    pub revision: u64,
}

impl Model {
    /// A nameless pod with every default.
    pub fn blank(now: Timestamp) -> Self {
        Self {
            id: PodId::random(),
            region_name: String::new(),
            az_name: String::new(),
            pod_az_name: String::new(),
            own_zones: false,
            zones: None,
            extensions: None,
            dc_name: String::new(),
            vlan_ranges: Json::default(),
            vni_ranges: Json::default(),
            max_vni: (*VniRange::VALID.end()).into(),
            service_addresses: 1,
            maintenance: false,
            resource_affinity_tag: String::new(),
            capacity_threshold: 90,
            asymmetric_routing: false,
            foreign_cloud: None,
            created_at: now,
        }
    }

    /// Tricircle's record of the top's own region, which is in no zone and hosts nothing.
    pub fn is_top(&self) -> bool {
        self.az_name.is_empty() && !self.own_zones
    }

    pub fn is_foreign(&self) -> bool {
        self.foreign_cloud.is_some()
    }

    pub fn offers(&self, extension: Extension) -> bool {
        self.extensions.as_ref().is_some_and(|all| all.contains(&extension))
    }

    pub fn zones_of(&self, workload: Workload) -> Option<&OwnZones> {
        self.zones.as_ref()?.get(&workload)
    }
}

plain_entity!();
