//! Cinder: volumes, snapshots, backups, groups, transfers, types, QoS specs and quotas.
//! Volumes are attached only through Nova.

mod attachments;
mod backups;
mod groups;
mod listing;
mod metadata;
mod qos;
mod snapshots;
mod transfers;
mod types;
mod volumes;

use serde_json::{Value, json};

use crate::glance::Glance;
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::quotas::Quotas;
use crate::table::{Row, Table};

const STOCK_QUOTAS: &[(&str, i64)] = &[
    ("volumes", 10),
    ("snapshots", 10),
    ("gigabytes", 1000),
    ("backups", 10),
    ("backup_gigabytes", 1000),
    ("groups", 10),
];

pub(crate) struct Cinder {
    volumes: Table,
    snapshots: Table,
    backups: Table,
    transfers: Table,
    types: Table,
    group_types: Table,
    groups: Table,
    group_snapshots: Table,
    qos_specs: Table,
    default_type: String,
    glance: Glance,
    pub(crate) quotas: Quotas,
    pub(crate) page_size: usize,
    pub(crate) pool_gigabytes: i64,
    /// Each has one back end with one pool. The first is the default.
    pub(crate) zones: Vec<String>,
    /// Whether it is up, if there is one. It is in the first zone.
    pub(crate) backup_service: Option<bool>,
}

impl Cinder {
    pub(crate) fn new(glance: Glance) -> Self {
        let stock = json!({"name": "__DEFAULT__", "description": "Default Volume Type"});
        let (stock, mut types) = (types::new_type(&stock), Table::default());
        let default_type = stock.id().into();
        types.put(stock);
        Self {
            volumes: Table::default(),
            snapshots: Table::default(),
            backups: Table::default(),
            transfers: Table::default(),
            types,
            group_types: Table::default(),
            groups: Table::default(),
            group_snapshots: Table::default(),
            qos_specs: Table::default(),
            default_type,
            glance,
            quotas: Quotas::new(STOCK_QUOTAS),
            page_size: 1000,
            pool_gigabytes: 10_000_000,
            zones: vec!["nova".into()],
            backup_service: Some(true),
        }
    }

    pub(crate) fn handle(&mut self, request: &Request) -> Result {
        let body = match (&*request.method, &request.segments()[..]) {
            (_, ["volumes", rest @ ..]) => return self.serve_volumes(request, rest),
            (_, ["snapshots", rest @ ..]) => return self.serve_snapshots(request, rest),
            (_, ["backups", rest @ ..]) => return self.serve_backups(request, rest),
            (_, ["os-volume-transfer" | "volume-transfers", rest @ ..]) => {
                return self.serve_transfers(request, rest);
            }
            ("GET", ["attachments"] | ["attachments", "detail"]) if request.version >= 27 => {
                return self.list_attachments(request);
            }
            // Nothing here makes any.
            ("GET", ["messages"]) => json!({"messages": []}),
            (_, ["group_types", rest @ ..]) if request.version >= 11 => {
                return self.serve_group_types(request, rest);
            }
            (_, ["groups", rest @ ..]) if request.version >= 13 => {
                return self.serve_groups(request, rest);
            }
            (_, ["group_snapshots", rest @ ..]) if request.version >= 14 => {
                return self.serve_group_snapshots(request, rest);
            }
            (_, ["qos-specs", rest @ ..]) => return self.serve_qos_specs(request, rest),
            (_, ["types", rest @ ..]) => return self.serve_types(request, rest),
            (method @ ("GET" | "PUT"), ["os-quota-sets", project]) => {
                if method == "PUT" || *project != request.caller.project_id {
                    request.caller.require_admin("volume_extension:quotas")?;
                }
                if method == "PUT" {
                    self.quotas.set(project, request.open("quota_set")?)?;
                }
                json!({"quota_set": self.quotas.of(project)})
            }
            ("DELETE", ["os-quota-sets", project]) => {
                request.caller.require_admin("volume_extension:quotas")?;
                self.quotas.reset(project);
                return Ok(Response::empty(200));
            }
            ("GET", ["os-quota-sets", _, "defaults"]) => {
                json!({"quota_set": self.quotas.defaults()})
            }
            ("GET", ["os-availability-zone"]) => {
                let view = |zone| json!({"zoneName": zone, "zoneState": {"available": true}});
                json!({"availabilityZoneInfo": self.zones.iter().map(view).collect::<Value>()})
            }
            ("GET", ["os-services"]) => {
                request.caller.require_admin("volume_extension:services:index")?;
                json!({"services": self.services(request.param("binary"))})
            }
            ("GET", ["scheduler-stats", "get_pools"]) => {
                request.caller.require_admin("scheduler_extension:scheduler_stats:get_pools")?;
                let view = |zone: &String| json!({"name": format!("storage@{zone}#pool"), "capabilities": self.pool(zone)});
                json!({"pools": self.zones.iter().map(view).collect::<Value>()})
            }
            _ => return Err(request.not_simulated()),
        };
        Ok(Response::ok(body))
    }

