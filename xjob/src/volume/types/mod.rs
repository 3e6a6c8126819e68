//! Adopts a pod's volume types into the catalog, and makes the pod follow it.

mod plan;

use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::volume::catalog::{self, ZONES_SPEC};
use trefoil_pods::{Error, Method};
use trefoil_store::table::volume::{TypeCopy, VolumeType};
use trefoil_store::value::{Json, Text};

use crate::JobError;
use crate::error::Result;
use crate::run::Run;
use crate::service::PodService;
use plan::{PodType, Step, counterpart, is_copy, plan};

pub(super) async fn reconcile(run: &Run) -> Result<()> {
    let cinder = PodService::cinder(&run.jobs.cloud, &run.pod);
    let mut in_pod = observe(&cinder).await?;
    let default: Option<PodType> = cinder.show(&["types", "default"], "volume_type").await?;
    let pod = Follower { run, cinder, default_id: default.map(|it| it.id) };

    let known = catalog::all(run.db()).await?;
    for seen in &in_pod {
        let is_known = |it: &VolumeType| {
            is_copy(it, run.pod.id, seen) || !it.deleted && catalog::is_named(it, &seen.name)
        };
        if !known.iter().any(is_known) {
            pod.adopt(seen).await?;
        }
    }
    let mut types = catalog::all(run.db()).await?;
    // Deletions go first, since they free names.
    types.sort_by_key(|it| !it.deleted);
    for wanted in &types {
        let copy = match counterpart(wanted, &types, run.pod.id, &in_pod).map(Option::<&_>::cloned)
        {
            Ok(None) if wanted.deleted => None,
            Ok(seen) => pod.follow(wanted, seen, &mut in_pod).await?,
            Err(reason) => Some(barred(wanted, reason.into())),
        };
        pod.record(wanted, copy).await?;
    }
    Ok(())
}

async fn observe(cinder: &PodService) -> Result<Vec<PodType>, Error> {
    #[derive(Deserialize)]
    struct Access {
        project_id: String,
    }

    let mut types: Vec<PodType> =
        cinder.pages(&["types"], "volume_types", &[("is_public", "none")]).await?;
    for seen in types.iter_mut().filter(|seen| !seen.is_public) {
        let path = ["types", &seen.id, "os-volume-type-access"];
        let access: Option<Vec<Access>> = cinder.show(&path, "volume_type_access").await?;
        seen.projects = access.into_iter().flatten().map(|access| access.project_id).collect();
    }
    Ok(types)
}

struct Follower<'a> {
    run: &'a Run,
    cinder: PodService,
    default_id: Option<String>,
}

