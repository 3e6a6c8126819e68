//! Backups, which are ready at once and outlast their volumes.

use serde_json::json;

use super::listing::Listing;
use super::{Cinder, now};
use crate::http::{Error, Request, Response, Result};
use crate::table::{Row, new_id};

const OWNER: &str = "os-backup-project-attr:project_id";

const LISTING: Listing<'_> = Listing {
    envelope: "backups",
    owner: OWNER,
    filters: &["name", "status", "volume_id", "availability_zone"],
    sort_keys: &["id", "name", "created_at"],
    brief: &["id", "name"],
};

impl Cinder {
    pub(super) fn serve_backups(&mut self, request: &Request, path: &[&str]) -> Result {
        let find = |id: &str| {
            let found = self.backups.get(id).filter(|it| request.caller.controls(it.text(OWNER)));
            found.ok_or_else(|| Error::not_found(format!("Backup {id} could not be found.")))
        };
        match (&*request.method, path) {
            ("GET", [] | ["detail"]) => {
                LISTING.answer(request, self.page_size, self.backups.iter().cloned().collect())
            }
            ("POST", []) => {
                let wanted = request.open("backup")?;
                let volume = self.volume(wanted.text("volume_id"), &request.caller)?;
                self.check_attachable(volume.id(), &request.caller)?;
                let (id, name) = (new_id(), &wanted["name"]);
                self.backups.put(json!({
                    "id": id,
                    "name": name,
                    "status": "available",
                    "volume_id": volume.id(),
                    "availability_zone": volume["availability_zone"],
                    "created_at": now(),
                    OWNER: request.caller.project_id,
                }));
                Ok(Response::new(202, json!({"backup": {"id": id, "name": name}})))
            }
            ("GET", [id]) => Ok(Response::ok(json!({"backup": find(id)?}))),
            ("DELETE", [id]) => {
                find(id)?;
                self.backups.remove(id);
                Ok(Response::empty(202))
            }
            _ => Err(request.not_simulated()),
        }
    }
}
