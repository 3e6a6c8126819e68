//! Projects and users of the test's own in the lab's Keystone.

use std::panic::{AssertUnwindSafe, resume_unwind};

use futures::FutureExt;
use reqwest::Method;
use serde_json::json;

use super::Player;
use crate::harness::{User, id};

const KEYSTONE: &str = "http://127.0.0.1:20500/v3";
const NEUTRON: &str = "http://127.0.0.1:21696";
const PASSWORD: &str = "trefoil-lab";

/// In an order in which they can be deleted.
const COLLECTIONS: [&str; 6] =
    ["routers", "ports", "networks", "subnetpools", "security-groups", "rbac-policies"];

pub(super) struct Tenants {
    keystone: User,
    /// `admin`, `demo` and `alt`, each with its user id.
    users: Vec<(User, String)>,
}

impl Tenants {
    /// Runs `work` with new tenants, and removes them even if it panics.
    pub(super) async fn lend<F: Future>(work: impl FnOnce(Player) -> F) -> F::Output {
        let tenants = Self::create().await;
        let user = |at: usize| tenants.users[at].0.clone();
        let run = AssertUnwindSafe(work(Player::new(user(0), user(1), user(2))));
        let outcome = run.catch_unwind().await;
        tenants.remove().await;
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    async fn create() -> Self {
        let keystone = User::new(KEYSTONE, "", log_in("admin").await, String::new());
        let mut users = Vec::new();
        for role in ["admin", "member", "member"] {
            let name = format!("differential-{}", uuid::Uuid::new_v4().simple());
            let project = keystone.post("/projects", json!({"project": {"name": name}})).await;
            let project = id(&project.expect(201)["project"]).to_owned();
            let user = json!({"user": {"name": name, "password": PASSWORD}});
            let user = id(&keystone.post("/users", user).await.expect(201)["user"]).to_owned();
            let roles = keystone.get(&format!("/roles?name={role}")).await.expect(200);
            let grant =
                format!("/projects/{project}/users/{user}/roles/{}", id(&roles["roles"][0]));
            keystone.request(Method::PUT, &grant).await.expect(204);
            users.push((User::new(NEUTRON, "", log_in(&name).await, project), user));
        }
        Self { keystone, users }
    }

    async fn remove(self) {
        let admin = &self.users[0].0;
        for collection in COLLECTIONS {
            for (User { project_id, .. }, _) in &self.users {
                for item in admin.list(&format!("{collection}?project_id={project_id}")).await {
                    admin.remove(collection, id(&item)).await;
                }
            }
        }
        for (User { project_id, .. }, user) in &self.users {
            self.keystone.delete(&format!("/users/{user}")).await.expect(204);
            self.keystone.delete(&format!("/projects/{project_id}")).await.expect(204);
        }
    }
}

/// A token for the user and the project of this name.
async fn log_in(name: &str) -> String {
    let domain = json!({"id": "default"});
    let user = json!({"name": name, "domain": domain, "password": PASSWORD});
    let auth = json!({"auth": {
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"name": name, "domain": domain}},
    }});
    let nobody = User::new(KEYSTONE, "", String::new(), String::new());
    let reply = nobody.post("/auth/tokens", auth).await;
    assert_eq!(reply.status, 201, "cannot log in to the lab: {}", reply.body);
    reply.headers["x-subject-token"].to_str().unwrap().into()
}
