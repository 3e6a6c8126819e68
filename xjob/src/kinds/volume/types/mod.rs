//! Adopts a pod's volume and group types into the catalog, and gives the pod what is set there.

mod encryption;
mod plan;
mod qos;

use plan::{PodType, Step, borrowed, counterpart, is_copy, plan};
use serde::Deserialize;
use serde_json::json;
use trefoil_plugin::provenance::{self, Entry, Report, WITHDRAWN};
use trefoil_plugin::volume::catalog::{self, ZONES_SPEC};
use trefoil_pods::{Error, Method, RefusalKind, Versioned};
use trefoil_store::table::CatalogCopy;
use trefoil_store::table::volume::{Family, VolumeType, Words};
use trefoil_store::value::{Json, Text};

use crate::error::Result;
use crate::runner::run::Run;

pub(super) async fn reconcile(run: &Run) -> Result<()> {
    Box::pin(reconcile_family(run, Family::Volume)).await?;
    Box::pin(reconcile_family(run, Family::Group)).await
}

async fn reconcile_family(run: &Run, family: Family) -> Result<()> {
    // Group types begin at this version.
    let (cinder, words) = (run.client().cinder().at("volume 3.11"), family.words());
    let mut in_pod = observe(&cinder, family).await?;
    let default: Option<PodType> = cinder.show(&[words.collection, "default"], words.one).await?;

    run.write(async |op| Ok(catalog::forget_unregistered_pods(&op.tx, family).await?)).await?;
    let known = catalog::all_of(run.db(), family).await?;
    let qos = qos::Copies::read(run, &cinder, &known).await?;
    let pod = Follower { run, cinder, family, words, qos, default_id: default.map(|it| it.id) };
    for seen in &in_pod {
        let is_known = |it: &VolumeType| {
            is_copy(it, run.pod.id, seen) || !it.deleted && catalog::is_named(it, &seen.name)
        };
        if !known.iter().any(is_known) && !run.pod.is_foreign() {
            pod.adopt(seen).await?;
        }
    }
    let mut types = catalog::all_of(run.db(), family).await?;
    // Deletions go first, since they free names.
    types.sort_by_key(|it| !it.deleted);
    for wanted in &types {
        let copy = counterpart(wanted, &types, run.pod.id, &in_pod).map(Option::<&_>::cloned);
        let borrowed = borrowed(wanted, &in_pod, &run.pod);
        // Once it is mapped, nothing tells that trefoil has made this.
        if let (Ok(Some(made)), Some(own)) = (&copy, &borrowed)
            && provenance::is_made_in(wanted, run.pod.id)
            && !own.as_ref().is_ok_and(|own| own.id == made.id)
        {
            pod.cinder.delete(&[pod.words.collection, &made.id], &[]).await?;
        }
        match copy {
            _ if let Some(own) = borrowed => match own {
                _ if wanted.deleted => _ = pod.record(wanted, None, Report::Absent).await?,
                Ok(own) => _ = pod.record(wanted, Some(pod.copy(own)), Report::Borrowed).await?,
                Err(reason) => pod.bar(wanted, reason).await?,
            },
            Ok(Some(seen)) => pod.follow(wanted, seen, &mut in_pod).await?,
            Ok(None) if wanted.deleted => drop(pod.record(wanted, None, Report::Absent).await?),
            _ if provenance::is_pods_own(wanted, run.pod.id) => {
                pod.bar(wanted, WITHDRAWN.into()).await?;
            }
            Ok(None) => pod.create(wanted, &mut in_pod).await?,
            Err(reason) => pod.bar(wanted, reason.into()).await?,
        }
    }
    Ok(pod.qos.delete_unused(&pod.cinder, &types).await?)
}

async fn observe(cinder: &Versioned, family: Family) -> Result<Vec<PodType>, Error> {
    #[derive(Deserialize)]
    struct Access {
        project_id: String,
    }

    let Words { collection, many, .. } = family.words();
    let mut types: Vec<PodType> =
        cinder.pages(&[collection], many, &[("is_public", "none")]).await?;
    for seen in types.iter_mut().filter(|seen| !seen.is_public && family == Family::Volume) {
        let path = ["types", &seen.id, "os-volume-type-access"];
        let access: Option<Vec<Access>> = cinder.show(&path, "volume_type_access").await?;
        seen.projects = access.into_iter().flatten().map(|access| access.project_id).collect();
    }
    Ok(types)
}

struct Follower<'a> {
    run: &'a Run,
    cinder: Versioned,
    family: Family,
    words: Words,
    qos: qos::Copies,
    default_id: Option<String>,
}

