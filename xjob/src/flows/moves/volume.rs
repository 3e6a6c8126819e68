//! A volume's successor in the target.

use serde_json::{Map, Value, json};
use trefoil_plugin::alias;
use trefoil_plugin::compute::server::{self as records, MARKER_KEY};
use trefoil_plugin::moves::switch::Arrival;
use trefoil_plugin::volume::{catalog, record};
use trefoil_pods::{Method, Service};
use trefoil_store::table::moves::Item;

use super::mover::{Api, Known, Mover, Slot, blocked, text};
use crate::error::Result;
use crate::flows::flow::id_in;
use crate::flows::volume::{pod_quota, prepare};

/// Terraform would replace a volume whose source has changed.
const KEPT: [&str; 4] = ["created_at", "snapshot_id", "source_volid", "user_id"];
const IMAGE_METADATA: &str = "volume_image_metadata";
/// Cinder shows these among a volume's metadata, though they are its own.
const CINDERS_OWN: [&str; 2] = ["attached_mode", "readonly"];

pub(super) fn is_read_only(item: &Item) -> bool {
    !item.is_server() && text(&item.original["metadata"]["readonly"]).eq_ignore_ascii_case("true")
}

impl Mover<'_> {
    /// A new clone or restore has to be finished first.
    pub(super) async fn is_source_ready(&mut self) -> Result<bool> {
        let item = self.item(0).clone();
        if item.is_server() || item.status() == "available" {
            return Ok(true);
        }
        let volume = Api::cinder(&self.source().await?).require(item.source_id).await?;
        match text(&volume["status"]) {
            "available" => self.note(|row| row.cargo.0.items[0].original = volume.clone()).await?,
            "error" | "error_restoring" => {
                return Err(blocked("the source has failed to make the volume"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) async fn prepare_volumes(&mut self) -> Result<()> {
        for at in 0..self.row.cargo.items.len() {
            if !self.item(at).is_server() {
                self.type_in_target(at).await?;
            }
        }
        Ok(())
    }

    /// Returns whether the target has the volume, with all its data.
    pub(super) async fn import_volume(&mut self, at: usize) -> Result<bool> {
        let id = match self.look_for_copy(at).await? {
            Known::Made(id) => id,
            Known::InDoubt => return Ok(false),
            Known::Absent => return self.create_volume(at).await.map(|()| false),
        };
        let cinder = Api::cinder(&self.target());
        match text(&cinder.require(id).await?["status"]) {
            "available" if is_read_only(self.item(at)) => {
                cinder.act(id, json!({"os-update_readonly_flag": {"readonly": true}})).await?;
                Ok(true)
            }
            "available" => Ok(true),
            "error" => Err(blocked(format!(
                "the target has failed to make volume {}",
                self.item(at).top_id
            ))),
            _ => Ok(false),
        }
    }

    /// Takes from the volume what it has got from the image that carried it.
    pub(super) async fn furnish_volume(&self, at: usize) -> Result<Arrival> {
        let (Item { original, copy, .. }, cinder) = (self.item(at), Api::cinder(&self.target()));
        let id = copy.id.expect("it has been copied");
        let moved = cinder.require(id).await?;
        let of_image = |view: &Value| view[IMAGE_METADATA].as_object().cloned().unwrap_or_default();
        let (wanted, present) = (of_image(original), of_image(&moved));
        for key in present.keys().filter(|key| !wanted.contains_key(*key)) {
            cinder.act(id, json!({"os-unset_image_metadata": {"key": key}})).await?;
        }
        let differs = |(key, value): &(String, Value)| present.get(key) != Some(value);
        let changed = Map::from_iter(wanted.into_iter().filter(differs));
        if !changed.is_empty() {
            cinder.act(id, json!({"os-set_image_metadata": {"metadata": changed}})).await?;
        }
        if moved["bootable"] != original["bootable"] {
            let bootable = original["bootable"] == "true";
            cinder.act(id, json!({"os-set_bootable": {"bootable": bootable}})).await?;
        }
        let pod_zone = text(&moved["availability_zone"]).into();
        Ok(Arrival { pod_zone, kept: alias::kept(&KEPT, original, &moved) })
    }

    /// Returns whether the volume is with the server that it has come for, as far as it will be.
    pub(super) async fn attach_volume(&mut self) -> Result<bool> {
        let Some((server, mut body)) = self.row.cargo.attachment.clone() else { return Ok(true) };
        let volume = self.item(0).copy.id.expect("it has been copied");
        let nova = Api::nova(&self.target());
        let attached = nova.below(server, "os-volume_attachments", "volumeAttachments").await?;
        if attached.iter().any(|it| it["volumeId"] == volume.to_string()) {
            return Ok(true);
        }
        if records::find(self.run.db(), server).await?.is_none_or(|it| it.move_id.is_some()) {
            return self.give_up_attaching("its server is leaving the pod, or has left").await;
        }
        body["volumeAttachment"]["volumeId"] = json!(volume);
        let path = ["servers", &server.to_string(), "os-volume_attachments"];
        let flow = self.as_member(Service::Compute).await?;
        match flow.request(&self.run.pod, Method::POST, &path).body(&body).send().await {
            Err(error) if error.refusal().is_some() => {
                self.give_up_attaching(&error.detail()).await
            }
            outcome => Ok(outcome.map(|_| true)?),
        }
    }

    async fn give_up_attaching(&mut self, why: &str) -> Result<bool> {
        let error = format!("the volume has moved, but is not attached: {why}");
        self.note(|row| row.error = Some(error.clone())).await.map(|()| true)
    }

    async fn type_in_target(&mut self, at: usize) -> Result<String> {
        let (db, flow) = (self.run.db(), self.as_member(Service::Volume).await?);
        let type_id = record::get(db, self.item(at).record_id).await?.and_then(|it| it.type_id);
        let own = catalog::all(db).await?.into_iter().find(|it| Some(it.id) == type_id);
        let own = own.ok_or_else(|| blocked("the volume's type is not in the catalog"))?;
        Ok(prepare::volume_type(&flow, &self.run.pod, &own).await?)
    }

    async fn create_volume(&mut self, at: usize) -> Result<()> {
        let (pod, pod_zone) = (&self.run.pod, self.row.pod_zone.clone());
        let (type_id, flow) =
            (self.type_in_target(at).await?, self.as_member(Service::Volume).await?);
        // The zone may be Nova's, which Cinder need not share.
        let is_cinders =
            self.target().service(Service::Volume).zones().await?.contains_key(&pod_zone);
        let server_zone =
            Some(pod_zone.clone()).filter(|it| pod.own_zones && !it.is_empty() && !is_cinders);
        self.note(|row| row.cargo.0.items[at].server_zone.clone_from(&server_zone)).await?;

        let original = &self.item(at).original;
        let mut metadata = original["metadata"].as_object().cloned().unwrap_or_default();
        metadata.retain(|key, _| key != MARKER_KEY && !CINDERS_OWN.contains(&&**key));
        let mut volume = json!({
            "name": original["name"],
            "description": original["description"],
            "size": original["size"],
            "metadata": metadata,
            "volume_type": type_id,
            "availability_zone": is_cinders.then_some(pod_zone),
            "imageRef": self.item(at).carrier(),
        });
        let send = async move |mark| {
            flow.jobs.markers.add_to(&mut volume, mark);
            let body = json!({ "volume": volume });
            let create = || flow.request(pod, Method::POST, &["volumes"]).body(&body);
            id_in(&pod_quota::send(&flow, pod, flow.project_id(), &create).await?, "volume")
        };
        self.ask(Slot::Copy(at), send).await
    }
}