impl Follower<'_> {
    async fn adopt(&self, seen: &PodType) -> Result<()> {
        let encryption = self.cinder.request(Method::GET, &["types", &seen.id, "encryption"]);
        let is_encrypted = encryption.json::<Value>().await?.get("provider").is_some();
        let specs = seen.extra_specs.clone().into_iter().filter(|(key, _)| key != ZONES_SPEC);
        let (pod, blank) = (self.run.pod.id, catalog::blank(&seen.name));
        let found = &VolumeType {
            id: seen.id.parse().map_or(blank.id, Text),
            description: seen.description.clone(),
            is_public: seen.is_public,
            is_portable: !is_encrypted && seen.qos_specs_id.is_none(),
            extra_specs: Json(specs.map(|(key, value)| (key, value.unwrap_or_default())).collect()),
            projects: Json(seen.projects.clone()),
            copies: Json([(pod, self.copy(seen))].into()),
            ..blank
        };
        self.run
            .write(|op| async move { Ok(catalog::adopt(&op.tx, pod, found.clone()).await?) })
            .await
    }

    /// Keeps `in_pod` true. One type that the pod will not have must not hold up the others.
    async fn follow(
        &self,
        wanted: &VolumeType,
        seen: Option<PodType>,
        in_pod: &mut Vec<PodType>,
    ) -> Result<Option<TypeCopy>> {
        let mut seen = match seen {
            Some(seen) => seen,
            None => match self.create(wanted).await {
                Err(JobError::Pod(error)) if is_invalid(&error) => {
                    return Ok(Some(barred(wanted, error.to_string())));
                }
                created => created?,
            },
        };
        in_pod.retain(|it| it.id != seen.id);
        let outcome = match wanted.deleted {
            true => self.cinder.delete(&["types", &seen.id], &[]).await,
            false => self.apply(wanted, &mut seen).await,
        };
        let obstacle = match outcome {
            Ok(()) if wanted.deleted => return Ok(None),
            Ok(()) => None,
            Err(error) if is_invalid(&error) => {
                Some(error.to_string().replace(&seen.id, &seen.name))
            }
            Err(error) => return Err(error.into()),
        };
        let copy = TypeCopy { obstacle, ..self.copy(&seen) };
        in_pod.push(seen);
        Ok(Some(copy))
    }

    async fn create(&self, wanted: &VolumeType) -> Result<PodType> {
        let asked = TypeCopy { name: wanted.name.clone(), ..TypeCopy::default() };
        self.record(wanted, Some(asked)).await?;
        let mut specs = wanted.extra_specs.0.clone();
        specs.remove(ZONES_SPEC);
        let body = json!({ "volume_type": {
            "name": wanted.name,
            "description": wanted.description,
            "extra_specs": specs,
            "os-volume-type-access:is_public": wanted.is_public,
        }});
        let reply = self.cinder.request(Method::POST, &["types"]).body(&body).send().await?;
        Ok(reply.open("volume_type")?)
    }

    async fn apply(&self, wanted: &VolumeType, seen: &mut PodType) -> Result<(), Error> {
        for step in plan(wanted, seen) {
            let VolumeType { name, description, is_public, .. } = wanted;
            let (method, below, body): (_, &[&str], _) = match &step {
                Step::UnsetSpec(key) => {
                    self.cinder.delete(&["types", &seen.id, "extra_specs", key], &[]).await?;
                    continue;
                }
                Step::Describe => {
                    let new =
                        json!({"name": name, "description": description, "is_public": is_public});
                    (Method::PUT, &[], json!({ "volume_type": new }))
                }
                Step::SetSpecs(specs) => {
                    (Method::POST, &["extra_specs"], json!({ "extra_specs": specs }))
                }
                Step::Grant(id) => {
                    (Method::POST, &["action"], json!({ "addProjectAccess": { "project": id } }))
                }
                Step::Revoke(id) => {
                    (Method::POST, &["action"], json!({ "removeProjectAccess": { "project": id } }))
                }
            };
            let path = [&["types", &seen.id], below].concat();
            match self.cinder.request(method, &path).body(&body).send().await {
                // A type that was public for a while still has its old grants.
                Err(error) if matches!(step, Step::Grant(_)) && is_conflict(&error) => {}
                reply => drop(reply?),
            }
            seen.name.clone_from(name);
        }
        Ok(())
    }

    fn copy(&self, seen: &PodType) -> TypeCopy {
        TypeCopy {
            id: Some(seen.id.clone()),
            name: seen.name.clone(),
            is_default: self.default_id.as_ref() == Some(&seen.id),
            obstacle: None,
        }
    }

    async fn record(&self, wanted: &VolumeType, copy: Option<TypeCopy>) -> Result<()> {
        let (pod, copy) = (self.run.pod.id, &copy);
        // A refused creation must replace the note that it was asked for.
        let is_settled = copy.as_ref().is_none_or(|copy| copy.id.is_some());
        if is_settled && wanted.copies.get(&pod) == copy.as_ref() {
            return Ok(());
        }
        let record = |op: trefoil_plugin::Operation| async move {
            Ok(catalog::record_copy(&op.tx, *wanted.id, pod, copy.clone()).await?)
        };
        self.run.write(record).await
    }
}

fn barred(wanted: &VolumeType, reason: String) -> TypeCopy {
    TypeCopy { name: wanted.name.clone(), obstacle: Some(reason), ..TypeCopy::default() }
}

fn is_invalid(error: &Error) -> bool {
    error.is_kind("badRequest") || is_conflict(error)
}

fn is_conflict(error: &Error) -> bool {
    error.is_kind("conflictingRequest")
}
