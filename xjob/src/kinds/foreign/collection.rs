//! Deletes the projects and images that a foreign pod no longer needs, and all of them with the pod.
//!
//! What nothing needs becomes idle, and leaves if a later run still finds it so. Each use is on
//! record before it looks its counterpart up, and a lookup ends the idleness. So a use either is
//! seen by that later run, or gets a new counterpart.

use std::time::Duration;

use serde_json::Value;
use trefoil_plugin::compute::flavor;
use trefoil_plugin::foreign::{collection, counterpart};
use trefoil_plugin::provenance::is_made_in;
use trefoil_plugin::volume::catalog;
use trefoil_pods::{Actor, PodClient, Service};
use trefoil_store::table::volume::Family;
use trefoil_store::table::{Counterpart, Pod};
use trefoil_store::value::{CounterpartKind as Kind, CounterpartState as State, Timestamp};

use super::project::Project;
use crate::error::Result;
use crate::runner::run::{Next, Run};
use crate::{JobError, Jobs, glance};

const SHORTEST_PAUSE_TICKS: u32 = 8;
/// No record names the image of a volume that a request is about to ask for.
const SHORTEST_IMAGE_GRACE_TICKS: u32 = 40;

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let (db, pod, settings) = (run.db(), run.pod.id, &run.jobs.settings);
    let (client, copy_grace) = (run.client().native(), run.plugin().settings().copy_grace);
    let images = counterpart::in_pod(db, pod, Kind::Image).await?;
    let mut projects = counterpart::in_pod(db, pod, Kind::Project).await?;
    let service_project = &run.jobs.cloud().service_identity().await?.project_id;
    // The service user's and the visitors' go with the pod.
    projects.retain(|it| !["", service_project].contains(&&*it.top_id));
    projects.retain(|it| !it.is_mapped || it.state == State::Leaving);

    let (mut outcome, used) = (Ok(()), collection::images_in_use(db, pod).await?);
    let image_grace = settings.orphan_grace.max(settings.tick * SHORTEST_IMAGE_GRACE_TICKS);
    for image in images.iter().filter(|it| it.is_mapped) {
        outcome = outcome.and(Box::pin(follow_shelved(run, &client, image)).await);
    }
    for image in images.iter().filter(|it| !it.is_mapped) {
        let is_at_work = image.state < State::Present && image.error.is_none();
        let is_used = is_at_work || image.error.is_none() && used.contains(&image.top_id);
        let is_unread = async || {
            Ok(!collection::is_building(db, pod).await?
                && !makes_volumes(&client).await?
                && !has_servers_of(&client, image).await?)
        };
        let collect = async {
            if leaves(run, image, (is_used, image_grace), is_unread).await?
                && delete_image(&client, image).await?
            {
                run.write(async |op| Ok(collection::deleted(&op.tx, image).await?)).await?;
            }
            Ok(())
        };
        outcome = outcome.and(collect.await);
    }
    let used = collection::projects_in_use(db, pod).await?;
    for row in &projects {
        let is_used =
            used.contains(&row.top_id) || images.iter().any(|it| it.parent_id == Some(row.id));
        let project = Project { client: &client, row };
        let is_empty = async || Ok(project.holding().await?.is_none());
        let collect = async {
            if leaves(run, row, (is_used, copy_grace), is_empty).await? {
                project.clear(db).await?;
                project.delete_accounts(db).await?;
                run.write(async |op| Ok(collection::deleted(&op.tx, row).await?)).await?;
            }
            Ok(())
        };
        outcome = outcome.and(Box::pin(collect).await);
    }
    let pause = (copy_grace / 2).max(settings.tick * SHORTEST_PAUSE_TICKS);
    let has_none = images.is_empty() && projects.is_empty();
    outcome.map(|()| if has_none { Next::Rest } else { Next::LookAgain(pause) })
}

/// The pod's Nova deletes a shelved server's image, and the top's copy goes with it.
async fn follow_shelved(run: &Run, client: &PodClient, row: &Counterpart) -> Result<()> {
    let id = row.foreign_id.as_deref().unwrap_or_default();
    let is_over = match row.state {
        State::Returning => false,
        State::Leaving => true,
        _ => glance::show(&client.service(Service::Image), id).await?.is_none(),
    };
    if is_over && run.jobs.delete_tops(row).await? {
        run.write(async |op| Ok(collection::deleted(&op.tx, row).await?)).await?;
    }
    Ok(())
}

