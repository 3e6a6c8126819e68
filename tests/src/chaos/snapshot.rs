//! All that the checker looks at: the public APIs, the pods, the agents and the pools' tables.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};
use trefoil_podsim::IMAGE_ID;

use super::agent::Agent;
use super::client::{CINDER, NEUTRON, NOVA};
use super::journal::{Entry, label};
use super::world::{TENANTS, World};
use crate::harness::id;

const NEUTRONS: [&str; 10] = [
    "networks",
    "subnets",
    "ports",
    "security-groups",
    "address-groups",
    "security-group-rules",
    "routers",
    "floatingips",
    "trunks",
    "qos/policies",
];

/// Tables that are empty once tenants have nothing.
const RECORDS: [&str; 13] = [
    "moves WHERE ended_at IS NULL",
    "borrowed_roles",
    "provisional_changes",
    "copies WHERE resource_type NOT IN ('flavor', 'volume_type')",
    "gateway_connections",
    "segments",
    "router_legs",
    "memberships",
    "port_forwardings",
    "boots",
    "volume_records",
    "rbac_policies",
    "tags",
];

#[derive(Clone, Serialize)]
pub(super) struct Snapshot {
    pub(super) top: Cloud,
    pub(super) pods: Vec<Cloud>,
    /// For each of the world's gateways, what its agent shows, by network.
    pub(super) agents: Vec<BTreeMap<String, Value>>,
    /// Every address, MAC, VLAN id and VNI that is taken, as `network value`.
    pub(super) pools: BTreeSet<String>,
    pub(super) records: BTreeMap<&'static str, usize>,
    /// The images and roles that moves have left.
    pub(super) scaffolding: Vec<Value>,
    pub(super) quotas: Vec<Quota>,
    #[serde(skip)]
    pub(super) journal: Vec<Entry>,
    pub(super) internal_errors: Vec<String>,
}

