//! Volumes, snapshots, backups and groups in the top's terms.

use std::collections::HashMap;

use serde_json::{Value, json};
use trefoil_plugin::adoption;
use trefoil_plugin::compute::server::MARKER_KEY;
use trefoil_plugin::moves::UnderWay;
use trefoil_plugin::pod::zone;
use trefoil_plugin::volume::catalog;
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Family, Kind, Record, VolumeType};
use trefoil_store::value::{AdoptionState, MoveId, MovePurpose, PodId};

use super::moving;
use crate::error::Fault;
use crate::relay::{Call, Outcome, marker, time};

const VOLUME_PROJECT: &str = "os-vol-tenant-attr:tenant_id";
const SNAPSHOT_PROJECT: &str = "os-extended-snapshot-attributes:project_id";

const BRIEF: &[&str] = &["id", "name", "links"];
const BRIEF_SNAPSHOT: &[&str] = &[
    "id",
    "name",
    "description",
    "status",
    "size",
    "volume_id",
    "metadata",
    "created_at",
    "updated_at",
];

/// What pods' answers are translated by.
#[derive(Default)]
pub(super) struct View {
    pub(super) types: Vec<VolumeType>,
    /// Read only for answers about groups.
    group_types: Vec<VolumeType>,
    /// The pods that the caller's project has been adopted from.
    adopted_from: Vec<PodId>,
    pub(super) moves: UnderWay,
    /// The zones that new volumes have been asked for, by the moves that take them there.
    promised: HashMap<MoveId, String>,
}

impl View {
    pub(super) async fn load(call: &Call) -> Result<Self, Fault> {
        let (db, project_id) = (call.app.plugin.db(), &call.user.identity.project_id);
        let moves =
            UnderWay::read(db, Some(&**project_id).filter(|_| !call.user.caller().sees_all()));
        let (types, adoptions, moves) =
            tokio::join!(catalog::all(db), adoption::of_project(db, project_id), moves);
        let adoptions = adoptions?.into_iter().filter(|it| it.state != AdoptionState::Blocked);
        let (moves, mut promised) = (moves?, HashMap::new());
        for row in
            moves.iter().filter(|it| it.purpose == MovePurpose::Creation && it.holds_records())
        {
            let target = zone::pod(db, row.target_pod_id).await?;
            promised.insert(row.id, zone::shown(&target, &row.pod_zone).to_owned());
        }
        let adopted_from = adoptions.map(|it| it.pod_id).collect();
        Ok(Self { types: types?, group_types: Vec::new(), adopted_from, moves, promised })
    }

    pub(super) async fn with_group_types(self, call: &Call) -> Result<Self, Fault> {
        Ok(Self {
            group_types: catalog::all_of(call.app.plugin.db(), Family::Group).await?,
            ..self
        })
    }

    /// For what the top has just made.
    pub(super) fn of_new(types: Vec<VolumeType>) -> Self {
        Self { types, ..Self::default() }
    }

    /// The microversion and the user's rights decide which fields there are, so none is added.
    pub(super) fn adapt(&self, kind: Kind, pod: &Pod, record: Option<&Record>, item: &mut Value) {
        if kind == Kind::Group {
            return self.adapt_unmarked(pod, item);
        }
        if kind == Kind::Backup {
            // Cinder does not always name one, but the zone says where a backup can overwrite.
            let own = item["availability_zone"].as_str().or((!pod.own_zones).then_some(""));
            if let (Some(shown), Some(field)) =
                (own.map(|own| zone::shown(pod, own).to_owned()), item.get_mut("availability_zone"))
            {
                *field = shown.into();
            }
            return marker::hide(item);
        }
        let asked_for = record.and_then(|record| record.server_zone.as_deref());
        let own = asked_for.or(item["availability_zone"].as_str()).unwrap_or_default();
        let named = item["volume_type"].as_str();
        let volume_type = named.and_then(|name| catalog::original(&self.types, pod.id, name));
        // Terraform would replace a volume whose zone has changed.
        let is_adopted =
            self.adopted_from.contains(&pod.id) && item["metadata"][MARKER_KEY].is_null();
        let ours = [
            (
                "availability_zone",
                Some(if is_adopted { own } else { zone::shown(pod, own) }.to_owned()),
            ),
            ("volume_type", volume_type.map(|it| it.name.clone())),
            ("volume_type_id", volume_type.map(|it| it.id.to_string())),
        ];
        for (field, value) in ours {
            if let (Some(old), Some(value)) = (item.get_mut(field), value) {
                *old = value.into();
            }
        }
        marker::hide(item);
        if let Some(row) = item["id"].as_str().and_then(|id| self.moves.holding(id.parse().ok()?)) {
            moving::show_progress(row, item);
            if let Some(zone) = self.promised.get(&row.id) {
                item["availability_zone"] = zone.as_str().into();
            }
        }
    }