    /// What tests can inspect, by the names in URLs.
    pub(crate) fn tables(&mut self) -> Vec<(&'static str, &mut Table)> {
        vec![
            ("volumes", &mut self.volumes),
            ("snapshots", &mut self.snapshots),
            ("backups", &mut self.backups),
            ("types", &mut self.types),
            ("groups", &mut self.groups),
            ("group_types", &mut self.group_types),
            ("qos-specs", &mut self.qos_specs),
        ]
    }

    /// Makes the volume that a block device mapping asks for, and returns its id.
    pub(crate) fn create_for_server(&mut self, mapping: &Value, caller: &Caller) -> String {
        let mut wanted = json!({"name": "", "size": mapping["volume_size"], "volume_type": mapping["volume_type"]});
        match mapping.text("source_type") {
            "image" => wanted["imageRef"] = mapping["uuid"].clone(),
            "snapshot" => wanted["snapshot_id"] = mapping["uuid"].clone(),
            _ => {}
        }
        let volume = self.new_volume(&wanted, caller);
        let id = volume.id().into();
        self.volumes.put(volume);
        id
    }

    /// 404 if the caller has no such volume, and 400 if it is not free.
    pub(crate) fn check_attachable(&self, id: &str, caller: &Caller) -> Result<()> {
        match self.volume(id, caller)?.text("status") {
            "available" => Ok(()),
            _ => Err(Error::bad_request(format!("Invalid volume: {id} is not available."))),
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

    fn check_quota(&self, project: &str, wanted: &[(&str, i64)]) -> Result<()> {
        let volumes = || self.volumes.with(volumes::OWNER, project);
        let snapshots = || self.snapshots.with(snapshots::OWNER, project);
        let backups = || self.backups.with(backups::OWNER, project);
        for &(resource, more) in wanted {
            let used = match resource {
                "volumes" => volumes().count() as i64,
                "snapshots" => snapshots().count() as i64,
                "backups" => backups().count() as i64,
                "groups" => self.groups.with("project_id", project).count() as i64,
                "backup_gigabytes" => backups().filter_map(|it| it.number("size")).sum(),
                _ => volumes().chain(snapshots()).filter_map(|it| it.number("size")).sum(),
            };
            if !self.quotas.allows(project, resource, used + more) {
                return Err(Error::new(
                    413,
                    format!("The request exceeds the quota '{resource}'."),
                ));
            }
        }
        Ok(())
    }

    fn services(&self, binary: Option<&str>) -> Value {
        let volume =
            self.zones.iter().map(|it| ("cinder-volume", format!("storage@{it}"), it, true));
        let backup = self
            .backup_service
            .map(|is_up| ("cinder-backup", "vault".into(), &self.zones[0], is_up));
        let view = |(binary, host, zone, is_up)| {
            let state = if is_up { "up" } else { "down" };
            json!({"binary": binary, "host": host, "zone": zone, "status": "enabled", "state": state})
        };
        volume
            .chain(backup)
            .filter(|it| binary.is_none_or(|named| named == it.0))
            .map(view)
            .collect()
    }

    fn pool(&self, zone: &str) -> Value {
        let volumes = self.volumes.with("availability_zone", zone);
        let allocated: i64 = volumes.filter_map(|volume| volume.number("size")).sum();
        json!({
            "total_capacity_gb": self.pool_gigabytes,
            "free_capacity_gb": self.pool_gigabytes - allocated,
            "allocated_capacity_gb": allocated,
        })
    }
}

/// To the second, and without a zone.
fn now() -> String {
    crate::table::now().replace('Z', ".000000")
}
