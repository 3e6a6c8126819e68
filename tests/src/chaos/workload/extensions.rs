//! The steps for QoS policies, trunks, port forwardings and DNS names.

use rand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Tenant, nothing_else, path};
use crate::chaos::client::Verdict;
use crate::chaos::journal::Change;

impl Tenant<'_> {
    /// Gives a network, port or floating IP a policy that an admin has made, or takes it away.
    pub(super) async fn limit(&mut self) -> Option<Verdict> {
        let user =
            self.pick_if(|it| ["networks", "ports", "floatingips"].contains(&it.collection))?;
        let (admin, policies) = (self.world.admin(), path("qos/policies"));
        let name = format!("policy {}", self.rng.random_range(0..2));
        let found = admin.send(Method::GET, &format!("{policies}?name={name}"), &Value::Null).await;
        let Some(policy) = found.body["policies"][0]["id"].as_str() else {
            let new = json!({"policy": {"name": name, "shared": true}});
            return Some(admin.send(Method::POST, &policies, &new).await.verdict());
        };
        let rules = format!("{policies}/{policy}/bandwidth_limit_rules");
        let rule = json!({"bandwidth_limit_rule": {"max_kbps": self.rng.random_range(1..1000)}});
        match found.body["policies"][0]["rules"][0]["id"].as_str() {
            Some(id) => admin.send(Method::PUT, &format!("{rules}/{id}"), &rule).await,
            None => admin.send(Method::POST, &rules, &rule).await,
        };
        let policy = json!(self.rng.random_bool(0.75).then_some(policy));
        let change = Change::new(&user.label, "qos_policy_id", policy.clone());
        self.update(&user, json!({"qos_policy_id": policy}), change).await
    }

    pub(super) async fn name_port(&mut self) -> Option<Verdict> {
        let (port, name) = (self.pick("ports")?, format!("name-{}", self.rng.random_range(0..100)));
        let change = Change::new(&port.label, "dns_name", json!(name));
        self.update(&port, json!({"dns_name": name}), change).await
    }

    pub(super) async fn create_trunk(&mut self) -> Option<Verdict> {
        let body = json!({"port_id": self.pick("ports")?.id});
        Some(self.create("trunks", body, &[], nothing_else).await.0)
    }

    pub(super) async fn change_subport(&mut self) -> Option<Verdict> {
        let (trunk, port) = (self.pick("trunks")?, self.pick("ports")?);
        let verb = if self.rng.random_bool(0.75) { "add" } else { "remove" };
        let vlan = self.rng.random_range(1..5);
        let subport =
            json!({"port_id": port.id, "segmentation_type": "vlan", "segmentation_id": vlan});
        let path = format!("{}/{verb}_subports", trunk.path());
        Some(
            self.ask(Method::PUT, &path, json!({"sub_ports": [subport]}), Vec::new())
                .await
                .verdict(),
        )
    }

    /// Adds a forwarding, or deletes one.
    pub(super) async fn forward(&mut self) -> Option<Verdict> {
        let (floating, port) = (self.pick("floatingips")?, self.pick("ports")?);
        let all = format!("{}/port_forwardings", floating.path());
        let read = async |path: &str| self.client.send(Method::GET, path, &Value::Null).await.body;
        let (held, shown) = (read(&all).await, read(&port.path()).await);
        let (method, path, body) = match held["port_forwardings"][0]["id"].as_str() {
            Some(id) if self.rng.random_bool(0.3) => {
                (Method::DELETE, format!("{all}/{id}"), Value::Null)
            }
            _ => {
                let number = self.rng.random_range(1..5);
                let new = json!({
                    "protocol": "tcp", "external_port": number, "internal_port": number,
                    "internal_port_id": port.id,
                    "internal_ip_address": shown["port"]["fixed_ips"][0]["ip_address"].as_str()?,
                });
                (Method::POST, all, json!({"port_forwarding": new}))
            }
        };
        Some(self.ask(method, &path, body, Vec::new()).await.verdict())
    }
}
