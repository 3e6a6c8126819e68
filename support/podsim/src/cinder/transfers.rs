//! Offers to hand a volume to another project, in the older of Cinder's two APIs for them.

use serde_json::{Value, json};

use super::{Cinder, now};
use crate::http::{Request, Response, Result};
use crate::table::{Row, new_id};

impl Cinder {
    pub(super) fn serve_transfers(&mut self, request: &Request, path: &[&str]) -> Result {
        match (&*request.method, path) {
            ("GET", [] | ["detail"]) => {
                // Cinder takes these for filters on columns that do not exist.
                let is_paged =
                    ["limit", "marker", "offset"].iter().any(|it| request.param(it).is_some());
                let is_listed = |it: &&Value| {
                    !is_paged && self.volume(it.text("volume_id"), &request.caller).is_ok()
                };
                let listed: Value = self.transfers.iter().filter(is_listed).cloned().collect();
                Ok(Response::ok(json!({"transfers": listed})))
            }
            ("POST", []) => {
                let volume_id = request.open("transfer")?.text("volume_id");
                self.check_attachable(volume_id, &request.caller)?;
                if let Some(volume) = self.volumes.get_mut(volume_id) {
                    volume["status"] = "awaiting-transfer".into();
                }
                let transfer = json!({"id": new_id(), "volume_id": volume_id, "created_at": now()});
                self.transfers.put(transfer.clone());
                Ok(Response::new(202, json!({"transfer": transfer})))
            }
            _ => Err(request.not_simulated()),
        }
    }
}
