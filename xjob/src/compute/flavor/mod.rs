//! Adopts a pod's flavors into the catalog, and makes the pod follow it.

mod plan;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::compute::flavor;
use trefoil_pods::{Error, Method};
use trefoil_store::table::compute::{Flavor, FlavorCopy, Size};
use trefoil_store::value::{Json, Timestamp};

use crate::JobError;
use crate::run::Run;
use crate::service::PodService;
use plan::{Step, is_obsolete, plan};

pub(super) async fn reconcile(run: &Run, nova: &PodService) -> Result<(), JobError> {
    let (pod, mut in_pod) = (run.pod.id, observe(nova).await?);
    run.write(async |op| Ok(flavor::adopt(&op.tx, pod, &in_pod).await?)).await?;
    let catalog = flavor::all(run.db()).await?;

    // Deletions go first, since they free names.
    for wanted in &catalog {
        let obsolete = |seen: &Flavor| seen.id == wanted.id && is_obsolete(wanted, seen, pod);
        if let Some(at) = in_pod.iter().position(obsolete) {
            nova.delete(&["flavors", &in_pod.remove(at).id], &[]).await?;
        }
    }
    for wanted in &catalog {
        let copy = match plan(wanted, &in_pod) {
            _ if wanted.deleted => None,
            Ok(steps) => Some(apply(nova, wanted, &steps).await?),
            Err(reason) => Some(FlavorCopy::Barred(reason.into())),
        };
        if wanted.copies.get(&pod) != copy.as_ref() {
            if let Some(FlavorCopy::Barred(reason)) = &copy {
                tracing::warn!(flavor = wanted.id, reason, "a pod cannot have a flavor");
            }
            run.write(async |op| {
                Ok(flavor::record_copy(&op.tx, &wanted.id, pod, copy.clone()).await?)
            })
            .await?;
        }
    }
    Ok(())
}

/// One flavor that the pod will not have must not hold up the others, nor the boots that use them.
async fn apply(nova: &PodService, flavor: &Flavor, steps: &[Step]) -> Result<FlavorCopy, Error> {
    for step in steps {
        match take(nova, flavor, step).await {
            // Such as a project that Keystone does not know, and that cannot miss its access.
            Err(error) if is_invalid(&error) && matches!(step, Step::Grant(_)) => {}
            Err(error) if is_invalid(&error) => return Ok(FlavorCopy::Barred(error.to_string())),
            outcome => outcome?,
        }
    }
    Ok(FlavorCopy::Ours)
}

fn is_invalid(error: &Error) -> bool {
    // A conflict is with a name or id that only the pod's database takes for the same.
    error.is_kind("badRequest") || error.is_kind("conflictingRequest")
}

async fn take(nova: &PodService, flavor: &Flavor, step: &Step) -> Result<(), Error> {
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

async fn observe(nova: &PodService) -> Result<Vec<Flavor>, Error> {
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
            copies: Json::default(),
            deleted: false,
            created_at: Timestamp::now(),
        });
    }
    Ok(flavors)
}