impl Follower<'_> {
    async fn adopt(&self, seen: &PodType) -> Result<()> {
        let is_encrypted = self.family == Family::Volume
            && encryption::read(&self.cinder, &seen.id).await?.is_some();
        let specs = seen.extra_specs.clone().into_iter().filter(|(key, _)| key != ZONES_SPEC);
        let (pod, blank) = (self.run.pod.id, seen.described(self.family));
        let found = &VolumeType {
            id: seen.id.parse().map_or(blank.id, Text),
            is_portable: !is_encrypted && seen.qos_specs_id.is_none(),
            extra_specs: Json(specs.map(|(key, value)| (key, value.unwrap_or_default())).collect()),
            copies: [(pod, self.copy(seen))].into(),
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
        mut seen: PodType,
        in_pod: &mut Vec<PodType>,
    ) -> Result<()> {
        in_pod.retain(|it| it.id != seen.id);
        let (had, mut target) = (seen.described(self.family).attributes(), wanted.clone());
        let has = provenance::wanted_in(wanted, self.run.pod.id, had.clone(), self.run.is_behind());
        target.set_attributes(&has);
        let outcome = match wanted.deleted {
            true => self.cinder.delete(&[self.words.collection, &seen.id], &[]).await,
            false => self.apply(&target, &mut seen).await,
        };
        let (obstacle, report) = match outcome {
            Ok(()) if wanted.deleted => {
                return self.record(wanted, None, Report::Absent).await.map(drop);
            }
            Ok(()) => (None, Report::Present { has, given: Some(wanted.attributes()) }),
            Err(error) if error.is_invalid() => {
                let obstacle = error.to_string().replace(&seen.id, &seen.name);
                (Some(obstacle), Report::Present { has: had, given: None })
            }
            Err(error) => return Err(error.into()),
        };
        let copy = CatalogCopy { obstacle, ..self.copy(&seen) };
        in_pod.push(seen);
        self.record(wanted, Some(copy), report).await.map(drop)
    }

    async fn create(&self, wanted: &VolumeType, in_pod: &mut Vec<PodType>) -> Result<()> {
        let asked = CatalogCopy { name: wanted.name.clone(), ..CatalogCopy::default() };
        let recorded = &self.record(wanted, Some(asked), Report::Asked).await?;
        let mut specs = wanted.extra_specs.0.clone();
        specs.remove(ZONES_SPEC);
        let words = &self.words;
        let body = json!({ words.one: {
            "name": wanted.name,
            "description": wanted.description,
            words.specs: specs,
            words.is_public: wanted.is_public,
        }});
        match self.cinder.request(Method::POST, &[words.collection]).body(&body).send().await {
            Err(error) if error.is_invalid() => self.bar(recorded, error.to_string()).await,
            reply => self.follow(recorded, reply?.open(words.one)?, in_pod).await,
        }
    }

    async fn apply(&self, wanted: &VolumeType, seen: &mut PodType) -> Result<(), Error> {
        let Words { collection, one, specs: specs_key, .. } = self.words;
        for step in plan(wanted, seen) {
            let VolumeType { name, description, is_public, .. } = wanted;
            let (method, below, body): (_, &[&str], _) = match &step {
                Step::UnsetSpec(key) => {
                    self.cinder.delete(&[collection, &seen.id, specs_key, key], &[]).await?;
                    continue;
                }
                Step::Describe => {
                    let new =
                        json!({"name": name, "description": description, "is_public": is_public});
                    (Method::PUT, &[], json!({ one: new }))
                }
                Step::SetSpecs(specs) => (Method::POST, &[specs_key], json!({ specs_key: specs })),
                Step::Grant(id) => {
                    (Method::POST, &["action"], json!({ "addProjectAccess": { "project": id } }))
                }
                Step::Revoke(id) => {
                    (Method::POST, &["action"], json!({ "removeProjectAccess": { "project": id } }))
                }
            };
            let path = [&[collection, &seen.id], below].concat();
            match self.cinder.request(method, &path).body(&body).send().await {
                // A type that was public for a while still has its old grants.
                Err(error) if matches!(step, Step::Grant(_)) && is_conflict(&error) => {}
                reply => drop(reply?),
            }
            seen.name.clone_from(name);
        }
        encryption::impose(&self.cinder, &seen.id, &wanted.encryption).await?;
        self.qos.impose(&self.cinder, seen, &wanted.qos).await
    }

    fn copy(&self, seen: &PodType) -> CatalogCopy {
        CatalogCopy {
            id: Some(seen.id.clone()),
            name: seen.name.clone(),
            is_default: self.default_id.as_ref() == Some(&seen.id),
            obstacle: None,
        }
    }

    async fn bar(&self, wanted: &VolumeType, reason: String) -> Result<()> {
        let (name, obstacle) = (wanted.name.clone(), Some(reason));
        let copy = CatalogCopy { name, obstacle, ..CatalogCopy::default() };
        self.record(wanted, Some(copy), Report::Absent).await.map(drop)
    }

    /// Returns the type as the catalog has it afterwards.
    async fn record(
        &self,
        known: &VolumeType,
        copy: Option<CatalogCopy>,
        report: Report,
    ) -> Result<VolumeType> {
        let (pod, copy, report, mut noted) = (self.run.pod.id, &copy, &report, known.clone());
        provenance::note(&mut noted, pod, copy.clone(), report);
        if noted == *known {
            return Ok(noted);
        }
        let record = |op: trefoil_plugin::Operation| async move {
            Ok(catalog::record_copy(&op.tx, *known.id, pod, copy.clone(), report).await?)
        };
        Ok(self.run.write(record).await?.unwrap_or(noted))
    }
}

fn is_conflict(error: &Error) -> bool {
    error.is_kind(RefusalKind::ConflictingRequest)
}