    /// For a group, and for whatever has no record.
    pub(super) fn adapt_unmarked(&self, pod: &Pod, item: &mut Value) {
        let translate = |types: &[VolumeType], id: &mut Value| {
            if let Some(ours) = id.as_str().and_then(|id| catalog::original(types, pod.id, id)) {
                *id = ours.id.to_string().into();
            }
        };
        for (name, value) in item.as_object_mut().into_iter().flatten() {
            match (name.as_str(), value) {
                ("availability_zone", Value::String(own)) => *own = zone::shown(pod, own).into(),
                ("group_type" | "group_type_id", id) => translate(&self.group_types, id),
                ("volume_types", Value::Array(ids)) => {
                    ids.iter_mut().for_each(|id| translate(&self.types, id));
                }
                _ => {}
            }
        }
    }

    /// Translates a pod's answer that may hold a volume, snapshot or backup, or its refusal.
    pub(super) fn present(&self, pod: &Pod, record: &Record, outcome: Outcome) -> Outcome {
        let mut answer = outcome.map_err(|fault| self.refusal(pod, fault))?;
        for &kind in Kind::ALL {
            if let Some(item) = answer.body.get_mut(kind.as_str()) {
                self.adapt(kind, pod, Some(record), item);
            }
        }
        Ok(marker::hidden(answer))
    }

    fn refusal(&self, pod: &Pod, mut fault: Fault) -> Fault {
        // The user's zone has been checked, so this is about the pod's, which has no back end left.
        if fault.message.starts_with("Availability zone '") {
            return Fault::unavailable(format!(
                "Zone {} has no storage just now.",
                zone::label(pod)
            ));
        }
        // As a 404, this would tell a client that its backup is gone.
        if fault.message.starts_with("Service cinder-backup ") {
            let zone = zone::label(pod);
            return Fault::unavailable(format!(
                "The backup service of zone {zone} is not running just now."
            ));
        }
        for volume_type in self.types.iter().chain(&self.group_types) {
            if let Some(id) = volume_type.copies.get(&pod.id).and_then(|copy| copy.id.as_ref()) {
                fault.message = fault.message.replace(id, &volume_type.id.to_string());
            }
        }
        fault
    }

    /// What the top can say of something whose pod is down.
    pub(super) fn stub(&self, call: &Call, pod: &Pod, record: &Record) -> Option<Value> {
        let id = record.bottom_id?.to_string();
        let mut stub = json!({
            "id": id,
            "name": record.name,
            "description": null,
            "status": "unknown",
            "size": record.size,
            "metadata": {},
            "created_at": time(record.created_at),
            "updated_at": null,
        });
        if record.kind != Kind::Volume {
            stub["volume_id"] = json!(record.volume_id.as_deref());
        }
        if record.kind == Kind::Snapshot {
            stub[SNAPSHOT_PROJECT] = json!(record.project_id);
            return Some(stub);
        }
        stub["availability_zone"] = json!(zone::of_volume(pod, record));
        stub["links"] = call.links(&format!("{}/{id}", record.kind.plural()));
        if record.kind == Kind::Backup {
            return Some(stub);
        }
        let volume_type = self.types.iter().find(|it| Some(it.id) == record.type_id);
        stub["volume_type"] = json!(volume_type.map(|it| &it.name));
        stub["attachments"] = json!([]);
        stub[VOLUME_PROJECT] = json!(record.project_id);
        Some(stub)
    }
}

/// An item of a list without details.
pub(super) fn brief(kind: Kind, item: &Value) -> Value {
    let fields = if kind == Kind::Snapshot { BRIEF_SNAPSHOT } else { BRIEF };
    fields.iter().map(|&field| (field, item[field].clone())).collect()
}
