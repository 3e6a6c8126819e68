use sea_orm::entity::prelude::*;

use crate::value::{Json, PodId, Timestamp, VlanRange, VniRange};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "pods")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: PodId,
    pub region_name: String,
    /// The zone that users see. Empty for the top's own region, which hosts nothing.
    pub az_name: String,
    /// The zone inside the pod; empty for the pod's default.
    pub pod_az_name: String,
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
    pub created_at: Timestamp,
}

impl Model {
    /// A nameless pod with every default.
    pub fn blank(now: Timestamp) -> Self {
        Self {
            id: PodId::random(),
            region_name: String::new(),
            az_name: String::new(),
            pod_az_name: String::new(),
            dc_name: String::new(),
            vlan_ranges: Json::default(),
            vni_ranges: Json::default(),
            max_vni: (*VniRange::VALID.end()).into(),
            service_addresses: 1,
            maintenance: false,
            resource_affinity_tag: String::new(),
            capacity_threshold: 90,
            asymmetric_routing: false,
            created_at: now,
        }
    }

    pub fn is_top(&self) -> bool {
        self.az_name.is_empty()
    }
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
