//! A whole federation in one process: the real gateway, jobs and database, in front of simulated
//! pods and L2 gateways.

mod cinder;
mod database;
mod jobs;
mod json;
pub(crate) mod keystone;
mod nova;
pub(crate) mod switch;
mod user;

use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::process::Command;
use tracing_subscriber::EnvFilter;
use trefoil_gateway::{App, Config, Server};
use trefoil_l2gw::agent::SimulatedAgent;
use trefoil_podsim::{PASSWORD, Sim};

use crate::programs::program;

pub(crate) use cinder::Cinder;
pub(crate) use database::Database;
pub(crate) use jobs::eventually;
pub(crate) use json::{NOBODY, id, merged, mutations, texts};
pub(crate) use nova::{Nova, inside, on, request};
pub(crate) use user::{Reply, User, envelope};

pub(crate) const AGENT_CREDENTIAL: &str = "a-credential-for-simulated-agents";
const CREDENTIAL_KEY: &str = "a-key-for-the-logins-of-foreign-pods";

/// Only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(90);

/// Pods `Pod1`, `Pod2`... are in zones `az1`, `az2`..., and each has an L2 gateway.
pub(crate) struct Federation {
    pub(crate) sim: Sim,
    server: Server,
    members: Vec<Member>,
    _database: Database,
}

struct Member {
    region: String,
    pod_id: String,
    agent: SimulatedAgent,
}

impl Federation {
    pub(crate) async fn start(pods: usize) -> Self {
        Self::start_with(pods, |_| ()).await
    }

    pub(crate) async fn start_with(pods: usize, adjust: impl FnOnce(&mut Config)) -> Self {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "trefoil=warn".into());
        // Only the first test gets to install it.
        let _ = tracing_subscriber::fmt().with_env_filter(filter).with_test_writer().try_init();

        let sim = Sim::start(pods).await.unwrap();
        let database = Database::create().await;
        let mut config = config(&sim, &database);
        adjust(&mut config);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Server::start(config, listener).await.unwrap();

