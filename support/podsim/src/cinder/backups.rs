//! Backups, which are ready at once and outlast their volumes.

use serde_json::{Value, json};

use super::listing::Listing;
use super::{Cinder, metadata, now};
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::schema::{self, Field, any, optional_text, text};
use crate::table::{Row, fields, new_id};

pub(super) const OWNER: &str = "os-backup-project-attr:project_id";
const BRIEF: &[&str] = &["id", "name", "links"];

const LISTING: Listing<'_> = Listing {
    envelope: "backups",
    owner: OWNER,
    filters: &["name", "status", "volume_id"],
    sort_keys: &["id", "name", "size", "created_at"],
    brief: BRIEF,
};

const EDITABLE: &[Field] = &[
    ("name", 0, optional_text),
    ("description", 0, optional_text),
    ("metadata", 43, metadata::is_valid),
];

const NEW: &[Field] = &[
    ("volume_id", 0, text),
    ("snapshot_id", 0, optional_text),
    ("container", 0, optional_text),
    ("incremental", 0, any),
    ("force", 0, any),
    ("availability_zone", 51, optional_text),
];

impl Cinder {
    pub(super) fn serve_backups(&mut self, request: &Request, path: &[&str]) -> Result {
        let (id, below) = match (&*request.method, path) {
            ("GET", [] | ["detail"]) => return self.list_backups(request),
            ("POST", []) => return self.create_backup(request),
            (_, [id, below @ ..]) => (*id, below),
            _ => return Err(request.not_simulated()),
        };
        let mut backup = self.backup(id, &request.caller)?.clone();
        match (&*request.method, below) {
            ("GET", []) => Ok(Response::ok(json!({"backup": view(request, &backup)}))),
            ("PUT", []) if request.version >= 9 => {
                schema::check(request, request.open("backup")?, EDITABLE, &[])?;
                backup.merge(request.open("backup")?);
                Ok(self.keep_backup(200, backup))
            }
            ("DELETE", []) if !matches!(backup.text("status"), "available" | "error") => {
                Err(invalid("Backup status must be available or error"))
            }
            ("DELETE", []) => self.delete_backup(id),
            ("POST", ["action"]) => self.administer_backup(request, backup),
            ("POST", ["restore"]) => self.restore(request, id),
            _ => Err(request.not_simulated()),
        }
    }

    pub(super) fn restorable(&self, id: &str, caller: &Caller) -> Result<&Value> {
        let backup = Some(self.backup(id, caller)?).filter(|it| it["status"] == "available");
        backup.ok_or_else(|| invalid("Backup status must be available"))
    }

    fn backup(&self, id: &str, caller: &Caller) -> Result<&Value> {
        let found = self.backups.get(id).filter(|it| caller.controls(it.text(OWNER)));
        found.ok_or_else(|| Error::not_found(format!("Backup {id} could not be found.")))
    }

    fn list_backups(&self, request: &Request) -> Result {
        let rows = self.backups.iter().cloned().collect();
        let mut response = LISTING.answer(request, self.page_size, rows)?;
        let listed = response.body["backups"].as_array_mut().into_iter().flatten();
        listed.for_each(|backup| *backup = view(request, backup));
        Ok(response)
    }

