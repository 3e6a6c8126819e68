//! Offers to hand a volume to another project.

use serde_json::{Value, json};

use super::listing::Listing;
use super::{Cinder, now, snapshots, volumes};
use crate::http::{Error, Request, Response, Result};
use crate::schema::{self, Field, any, optional_text, text};
use crate::table::{Row, new_id};

const OWNER: &str = "source_project_id";
const BRIEF: &[&str] = &["id", "name", "volume_id", "links"];

const LISTING: Listing<'_> = Listing {
    envelope: "transfers",
    owner: OWNER,
    filters: &["name", "volume_id"],
    sort_keys: &["id", "volume_id", "created_at"],
    brief: BRIEF,
};

const NEW: &[Field] =
    &[("volume_id", 0, text), ("name", 0, optional_text), ("no_snapshots", 55, any)];

impl Cinder {
    pub(super) fn serve_transfers(&mut self, request: &Request, path: &[&str]) -> Result {
        let is_old = request.segments()[0] == "os-volume-transfer";
        let own = |id: &str| {
            let found = self.transfers.get(id).filter(|it| request.caller.controls(it.text(OWNER)));
            found.ok_or_else(|| missing(id))
        };
        match (&*request.method, path) {
            ("GET", [] | ["detail"]) => {
                // Cinder takes these for filters on columns that do not exist.
                let is_empty = (is_old || request.version < 59)
                    && ["limit", "marker", "offset"].iter().any(|it| request.param(it).is_some());
                let rows = self.transfers.iter().filter(|_| !is_empty).cloned().collect();
                let mut response = LISTING.answer(request, self.page_size, rows)?;
                let listed = response.body["transfers"].as_array_mut().into_iter().flatten();
                listed.for_each(|transfer| *transfer = view(request, transfer));
                Ok(response)
            }
            ("POST", []) => self.offer(request, if is_old { &NEW[..2] } else { NEW }),
            ("GET", [id]) => Ok(Response::ok(json!({"transfer": view(request, own(id)?)}))),
            ("DELETE", [id]) => {
                let transfer = own(id)?.clone();
                self.end_transfer(&transfer, &json!({}));
                Ok(Response::empty(202))
            }
            ("POST", [id, "accept"]) => self.accept(request, id),
            _ => Err(request.not_simulated()),
        }
    }

    fn offer(&mut self, request: &Request, known: &[Field]) -> Result {
        let wanted = request.open("transfer")?;
        schema::check(request, wanted, known, &["volume_id"])?;
        let mut volume = self.volume(wanted.text("volume_id"), &request.caller)?.clone();
        if volume["status"] != "available" {
            return Err(Error::bad_request("Invalid volume: status must be available"));
        }
        let transfer = json!({
            "id": new_id(),
            "name": wanted["name"],
            "volume_id": volume.id(),
            "created_at": now(),
            "no_snapshots": wanted["no_snapshots"] == true,
            OWNER: volume[volumes::OWNER],
            "_key": new_id().replace('-', "")[..16],
        });
        let mut shown = view(request, &transfer);
        shown["auth_key"] = transfer["_key"].clone();
        volume["status"] = "awaiting-transfer".into();
        self.volumes.put(volume);
        self.transfers.put(transfer);
        Ok(Response::new(202, json!({"transfer": shown})))
    }

    fn accept(&mut self, request: &Request, id: &str) -> Result {
        let (wanted, caller) = (request.open("accept")?, &request.caller);
        schema::check(request, wanted, &[("auth_key", 0, any)], &["auth_key"])?;
        let transfer = self.transfers.get(id).ok_or_else(|| missing(id))?.clone();
        if wanted["auth_key"] != transfer["_key"] {
            let why = format!("Invalid auth key: Attempt to transfer {id} with invalid auth key.");
            return Err(Error::bad_request(why));
        }
        let volume = self.volumes.get(transfer.text("volume_id")).ok_or_else(|| missing(id))?;
        let snapshots = self.snapshots.with("volume_id", volume.id());
        let snapshots =
            Vec::from_iter(snapshots.filter(|_| transfer["no_snapshots"] == false).cloned());
        let size = snapshots.iter().chain([volume]).filter_map(|it| it.number("size")).sum();
        let more = [("volumes", 1), ("snapshots", snapshots.len() as i64), ("gigabytes", size)];
        self.check_quota(&caller.project_id, &more)?;

        for mut snapshot in snapshots {
            snapshot[snapshots::OWNER] = json!(caller.project_id);
            self.snapshots.put(snapshot);
        }
        let owner = json!({volumes::OWNER: caller.project_id, "user_id": caller.user_id});
        self.end_transfer(&transfer, &owner);
        let mut shown = view(request, &transfer);
        shown.keep(|field| BRIEF.contains(&field));
        Ok(Response::new(202, json!({"transfer": shown})))
    }

    fn end_transfer(&mut self, transfer: &Value, owner: &Value) {
        if let Some(volume) = self.volumes.get_mut(transfer.text("volume_id")) {
            volume["status"] = "available".into();
            volume.merge(owner);
        }
        self.transfers.remove(transfer.id());
    }
}

fn view(request: &Request, transfer: &Value) -> Value {
    let mut view = schema::trim(transfer, request, &[("no_snapshots", 55), (OWNER, 57)]);
    let href = format!("{}/os-volume-transfer/{}", request.root, transfer.id());
    view["links"] = json!([{"rel": "self", "href": href}]);
    view
}

fn missing(id: &str) -> Error {
    Error::not_found(format!("Transfer {id} could not be found."))
}
