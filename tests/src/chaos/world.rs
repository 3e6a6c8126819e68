//! Three simulated pods with their agents, one database, and the replicas on it.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::Method;
use sea_orm::{ConnectionTrait, DatabaseConnection, QueryResult, Statement};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Mutex;
use trefoil_gateway::Config;
use trefoil_podsim::{PASSWORD, Sim};
use trefoil_store::Store;

use super::agent::Agent;
use super::client::{ADMIN, Client, NEUTRON, NOVA};
use super::database::DatabaseFaults;
use super::journal::Journal;
use super::log::Log;
use super::replica::{Form, Replica};
use super::trial::Plan;
use crate::harness::{AGENT_CREDENTIAL, Database, id, merged};

pub(super) const PODS: usize = 3;
pub(super) const TENANTS: [&str; 2] = ["demo", "alt"];
/// Each gateway's pod, counted from 0, with its host and its tunnel address. `Pod1` has two.
pub(super) const GATEWAYS: [(usize, &str, &str); 4] = [
    (0, "pod1-host1", "192.0.2.1"),
    (1, "pod2-host1", "192.0.2.2"),
    (2, "pod3-host1", "192.0.2.3"),
    (0, "pod1-host2", "192.0.2.101"),
];

pub(super) struct World {
    /// First, so that they end before what they use.
    pub(super) replicas: Vec<Mutex<Replica>>,
    /// Of those that serve the APIs.
    pub(super) urls: Vec<String>,
    pub(super) sim: Sim,
    pub(super) pod_ids: Vec<String>,
    /// These two are in the order of [`GATEWAYS`].
    pub(super) agents: Vec<Agent>,
    pub(super) gateway_ids: Vec<String>,
    pub(super) database_faults: DatabaseFaults,
    pub(super) http: reqwest::Client,
    pub(super) journal: Journal,
    pub(super) log: Log,
    /// It never expires, so each replica asks Keystone about it once.
    admin_token: String,
    sql: DatabaseConnection,
    _database: Database,
    _directory: TempDir,
}

pub(super) struct OpenJob {
    pub(super) name: String,
    pub(super) error: String,
    pub(super) failures: i64,
    /// Changes with each run.
    pub(super) fence: i64,
}

impl World {
    pub(super) async fn start(plan: &Plan, log: Log) -> Self {
        let (sim, directory) = (Sim::start(PODS).await.unwrap(), TempDir::new().unwrap());
        let database = migrated_database(plan).await;
        let (mut replicas, database_faults) = (Vec::new(), DatabaseFaults::default());
        for form in forms(plan, &config(&sim, &database), &directory, &database_faults) {
            let mut replica = Replica::new(form, log.clone());
            replica.start().await;
            replicas.push(replica);
        }
        let mut agents = Vec::new();
        for _ in GATEWAYS {
            agents.push(Agent::start().await);
        }
        #[allow(deprecated, reason = "ring is the one provider that the workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let mut world = Self {
            admin_token: sim.token("admin"),
            urls: replicas.iter().take(3).map(|replica| replica.url.clone()).collect(),
            replicas: replicas.into_iter().map(Mutex::new).collect(),
            http: http.timeout(Duration::from_secs(120)).build().unwrap(),
            sql: sea_orm::Database::connect(database.url()).await.unwrap(),
            journal: Journal::default(),
            sim,
            pod_ids: Vec::new(),
            agents,
            gateway_ids: Vec::new(),
            database_faults,
            log,
            _database: database,
            _directory: directory,
        };
        world.federate().await;
        world
    }

    pub(super) fn admin(&self) -> Client<'_> {
        Client::with_token(self, "admin", self.admin_token.clone())
    }

    async fn post(&self, root: &str, path: &str, body: Value) -> Value {
        self.admin().insist(Method::POST, &format!("{root}/{path}"), body).await
    }

    async fn federate(&mut self) {
        for number in 1..=PODS {
            let pod =
                json!({"region_name": format!("Pod{number}"), "az_name": format!("az{number}")});
            let pod = self.post(ADMIN, "pods", json!({"pod": pod})).await;
            self.pod_ids.push(pod["pod"]["pod_id"].as_str().unwrap().into());
        }
        for (agent, (pod, host, tunnel_ip)) in self.agents.iter().zip(GATEWAYS) {
            let gateway = json!({
                "pod_id": self.pod_ids[pod],
                "url": agent.url,
                "credential": AGENT_CREDENTIAL,
                "host": host,
                "tunnel_ip": tunnel_ip,
            });
            let gateway = self.post(ADMIN, "l2_gateways", json!({"l2_gateway": gateway})).await;
            self.gateway_ids.push(id(&gateway["l2_gateway"]).into());
        }
        self.admin().read(&format!("{NOVA}/flavors")).await;
    }

    /// Creates one in `Pod1`, and returns its id. An adopted one is shared too.
    pub(super) async fn external_network(&self, is_adopted: bool) -> String {
        for former in self.sim.pod("Pod1").list("networks") {
            self.in_first_pod(Method::DELETE, &format!("networks/{}", id(&former)), None).await;
        }
        let network = json!({
            "router:external": true,
            "shared": is_adopted,
            "provider:network_type": "flat",
            "provider:physical_network": "public",
        });
        let subnet_of = |network: &Value| {
            json!({"subnet": {
                "network_id": network["network"]["id"],
                "cidr": "203.0.113.0/28",
                "ip_version": 4,
                "enable_dhcp": false,
            }})
        };
        if is_adopted {
            let own = Some(json!({"network": network}));
            let own = self.in_first_pod(Method::POST, "networks", own).await;
            self.in_first_pod(Method::POST, "subnets", Some(subnet_of(&own))).await;
        }
        let network = merged(&network, &json!({"availability_zone_hints": ["Pod1"]}));
        let public = self.post(NEUTRON, "networks", json!({"network": network})).await;
        if !is_adopted {
            self.post(NEUTRON, "subnets", subnet_of(&public)).await;
        }
        id(&public["network"]).into()
    }

    /// An admin's call to the Neutron of `Pod1`, behind the top's back.
    async fn in_first_pod(&self, method: Method, path: &str, body: Option<Value>) -> Value {
        let url = format!("{}/v2.0/{path}", self.sim.pod("Pod1").neutron().url());
        let mut request = self.http.request(method, url).header("X-Auth-Token", &self.admin_token);
        if let Some(body) = body {
            request = request.json(&body);
        }
        let response = request.send().await.unwrap().error_for_status().unwrap();
        response.json().await.unwrap_or_default()
    }

    /// Does now what each pod's periodic resync would.
    pub(super) async fn resync(&self) {
        let project = self.sim.project_id("admin");
        let job = json!({
            "type": "resource_recycle", "project_id": project, "resource": {"project_id": project},
        });
        self.admin().send(Method::POST, &format!("{ADMIN}/jobs"), &json!({"job": job})).await;
    }

    pub(super) async fn query(&self, sql: &str) -> Vec<QueryResult> {
        let statement = Statement::from_string(self.sql.get_database_backend(), sql);
        self.sql.query_all_raw(statement).await.unwrap()
    }

    /// The jobs that are running or will run, but for those that always will.
    pub(super) async fn open_jobs(&self) -> Vec<OpenJob> {
        let sql = "SELECT kind, resource_id, pod_id, error, failures, fence FROM jobs \
            WHERE leased_until IS NOT NULL OR completed < requested OR failures > 0 \
            OR due_at IS NOT NULL \
            AND kind NOT IN ('resync', 'capacity', 'l2_gateway_watch', 'segment_aggregate')";
        let describe = |row: &QueryResult| {
            let text =
                |index| row.try_get_by_index::<Option<String>>(index).unwrap().unwrap_or_default();
            let number = |index| row.try_get_by_index(index).unwrap();
            let name = format!("{} {} in {}", text(0), text(1), text(2));
            OpenJob { name, error: text(3), failures: number(4), fence: number(5) }
        };
        self.query(sql).await.iter().map(describe).collect()
    }
}

