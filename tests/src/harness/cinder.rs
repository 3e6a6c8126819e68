//! A client for a Cinder: the top's, or a pod's.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Federation, Reply, User, id};

/// One user's calls to a Cinder at one microversion. Paths start after the version or project id.
#[derive(Clone)]
pub(crate) struct Cinder {
    user: User,
    root: String,
    minor: u32,
}

impl User {
    pub(crate) fn cinder(&self) -> Cinder {
        Cinder::new(self.clone(), "/volume/v3".into())
    }
}

impl Cinder {
    pub(crate) fn new(user: User, root: String) -> Self {
        Self { user, root, minor: 70 }
    }

    /// The user's calls to a pod itself, behind the top's back.
    pub(crate) fn in_pod(top: &Federation, user: &User, region: &str) -> Self {
        Self::new(user.at(top.sim.pod(region).cinder().url()), format!("/v3/{}", user.project_id))
    }

    pub(crate) fn at(&self, minor: u32) -> Self {
        Self { minor, ..self.clone() }
    }

    pub(crate) async fn send(&self, method: Method, path: &str, body: Value) -> Reply {
        let call = self.user.request(method, &format!("{}/{path}", self.root));
        let call = call.header("OpenStack-API-Version", &format!("volume 3.{}", self.minor));
        if body.is_null() { call.await } else { call.text(body.to_string()).await }
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, Value::Null).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(Method::POST, path, body).await
    }

    pub(crate) async fn put(&self, path: &str, body: Value) -> Reply {
        self.send(Method::PUT, path, body).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Reply {
        self.send(Method::DELETE, path, Value::Null).await
    }

    /// Asks for a volume of 1 GiB, but for `fields`.
    pub(crate) async fn try_create(&self, mut fields: Value) -> Reply {
        fields.as_object_mut().unwrap().entry("size").or_insert(json!(1));
        self.post("volumes", json!({"volume": fields})).await
    }

    /// Returns the volume's id.
    pub(crate) async fn create(&self, fields: Value) -> String {
        id(&self.try_create(fields).await.expect(202)["volume"]).into()
    }

    pub(crate) async fn try_snapshot(&self, volume: &str) -> Reply {
        self.post("snapshots", json!({"snapshot": {"volume_id": volume}})).await
    }

    pub(crate) async fn snapshot(&self, volume: &str) -> String {
        id(&self.try_snapshot(volume).await.expect(202)["snapshot"]).into()
    }

    pub(crate) async fn try_back_up(&self, fields: Value) -> Reply {
        self.post("backups", json!({"backup": fields})).await
    }

    /// Returns the backup's id.
    pub(crate) async fn back_up(&self, fields: Value) -> String {
        id(&self.try_back_up(fields).await.expect(202)["backup"]).into()
    }

    /// Offers a volume. Returns the transfer, with its key.
    pub(crate) async fn offer(&self, fields: Value) -> Value {
        self.post("volume-transfers", json!({"transfer": fields})).await.expect(202)["transfer"]
            .take()
    }

    pub(crate) async fn accept(&self, offer: &Value) -> Reply {
        let body = json!({"accept": {"auth_key": offer["auth_key"]}});
        self.post(&format!("volume-transfers/{}/accept", id(offer)), body).await
    }

    pub(crate) async fn volume(&self, id: &str) -> Value {
        self.get(&format!("volumes/{id}")).await.expect(200)["volume"].take()
    }

    /// `query` is a collection with anything after it, as in `volumes/detail?name=a`.
    pub(crate) async fn list(&self, query: &str) -> Vec<Value> {
        let envelope = match query.split(['/', '?']).next().unwrap() {
            "types" => "volume_types",
            "qos-specs" => "qos_specs",
            collection => collection,
        };
        serde_json::from_value(self.get(query).await.expect(200)[envelope].take()).unwrap()
    }

    pub(crate) async fn act(&self, id: &str, action: Value) -> Reply {
        self.post(&format!("volumes/{id}/action"), action).await
    }

    /// Returns the type's id.
    pub(crate) async fn create_type(&self, fields: Value) -> String {
        id(&self.post("types", json!({"volume_type": fields})).await.expect(200)["volume_type"])
            .into()
    }

    pub(crate) async fn set_quota(&self, project_id: &str, limits: Value) -> Reply {
        let path = format!("os-quota-sets/{project_id}");
        self.put(&path, json!({"quota_set": limits})).await
    }

    /// The project's volumes, snapshots and gigabytes, in use or reserved.
    pub(crate) async fn usage(&self) -> [i64; 3] {
        let path = format!("os-quota-sets/{}?usage=true", self.user.project_id);
        let set = self.get(&path).await.expect(200)["quota_set"].take();
        let taken = |it: &Value| it["in_use"].as_i64().unwrap() + it["reserved"].as_i64().unwrap();
        ["volumes", "snapshots", "gigabytes"].map(|resource| taken(&set[resource]))
    }
}
