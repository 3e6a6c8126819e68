//! Volumes. They are ready as soon as their request is answered, and gone as soon as they are deleted.

use serde_json::{Value, json};

use super::listing::Listing;
use super::{Cinder, backups, groups, metadata, now};
use crate::glance;
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::schema::{self, Field, any, optional_text, positive};
use crate::table::{Row, fields, new_id};

pub(super) const OWNER: &str = "os-vol-tenant-attr:tenant_id";
const HOST: &str = "os-vol-host-attr:host";

const UPLOAD: &str = "os-volume_upload_image";
const IMAGE_METADATA: &str = "volume_image_metadata";

const LISTING: Listing<'_> = Listing {
    envelope: "volumes",
    owner: OWNER,
    filters: &["name", "status", "size", "availability_zone", "bootable"],
    sort_keys: &["id", "name", "status", "size", "availability_zone", "created_at"],
    brief: &["id", "name", "links"],
};

const EDITABLE: &[Field] = &[
    ("name", 0, optional_text),
    ("description", 0, optional_text),
    ("metadata", 0, metadata::is_valid),
];

impl Cinder {
    pub(super) fn serve_volumes(&mut self, request: &Request, path: &[&str]) -> Result {
        let views = || self.volumes.iter().map(|it| self.view(request, it)).collect::<Vec<_>>();
        let (id, below) = match (&*request.method, path) {
            ("GET", [] | ["detail"]) => return LISTING.answer(request, self.page_size, views()),
            ("GET", ["summary"]) if request.version >= 12 => return Ok(summary(request, views())),
            ("POST", []) => return self.create_volume(request),
            (_, [id, below @ ..]) => (*id, below),
            _ => return Err(request.not_simulated()),
        };
        let mut volume = self.volume(id, &request.caller)?.clone();
        let response = match (&*request.method, below) {
            ("GET", []) => Response::ok(json!({"volume": self.view(request, &volume)})),
            ("PUT", []) => {
                schema::check(request, request.open("volume")?, EDITABLE, &[])?;
                volume.merge(request.open("volume")?);
                Response::ok(json!({"volume": self.view(request, &volume)}))
            }
            ("DELETE", []) => return self.delete_volume(request, &volume),
            ("POST", ["action"]) if request.body.get(UPLOAD).is_some() => {
                self.upload(request, &mut volume)?
            }
            ("POST", ["action"]) => {
                self.act(request, &mut volume).map(|()| Response::empty(202))?
            }
            (_, ["metadata", key @ ..]) => metadata::handle(request, &mut volume, key)?,
            _ => return Err(request.not_simulated()),
        };
        self.volumes.put(volume);
        Ok(response)
    }

    pub(super) fn volume(&self, id: &str, caller: &Caller) -> Result<&Value> {
        let found = self.volumes.get(id).filter(|volume| caller.controls(volume.text(OWNER)));
        found.ok_or_else(|| Error::not_found(format!("Volume {id} could not be found.")))
    }

    /// A volume as `wanted` describes it, without any check.
    pub(super) fn new_volume(&self, wanted: &Value, caller: &Caller) -> Value {
        let source = self.volumes.get(wanted.text("source_volid"));
        let source = source.or_else(|| self.snapshots.get(wanted.text("snapshot_id")));
        let named = self.find_type(wanted.text("volume_type"), caller).ok().map(Row::id);
        let inherited = source.map(|source| source.text("volume_type_id"));
        let image = self.glance.requested(wanted.text("imageRef")).unwrap_or_default();
        let of_image = self.find_type(image.text("cinder_img_volume_type"), caller).ok();
        let inherited = inherited.or(of_image.map(Row::id));
        let original =
            source.and_then(|it| self.volumes.get(it["volume_id"].as_str().unwrap_or(it.id())));
        let zone = original.unwrap_or(wanted)["availability_zone"].as_str();
        let zone = zone.unwrap_or(&self.zones[0]);
        let mut volume = json!({
            "id": new_id(),
            "name": wanted["name"],
            "description": wanted["description"],
            "status": "available",
            "size": wanted.number("size").or_else(|| source?.number("size")),
            "availability_zone": zone,
            "volume_type_id": named.or(inherited).unwrap_or(&self.default_type),
            "source_volid": wanted["source_volid"],
            "snapshot_id": wanted["snapshot_id"],
            "group_id": wanted["group_id"],
            "metadata": wanted["metadata"].as_object().cloned().unwrap_or_default(),
            "bootable": wanted["imageRef"].is_string().to_string(),
            "multiattach": false,
            "attachments": [],
            "user_id": caller.user_id,
            "created_at": now(),
            "updated_at": null,
            OWNER: caller.project_id,
            HOST: format!("storage@{zone}#pool"),
            "_data": source.unwrap_or(&image)["_data"],
        });
        if !image.is_null() {
            volume[IMAGE_METADATA] = glance::properties(&image);
            volume[IMAGE_METADATA]
                .merge(&json!({"image_id": image["id"], "image_name": image["name"]}));
        }
        volume
    }