    fn create_backup(&mut self, request: &Request) -> Result {
        let (wanted, caller) = (request.open("backup")?, &request.caller);
        schema::check(request, wanted, &[NEW, EDITABLE].concat(), &["volume_id"])?;
        let volume = self.volume(wanted.text("volume_id"), caller)?;
        let source = match (wanted["snapshot_id"].as_str(), volume.text("status")) {
            (Some(id), _) => {
                Some(self.snapshot(id, caller)?).filter(|it| it["volume_id"] == volume["id"])
            }
            (None, "available") => Some(volume),
            (None, status) => {
                Some(volume).filter(|_| status == "in-use" && wanted["force"] == true)
            }
        };
        let source = source.ok_or_else(|| {
            Error::bad_request("Invalid volume: it must be available or forced, or the snapshot's.")
        })?;
        let size = volume.number("size").unwrap_or(0);
        self.check_quota(&caller.project_id, &[("backups", 1), ("backup_gigabytes", size)])?;
        let earlier = self.backups.with("volume_id", volume.id());
        let parent = earlier
            .filter(|it| wanted["incremental"] == true && it["status"] == "available")
            .max_by_key(|it| it.number("_depth"));
        if wanted["incremental"] == true && parent.is_none() {
            return Err(invalid("No backups available to do an incremental backup."));
        }

        // The scheduler looks for a service only after the answer.
        let zone = wanted["availability_zone"].as_str().unwrap_or(&self.zones[0]);
        let is_served = self.backup_service == Some(true) && zone == self.zones[0];
        let id = new_id();
        let backup = json!({
            "id": id,
            "name": wanted["name"],
            "description": wanted["description"],
            "status": if is_served { "available" } else { "error" },
            "size": size,
            "volume_id": volume.id(),
            "snapshot_id": wanted["snapshot_id"],
            "is_incremental": parent.is_some(),
            "availability_zone": zone,
            "metadata": wanted["metadata"].as_object().cloned().unwrap_or_default(),
            "created_at": now(),
            "links": [{"rel": "self", "href": format!("{}/backups/{id}", request.root)}],
            OWNER: caller.project_id,
            "_parent": parent.map(Row::id),
            "_depth": parent.and_then(|it| it.number("_depth")).map_or(0, |depth| depth + 1),
            "_data": source["_data"],
            "_volume": volume,
        });
        Ok(self.keep_backup(202, backup))
    }

    fn keep_backup(&mut self, status: u16, mut backup: Value) -> Response {
        self.backups.put(backup.clone());
        backup.keep(|field| BRIEF.contains(&field));
        Response::new(status, json!({"backup": backup}))
    }

    fn delete_backup(&mut self, id: &str) -> Result {
        if self.backups.iter().any(|it| it["_parent"] == id) {
            return Err(invalid("Incremental backups exist for this backup."));
        }
        self.require_backup_service()?;
        self.backups.remove(id);
        Ok(Response::empty(202))
    }

    fn administer_backup(&mut self, request: &Request, mut backup: Value) -> Result {
        request.caller.require_admin("volume_extension:backup_admin_actions")?;
        match fields(&request.body).next() {
            Some(("os-force_delete", _)) => self.delete_backup(backup.id()),
            Some(("os-reset_status", body)) => {
                self.require_backup_service()?;
                backup["status"] = body["status"].clone();
                self.backups.put(backup);
                Ok(Response::empty(202))
            }
            _ => Err(Error::bad_request("There is no such action.")),
        }
    }

    /// Into a volume that exists, since trefoil never lets Cinder make one here.
    fn restore(&mut self, request: &Request, id: &str) -> Result {
        let named = request.open("restore")?["volume_id"].as_str();
        let named = named.ok_or_else(|| request.not_simulated())?;
        let backup = self.restorable(id, &request.caller)?;
        let mut volume = self.volume(named, &request.caller)?.clone();
        if volume["status"] != "available" || volume.number("size") < backup.number("size") {
            return Err(Error::bad_request("Invalid volume: it is not available, or too small."));
        }
        self.require_backup_service()?;
        let shown = json!({"backup_id": id, "volume_id": named, "volume_name": volume["name"]});
        write_back(backup, &mut volume);
        self.volumes.put(volume);
        Ok(Response::new(202, json!({"restore": shown})))
    }

    fn require_backup_service(&self) -> Result<()> {
        match self.backup_service {
            Some(true) => Ok(()),
            _ => Err(Error::not_found("Service cinder-backup could not be found.")),
        }
    }
}

/// A restore brings back the volume's metadata too, and its name if it has been given none.
pub(super) fn write_back(backup: &Value, volume: &mut Value) {
    let original = &backup["_volume"];
    let is_nameless = volume["name"].as_str().is_none_or(|it| it.starts_with("restore_backup_"));
    if is_nameless && original["name"].is_string() {
        volume.merge(&json!({"name": original["name"], "description": original["description"]}));
    }
    if fields(&original["metadata"]).next().is_some() {
        volume["metadata"] = original["metadata"].clone();
    }
    if volume["id"] != original["id"] {
        volume["metadata"]["src_backup_id"] = backup["id"].clone();
    }
    volume["_data"] = backup["_data"].clone();
}

fn view(request: &Request, backup: &Value) -> Value {
    let mut view = schema::trim(backup, request, &[("metadata", 43), (OWNER, 18)]);
    view.keep(|field| field != OWNER || request.caller.is_admin());
    view
}

fn invalid(why: &str) -> Error {
    Error::bad_request(format!("Invalid backup: {why}"))
}
