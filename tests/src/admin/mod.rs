//! The Admin API, and the choice of pod.

mod access;
mod bindings;
mod choice;
mod connections;
mod gateways;
mod holdings;
mod jobs;
mod links;
mod lost_pod;
mod networks;
mod openapi;
mod pods;
mod routers;
mod routings;
mod schema;
mod upgrade;

use serde_json::{Value, json};

use crate::harness::{Federation, Reply, User, merged, on};

/// An admin's client for the Admin API. Paths start after `/admin/v1.0/`.
struct Operator(User);

impl Operator {
    fn of(top: &Federation) -> Self {
        Self(top.admin())
    }

    async fn get(&self, path: &str) -> Reply {
        self.0.get(&full(path)).await
    }

    async fn post(&self, path: &str, attributes: Value) -> Reply {
        self.0.post(&full(path), json!({ envelope(path): attributes })).await
    }

    async fn put(&self, path: &str, attributes: Value) -> Reply {
        self.0.put(&full(path), json!({ envelope(path): attributes })).await
    }

    async fn delete(&self, path: &str) -> Reply {
        self.0.delete(&full(path)).await
    }

    async fn create(&self, path: &str, attributes: Value) -> Value {
        self.post(path, attributes).await.expect(200)[envelope(path)].take()
    }

    async fn update(&self, path: &str, attributes: Value) -> Value {
        self.put(path, attributes).await.expect(200)[envelope(path)].take()
    }

    async fn show(&self, path: &str) -> Value {
        self.get(path).await.expect(200)[envelope(path)].take()
    }

    async fn list(&self, path: &str) -> Vec<Value> {
        let items = self.get(path).await.expect(200)[format!("{}s", envelope(path))].take();
        serde_json::from_value(items).unwrap()
    }

    /// Has every pod looked at again.
    async fn resync(&self) {
        let resource = json!({"project_id": self.0.project_id});
        let job = json!({"type": "resource_recycle", "resource": resource});
        self.create("jobs", merged(&job, &resource)).await;
    }

    /// Follows the links from a first page to the end.
    async fn walk(&self, path: &str) -> Vec<Value> {
        let name = format!("{}s", envelope(path));
        let (mut page, mut items) = (self.get(path).await.expect(200), Vec::new());
        loop {
            items.append(page[&name].as_array_mut().unwrap());
            let Some(next) = page[format!("{name}_links")][0]["href"].as_str() else {
                return items;
            };
            page = self.0.get(&format!("/admin{next}")).await.expect(200);
        }
    }
}

fn full(path: &str) -> String {
    format!("/admin/v1.0/{path}")
}

fn envelope(path: &str) -> &str {
    match path.split(['/', '?']).next().unwrap() {
        "bindings" => "pod_binding",
        collection => collection.trim_end_matches('s'),
    }
}

/// The path of an item.
fn at(collection: &str, item: &Value) -> String {
    match item.get("id").unwrap_or(&item["pod_id"]) {
        Value::String(id) => format!("{collection}/{id}"),
        id => format!("{collection}/{id}"),
    }
}

/// A network of `demo`'s with a server in each of `zones`, once the jobs are done.
async fn stretched(top: &Federation, zones: &[&str]) -> String {
    let network = top.demo().network("10.0.0.0/24").await;
    for zone in zones {
        top.demo().nova().boot(on(&network, zone)).await;
    }
    top.settle().await;
    network
}

fn pod_path(top: &Federation, region: &str) -> String {
    format!("pods/{}", top.pod_id(region))
}

/// Checks an error's status, and that its body mentions `cause`.
#[track_caller]
fn refused(reply: Reply, status: u16, cause: &str) {
    let body = reply.expect(status).to_string();
    assert!(body.contains(cause), "{body} does not mention {cause}");
}