    fn create_volume(&mut self, request: &Request) -> Result {
        let (wanted, caller) = (request.open("volume")?, &request.caller);
        let mut known: Vec<Field> =
            [EDITABLE, &[("size", 0, |it| it.is_null() || positive(it))]].concat();
        for name in [
            "volume_type",
            "availability_zone",
            "source_volid",
            "snapshot_id",
            "backup_id",
            "group_id",
            "imageRef",
            "image_id",
        ] {
            known.push((name, 0, optional_text));
        }
        let mut checked = wanted.clone();
        checked.keep(|field| request.version >= 53 || known.iter().any(|it| it.0 == field));
        schema::check(request, &checked, &known, &[])?;
        let wanted = &self.with_image(request, wanted)?;

        if let Some(reference) = wanted["volume_type"].as_str() {
            self.find_type(reference, caller)?;
        }
        if let Some(id) = wanted["group_id"].as_str() {
            groups::find(&self.groups, id, caller)?;
        }
        let backup = wanted["backup_id"].as_str().map(|id| self.restorable(id, caller));
        let backup = backup.transpose()?.cloned();
        let source = match (wanted["source_volid"].as_str(), wanted["snapshot_id"].as_str()) {
            (Some(id), _) => Some(self.volume(id, caller)?),
            (_, Some(id)) => Some(self.snapshot(id, caller)?),
            _ => backup.as_ref(),
        };
        let mut volume = self.new_volume(wanted, caller);
        if let Some(backup) = backup.as_ref().filter(|_| volume["size"].is_null()) {
            volume["size"] = backup["size"].clone();
        }
        let size =
            volume.number("size").ok_or_else(|| schema::invalid("size", "It is required"))?;
        if source.is_some_and(|source| source.number("size") > Some(size)) {
            return Err(Error::bad_request(
                "Invalid input received: it is smaller than its source.",
            ));
        }
        if let Some(zone) = wanted["availability_zone"].as_str() {
            if !self.zones.iter().any(|own| own == zone) {
                return Err(Error::bad_request(format!("Availability zone '{zone}' is invalid.")));
            }
            if volume["availability_zone"] != zone {
                return Err(Error::bad_request("A copy must be in the zone of its source."));
            }
        }
        self.check_quota(&caller.project_id, &[("volumes", 1), ("gigabytes", size)])?;
        let mut view = self.view(request, &volume);
        view["status"] = "creating".into();
        if size > self.pool_gigabytes {
            volume.merge(&json!({"status": "error", HOST: null}));
        } else if let Some(backup) = &backup {
            match self.backup_service {
                Some(true) => backups::write_back(backup, &mut volume),
                _ => volume["status"] = "error".into(),
            }
        }
        self.volumes.put(volume);
        Ok(Response::new(202, json!({"volume": view})))
    }

    /// From 3.46 on, the image of a server that boots from a volume stands for its snapshot.
    fn with_image(&self, request: &Request, wanted: &Value) -> Result<Value> {
        let reference = wanted["image_id"].as_str().unwrap_or(wanted.text("imageRef"));
        let image = self
            .glance
            .usable(reference.rsplit('/').next().unwrap_or_default(), &request.caller)?;
        let mut wanted = wanted.clone();
        wanted["imageRef"] = image["id"].clone();
        if let Some(root) = glance::mappings(&image).iter().find(|it| it["boot_index"] == 0) {
            self.snapshot(root.text("snapshot_id"), &request.caller)?;
            if request.version >= 46 {
                wanted["snapshot_id"] = root["snapshot_id"].clone();
            }
        }
        Ok(wanted)
    }

