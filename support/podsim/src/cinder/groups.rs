//! Groups of volumes, and their snapshots.

use serde_json::{Value, json};

use super::listing::Listing;
use super::{Cinder, now, snapshots};
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::table::{Row, Table, new_id};

const GROUPS: Listing<'_> = Listing {
    envelope: "groups",
    owner: "project_id",
    filters: &["name", "status"],
    sort_keys: &["id", "name", "created_at"],
    brief: &["id", "name"],
};
const SNAPSHOTS: Listing<'_> = Listing { envelope: "group_snapshots", ..GROUPS };

impl Cinder {
    pub(super) fn serve_groups(&mut self, request: &Request, path: &[&str]) -> Result {
        let caller = &request.caller;
        match (&*request.method, path) {
            ("GET", [] | ["detail"]) => {
                GROUPS.answer(request, self.page_size, self.groups.iter().cloned().collect())
            }
            ("GET", [id]) => Ok(Response::ok(json!({"group": find(&self.groups, id, caller)?}))),
            ("POST", []) => {
                let wanted = request.open("group")?;
                let missing = || Error::not_found("The group type could not be found.");
                self.group_types.get(wanted.text("group_type")).ok_or_else(missing)?;
                for id in wanted.items("volume_types") {
                    self.find_type(id.as_str().unwrap_or_default(), caller)?;
                }
                self.check_quota(&caller.project_id, &[("groups", 1)])?;
                Ok(self.add_group(&new_id(), wanted, wanted, caller))
            }
            ("POST", ["action"]) => self.copy_group(request.open("create-from-src")?, caller),
            ("PUT", [id]) => {
                find(&self.groups, id, caller)?;
                for (list, group) in [("add_volumes", json!(id)), ("remove_volumes", Value::Null)] {
                    for id in request.open("group")?.text(list).split_terminator(',') {
                        let mut volume = self.volume(id, caller)?.clone();
                        volume["group_id"] = group.clone();
                        self.volumes.put(volume);
                    }
                }
                Ok(Response::empty(202))
            }
            ("POST", [id, "action"]) => self.delete_group(id, request.open("delete")?, caller),
            _ => Err(request.not_simulated()),
        }
    }

    pub(super) fn serve_group_snapshots(&mut self, request: &Request, path: &[&str]) -> Result {
        let (all, caller) = (&self.group_snapshots, &request.caller);
        match (&*request.method, path) {
            ("GET", [] | ["detail"]) => {
                SNAPSHOTS.answer(request, self.page_size, all.iter().cloned().collect())
            }
            ("GET", [id]) => Ok(Response::ok(json!({"group_snapshot": find(all, id, caller)?}))),
            ("POST", []) => self.snapshot_group(request.open("group_snapshot")?, caller),
            ("DELETE", [id]) => {
                find(all, id, caller)?;
                self.snapshots.remove_with("group_snapshot_id", id);
                self.group_snapshots.remove(id);
                Ok(Response::empty(202))
            }
            _ => Err(request.not_simulated()),
        }
    }

    fn add_group(&mut self, id: &str, wanted: &Value, model: &Value, caller: &Caller) -> Response {
        self.groups.put(json!({
            "id": id,
            "name": wanted["name"],
            "status": "available",
            "group_type": model["group_type"],
            "volume_types": model["volume_types"],
            "availability_zone": model["availability_zone"].as_str().unwrap_or(&self.zones[0]),
            "project_id": caller.project_id,
            "created_at": now(),
        }));
        Response::new(202, json!({"group": {"id": id, "name": wanted["name"]}}))
    }

    fn copy_group(&mut self, wanted: &Value, caller: &Caller) -> Result {
        let (group, field, members): (_, _, Vec<_>) = match wanted["source_group_id"].as_str() {
            Some(id) => (id, "source_volid", self.volumes.with("group_id", id).collect()),
            None => {
                let saved = find(&self.group_snapshots, wanted.text("group_snapshot_id"), caller)?;
                let members = self.snapshots.with("group_snapshot_id", saved.id());
                (saved.text("group_id"), "snapshot_id", members.collect())
            }
        };
        let (model, id) = (find(&self.groups, group, caller)?.clone(), new_id());
        let new = |it: &&Value| self.new_volume(&json!({field: it.id(), "group_id": id}), caller);
        let copies = Vec::from_iter(members.iter().map(new));
        let wanted_quota = [("groups", 1), ("volumes", copies.len() as i64)];
        let as_cinder_says = |_| Error::bad_request("The request exceeds a quota.");
        self.check_quota(&caller.project_id, &wanted_quota).map_err(as_cinder_says)?;
        copies.into_iter().for_each(|volume| self.volumes.put(volume));
        Ok(self.add_group(&id, wanted, &model, caller))
    }

    fn snapshot_group(&mut self, wanted: &Value, caller: &Caller) -> Result {
        let (group, id) = (find(&self.groups, wanted.text("group_id"), caller)?, new_id());
        let members = Vec::from_iter(self.volumes.with("group_id", group.id()));
        self.check_quota(&caller.project_id, &[("snapshots", members.len() as i64)])?;
        for volume in members {
            let mut snapshot = snapshots::new_snapshot(&Value::Null, volume, caller);
            snapshot["group_snapshot_id"] = id.as_str().into();
            self.snapshots.put(snapshot);
        }
        let mut row =
            json!({"id": id, "name": wanted["name"], "group_type_id": group["group_type"]});
        let response = Response::new(202, json!({"group_snapshot": row}));
        row.merge(&json!({
            "group_id": group.id(),
            "status": "available",
            "project_id": caller.project_id,
            "created_at": now(),
        }));
        self.group_snapshots.put(row);
        Ok(response)
    }

    fn delete_group(&mut self, id: &str, wanted: &Value, caller: &Caller) -> Result {
        find(&self.groups, id, caller)?;
        let has_members = self.volumes.with("group_id", id).next().is_some();
        let has_snapshots = self.group_snapshots.with("group_id", id).next().is_some();
        if has_snapshots || has_members && wanted["delete-volumes"] != true {
            return Err(Error::bad_request("Invalid Group: it has volumes or snapshots."));
        }
        self.volumes.remove_with("group_id", id);
        self.groups.remove(id);
        Ok(Response::empty(202))
    }
}

pub(super) fn find<'a>(table: &'a Table, id: &str, caller: &Caller) -> Result<&'a Value> {
    let found = table.get(id).filter(|it| caller.controls(it.text("project_id")));
    found.ok_or_else(|| Error::not_found(format!("{id} could not be found.")))
}