/// Takes the next step towards its deletion or back, and returns whether that is due.
async fn leaves(
    run: &Run,
    row: &Counterpart,
    (is_used, grace): (bool, Duration),
    may_leave: impl AsyncFnOnce() -> Result<bool>,
) -> Result<bool> {
    let is_due = Timestamp::now().since(row.updated_at) >= grace;
    let next = match row.state {
        State::Leaving => return Ok(true),
        State::Idle if is_used => State::Present,
        State::Present if !is_used => State::Idle,
        // It has failed, or the request that wanted it has.
        State::Wanted
            if !is_used && Timestamp::now().since(row.updated_at) >= run.jobs.compute.hold =>
        {
            State::Leaving
        }
        State::Idle if is_due && may_leave().await? => State::Leaving,
        _ => return Ok(false),
    };
    let advance = async |op: trefoil_plugin::Operation| {
        let is_leaving = counterpart::advance(&op.tx, row, next).await? && next == State::Leaving;
        if is_leaving && row.kind == Kind::Project {
            collection::forget_quotas(&op.tx, row).await?;
        }
        Ok(is_leaving)
    };
    run.write(advance).await
}

/// Such a volume may be reading any image.
async fn makes_volumes(client: &PodClient) -> Result<bool> {
    if client.lacks(Service::Volume).await {
        return Ok(false);
    }
    for status in ["creating", "downloading"] {
        let filters = [("all_tenants", "1"), ("status", status)];
        if !client.cinder().list::<Value>("volumes", &filters).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The top has no record of those of a project that is no longer mapped.
async fn has_servers_of(client: &PodClient, image: &Counterpart) -> Result<bool> {
    let Some(id) = &image.foreign_id else { return Ok(false) };
    let filters = [("all_tenants", "1"), ("image", id), ("limit", "1")];
    let request = client.service(Service::Compute).get(&["servers"]).query(&filters);
    Ok(!request.send().await?.open::<Vec<Value>>("servers")?.is_empty())
}

/// Returns whether it has gone.
async fn delete_image(client: &PodClient, row: &Counterpart) -> Result<bool> {
    match row.foreign_id.as_deref() {
        Some(id) => glance::delete(&client.service(Service::Image), id).await,
        None => Ok(true),
    }
}

impl Jobs {
    /// Returns whether it is dealt with. One that its owner has protected stays.
    async fn delete_tops(&self, image: &Counterpart) -> Result<bool> {
        let top = self.glance(Actor::Service).await?;
        match glance::show(&top, &image.top_id).await? {
            Some(shown) if shown["protected"] != true => glance::delete(&top, &image.top_id).await,
            _ => Ok(true),
        }
    }

    /// Deletes all that trefoil has made in a foreign pod that holds nothing of tenants'.
    pub async fn vacate(&self, pod: &Pod) -> Result<()> {
        let (db, client) = (self.plugin.db(), self.client(pod).native());
        let rows = counterpart::in_pod(db, pod.id, Kind::Project).await?;
        let projects = Vec::from_iter(rows.iter().map(|row| Project { client: &client, row }));
        for project in &projects {
            project.require_empty().await?;
        }
        for flavor in flavor::all(db).await?.iter().filter(|it| is_made_in(*it, pod.id)) {
            client.nova().delete(&["flavors", &flavor.id], &[]).await?;
        }
        for family in [Family::Volume, Family::Group] {
            let made =
                catalog::all_of(db, family).await?.into_iter().filter(|it| is_made_in(it, pod.id));
            for id in made.filter_map(|it| it.copies.get(&pod.id)?.id.clone()) {
                client
                    .cinder()
                    .at("volume 3.11")
                    .delete(&[family.words().collection, &id], &[])
                    .await?;
            }
        }
        for image in counterpart::in_pod(db, pod.id, Kind::Image).await? {
            let is_gone = match image.is_mapped {
                true => self.delete_tops(&image).await?,
                false if has_servers_of(&client, &image).await? => false,
                false => delete_image(&client, &image).await?,
            };
            if !is_gone {
                return Err(JobError::Blocked(format!(
                    "its copy of image {} is in use.",
                    image.top_id
                )));
            }
        }
        for project in &projects {
            Box::pin(project.clear(db)).await?;
        }
        client.delete_domain().await?;
        self.clients.forget(pod.id);
        Ok(())
    }
}