    fn delete_volume(&mut self, request: &Request, volume: &Value) -> Result {
        let has_snapshots = self.snapshots.with("volume_id", volume.id()).next().is_some();
        let is_idle = matches!(volume.text("status"), "available" | "error")
            && !volume["group_id"].is_string();
        if !is_idle || has_snapshots && !request.flag("cascade") {
            return Err(Error::bad_request("Invalid volume: it is in use or has snapshots."));
        }
        self.snapshots.remove_with("volume_id", volume.id());
        self.volumes.remove(volume.id());
        Ok(Response::empty(202))
    }

    /// `enable_force_upload` is off, as it is by default.
    fn upload(&self, request: &Request, volume: &mut Value) -> Result {
        if volume["status"] != "available" {
            return Err(Error::bad_request("Invalid volume: its status must be available."));
        }
        let mut image = glance::properties(&volume[IMAGE_METADATA]);
        image.merge(&json!({"name": request.body[UPLOAD]["image_name"], "_data": volume["_data"]}));
        if !volume.items("attachments").is_empty() {
            volume["status"] = "in-use".into();
        }
        let id = self.glance.upload(image, &request.caller);
        Ok(Response::new(202, json!({UPLOAD: {"id": volume["id"], "image_id": id}})))
    }

    fn act(&self, request: &Request, volume: &mut Value) -> Result<()> {
        let Some((action, body)) = fields(&request.body).next() else {
            return Err(Error::bad_request("Malformed request body"));
        };
        let is_attached = volume["status"] == "in-use";
        match action {
            "os-extend" => {
                schema::check(request, body, &[("new_size", 0, positive)], &["new_size"])?;
                let more =
                    body.number("new_size").unwrap_or(0) - volume.number("size").unwrap_or(0);
                if more <= 0
                    || volume["status"] != "available" && !(is_attached && request.version >= 42)
                {
                    return Err(Error::bad_request(
                        "Invalid input received: it cannot be extended.",
                    ));
                }
                self.check_quota(volume.text(OWNER), &[("gigabytes", more)])?;
                volume["size"] = body.number("new_size").into();
            }
            "os-retype" => {
                let new = self.find_type(body.text("new_type"), &request.caller);
                let new = new.map_err(|error| Error::bad_request(error.message))?;
                if new["id"] == volume["volume_type_id"] {
                    return Err(Error::bad_request("Invalid volume: Retype needs another type."));
                }
                volume["volume_type_id"] = new["id"].clone();
            }
            "os-reset_status" => {
                request
                    .caller
                    .require_admin("volume_extension:volume_admin_actions:reset_status")?;
                volume["status"] = body["status"].clone();
            }
            "os-update_readonly_flag" if !is_attached => {
                volume["metadata"]["readonly"] =
                    if body["readonly"] == true { "True" } else { "False" }.into();
            }
            "os-set_image_metadata" => volume[IMAGE_METADATA].merge(&body["metadata"]),
            "os-unset_image_metadata" => {
                volume[IMAGE_METADATA].keep(|key| key != body["key"]);
                let is_empty = fields(&volume[IMAGE_METADATA]).next().is_none();
                volume.keep(|field| field != IMAGE_METADATA || !is_empty);
            }
            "os-set_bootable" => {
                schema::check(request, body, &[("bootable", 0, any)], &["bootable"])?;
                volume["bootable"] = (body["bootable"] == true).to_string().into();
            }
            _ => return Err(Error::bad_request(format!("There is no such action: {action}"))),
        }
        Ok(())
    }

    fn view(&self, request: &Request, volume: &Value) -> Value {
        let mut view = schema::trim(volume, request, &[("volume_type_id", 63)]);
        view.keep(|field| !field.starts_with('_') && (field != HOST || request.caller.is_admin()));
        let volume_type = self.types.get(volume.text("volume_type_id"));
        view["volume_type"] = json!(volume_type.map(|it| it.text("name")));
        let href = format!("{}/volumes/{}", request.root, volume.id());
        view["links"] = json!([{"rel": "self", "href": href}]);
        view
    }
}

fn summary(request: &Request, mut volumes: Vec<Value>) -> Response {
    volumes.retain(|volume| LISTING.passes(request, volume));
    let size: i64 = volumes.iter().filter_map(|volume| volume.number("size")).sum();
    let mut summary = json!({"total_count": volumes.len(), "total_size": size});
    if request.version >= 36 {
        let mut values = json!({});
        for (key, value) in volumes.iter().flat_map(|volume| fields(&volume["metadata"])) {
            if !values.items(key).contains(value) {
                values.append(key, value.clone());
            }
        }
        summary["metadata"] = values;
    }
    Response::ok(json!({"volume-summary": summary}))
}
