//! Stopping the server in the source, and starting its successor in the target.

use futures::future::try_join_all;
use serde_json::{Value, json};
use trefoil_plugin::compute::{flavor, key_pair, nic, server};
use trefoil_plugin::moves::switch::{self, Arrival};
use trefoil_plugin::moves::{choice, progress};
use trefoil_plugin::{Caller, Operation, alias};
use trefoil_pods::{Actor, Method, Service};
use trefoil_store::job::Job;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Flavor, KeyPair, Server};
use trefoil_store::table::moves::{Item, Part};
use trefoil_store::value::{JobKind, MovePurpose, Timestamp};
use uuid::Uuid;

use super::mover::{Api, Known, Mover, Slot, TASK, blocked, text};
use super::{image, plan};
use crate::Failure;
use crate::error::Result;
use crate::flows::Flow;
use crate::flows::compute::{interface, pod_quota, prepare};
use crate::flows::flow::id_in;

/// Terraform would rebuild a server whose image has changed, and replace one whose key has.
const KEPT: [&str; 4] = ["created", "image", "key_name", "user_id"];
/// What a boot takes as Nova shows it.
const SHOWN_AS_GIVEN: [&str; 7] =
    ["OS-DCF:diskConfig", "accessIPv4", "accessIPv6", "description", "metadata", "name", "tags"];
const ZONE: &str = "OS-EXT-AZ:availability_zone";

