//! Cinder: so far only what Nova needs of it.

use serde_json::{Value, json};

use crate::http::{Error, Request, Result};
use crate::keystone::Caller;
use crate::table::{Row, Table, new_id};

#[derive(Default)]
pub(crate) struct Cinder {
    volumes: Table,
}

impl Cinder {
    pub(crate) fn handle(&mut self, request: &Request) -> Result {
        Err(request.not_simulated())
    }

    /// What tests can inspect, by the names in URLs. Every row counts as a leftover.
    pub(crate) fn tables(&mut self) -> Vec<(&'static str, &mut Table)> {
        vec![("volumes", &mut self.volumes)]
    }

    /// Makes the volume that a block device mapping asks for, and returns its id.
    pub(crate) fn create_for_server(&mut self, mapping: &Value, caller: &Caller) -> String {
        let id = new_id();
        self.volumes.put(json!({
            "id": id,
            "size": mapping.number("volume_size"),
            "status": "available",
            "os-vol-tenant-attr:tenant_id": caller.project_id,
        }));
        id
    }

    /// 404 if the caller has no such volume, and 400 if it is not free.
    pub(crate) fn check_attachable(&self, id: &str, caller: &Caller) -> Result<()> {
        let is_own = |volume: &&Value| caller.controls(volume.text("os-vol-tenant-attr:tenant_id"));
        match self.volumes.get(id).filter(is_own) {
            None => Err(Error::not_found(format!("Volume {id} could not be found."))),
            Some(volume) if volume["status"] == "available" => Ok(()),
            Some(_) => Err(Error::bad_request(format!("Invalid volume: {id} is not available."))),
        }
    }

    pub(crate) fn attach(&mut self, id: &str, server: &str, device: &str) {
        if let Some(volume) = self.volumes.get_mut(id) {
            let attachment = json!({"id": id, "server_id": server, "device": device});
            volume.merge(&json!({"status": "in-use", "attachments": [attachment]}));
        }
    }

    pub(crate) fn detach(&mut self, id: &str, and_delete: bool) {
        if and_delete {
            self.volumes.remove(id);
        } else if let Some(volume) = self.volumes.get_mut(id) {
            volume.merge(&json!({"status": "available", "attachments": []}));
        }
    }
}
