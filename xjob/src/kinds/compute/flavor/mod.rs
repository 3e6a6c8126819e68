//! Adopts a pod's flavors into the catalog, and gives the pod what is set there.

mod plan;

use std::collections::BTreeMap;

use plan::{Step, adjustments, borrowed, counterpart, is_obsolete};
use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::compute::flavor;
use trefoil_plugin::provenance::{self, Entry, Report, WITHDRAWN};
use trefoil_pods::{Error, Method, Versioned};
use trefoil_store::table::CatalogCopy;
use trefoil_store::table::compute::{Flavor, Size};
use trefoil_store::value::{Holding, Json, Timestamp};

use crate::JobError;
use crate::runner::run::Run;

pub(super) async fn reconcile(run: &Run, nova: &Versioned) -> Result<(), JobError> {
    let (pod, mut in_pod) = (run.pod.id, observe(nova).await?);
    run.write(async |op| Ok(flavor::forget_unregistered_pods(&op.tx).await?)).await?;
    // Deletions go first, the operator's and then the top's, since they free names and ids.
    for known in &flavor::all(run.db()).await? {
        let is_there = matches!(counterpart(known, &in_pod), Ok(Some(_)));
        if !known.deleted && !is_there && provenance::is_pods_own(known, pod) {
            bar(run, known, WITHDRAWN.into()).await?;
        }
    }
    for known in &flavor::all(run.db()).await? {
        if let Some(at) = in_pod.iter().position(|seen| is_obsolete(known, seen, pod)) {
            nova.delete(&["flavors", &in_pod.remove(at).id], &[]).await?;
        }
        if known.deleted || known.provenance.pods.get(&pod) == Some(&Holding::Obsolete) {
            record(run, known, None, Report::Absent).await?;
        }
    }
    if !run.pod.is_foreign() {
        run.write(async |op| Ok(flavor::adopt(&op.tx, pod, &in_pod).await?)).await?;
    }

    for wanted in flavor::all(run.db()).await?.iter().filter(|it| !it.deleted) {
        let (copy, borrowed) = (counterpart(wanted, &in_pod), borrowed(wanted, &in_pod, &run.pod));
        // Once it is mapped, nothing tells that trefoil has made this.
        if let (Ok(Some(made)), Some(own)) = (copy, &borrowed)
            && provenance::is_made_in(wanted, pod)
            && *own != Ok(made)
        {
            nova.delete(&["flavors", &made.id], &[]).await?;
        }
        match copy {
            _ if let Some(own) = borrowed => match own {
                Ok(own) => {
                    _ = record(run, wanted, Some(flavor::present(own)), Report::Borrowed).await?
                }
                Err(reason) => bar(run, wanted, reason).await?,
            },
            Ok(Some(seen)) => follow(run, nova, wanted, seen).await?,
            _ if provenance::is_pods_own(wanted, pod) => {}
            Ok(None) => create(run, nova, wanted).await?,
            Err(reason) => bar(run, wanted, reason.into()).await?,
        }
    }
    Ok(())
}

async fn create(run: &Run, nova: &Versioned, wanted: &Flavor) -> Result<(), JobError> {
    // This comes first, or after a lost reply the copy would be taken for the operator's.
    let wanted = &record(run, wanted, None, Report::Asked).await?;
    if let Some(refusal) = apply(nova, wanted, &[Step::Create]).await? {
        return bar(run, wanted, refusal).await;
    }
    let (extra_specs, projects) = Default::default();
    follow(run, nova, wanted, &Flavor { extra_specs, projects, ..wanted.clone() }).await
}

async fn follow(
    run: &Run,
    nova: &Versioned,
    wanted: &Flavor,
    seen: &Flavor,
) -> Result<(), JobError> {
    let has = provenance::wanted_in(wanted, run.pod.id, seen.attributes(), run.is_behind());
    let mut target = seen.clone();
    target.set_attributes(&has);
    let (obstacle, has, given) = match apply(nova, &target, &adjustments(&target, seen)).await? {
        None => (None, has, Some(wanted.attributes())),
        refusal => (refusal, seen.attributes(), None),
    };
    let copy = CatalogCopy { obstacle, ..flavor::present(wanted) };
    record(run, wanted, Some(copy), Report::Present { has, given }).await.map(drop)
}

async fn bar(run: &Run, wanted: &Flavor, reason: String) -> Result<(), JobError> {
    let copy = CatalogCopy { id: None, obstacle: Some(reason), ..flavor::present(wanted) };
    record(run, wanted, Some(copy), Report::Absent).await.map(drop)
}

