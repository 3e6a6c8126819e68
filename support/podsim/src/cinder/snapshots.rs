//! Snapshots of volumes.

use serde_json::{Value, json};

use super::listing::Listing;
use super::{Cinder, metadata, now};
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::schema::{self, Field, any, optional_text};
use crate::table::{Row, new_id};

pub(super) const OWNER: &str = "os-extended-snapshot-attributes:project_id";

const LISTING: Listing<'_> = Listing {
    envelope: "snapshots",
    owner: OWNER,
    filters: &["name", "status", "volume_id"],
    sort_keys: &["id", "status", "volume_id", "created_at"],
    brief: &[
        "id",
        "name",
        "description",
        "status",
        "size",
        "volume_id",
        "metadata",
        "created_at",
        "updated_at",
    ],
};

const NEW: &[Field] = &[
    ("name", 0, optional_text),
    ("description", 0, optional_text),
    ("volume_id", 0, optional_text),
    ("metadata", 0, metadata::is_valid),
    ("force", 0, any),
];

impl Cinder {
    pub(super) fn serve_snapshots(&mut self, request: &Request, path: &[&str]) -> Result {
        match (&*request.method, path) {
            ("GET", [] | ["detail"]) => {
                LISTING.answer(request, self.page_size, self.snapshots.iter().map(view).collect())
            }
            ("POST", []) => self.create_snapshot(request),
            ("GET", [id]) => {
                Ok(Response::ok(json!({"snapshot": view(self.snapshot(id, &request.caller)?)})))
            }
            ("DELETE", [id]) => {
                self.snapshot(id, &request.caller)?;
                self.snapshots.remove(id);
                Ok(Response::empty(202))
            }
            (_, [id, "metadata", key @ ..]) => {
                let mut snapshot = self.snapshot(id, &request.caller)?.clone();
                let response = metadata::handle(request, &mut snapshot, key);
                self.snapshots.put(snapshot);
                response
            }
            _ => Err(request.not_simulated()),
        }
    }

    pub(crate) fn snapshot(&self, id: &str, caller: &Caller) -> Result<&Value> {
        let found = self.snapshots.get(id).filter(|it| caller.controls(it.text(OWNER)));
        found.ok_or_else(|| Error::not_found(format!("Snapshot {id} could not be found.")))
    }

    fn create_snapshot(&mut self, request: &Request) -> Result {
        let (wanted, caller) = (request.open("snapshot")?, &request.caller);
        schema::check(request, wanted, NEW, &["volume_id"])?;
        let volume = self.volume(wanted.text("volume_id"), caller)?;
        let is_forced = wanted["force"] == true || request.version >= 66;
        if volume["status"] != "available" && !(volume["status"] == "in-use" && is_forced) {
            return Err(Error::bad_request("Invalid volume: its status must be available."));
        }
        let size = volume.number("size").unwrap_or(0);
        self.check_quota(&caller.project_id, &[("snapshots", 1), ("gigabytes", size)])?;
        let snapshot = new_snapshot(wanted, volume, caller);
        let mut view = view(&snapshot);
        view["status"] = "creating".into();
        self.snapshots.put(snapshot);
        Ok(Response::new(202, json!({"snapshot": view})))
    }
}

pub(super) fn new_snapshot(wanted: &Value, volume: &Value, caller: &Caller) -> Value {
    json!({
        "id": new_id(),
        "name": wanted["name"],
        "description": wanted["description"],
        "status": "available",
        "size": volume["size"],
        "volume_id": volume.id(),
        "volume_type_id": volume["volume_type_id"],
        "metadata": wanted["metadata"].as_object().cloned().unwrap_or_default(),
        "created_at": now(),
        "updated_at": null,
        OWNER: caller.project_id,
        "_data": volume["_data"],
    })
}

fn view(snapshot: &Value) -> Value {
    let mut view = snapshot.clone();
    view.keep(|field| !matches!(field, "volume_type_id" | "_data"));
    view
}
