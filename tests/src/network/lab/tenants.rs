//! Projects and users of the test's own in the lab's Keystone.

use std::panic::{AssertUnwindSafe, resume_unwind};

use futures::FutureExt;

use super::Player;
use crate::harness::keystone::{LAB_AUTH_URL, LAB_PASSWORD, add_user, log_in, subject_token};
use crate::harness::{User, id};

/// The Zed pod, whose answers are the model for the top's.
const NEUTRON: &str = "http://127.0.0.1:22696";

/// In an order in which they can be deleted.
const COLLECTIONS: [&str; 9] = [
    "trunks",
    "routers",
    "ports",
    "networks",
    "subnetpools",
    "address-scopes",
    "security-groups",
    "qos/policies",
    "rbac-policies",
];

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
        let keystone = User::new(LAB_AUTH_URL, "", token_of("admin").await, String::new());
        let mut users = Vec::new();
        for role in ["admin", "member", "member"] {
            let name = format!("differential-{}", uuid::Uuid::new_v4().simple());
            let (project, user) = add_user(&keystone, &name, LAB_PASSWORD, role).await;
            users.push((User::new(NEUTRON, "", token_of(&name).await, project), user));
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
async fn token_of(name: &str) -> String {
    let nobody = User::new(LAB_AUTH_URL, "", String::new(), String::new());
    let reply = log_in(&nobody, name, name, LAB_PASSWORD).await;
    assert_eq!(reply.status, 201, "cannot log in to the lab: {}", reply.body);
    subject_token(&reply)
}