        let mut top = Self { sim, server, members: Vec::new(), _database: database };
        for number in 1..=pods {
            let agent = SimulatedAgent::start(AGENT_CREDENTIAL).await.unwrap();
            top.members.push(top.register(number, agent).await);
        }
        top
    }

    /// Tells a new database of the same pods and gateways.
    pub(crate) async fn register_again(mut self) -> Self {
        for (number, member) in (1..).zip(std::mem::take(&mut self.members)) {
            self.members.push(self.register(number, member.agent).await);
        }
        self
    }

    async fn register(&self, number: usize, agent: SimulatedAgent) -> Member {
        self.register_as(number, json!({"region_name": format!("Pod{number}")}), agent).await
    }

    /// One more pod, in the next zone.
    pub(crate) async fn admit(&mut self, fields: Value) {
        let agent = SimulatedAgent::start(AGENT_CREDENTIAL).await.unwrap();
        self.members.push(self.register_as(self.members.len() + 1, fields, agent).await);
    }

    async fn register_as(&self, number: usize, fields: Value, agent: SimulatedAgent) -> Member {
        let (admin, region) = (self.admin(), fields["region_name"].as_str().unwrap().to_owned());
        let pod = json!({"pod": merged(&json!({"az_name": format!("az{number}")}), &fields)});
        let pod = admin.post("/admin/v1.0/pods", pod).await.expect(200);
        let pod_id = pod["pod"]["pod_id"].as_str().unwrap().to_owned();

        let own_region = fields["keystone"]["region_name"].as_str().unwrap_or(&region);
        let gateway = json!({"l2_gateway": {
            "pod_id": pod_id,
            "driver": "linux",
            "url": agent.url(),
            "credential": AGENT_CREDENTIAL,
            "host": format!("{}-host1", own_region.to_lowercase()),
            "tunnel_ip": format!("192.0.2.{number}"),
        }});
        admin.post("/admin/v1.0/l2_gateways", gateway).await.expect(200);
        Member { region, pod_id, agent }
    }

    /// Stops trefoil, and starts it again with whatever `meanwhile` does to its settings or files.
    pub(crate) async fn restart(self, meanwhile: impl AsyncFnOnce(&mut Config)) -> Self {
        let mut config = Config::clone(&self.app().config);
        self.server.stop().await;
        meanwhile(&mut config).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { server: Server::start(config, listener).await.unwrap(), ..self }
    }

    /// The settings that a `trefoil` program needs to join this federation, as variables.
    pub(crate) fn environment(&self) -> [(&str, String); 7] {
        [
            ("TREFOIL_API__LISTEN", "127.0.0.1:0".into()),
            ("TREFOIL_DATABASE__URL", self.app().config.database_url.expose_secret().into()),
            ("TREFOIL_KEYSTONE__AUTH_URL", self.sim.auth_url()),
            ("TREFOIL_KEYSTONE__USERNAME", "trefoil".into()),
            ("TREFOIL_KEYSTONE__PASSWORD", PASSWORD.into()),
            ("TREFOIL_KEYSTONE__PROJECT_NAME", "service".into()),
            ("TREFOIL_PODS__CREDENTIAL_KEY", CREDENTIAL_KEY.into()),
        ]
    }

    /// The `trefoil` program, with this federation's settings and nothing else.
    pub(crate) fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(program("trefoil"));
        command.args(words).env_clear().envs(self.environment()).kill_on_drop(true);
        command
    }

    pub(crate) fn calls_that_change(&self) -> usize {
        let services =
            self.sim.pods().iter().flat_map(|pod| [pod.neutron(), pod.nova(), pod.cinder()]);
        services.flat_map(|service| service.calls("*")).filter(|call| call.method != "GET").count()
    }

    pub(crate) fn app(&self) -> &App {
        self.server.app()
    }

    pub(crate) fn url(&self) -> &str {
        &self.app().public_url
    }

    pub(crate) fn pod_id(&self, region: &str) -> &str {
        &self.member(region).pod_id
    }

    pub(crate) fn agent(&self, region: &str) -> &SimulatedAgent {
        &self.member(region).agent
    }

    fn member(&self, region: &str) -> &Member {
        self.members.iter().find(|member| member.region == region).expect("no such pod")
    }

    pub(crate) fn admin(&self) -> User {
        self.user("admin", "admin")
    }

    pub(crate) fn demo(&self) -> User {
        self.user("demo", "demo")
    }

    pub(crate) fn alt(&self) -> User {
        self.user("alt", "alt")
    }

    /// Has only the role `reader`, in `demo`'s project.
    pub(crate) fn reader(&self) -> User {
        self.user("reader", "demo")
    }

    pub(crate) fn user(&self, name: &str, project: &str) -> User {
        User::new(self.url(), "/network", self.sim.token(name), self.sim.project_id(project))
    }

    /// An admin's calls to a pod's Neutron, behind the top's back.
    pub(crate) fn pod_neutron(&self, region: &str) -> User {
        self.admin().at(self.sim.pod(region).neutron().url())
    }
}

/// The defaults, but for waits that would only slow tests down.
fn config(sim: &Sim, database: &Database) -> Config {
    let text = format!(
        r#"
        [database]
        url = "{}"
        [keystone]
        auth_url = "{}"
        username = "trefoil"
        password = "{PASSWORD}"
        project_name = "service"
        [pods]
        credential_key = "{CREDENTIAL_KEY}"
        [network]
        vlan_ranges = ["physnet1:100:899"]
        copy_grace_seconds = 0
        dns_domain = "lab.example."
        "#,
        database.url(),
        sim.auth_url(),
    );
    let mut config = Config::parse(&text, []).unwrap();
    config.clients.breaker_cooldown = Duration::ZERO;
    config.clients.catalog_refresh_gap = Duration::ZERO;
    config
}
