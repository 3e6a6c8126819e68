//! Leaving a project in its pod as its users know it from the top.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_admin::AdoptionReport;
use trefoil_plugin::adoption::release::{self, Labels};
use trefoil_plugin::compute::server::MARKER_KEY;
use trefoil_pods::{Method, Service};
use trefoil_store::table::Adoption;
use trefoil_store::value::{AdoptionState, ResourceType};

use super::{advance, catch_up, pools, survey};
use crate::JobError;
use crate::error::Result;
use crate::kinds::neutron::registry::collection;
use crate::runner::run::{Next, Run};

const TICKS_BETWEEN_LOOKS: u32 = 4;

pub(super) async fn release(run: &Run, adoption: &Adoption) -> Result<Next> {
    let report = catch_up(run, adoption, false).await?;
    let obstacles = release::obstacles(run.db(), adoption).await?;
    if !obstacles.is_empty() {
        let report = AdoptionReport { obstacles, ..report };
        return advance(run, adoption, AdoptionState::Adopted, &report).await.map(|()| Next::Rest);
    }
    pools::restore(run, adoption).await?;
    if run.write(async |op| release::prepare(&op, adoption).await).await? {
        restore_key_pairs(run, adoption).await?;
        remove_markers(run, adoption).await?;
        restore_labels(run, adoption).await?;
        if run.write(async |op| release::forget(&op, adoption).await).await? {
            return Ok(Next::Rest);
        }
    }
    match release::awaited_job(run.db(), adoption).await?.filter(|job| job.failures > 1) {
        Some(job) => {
            let (kind, id, error) = (job.kind, job.resource_id, job.error.unwrap_or_default());
            Err(JobError::Failed(format!(
                "it waits for the job of {kind} {id}, which fails: {error}"
            )))
        }
        None => Ok(Next::LookAgain(run.jobs.settings.tick * TICKS_BETWEEN_LOOKS)),
    }
}

/// A copy has a marker in place of its description, and no copy has the top's tags.
async fn restore_labels(run: &Run, adoption: &Adoption) -> Result<()> {
    #[derive(Deserialize)]
    struct Listed {
        id: String,
        description: Option<String>,
        #[serde(default)]
        tags: BTreeSet<String>,
    }

    let (neutron, mut turn) = (run.neutron(), run.turn());
    let fields = ["id", "description", "tags"].map(|field| ("fields", field));
    let query = [&[("project_id", &*adoption.project_id), ("limit", "1000")], &fields[..]].concat();
    for (kind, wanted) in release::labels(run.db(), adoption).await? {
        let path = collection(kind);
        let listed: Vec<Listed> =
            if wanted.is_empty() { Vec::new() } else { neutron.list(path, &query).await? };
        for seen in listed {
            let Some(Labels { description, tags }) = wanted.get(&seen.id) else { continue };
            if seen.description.unwrap_or_default() != *description {
                turn.go_on()?;
                neutron
                    .update::<Value>(path, &seen.id, &json!({"description": description}))
                    .await?;
            }
            if seen.tags != *tags {
                turn.go_on()?;
                // The tags of a QoS policy are not below `qos`.
                let own = [path.trim_start_matches("qos/"), &seen.id, "tags"];
                neutron.client().put(&own).body(&json!({"tags": tags})).send().await?;
            }
        }
    }
    Ok(())
}

/// Nova refuses this for a server that is locked or in error. Its marker then stays, and means nothing.
async fn remove_markers(run: &Run, adoption: &Adoption) -> Result<()> {
    for (kind, id) in release::marked_workloads(run.db(), adoption).await? {
        let (nova, cinder) = (run.client().nova(), run.client().cinder());
        let item = |collection| [collection, id.as_str(), "metadata", MARKER_KEY];
        let removed = match kind {
            ResourceType::Server => nova.delete(&item("servers"), &[]).await.map(drop),
            ResourceType::Volume => cinder.delete(&item("volumes"), &[]).await.map(drop),
            ResourceType::Snapshot => cinder.delete(&item("snapshots"), &[]).await.map(drop),
            _ => unmark_backup(run, &id).await,
        };
        match removed {
            Err(error) if !error.status().is_some_and(|it| it.is_client_error()) => {
                return Err(error.into());
            }
            _ => {}
        }
    }
    Ok(())
}

/// A backup's metadata can only be replaced as a whole.
async fn unmark_backup(run: &Run, id: &str) -> Result<(), trefoil_pods::Error> {
    let cinder = run.client().cinder();
    let call = |method| {
        cinder.request(method, &["backups", id]).header("OpenStack-API-Version", "volume 3.43")
    };
    let mut metadata = call(Method::GET).json::<Value>().await?["backup"]["metadata"].take();
    if metadata.as_object_mut().and_then(|it| it.remove(MARKER_KEY)).is_some() {
        call(Method::PUT).body(&json!({"backup": {"metadata": metadata}})).send().await?;
    }
    Ok(())
}

/// They stay at the top too, since their users may have other projects there.
async fn restore_key_pairs(run: &Run, adoption: &Adoption) -> Result<()> {
    let client = run.client();
    if client.is_foreign() || client.lacks(Service::Compute).await {
        return Ok(());
    }
    for user in run.jobs.cloud().users_of(&adoption.project_id).await? {
        let held = survey::key_pairs(&client, &user).await?;
        for key in release::key_pairs_of(run.db(), &user).await? {
            if held.iter().all(|it| !it.name.eq_ignore_ascii_case(&key.name)) {
                let pair = json!({"name": key.name, "type": key.kind, "public_key": key.public_key, "user_id": user});
                let version =
                    if key.name.contains(['.', '@']) { "compute 2.92" } else { "compute 2.10" };
                let request = client.nova().request(Method::POST, &["os-keypairs"]);
                request
                    .header("OpenStack-API-Version", version)
                    .body(&json!({"keypair": pair}))
                    .send()
                    .await?;
            }
        }
    }
    Ok(())
}
