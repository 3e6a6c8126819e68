//! What the jobs make of the pods and the gateways. Ports get into pods by an admin's binding, so
//! that these stories do not depend on Nova.

mod address_groups;
mod address_scopes;
mod back_ends;
mod copies;
mod dns;
mod faults;
mod forwardings;
mod gateways;
mod groups;
mod journal;
mod north_south;
mod qos;
mod queue;
mod routers;
mod shared_groups;
mod standbys;
mod stateless_groups;
mod switches;
mod tap;
mod trunks;

use serde_json::{Value, json};

use crate::harness::{Federation, eventually, id};

impl Federation {
    /// Creates a port of `demo`'s on the second host of pod `number`, and waits for the jobs.
    pub(crate) async fn port_in(&self, number: usize, network: &str, attributes: Value) -> Value {
        let port = self.start_port_in(number, network, attributes).await;
        self.settle().await;
        port
    }

    pub(crate) async fn start_port_in(
        &self,
        number: usize,
        network: &str,
        mut attributes: Value,
    ) -> Value {
        attributes["network_id"] = json!(network);
        attributes["project_id"] = json!(self.demo().project_id);
        attributes["binding:host_id"] = json!(format!("pod{number}-host2"));
        self.admin().create("ports", attributes).await
    }

    async fn bind(&self, port: &Value, host: &str) {
        self.admin().update("ports", id(port), json!({"binding:host_id": host})).await;
    }

    /// The copies of a top resource that a pod has.
    fn copies(&self, region: &str, collection: &str, top_id: &str) -> Vec<Value> {
        let mut all = self.sim.pod(region).list(collection);
        all.retain(|copy| copy["description"].as_str().is_some_and(|text| text.contains(top_id)));
        all
    }

    #[track_caller]
    fn copy(&self, region: &str, collection: &str, top_id: &str) -> Value {
        let mut copies = self.copies(region, collection, top_id);
        assert_eq!(copies.len(), 1, "{collection} in {region}: {copies:#?}");
        copies.remove(0)
    }

    /// Checks that the pods, the gateways and the top's pools are empty.
    async fn assert_clean(&self) {
        use sea_orm::EntityTrait;
        use trefoil_store::table::*;

        self.settle().await;
        assert_eq!(self.sim.leftovers(), [""; 0]);
        for pod in self.sim.pods() {
            assert_eq!(self.agent(pod.region()).driver().networks().await.unwrap(), []);
        }
        let db = self.app().store.read();
        assert_eq!(trefoil_plugin::ledger::in_neutron().all(db).await.unwrap(), []);
        assert_eq!(connection::Entity::find().all(db).await.unwrap(), []);
        assert_eq!(ip_allocation::Entity::find().all(db).await.unwrap(), []);
        assert_eq!(mac_allocation::Entity::find().all(db).await.unwrap(), []);
        assert_eq!(segment_allocation::Entity::find().all(db).await.unwrap(), []);
    }

    /// Has a pod lose an extension, and the top learn of that.
    async fn without(&self, region: &str, extension: &str) {
        self.settle().await;
        self.sim.pod(region).hide_extension(extension);
        self.resync_and_settle(region).await;
    }

    /// Waits until the Admin API's list of jobs mentions `text`.
    async fn await_complaint(&self, text: &str) {
        let jobs =
            async || self.admin().get("/admin/v1.0/jobs?all_projects=true").await.expect(200);
        eventually(async || jobs().await.to_string().contains(text)).await;
    }

    async fn remove_all(&self, ports: &[&Value], network: &str) {
        for port in ports {
            self.demo().remove("ports", id(port)).await;
        }
        self.admin().remove("networks", network).await;
    }
}

fn address(port: &Value) -> &str {
    port["fixed_ips"][0]["ip_address"].as_str().unwrap()
}