impl Mover<'_> {
    /// Reads the server again, since its move may have been queued for long.
    pub(super) async fn prepare_server(&mut self) -> Result<()> {
        if self.row.server().is_none() {
            return Ok(());
        }
        let (record, flow) = (self.record().await?, self.as_member(Service::Compute).await?);
        let (mut cargo, _) = super::cargo::read_server(&self.run.jobs, &record).await?;
        let ids = |cargo: &[_]| Vec::from_iter(cargo.iter().map(|it: &Item| it.source_id));
        if ids(&cargo.items) != ids(&self.row.cargo.items) {
            return Err(blocked("the server's volumes have changed"));
        }
        // Networks that it has left since the last run must still be let go.
        cargo.networks.extend(&self.row.cargo.networks);
        self.note(|row| row.cargo.0 = cargo.clone()).await?;
        prepare::flavor(&flow, &self.run.pod, &self.flavor().await?).await?;
        self.hints(&flow, &record).await?;
        self.prepare_networks().await
    }

    async fn prepare_networks(&self) -> Result<()> {
        let ask = async |op: Operation| match progress::lock(&op, self.row.id).await? {
            row if row.holds_records() => switch::send_networks_ahead(&op, &row).await,
            _ => Ok(()),
        };
        self.run.transaction(ask).await?;
        let jobs = self.row.cargo.networks.iter();
        let jobs = jobs.map(|&id| Job::new(JobKind::Network, id, self.row.target_pod_id));
        try_join_all(jobs.map(|job| self.run.jobs.finish(job))).await.map(drop)
    }

    /// Returns whether nothing writes to the disks any more.
    pub(super) async fn stop_server(&mut self) -> Result<bool> {
        let Some(item) = self.row.server().cloned() else { return Ok(true) };
        let (nova, id) = (Api::nova(&self.source().await?), item.source_id);
        if item.status() == "ACTIVE" {
            match self.look_for_stop(&nova).await? {
                Known::Made(_) => {}
                Known::InDoubt => return Ok(false),
                Known::Absent => {
                    self.note(|row| row.stopped_at = Some(Timestamp::now())).await?;
                    let request = nova.action(id, &json!({"os-stop": null}));
                    let send = async |_| Ok::<_, Failure>(request.send().await.map(|_| id)?);
                    self.ask(Slot::Stop, send).await?;
                }
            }
        }
        let now = nova.require(id).await?;
        let attached = now["os-extended-volumes:volumes_attached"].as_array().map_or(0, Vec::len);
        match text(&now["status"]) {
            _ if !now[TASK].is_null() => Ok(false),
            _ if attached + 1 != self.row.cargo.items.len() => {
                Err(blocked("the server's volumes have changed"))
            }
            "SHUTOFF" | "SHELVED" | "SHELVED_OFFLOADED" => Ok(true),
            other => Err(blocked(format!("the server is {other}, where it should have stopped"))),
        }
    }

    pub(super) async fn look_for_stop(&mut self, nova: &Api) -> Result<Known> {
        let id = self.item(0).source_id;
        let find = async |_| {
            let now = nova.require(id).await?;
            Ok((now["status"] == "SHUTOFF" || now[TASK] == "powering-off").then_some(id))
        };
        self.look(Slot::Stop, find).await
    }

    /// `None` until the target's server is in the state that the source's had.
    pub(super) async fn start_server(&mut self) -> Result<Option<Arrival>> {
        let id = match self.look_for_copy(0).await? {
            Known::Made(id) => id,
            Known::InDoubt => return Ok(None),
            Known::Absent => return self.boot().await.map(|()| None),
        };
        let (nova, original) = (Api::nova(&self.target()), self.item(0).original.clone());
        let moved = nova.require(id).await?;
        let wanted = match text(&original["status"]) {
            _ if self.row.purpose == MovePurpose::Unshelving => None,
            "SHUTOFF" => Some("os-stop"),
            "ACTIVE" => None,
            _ => Some("shelve"),
        };
        match (text(&moved["status"]), wanted) {
            ("ERROR", _) => {
                let why = text(&moved["fault"]["message"]).trim();
                return Err(blocked(format!("the target has failed to start the server: {why}")));
            }
            ("BUILD", _) => return Ok(None),
            _ if !moved[TASK].is_null() => return Ok(None),
            // Nova makes no server that does not run.
            ("ACTIVE", Some(action)) => {
                return self.act_as_member(id, json!({ action: null })).await.map(|()| None);
            }
            _ => {}
        }
        if self.row.started_at.is_none() {
            self.note(|row| row.started_at = Some(Timestamp::now())).await?;
        }
        if original["locked"] == true && moved["locked"] != true {
            self.lock(&nova, id).await?;
        }
        let kept = alias::kept(&KEPT, &original, &moved);
        Ok(Some(Arrival { pod_zone: text(&moved[ZONE]).into(), kept }))
    }

    async fn boot(&mut self) -> Result<()> {
        let (pod, record) = (&self.run.pod, self.record().await?);
        let flow = self.as_member(Service::Compute).await?;
        let mut server = self.description().await?;
        if let Some(name) = self.key_pair(&flow, &record).await? {
            server["key_name"] = name.into();
        }
        let hints = self.hints(&flow, &record).await?;
        let minor = plan::minor_for(text(&server["hostname"]));
        let send = async move |mark| {
            flow.jobs.markers.add_to(&mut server, mark);
            let body = json!({"server": server, "os:scheduler_hints": hints});
            let create = || flow.request_at(minor, pod, Method::POST, &["servers"]).body(&body);
            id_in(&pod_quota::send(&flow, pod, flow.project_id(), &create).await?, "server")
        };
        self.ask(Slot::Copy(0), send).await
    }

    /// The ids in `pod` of the server's ports, with their tags. Deleting a port detaches it, also
    /// during a move.
    pub(super) async fn realise_ports(&self, pod: &Pod) -> Result<Vec<(String, Option<String>)>> {
        let mut ports = Vec::new();
        for (port, tag) in &self.row.cargo.nics {
            let copy = Box::pin(interface::realise(&self.run.jobs, pod, *port, None)).await;
            if nic::exists(self.run.db(), *port).await? {
                ports.push((copy?, tag.clone()));
            }
        }
        Ok(ports)
    }

    /// The boot request, with the target's ports made ready for it.
    async fn description(&self) -> Result<Value> {
        let (row, original, image) = (&self.row, &self.item(0).original, self.item(0).carrier());
        let ports = self.realise_ports(&self.run.pod).await?.into_iter();
        let networks =
            Vec::from_iter(ports.map(|(id, tag)| given(json!({"port": id, "tag": tag}))));
        let mapping = |(at, volume): (usize, &Item)| {
            given(json!({
                "uuid": volume.copy.id,
                "source_type": "volume",
                "destination_type": "volume",
                "boot_index": if at == 0 && image.is_none() { 0 } else { -1 },
                "device_name": volume.attachment["device"],
                "delete_on_termination": volume.attachment["delete_on_termination"],
                "tag": volume.attachment["tag"],
            }))
        };
        // Nova adds the image's mapping only to a request that has no others.
        let root = image.map(|id| {
            json!({
                "uuid": id,
                "source_type": "image",
                "destination_type": "local",
                "boot_index": 0,
                "delete_on_termination": true,
            })
        });
        let volumes = row.cargo.items[1..].iter().enumerate().map(mapping);
        let hostname = &original["OS-EXT-SRV-ATTR:hostname"];
        let mut server = json!({
            "flavorRef": self.flavor().await?.id,
            "imageRef": image,
            "networks": if networks.is_empty() { json!("none") } else { networks.into() },
            "block_device_mapping_v2": Value::from_iter(root.into_iter().chain(volumes)),
            "availability_zone": row.pod_zone,
            "host": row.host,
            // Nova derives some hostnames that it does not accept.
            "hostname": Some(hostname).filter(|it| plan::is_settable(text(it))),
            "user_data": original["OS-EXT-SRV-ATTR:user_data"],
            "config_drive": !text(&original["config_drive"]).is_empty(),
        });
        for field in SHOWN_AS_GIVEN {
            server[field] = original[field].clone();
        }
        Ok(given(server))
    }

    /// Nova looks a key pair up among the caller's, so the service user gets a copy for the boot.
    async fn key_pair(&mut self, flow: &Flow, record: &Server) -> Result<Option<String>> {
        let (db, name) = (self.run.db(), text(&self.item(0).original["key_name"]));
        let own = key_pair::list(db, &Caller::system(), &record.user_id).await?;
        // One that is younger than the server only has the same name. The disk has the real one.
        let is_its = |key: &KeyPair| key.name == name && key.created_at <= record.created_at;
        let Some(key) = own.into_iter().find(is_its) else { return Ok(None) };
        let mark = self.row.id.into();
        self.set(Slot::KeyPair, Part { mark: Some(mark), ..Part::default() }).await?;
        // In a foreign pod, the service user is another user in each project.
        let owner = if self.run.pod.is_foreign() { flow.actor.clone() } else { Actor::Service };
        let (nova, name) = (self.target().nova_as(owner), image::name(mark));
        if nova.show::<Value>(&["os-keypairs", &name], "keypair").await?.is_none() {
            let pair = json!({"name": name, "type": key.kind, "public_key": key.public_key});
            nova.request(Method::POST, &["os-keypairs"])
                .body(&json!({"keypair": pair}))
                .send()
                .await?;
        }
        Ok(Some(name))
    }

    async fn hints(&self, flow: &Flow, record: &Server) -> Result<Value> {
        Ok(match choice::group_of(self.run.db(), record).await? {
            Some(group) => json!({"group": prepare::group(flow, &self.run.pod, &group).await?}),
            None => json!({}),
        })
    }

    /// Its owner can undo only a lock that the project has made.
    async fn lock(&mut self, nova: &Api, id: Uuid) -> Result<()> {
        let reason = &self.item(0).original["locked_reason"];
        let action = json!({"lock": given(json!({"locked_reason": reason}))});
        match self.row.cargo.history.iter().find(|it| it["action"] == "lock") {
            Some(it) if it["project_id"] == *self.row.project_id => {
                self.act_as_member(id, action).await
            }
            _ => nova.act(id, action).await,
        }
    }

    async fn act_as_member(&mut self, id: Uuid, action: Value) -> Result<()> {
        let (flow, id) = (self.as_member(Service::Compute).await?, id.to_string());
        let request = flow.request(&self.run.pod, Method::POST, &["servers", &id, "action"]);
        Ok(request.body(&action).send().await.map(drop)?)
    }

    async fn record(&self) -> Result<Server> {
        let record = server::get(self.run.db(), self.item(0).record_id.into()).await?;
        record.ok_or_else(|| blocked("the server's record is gone"))
    }

    async fn flavor(&self) -> Result<Flavor> {
        let flavors = flavor::all(self.run.db()).await?;
        plan::flavor_of(&self.item(0).original, flavors)
            .ok_or_else(|| blocked("its flavor is gone"))
    }
}

/// Nova shows null or an empty text for what was not given, and accepts neither.
fn given(mut fields: Value) -> Value {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "");
    }
    fields
}
