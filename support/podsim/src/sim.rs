//! The whole simulated cloud.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use crate::api::Api;
use crate::glance::Glance;
use crate::keystone::{Keystone, Scope};
use crate::{Pod, Service};

/// Stops serving when it is dropped.
///
/// | User | Project | Role |
/// |---|---|---|
/// | `admin` | `admin` | admin |
/// | `demo`, `alt` | of the same name | member |
/// | `reader` | `demo` | reader |
/// | `trefoil` | `service` | admin, service |
///
/// Methods that take a name panic if nothing has that name.
pub struct Sim {
    identities: Arc<Mutex<Keystone>>,
    keystone: Service,
    images: Glance,
    glance: Service,
    pods: Vec<Pod>,
}

impl Sim {
    /// Starts regions `Pod1` to `Pod{pods}`, and `Central`, which has only identity and image.
    pub async fn start(pods: usize) -> io::Result<Self> {
        let mut regions: Vec<_> = (1..=pods).map(Pod::region_of).collect();
        regions.push("Central".into());
        let identities = Arc::new(Mutex::new(Keystone::new()));
        let shared = identities.clone();
        let keystone = Service::launch(Api::Keystone, &regions, &identities, move |request| {
            shared.lock().handle(request)
        })?;
        let images = Glance::default();
        let shared = images.clone();
        let glance = Service::launch(Api::Glance, &regions, &identities, move |request| {
            shared.handle(request)
        })?;
        let pods = (1..=pods).map(|number| Pod::launch(number, &identities, &images));
        Ok(Self { pods: pods.collect::<io::Result<_>>()?, identities, keystone, images, glance })
    }

    /// Keystone's address, with `/v3`.
    pub fn auth_url(&self) -> String {
        format!("{}/v3", self.keystone.url())
    }

    pub fn keystone(&self) -> &Service {
        &self.keystone
    }

    pub fn glance(&self) -> &Service {
        &self.glance
    }

    /// An image like `tiny`, but for `attributes`. Returns its id.
    pub fn add_image(&self, attributes: &Value) -> String {
        self.images.add(attributes)
    }

    /// Overwrites attributes without any check. `_hash` replaces the one that its data has.
    pub fn tamper_image(&self, id: &str, attributes: &Value) {
        self.images.tamper(id, attributes);
    }

    /// Also `tiny`.
    pub fn remove_image(&self, id: &str) {
        self.images.remove(id);
    }

    /// The `domains`, `projects` or `users` that have been made through the API.
    pub fn accounts(&self, kind: &str) -> Vec<Value> {
        self.identities.lock().directory.made.with("_kind", kind).cloned().collect()
    }

    pub fn remove_application_credential(&self, id: &str) {
        self.identities.lock().revoke_credential(id);
    }

    /// Those of all projects, oldest first.
    pub fn images(&self) -> Vec<Value> {
        self.images.all()
    }

    /// Each role that a user has been given since the start, as the project's id and the role.
    pub fn granted_roles(&self) -> Vec<(String, String)> {
        let grants = self.identities.lock().directory.grants.clone();
        grants.into_iter().map(|(project, _, role)| (project, role)).collect()
    }

    pub fn pods(&self) -> &[Pod] {
        &self.pods
    }

    pub fn pod(&self, region: &str) -> &Pod {
        self.pods.iter().find(|pod| pod.region() == region).expect("no such pod")
    }

    /// [`Pod::leftovers`] of all pods.
    pub fn leftovers(&self) -> Vec<String> {
        self.pods.iter().flat_map(Pod::leftovers).collect()
    }

    /// A new token for the user's project.
    pub fn token(&self, user: &str) -> String {
        self.scoped_token(user, Scope::Project)
    }

    /// It has the roles that the user has in its project.
    pub fn scoped_token(&self, user: &str, scope: Scope) -> String {
        self.identities.lock().token_for(user, scope).expect("no such user")
    }

    pub fn expire_token(&self, token: &str) {
        self.identities.lock().expire(token);
    }

    /// Its secret is the password that all users have.
    pub fn add_application_credential(&self, user: &str, id: &str) {
        self.identities.lock().credentials.insert(id.into(), user.into());
    }

    pub fn user_id(&self, name: &str) -> String {
        self.identities.lock().directory.user(name).expect("no such user").id.clone()
    }

    pub fn project_id(&self, name: &str) -> String {
        self.identities.lock().directory.project_id(name).expect("no such project").into()
    }

    /// Creates the project too, if need be. Roles that the given ones imply are added.
    pub fn add_user(&self, name: &str, project: &str, roles: &[&str]) {
        self.identities.lock().directory.add_user(name, project, roles);
    }

    /// With its users. The pods keep what it has.
    pub fn delete_project(&self, id: &str) {
        self.identities.lock().directory.delete_project(id);
    }

    /// The pod's Nova takes its quotas from Keystone, where it gets the stock ones as defaults.
    pub fn use_unified_limits(&self, region: &str) {
        let limits = self.identities.lock().limits.clone();
        self.pod(region).state().nova.use_unified_limits(limits, region);
    }

    /// Applies to tokens issued from now on. The default is an hour.
    pub fn set_token_lifetime(&self, lifetime: Duration) {
        self.identities.lock().token_lifetime = lifetime;
    }

    /// Revokes every token that the user has now.
    pub fn revoke_tokens(&self, user: &str) {
        self.identities.lock().revoke_tokens(user);
    }
}