/// How long a call to a pod may take. Leases, holds and the pace of jobs are in proportion.
pub(super) fn timeout() -> Duration {
    Duration::from_secs(super::number("TREFOIL_CHAOS_TIMEOUT_SECONDS", 2) as u64)
}

/// Migrating would take longer than a trial, so each gets a copy of one file.
async fn migrated_database(plan: &Plan) -> Database {
    static TEMPLATE: OnceLock<Vec<u8>> = OnceLock::new();

    let database = match plan.planted_bug {
        Some(_) => Database::Sqlite(TempDir::new().unwrap()),
        None => Database::create().await,
    };
    let url = database.url();
    let Some(path) = url.strip_prefix("sqlite://") else { return database };
    match TEMPLATE.get() {
        Some(template) => std::fs::write(path, template).unwrap(),
        None => {
            let store = Store::open(&url).await.unwrap();
            store.read().execute_unprepared("PRAGMA wal_checkpoint(TRUNCATE)").await.unwrap();
            store.close().await.unwrap();
            _ = TEMPLATE.set(std::fs::read(path).unwrap());
        }
    }
    if let Some(bug) = plan.planted_bug {
        sea_orm::Database::connect(url).await.unwrap().execute_unprepared(bug).await.unwrap();
    }
    database
}

fn forms(plan: &Plan, config: &str, directory: &TempDir, faults: &DatabaseFaults) -> Vec<Form> {
    if plan.real_kills.is_some() {
        let path = directory.path().join("trefoil.toml");
        std::fs::write(&path, config).unwrap();
        let form = |command| Form::Process { command, config: path.clone() };
        return ["serve", "serve", "serve", "xjob"].map(form).into();
    }
    let mut config = Config::parse(config, []).unwrap();
    config.jobs.tick = timeout() / 40;
    config.clients.breaker_cooldown = Duration::from_millis(50);
    config.clients.catalog_refresh_gap = Duration::ZERO;
    vec![Form::Thread(config.into(), faults.clone()); 2]
}

/// Pools and quotas are small, so that numbers are used again and limits are reached.
fn config(sim: &Sim, database: &Database) -> String {
    let (database, keystone, timeout) = (database.url(), sim.auth_url(), timeout().as_secs());
    let hold = 2 * timeout + 1;
    format!(
        r#"
        [database]
        url = "{database}"
        [keystone]
        auth_url = "{keystone}"
        username = "trefoil"
        password = "{PASSWORD}"
        project_name = "service"
        [pods]
        timeout_seconds = {timeout}
        [jobs]
        lease_seconds = {timeout}
        resync_seconds = 3600
        [network]
        vlan_ranges = ["physnet1:100:102"]
        vni_ranges = ["1000:1015"]
        copy_grace_seconds = 0
        [quotas]
        network = 4
        subnet = 6
        port = 24
        router = 2
        floatingip = 3
        security_group = 4
        [compute]
        hold_seconds = {hold}
        quota_instances = 5
        [volume]
        hold_seconds = {hold}
        quota_volumes = 3
        "#
    )
}
