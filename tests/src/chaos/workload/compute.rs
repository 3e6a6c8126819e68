//! The steps that go to Nova's and Cinder's APIs.

use rand::Rng;
use rand::seq::IndexedRandom;
use reqwest::Method;
use serde_json::{Value, json};
use trefoil_podsim::IMAGE_ID;

use super::{Tenant, Thing, nothing_else, path};
use crate::chaos::client::{ADMIN, Verdict};
use crate::chaos::journal::{Change, EXISTS, label};
use crate::chaos::world::timeout;
use crate::harness::{envelope, id};

impl Tenant<'_> {
    pub(super) async fn boot(&mut self) -> Option<Verdict> {
        let port = self.maybe(0.3, "ports");
        let network =
            self.network_with_subnet().filter(|_| port.is_none() || self.rng.random_bool(0.3));
        let mut nics = Vec::from_iter(port.iter().map(|port| json!({"port": port.id})));
        nics.extend(network.iter().map(|network| json!({"uuid": network.id})));
        nics.first()?;
        let flavor = self.rng.random_range(1..=2).to_string();
        let mut body = json!({"imageRef": IMAGE_ID, "flavorRef": flavor, "networks": nics});
        if self.rng.random_bool(0.8) {
            let hint = network.and_then(|it| it.body["availability_zone_hints"].get(0).cloned());
            body["availability_zone"] = hint.unwrap_or(json!(format!("az{}", self.pod_number())));
        }
        if let Some(group) = self.maybe(0.5, "security-groups") {
            body["security_groups"] = json!([{"name": group.id}]);
        }
        let also = |server: &str| Vec::from_iter(port.map(|port| attached(&port.label, server)));
        let sent = self.world.journal.tick();
        let (verdict, server) = self.create("servers", body, &[], also).await;
        if let Some(server) = server {
            for port in self.ports_of(&server).await {
                self.note_own_port(sent, port, &server);
            }
        }
        Some(verdict)
    }

    pub(super) async fn attach_interface(&mut self) -> Option<Verdict> {
        let server = self.pick("servers")?;
        let (body, changes) = match self.maybe(0.5, "ports") {
            Some(port) => (json!({"port_id": port.id}), vec![attached(&port.label, &server.label)]),
            None => (json!({"net_id": self.network_with_subnet()?.id}), Vec::new()),
        };
        let (sent, path) = (self.world.journal.tick(), format!("{}/os-interface", server.path()));
        let is_new = changes.is_empty();
        let answer = self.ask(Method::POST, &path, json!({"interfaceAttachment": body}), changes);
        let answer = answer.await;
        if is_new && answer.verdict() == Verdict::Acknowledged {
            let made = answer.content();
            let port = json!({"id": made["port_id"], "network_id": made["net_id"]});
            self.note_own_port(sent, port, &server);
        }
        Some(answer.verdict())
    }

    pub(super) async fn detach_interface(&mut self) -> Option<Verdict> {
        let server = self.pick("servers")?;
        let ports = self.ports_of(&server).await;
        let Some(port) = ports.choose(&mut self.rng) else { return Some(Verdict::Refused) };
        let attribute = if is_made_for_server(port) { EXISTS } else { "server" };
        let change = Change::new(label(port), attribute, Value::Null);
        let path = format!("{}/os-interface/{}", server.path(), id(port));
        Some(self.ask(Method::DELETE, &path, Value::Null, vec![change]).await.verdict())
    }

    pub(super) async fn create_volume(&mut self) -> Option<Verdict> {
        let beside = self.pick("servers").map(|server| server.body["availability_zone"].clone());
        let body = json!({"size": self.rng.random_range(1..4), "availability_zone": beside});
        Some(self.create("volumes", body, &[], nothing_else).await.0)
    }

    pub(super) async fn attach_volume(&mut self) -> Option<Verdict> {
        let (server, volume) = self.neighbours()?;
        let path = format!("{}/os-volume_attachments", server.path());
        let body = json!({"volumeAttachment": {"volumeId": volume.id}});
        let sent = self.world.journal.tick();
        let answer = self.client.send(Method::POST, &path, &body).await;
        // A volume that has to come from another pod has no device yet, and may never get one.
        let verdict = match answer.verdict() {
            Verdict::Acknowledged if answer.content()["device"].is_null() => Verdict::Unknown,
            verdict => verdict,
        };
        self.world.journal.record(sent, verdict, vec![attached(&volume.label, &server.label)]);
        Some(answer.verdict())
    }

    /// The operator's doing. It changes nothing that the tenants have been told.
    pub(super) async fn move_elsewhere(&mut self) -> Option<Verdict> {
        let thing = self.pick_if(|it| matches!(it.collection, "servers" | "volumes"))?;
        let order =
            json!({format!("{}_id", envelope(thing.collection)): thing.id, "confirm": true});
        let (admin, moves) = (self.world.admin(), format!("{ADMIN}/moves"));
        let answer = admin.send(Method::POST, &moves, &json!({"move": order})).await;
        if answer.verdict() == Verdict::Acknowledged && self.rng.random_bool(0.25) {
            tokio::time::sleep(timeout().mul_f64(self.rng.random_range(0.0..0.5))).await;
            let revert = format!("{moves}/{}/revert", id(answer.content()));
            admin.send(Method::POST, &revert, &json!({})).await;
        }
        Some(answer.verdict())
    }

    pub(super) async fn detach_volume(&mut self) -> Option<Verdict> {
        let (server, volume) = self.neighbours()?;
        let path = format!("{}/os-volume_attachments/{}", server.path(), volume.id);
        let changes = vec![Change::new(&volume.label, "server", Value::Null)];
        Some(self.ask(Method::DELETE, &path, Value::Null, changes).await.verdict())
    }

    /// A server and a volume, which mostly are not known to have begun in different zones.
    fn neighbours(&mut self) -> Option<(Thing, Thing)> {
        let (volume, may_be_apart) = (self.pick("volumes")?, self.rng.random_bool(0.3));
        let server = self.pick_if(|it| {
            let zone = &it.body["availability_zone"];
            it.collection == "servers"
                && (may_be_apart || zone.is_null() || *zone == volume.body["availability_zone"])
        })?;
        Some((server, volume))
    }

    /// None, if the request fails.
    async fn ports_of(&self, server: &Thing) -> Vec<Value> {
        let answer = self.client.get(&format!("{}?device_id={}", path("ports"), server.id)).await;
        answer.body["ports"].as_array().cloned().unwrap_or_default()
    }

    /// A port that trefoil has made for a server stays with it until somebody says otherwise.
    fn note_own_port(&self, sent: u64, body: Value, server: &Thing) {
        if !is_made_for_server(&body) {
            return;
        }
        let port = id(&body).to_owned();
        let exists = Change::new(&port, EXISTS, true).needing(&server.label);
        let changes = vec![exists, attached(&port, &server.label)];
        self.world.journal.record(sent, Verdict::Acknowledged, changes);
        let thing = Thing { collection: "ports", id: port.clone(), label: port, body };
        self.project.things.borrow_mut().push(thing);
    }
}

fn attached(label: &str, server: &str) -> Change {
    Change::new(label, "server", server).needing(server)
}

fn is_made_for_server(port: &Value) -> bool {
    label(port) == id(port)
}