/// Returns the flavor as the catalog has it afterwards.
async fn record(
    run: &Run,
    known: &Flavor,
    copy: Option<CatalogCopy>,
    report: Report,
) -> Result<Flavor, JobError> {
    let (pod, mut noted) = (run.pod.id, known.clone());
    provenance::note(&mut noted, pod, copy.clone(), &report);
    if noted == *known {
        return Ok(noted);
    }
    if let Some(CatalogCopy { obstacle: Some(reason), .. }) = &copy {
        tracing::warn!(flavor = known.id, reason, "a pod cannot have a flavor");
    }
    let written = run.write(async |op| {
        Ok(flavor::record_copy(&op.tx, &known.id, pod, copy.clone(), &report).await?)
    });
    Ok(written.await?.unwrap_or(noted))
}

/// Returns the pod's refusal, if any: one flavor must not hold up the others, nor their boots.
async fn apply(nova: &Versioned, flavor: &Flavor, steps: &[Step]) -> Result<Option<String>, Error> {
    for step in steps {
        match take(nova, flavor, step).await {
            // Such as a project that Keystone does not know, and that cannot miss its access.
            Err(error) if error.is_invalid() && matches!(step, Step::Grant(_)) => {}
            Err(error) if error.is_invalid() => return Ok(Some(error.to_string())),
            outcome => outcome?,
        }
    }
    Ok(None)
}

async fn take(nova: &Versioned, flavor: &Flavor, step: &Step) -> Result<(), Error> {
    let id = flavor.id.as_str();
    let (method, path, body): (_, &[&str], _) = match step {
        Step::UnsetSpec(key) => {
            return nova.delete(&["flavors", id, "os-extra_specs", key], &[]).await;
        }
        Step::Create => (Method::POST, &["flavors"], json!({ "flavor": new(flavor) })),
        Step::Describe => (
            Method::PUT,
            &["flavors", id],
            json!({ "flavor": { "description": flavor.description } }),
        ),
        Step::SetSpecs(specs) => {
            (Method::POST, &["flavors", id, "os-extra_specs"], json!({ "extra_specs": specs }))
        }
        Step::Grant(project) => (
            Method::POST,
            &["flavors", id, "action"],
            json!({ "addTenantAccess": { "tenant": project } }),
        ),
        Step::Revoke(project) => (
            Method::POST,
            &["flavors", id, "action"],
            json!({ "removeTenantAccess": { "tenant": project } }),
        ),
    };
    nova.request(method, path).body(&body).send().await.map(drop)
}

fn new(flavor: &Flavor) -> Value {
    json!({
        "id": flavor.id,
        "name": flavor.name,
        "description": flavor.description,
        "vcpus": flavor.size.vcpus,
        "ram": flavor.size.ram,
        "disk": flavor.size.disk,
        "swap": flavor.size.swap,
        "rxtx_factor": flavor.size.rxtx_factor,
        "OS-FLV-EXT-DATA:ephemeral": flavor.size.ephemeral,
        "os-flavor-access:is_public": flavor.is_public,
    })
}

#[derive(Deserialize)]
struct PodFlavor {
    id: String,
    name: String,
    description: Option<String>,
    vcpus: i64,
    ram: i64,
    disk: i64,
    /// These two are `""` when they are unset.
    swap: Value,
    rxtx_factor: Value,
    #[serde(rename = "OS-FLV-EXT-DATA:ephemeral")]
    ephemeral: i64,
    #[serde(rename = "os-flavor-access:is_public")]
    is_public: bool,
    #[serde(default)]
    extra_specs: BTreeMap<String, String>,
}

async fn observe(nova: &Versioned) -> Result<Vec<Flavor>, Error> {
    #[derive(Deserialize)]
    struct Access {
        tenant_id: String,
    }

    let mut flavors = Vec::new();
    for seen in nova.list::<PodFlavor>("flavors", &[("is_public", "none")]).await? {
        let access: Option<Vec<Access>> = match seen.is_public {
            true => None,
            false => nova.show(&["flavors", &seen.id, "os-flavor-access"], "flavor_access").await?,
        };
        flavors.push(Flavor {
            id: seen.id,
            name: seen.name,
            description: seen.description,
            size: Json(Size {
                vcpus: seen.vcpus,
                ram: seen.ram,
                disk: seen.disk,
                ephemeral: seen.ephemeral,
                swap: seen.swap.as_i64().unwrap_or(0),
                rxtx_factor: seen.rxtx_factor.as_f64().unwrap_or(1.0),
            }),
            is_public: seen.is_public,
            extra_specs: Json(seen.extra_specs),
            projects: Json(access.into_iter().flatten().map(|access| access.tenant_id).collect()),
            copies: BTreeMap::new(),
            provenance: Json::default(),
            deleted: false,
            created_at: Timestamp::now(),
        });
    }
    Ok(flavors)
}