/// Resources by collection, as an admin sees them.
#[derive(Clone, Default, Serialize)]
pub(super) struct Cloud(pub(super) BTreeMap<&'static str, Vec<Value>>);

#[derive(Clone, Debug, Serialize)]
pub(super) struct Quota {
    pub(super) project_id: String,
    pub(super) resource: String,
    /// With what is reserved.
    pub(super) used: i64,
    pub(super) limit: i64,
}

impl Snapshot {
    /// Nova's and Cinder's lists come last, since reading them may prompt trefoil to catch up.
    pub(super) async fn take(world: &World) -> Self {
        let collections = || NEUTRONS.into_iter().chain(["servers", "volumes"]);
        let pods = world.sim.pods().iter();
        let pods = pods.map(|pod| {
            Cloud(collections().map(|it| (it, pod.list(it.trim_start_matches("qos/")))).collect())
        });
        let mut pods: Vec<_> = pods.collect();
        let (agents, pools) = (agents(world).await, pools(world).await);
        let mut records = BTreeMap::new();
        for table in RECORDS {
            records.insert(table, world.query(&format!("SELECT 1 FROM {table}")).await.len());
        }
        let mut top = Cloud::default();
        for collection in NEUTRONS {
            top.0.insert(collection, list(world, collection).await);
        }
        pods[0].mark_adopted(&top);
        let quotas = quotas(world).await;
        for collection in ["servers", "volumes"] {
            top.0.insert(collection, list(world, collection).await);
        }
        pods.iter_mut().for_each(|pod| pod.take_ids_of(&top));
        let mut scaffolding = world.sim.images();
        scaffolding.retain(|image| image["id"] != IMAGE_ID);
        scaffolding.extend(world.sim.granted_roles().iter().map(|role| json!(role)));
        let journal = world.journal.entries().clone();
        let internal_errors = world.journal.internal_errors();
        Self { top, pods, agents, pools, records, scaffolding, quotas, journal, internal_errors }
    }
}

impl Cloud {
    /// Shows the pod's own external network as a copy of the one that has adopted it, or not at all.
    fn mark_adopted(&mut self, top: &Self) {
        let own = self.with("networks", "description", &json!(""));
        let Some(own) = own.first().map(|network| network["id"].clone()) else { return };
        let adopter = top.with("networks", "router:external", &json!(true)).pop();
        for (&collection, items) in &mut self.0 {
            let is_part = |it: &Value| match collection {
                "ports" => it["network_id"] == own && it["device_owner"] == "network:distributed",
                _ => it["id"] == own || it["network_id"] == own,
            };
            let original = match (adopter, collection) {
                (Some(network), "networks") => &network["id"],
                (Some(network), "subnets") => &network["subnets"][0],
                (Some(_), _) => continue,
                (None, _) => {
                    items.retain(|it| !is_part(it));
                    continue;
                }
            };
            for part in items.iter_mut().filter(|it| is_part(it)) {
                part["description"] = json!(format!("trefoil::{}", original.as_str().unwrap()));
            }
        }
    }

    /// A server or volume that has moved has another id in its pod, but still its label.
    fn take_ids_of(&mut self, top: &Self) {
        let mut ids = BTreeMap::new();
        for collection in ["servers", "volumes"] {
            for own in self.all(collection) {
                let at_top = top.all(collection).iter().find(|it| label(it) == label(own));
                ids.extend(at_top.map(|it| (id(own).to_owned(), it["id"].clone())));
            }
        }
        for item in self.0.values_mut().flatten() {
            for field in ["id", "device_id"] {
                if let Some(id) = item[field].as_str().and_then(|own| ids.get(own)) {
                    item[field] = id.clone();
                }
            }
        }
    }

    pub(super) fn all(&self, collection: &str) -> &[Value] {
        &self.0[collection]
    }

    pub(super) fn get(&self, collection: &str, id: &Value) -> Option<&Value> {
        self.all(collection).iter().find(|it| it["id"] == *id)
    }

    pub(super) fn with(&self, collection: &str, field: &str, value: &Value) -> Vec<&Value> {
        self.all(collection).iter().filter(|it| it[field] == *value).collect()
    }
}

/// A collection of the top, with every project's items.
pub(super) async fn list(world: &World, collection: &str) -> Vec<Value> {
    let path = match collection {
        "servers" => format!("{NOVA}/servers/detail?all_tenants=1"),
        "volumes" => format!("{CINDER}/volumes/detail?all_tenants=1"),
        _ => format!("{NEUTRON}/{collection}"),
    };
    let items = world.admin().read(&path).await
        [collection.trim_start_matches("qos/").replace('-', "_")]
    .take();
    serde_json::from_value(items).unwrap()
}

async fn agents(world: &World) -> Vec<BTreeMap<String, Value>> {
    let mut agents = Vec::new();
    for agent in world.agents.iter().map(Agent::driver) {
        let mut networks = BTreeMap::new();
        for held in agent.networks().await.unwrap() {
            let observed = agent.observe(held.network).await.unwrap();
            networks.insert(held.network.to_string(), json!(observed));
        }
        agents.push(networks);
    }
    agents
}

async fn pools(world: &World) -> BTreeSet<String> {
    let mut taken = BTreeSet::new();
    let sql = "SELECT network_id, address FROM ip_allocations \
        UNION ALL SELECT network_id, address FROM mac_allocations";
    for row in world.query(sql).await {
        let (network, address): (String, String) = row.try_get_many_by_index().unwrap();
        taken.insert(format!("{network} {address}"));
    }
    for row in world.query("SELECT network_id, number FROM segment_allocations").await {
        let (network, number): (String, i64) = row.try_get_many_by_index().unwrap();
        taken.insert(format!("{network} {number}"));
    }
    taken
}

async fn quotas(world: &World) -> Vec<Quota> {
    let (admin, mut quotas) = (world.admin(), Vec::new());
    for project_id in TENANTS.map(|name| world.sim.project_id(name)) {
        for (path, envelope) in [
            (format!("{NEUTRON}/quotas/{project_id}/details"), "quota"),
            (format!("{NOVA}/os-quota-sets/{project_id}/detail"), "quota_set"),
            (format!("{CINDER}/os-quota-sets/{project_id}?usage=true"), "quota_set"),
        ] {
            for (resource, quota) in admin.read(&path).await[envelope].as_object().unwrap() {
                let Some(limit) = quota["limit"].as_i64() else { continue };
                let used = ["used", "in_use", "reserved"].map(|it| quota[it].as_i64().unwrap_or(0));
                let (project_id, resource) = (project_id.clone(), resource.clone());
                quotas.push(Quota { project_id, resource, used: used.iter().sum(), limit });
            }
        }
    }
    quotas
}
