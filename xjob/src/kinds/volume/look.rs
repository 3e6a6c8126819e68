//! Reading a pod's volumes, snapshots, backups and groups, and recording what was seen.
//!
//! Requests do this too, so nothing here needs a job's lease: see [`observation`].

use std::collections::HashMap;

use chrono::NaiveDateTime;
use serde::Deserialize;
use trefoil_plugin::compute::server::MARKER_KEY;
use trefoil_plugin::volume::observation::{self, Seen};
use trefoil_plugin::volume::{catalog, record};
use trefoil_plugin::{Caller, Operation, moves};
use trefoil_pods::Versioned;
use trefoil_pods::foreign::is_outsider;
use trefoil_store::table::Pod;
use trefoil_store::table::volume::{Family, Kind, Record, VolumeType};
use trefoil_store::value::Timestamp;
use uuid::Uuid;

use crate::Jobs;
use crate::error::Result;

const CHANGING: [&str; 3] = ["extending", "retyping", "deleting"];

pub(super) struct Look<'a> {
    jobs: &'a Jobs,
    pod: &'a Pod,
    types: Vec<VolumeType>,
    started: Timestamp,
}

#[derive(Deserialize)]
struct Shown {
    id: Uuid,
    #[serde(rename = "os-vol-tenant-attr:tenant_id")]
    #[serde(alias = "os-extended-snapshot-attributes:project_id")]
    #[serde(alias = "os-backup-project-attr:project_id", alias = "project_id")]
    project_id: String,
    name: Option<String>,
    status: String,
    /// A backup that is being imported has none.
    size: Option<i64>,
    created_at: NaiveDateTime,
    #[serde(default)]
    metadata: HashMap<String, Option<String>>,
    volume_type: Option<String>,
    availability_zone: Option<String>,
    migration_status: Option<String>,
    volume_id: Option<Uuid>,
    source_volid: Option<Uuid>,
    snapshot_id: Option<Uuid>,
    group_type: Option<String>,
}

impl<'a> Look<'a> {
    pub(super) async fn at(jobs: &'a Jobs, pod: &'a Pod) -> Result<Self> {
        let started = Timestamp::now();
        Ok(Self { jobs, pod, started, types: catalog::all(jobs.plugin.db()).await? })
    }

    pub(super) async fn list(&self, kind: Kind, project_id: Option<&str>) -> Result<Vec<Seen>> {
        let mut filters = vec![("all_tenants", "1")];
        filters.extend(project_id.map(|id| ("project_id", id)));
        let mut seen = Vec::new();
        for shown in self.cinder(kind).list(kind.plural(), &filters).await? {
            seen.extend(self.read(kind, shown).await?);
        }
        Ok(seen)
    }

    pub(super) async fn show(&self, kind: Kind, id: Uuid) -> Result<Option<Seen>> {
        match self.cinder(kind).show(&[kind.plural(), &id.to_string()], kind.as_str()).await? {
            Some(shown) => self.read(kind, shown).await,
            None => Ok(None),
        }
    }

    /// Updates or drops the record of `id`, and says whether the pod is still changing it.
    pub(super) async fn refresh(&self, record: &Record, id: Uuid) -> Result<bool> {
        let seen = self.show(record.kind, id).await?;
        self.update(record, seen.as_ref()).await?;
        Ok(seen.is_some_and(|seen| seen.is_changing))
    }

    pub(super) async fn update(&self, record: &Record, seen: Option<&Seen>) -> Result<()> {
        if seen.is_some_and(|seen| seen.applied_to(record) == *record) {
            return Ok(());
        }
        self.write(|op| async move { observation::update(&op, record, seen).await }).await
    }

    pub(super) async fn adopt(&self, seen: &Seen) -> Result<()> {
        let adopt = |op: Operation| async move {
            op.lock_project(&seen.project_id).await?;
            match moves::is_spare(op.db(), &seen.project_id, seen.id, seen.marked).await? {
                true => Ok(()),
                false => observation::adopt(&op, self.pod.id, seen).await,
            }
        };
        self.write(adopt).await
    }

    fn cinder(&self, kind: Kind) -> Versioned {
        let cinder = self.jobs.client(self.pod).cinder();
        match kind {
            // From these versions on, a backup shows its metadata, and a group its project.
            Kind::Backup => cinder.at("volume 3.43"),
            Kind::Group => cinder.at("volume 3.58"),
            Kind::Volume | Kind::Snapshot => cinder,
        }
    }

    async fn write<F>(&self, work: impl Fn(Operation) -> F) -> Result<()>
    where
        F: Future<Output = trefoil_plugin::Result<()>>,
    {
        Ok(self.jobs.plugin.write(&Caller::system(), work).await.map(drop)?)
    }

    /// `None` for the scratch volume of a migration, which is not the project's, and for what a
    /// foreign pod's own projects have.
    async fn read(&self, kind: Kind, mut shown: Shown) -> Result<Option<Seen>> {
        if shown.migration_status.is_some_and(|status| status.starts_with("target:"))
            || is_outsider(&shown.project_id)
        {
            return Ok(None);
        }
        // A snapshot does not show its type.
        let type_id = match shown.volume_id {
            _ if kind == Kind::Backup => None,
            _ if kind == Kind::Group => {
                let types = catalog::all_of(self.jobs.plugin.db(), Family::Group).await?;
                shown
                    .group_type
                    .and_then(|id| Some(catalog::original(&types, self.pod.id, &id)?.id))
            }
            Some(id) => record::find(self.jobs.plugin.db(), id).await?.and_then(|it| it.type_id),
            None => shown
                .volume_type
                .and_then(|name| Some(catalog::original(&self.types, self.pod.id, &name)?.id)),
        };
        let marker = shown.metadata.remove(MARKER_KEY).flatten();
        let backup = shown.metadata.remove("src_backup_id").flatten();
        Ok(Some(Seen {
            kind,
            id: shown.id,
            project_id: shown.project_id,
            name: shown.name,
            size: shown.size.unwrap_or(0),
            type_id: type_id.as_deref().copied(),
            zone: shown.availability_zone.unwrap_or_default(),
            volume_id: shown.volume_id,
            marked: marker.and_then(|marker| self.jobs.markers.read(&marker)?.parse().ok()),
            restored_from: backup.and_then(|id| id.parse().ok()),
            made_from: match kind {
                Kind::Group => type_id.as_deref().copied(),
                _ => shown.volume_id.or(shown.source_volid).or(shown.snapshot_id),
            },
            is_changing: CHANGING.contains(&shown.status.as_str()),
            created_at: shown.created_at.and_utc().into(),
            at: self.started,
        }))
    }
}
