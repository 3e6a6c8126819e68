//! The cloud that a contract is checked against, with two projects of the test's own.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};
use trefoil_pods::{Cloud, Credentials, Options, Service};
use trefoil_podsim::{Backend, IMAGE_ID, PASSWORD, Sim};

use super::column;
use crate::harness::keystone::{LAB_AUTH_URL, LAB_PASSWORD, add_user, log_in, subject_token};
use crate::harness::{Reply, User, id, merged};

pub(super) struct Subject {
    /// Unique to this run, for naming what all projects see.
    pub(super) name: String,
    pub(super) region: &'static str,
    pub(super) backend: Backend,
    pub(super) cloud: Cloud,
    pub(super) keystone: User,
    /// Has the roles of trefoil's service user.
    pub(super) admin: Account,
    pub(super) owner: Account,
    pub(super) other: Account,
    password: &'static str,
    sim: Option<Sim>,
}

/// One user's clients for the pod.
pub(super) struct Account {
    pub(super) user_id: String,
    pub(super) project_id: String,
    pub(super) neutron: User,
    pub(super) nova: User,
}

impl Subject {
    pub(super) async fn simulated(region: &'static str) -> Self {
        let sim = Sim::start(3).await.unwrap();
        Self::new(region, &sim.auth_url(), PASSWORD, Some(sim)).await
    }

    pub(super) async fn lab(region: &'static str) -> Self {
        let subject = Self::new(region, LAB_AUTH_URL, LAB_PASSWORD, None).await;
        // This makes the service project's default group. Left to it, 2026.2 does so while it
        // deletes another group, and refuses the deletion if two race for that.
        let Account { neutron, project_id, .. } = &subject.admin;
        let groups = neutron.list(&format!("security-groups?project_id={project_id}")).await;
        assert!(groups.iter().any(|group| group["name"] == "default"));
        subject
    }

    async fn new(
        region: &'static str,
        auth_url: &str,
        password: &'static str,
        sim: Option<Sim>,
    ) -> Self {
        let cloud = Cloud::new(credentials(auth_url, password), Options::default()).unwrap();
        let mut keystone = User::new(auth_url, "", String::new(), String::new());
        let admin = log_in(&keystone, "trefoil", "service", password).await;
        let admin = Account::new(&cloud, region, admin).await;
        keystone.token.clone_from(&admin.nova.token);

        let name = format!("contract-{:08x}", rand::random::<u32>());
        let member = async |role: &str| {
            let name = format!("{name}-{role}");
            match &sim {
                Some(sim) => sim.add_user(&name, &name, &["member"]),
                None => _ = add_user(&keystone, &name, password, "member").await,
            }
            Account::new(&cloud, region, log_in(&keystone, &name, &name, password).await).await
        };
        let (owner, other) = tokio::join!(member("owner"), member("other"));
        let backend = match &sim {
            Some(sim) => sim.pod(region).backend(),
            None => backend(&admin.neutron).await,
        };
        Self { name, region, backend, cloud, keystone, admin, owner, other, password, sim }
    }

    /// Leaves the pods as they were, even if the contract is broken.
    pub(super) async fn check(self, contract: impl AsyncFnOnce(&Self)) {
        let outcome = AssertUnwindSafe(contract(&self)).catch_unwind().await;
        self.clean_up().await;
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
        assert_eq!(self.sim.map(|sim| sim.leftovers()).unwrap_or_default(), [""; 0]);
    }

    pub(super) async fn log_in(&self, user: &str, project: &str, password: Option<&str>) -> Reply {
        log_in(&self.keystone, user, project, password.unwrap_or(self.password)).await
    }

    pub(super) async fn as_admin(&self, region: &str, service: Service) -> User {
        client(&self.cloud, region, service, &self.keystone.token, &self.admin.project_id).await
    }

    async fn clean_up_routers(&self) {
        let (neutron, owned) =
            (&self.admin.neutron, format!("project_id={}", self.owner.project_id));
        for floating_ip in neutron.list(&format!("floatingips?{owned}")).await {
            neutron.remove("floatingips", id(&floating_ip)).await;
        }
        for router in neutron.list(&format!("routers?{owned}")).await.iter().map(id) {
            neutron.update("routers", router, json!({"routes": []})).await;
            let detach = neutron.neutron(&format!("routers/{router}/remove_router_interface"));
            for port in neutron.list(&format!("ports?{owned}&device_id={router}")).await {
                // A port may only name the router. If it is more, the router's deletion fails.
                neutron.put(&detach, json!({"port_id": id(&port)})).await;
            }
            neutron.remove("routers", router).await;
        }
    }

