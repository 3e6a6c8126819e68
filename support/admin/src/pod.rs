//! Pods, and the choice among them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::Name;

/// A registered region. Like all times in this API, its own are UTC, as in `2030-01-31 12:00:00`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Pod {
    pub pod_id: Uuid,
    /// Its name. Without `keystone`, that is its region in the catalog.
    pub region_name: String,
    /// The same as `region_name`.
    pub pod_name: String,
    /// The one zone that users see the pod as. With `own_zones`, their name for `pod_az_name`.
    pub az_name: String,
    /// The zone to ask the pod for when users ask for `az_name`.
    pub pod_az_name: String,
    /// Users see each of the pod's own zones. A record with neither this nor `az_name` is the top.
    pub own_zones: bool,
    pub zones: Zones,
    pub dc_name: String,
    /// What the pod allocates from by itself, as `physnet1:2000:2999`.
    pub vlan_ranges: Vec<String>,
    /// The same, as `1:4000`.
    pub vni_ranges: Vec<String>,
    pub max_vni: i64,
    pub service_addresses: i64,
    pub maintenance: bool,
    pub resource_affinity_tag: String,
    /// The percentage at which the pod counts as full.
    pub capacity_threshold: i64,
    pub asymmetric_routing: bool,
    /// Null for a pod that shares the top's Keystone and Glance.
    #[serde(default)]
    pub keystone: Option<Keystone>,
    /// The pod's own flavor for each of these of the top's, by id or name.
    #[serde(default)]
    pub flavor_map: BTreeMap<String, String>,
    #[serde(default)]
    pub volume_type_map: BTreeMap<String, String>,
    /// Trefoil makes no flavors and no volume types there.
    #[serde(default)]
    pub fixed_catalog: bool,
    /// By workload: `server` and `volume`.
    pub capacity: BTreeMap<String, Capacity>,
    pub health: Health,
}

/// What is left out keeps its value or, for a new pod, gets the default. That needs `region_name`.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PodChange {
    /// Also taken as `pod_name`.
    #[serde(alias = "pod_name")]
    pub region_name: Option<Name>,
    pub az_name: Option<Name>,
    pub pod_az_name: Option<Name>,
    pub own_zones: Option<bool>,
    pub dc_name: Option<Name>,
    pub vlan_ranges: Option<Vec<String>>,
    pub vni_ranges: Option<Vec<String>>,
    pub max_vni: Option<i64>,
    pub service_addresses: Option<i64>,
    pub maintenance: Option<bool>,
    pub resource_affinity_tag: Option<Name>,
    pub capacity_threshold: Option<i64>,
    pub asymmetric_routing: Option<bool>,
    /// For a pod with a Keystone of its own. It replaces the login that is stored.
    pub keystone: Option<KeystoneLogin>,
    /// These three need such a pod. An entry replaces that of its key, and an empty one removes it.
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub flavor_map: Option<BTreeMap<Name, Name>>,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub volume_type_map: Option<BTreeMap<Name, Name>>,
    pub fixed_catalog: Option<bool>,
}

/// A pod's own.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Keystone {
    pub auth_url: String,
    pub region_name: String,
    pub interface: String,
    /// The domain that holds trefoil's projects and users.
    pub domain_id: String,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeystoneLogin {
    pub auth_url: String,
    /// An admin's password or application credential, as in Keystone's request for a token.
    #[schema(value_type = Object)]
    pub auth: Value,
    /// It may be left out if only one region has a Neutron.
    pub region_name: Option<Name>,
    /// By default `public`.
    pub interface: Option<Name>,
    /// In PEM, to be trusted for this pod alone.
    pub ca_certificates: Option<String>,
}

/// The project that stands for one of the top's, in a pod with a Keystone of its own.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Counterpart {
    pub id: Uuid,
    pub pod_id: Uuid,
    pub project_id: String,
    /// Null until the pod has made it.
    pub pod_project_id: Option<String>,
    /// An operator has named it. Otherwise trefoil has made it, and deletes it when it is unused.
    pub is_mapped: bool,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCounterpart {
    pub pod_id: Uuid,
    pub project_id: Name,
    /// The id or the name of one of the pod's projects.
    pub pod_project: Name,
}

/// What users call the zones that a pod offers.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Zones {
    pub server: Vec<String>,
    pub volume: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Capacity {
    pub offered: bool,
    /// By resource, such as `VCPU`.
    pub usage: BTreeMap<String, Usage>,
    /// The same by the pod's name for each zone, if it offers several.
    pub zone_usage: Option<BTreeMap<String, BTreeMap<String, Usage>>>,
    pub read_at: Option<String>,
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub used: u64,
    pub total: u64,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Health {
    pub status: HealthStatus,
    /// `up` or `down`, for those that this process has called of late.
    pub services: BTreeMap<String, HealthStatus>,
    /// By their ids. One that carries no network is `unknown` until it has been probed.
    pub gateways: BTreeMap<Uuid, HealthStatus>,
    /// The pods to which a tunnel was down at the last probe.
    pub unreachable_pods: BTreeSet<Uuid>,
    pub jobs: Backlog,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HealthStatus {
    Up,
    Degraded,
    Down,
    Unknown,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Backlog {
    pub waiting: i64,
    pub failing: i64,
}

/// What tenants have lost with a pod, by the ids that they know.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Losses {
    pub servers: Vec<Uuid>,
    pub volumes: Vec<Uuid>,
    pub snapshots: Vec<Uuid>,
    #[serde(default)]
    pub backups: Vec<Uuid>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Binding {
    pub id: Uuid,
    pub tenant_id: String,
    pub pod_id: Uuid,
    pub is_binding: bool,
    /// The zones that it holds for, or null for all of the pod's.
    pub zones: Option<BTreeSet<String>>,
    pub created_at: String,
    pub updated_at: String,
}

/// A new binding needs both. As a filter, each that is there must match.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BindingKey {
    #[serde(alias = "project_id")]
    pub tenant_id: Option<Name>,
    pub pod_id: Option<Name>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BootQuestion {
    pub project_id: Option<String>,
    /// As in Nova's request for a boot.
    #[schema(value_type = Object)]
    pub server: Map<String, Value>,
    #[serde(default)]
    #[schema(value_type = Object)]
    pub scheduler_hints: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct PodChoice {
    pub pod_id: Option<Uuid>,
    pub region_name: Option<String>,
    pub refusal: Option<String>,
    pub binds: bool,
    pub pods: Vec<Candidate>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Candidate {
    pub pod_id: Uuid,
    pub region_name: String,
    pub az_name: String,
    /// Where in the pod the server would go, or null if the pod would choose.
    pub zone: Option<String>,
    pub is_bound: bool,
    pub percent_used: u64,
    pub ruled_out_by: Vec<Objection>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Objection {
    pub filter: String,
    pub reason: String,
}