    async fn clean_up(&self) {
        let accounts = [&self.other, &self.owner];
        for account in accounts {
            account.clean_up_nova().await;
        }
        let flavors = self.admin.nova.get("/flavors?is_public=none").await.expect(200);
        for flavor in
            column(&flavors["flavors"], "id").iter().filter(|it| it.starts_with(&self.name))
        {
            self.admin.nova.delete(&format!("/flavors/{flavor}")).await.expect(202);
        }
        let neutron = &self.admin.neutron;
        self.clean_up_routers().await;
        for collection in ["ports", "networks", "security-groups"] {
            for Account { project_id, .. } in accounts {
                for resource in neutron.list(&format!("{collection}?project_id={project_id}")).await
                {
                    // A DHCP agent would make its port again. That goes with the network.
                    if resource["device_owner"] != "network:dhcp" {
                        neutron.remove(collection, id(&resource)).await;
                    }
                }
            }
        }
        for Account { user_id, project_id, .. } in accounts.iter().filter(|_| self.sim.is_none()) {
            self.keystone.delete(&format!("/users/{user_id}")).await.expect(204);
            self.keystone.delete(&format!("/projects/{project_id}")).await.expect(204);
        }
    }
}

impl Account {
    async fn new(cloud: &Cloud, region: &str, login: Reply) -> Self {
        let token = subject_token(&login);
        let body = login.expect(201);
        let project_id = id(&body["token"]["project"]);
        Self {
            user_id: id(&body["token"]["user"]).into(),
            project_id: project_id.into(),
            neutron: client(cloud, region, Service::Network, &token, project_id).await,
            nova: client(cloud, region, Service::Compute, &token, project_id).await,
        }
    }

    /// Asks for a small server without a network, unless `attributes` say otherwise.
    pub(super) async fn try_boot(&self, attributes: &Value) -> Reply {
        let base =
            json!({"name": "vm", "flavorRef": "1", "imageRef": IMAGE_ID, "networks": "none"});
        let request = self.nova.post("/servers", json!({"server": merged(&base, attributes)}));
        request.header(MICROVERSION, "compute 2.60").await
    }

    /// Returns the server's id once it is active.
    pub(super) async fn boot(&self, attributes: Value) -> String {
        let server = self.try_boot(&attributes).await.expect(202);
        self.wait_for(id(&server["server"]), "ACTIVE").await;
        id(&server["server"]).into()
    }

    pub(super) async fn wait_for(&self, server: &str, status: &str) -> Value {
        eventually(async || {
            let server =
                self.nova.get(&format!("/servers/{server}")).await.expect(200)["server"].take();
            let is_idle = server["OS-EXT-STS:task_state"].is_null();
            (is_idle && server["status"] == status).then_some(server)
        })
        .await
    }

    pub(super) async fn delete_server(&self, server: &str) {
        let path = format!("/servers/{server}");
        self.nova.delete(&path).await.expect(204);
        eventually(async || (self.nova.get(&path).await.status == 404).then_some(())).await;
    }

    async fn clean_up_nova(&self) {
        for server in column(&self.nova.get("/servers").await.expect(200)["servers"], "id") {
            self.delete_server(server).await;
        }
        let groups = self.nova.get("/os-server-groups").await.expect(200);
        for group in column(&groups["server_groups"], "id") {
            self.nova.delete(&format!("/os-server-groups/{group}")).await.expect(204);
        }
        for pair in self.nova.get("/os-keypairs").await.expect(200)["keypairs"].as_array().unwrap()
        {
            let name = pair["keypair"]["name"].as_str().unwrap();
            self.nova.delete(&format!("/os-keypairs/{name}")).await.expect(202);
        }
    }
}

/// The lab's options decide a pod's release, and no API names it.
async fn backend(neutron: &User) -> Backend {
    let extensions = neutron.list("extensions").await;
    let has = |alias: &str| extensions.iter().any(|it| it["alias"] == alias);
    match (has("dvr"), has("security-groups-default-rules")) {
        (false, true) => Backend::Ovn,
        (false, false) => Backend::OvnZed,
        (true, true) => Backend::OpenVswitch,
        (true, false) => Backend::OpenVswitchZed,
    }
}

pub(super) const MICROVERSION: &str = "OpenStack-API-Version";

/// Waits for what a real pod does in the background.
pub(super) async fn eventually<T>(probe: impl AsyncFn() -> Option<T>) -> T {
    for _ in 0..240 {
        if let Some(found) = probe().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    panic!("the pod never got there");
}

/// The service user's.
pub(super) fn credentials(auth_url: &str, password: &str) -> Credentials {
    Credentials {
        auth_url: auth_url.parse().unwrap(),
        login: trefoil_pods::Login::Password(trefoil_pods::Account {
            username: "trefoil".into(),
            password: password.into(),
            project_name: "service".into(),
            user_domain_name: "Default".into(),
            project_domain_name: "Default".into(),
        }),
    }
}

async fn client(cloud: &Cloud, region: &str, service: Service, token: &str, project: &str) -> User {
    let url = cloud.region(region).endpoint(service).await.unwrap();
    let url = url.as_str().trim_end_matches('/').trim_end_matches("/v2.0");
    User::new(url, "", token.into(), project.into())
}
