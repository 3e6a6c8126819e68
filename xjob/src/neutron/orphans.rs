//! Finding the marked copies in a pod that no routing stands for, and collecting them.

use std::collections::HashSet;

use serde::Deserialize;
use trefoil_plugin::copy::{self, orphan};
use trefoil_store::table::Routing;
use trefoil_store::value::Timestamp;

use super::copy::collection;
use crate::error::Result;
use crate::run::{Next, Run};

/// What holds on to something comes before it.
const COLLECTIONS: [&str; 6] =
    ["floatingips", "ports", "routers", "security-groups", "subnets", "networks"];
const LOOKUP_BATCH: usize = 500;

pub(crate) struct Orphan {
    pub(crate) collection: &'static str,
    pub(crate) id: String,
    pub(crate) top_id: String,
    pub(crate) is_in_use: bool,
    is_a_servers: bool,
}

/// What any of the collections may have.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    id: String,
    project_id: String,
    description: Option<String>,
    status: Option<String>,
    device_id: String,
    device_owner: String,
    network_id: String,
    port_id: Option<String>,
    fixed_ips: Vec<super::FixedIp>,
    security_groups: Vec<String>,
}

pub(crate) async fn collect(run: &Run) -> Result<Next> {
    let orphans = find(run).await?;
    let names = &Vec::from_iter(orphans.iter().map(Orphan::name));
    let rows = run.write(async |op| op.note_orphans(run.pod.id, names).await).await?;
    let (grace, mut outcome) = (run.jobs.settings.orphan_grace, Ok(Next::Rest));
    for orphan in &orphans {
        let row = rows.iter().find(|row| (&*row.collection, &*row.top_id) == orphan.name());
        let is_due = row.is_some_and(|row| match row.is_expected {
            true => !orphan.is_a_servers,
            false => !orphan.is_in_use && Timestamp::now().since(row.since) >= grace,
        });
        if is_due {
            tracing::info!(orphan.collection, orphan.id, "collecting an orphan");
            let deletion = run.neutron().delete(orphan.collection, &orphan.id).await;
            outcome = outcome.and_then(|next| Ok(deletion.map(|()| next)?));
        }
    }
    outcome
}

pub(crate) async fn find(run: &Run) -> Result<Vec<Orphan>> {
    let (mut orphans, mut in_use) = (Vec::new(), HashSet::new());
    for collection in COLLECTIONS {
        let listed = list(run, collection).await?;
        for found in &listed {
            in_use.extend(found.port_id.clone());
            if collection == "ports" && (found.is_in_use() || in_use.contains(&found.id)) {
                in_use.extend(found.holds());
            }
        }
        let top_id =
            |it: &Listed| Some(run.jobs.markers.read(it.description.as_ref()?)?.to_owned());
        let marked: Vec<_> = listed.iter().filter_map(|it| Some((it, top_id(it)?))).collect();
        // The routings are read after the list, so a copy that was being made has its own by now.
        for batch in marked.chunks(LOOKUP_BATCH) {
            let top_ids: Vec<_> = batch.iter().map(|(_, top_id)| top_id.clone()).collect();
            let routings = copy::by_top_ids(run.db(), run.pod.id, &top_ids).await?;
            for (found, top_id) in batch {
                let mut own = routings.iter().filter(|routing| routing.top_id == *top_id);
                if !own.any(|routing| explains(routing, collection, found)) {
                    orphans.push(Orphan {
                        collection,
                        id: found.id.clone(),
                        top_id: top_id.clone(),
                        // Whoever was given a floating IP's address may rely on it at any time.
                        is_in_use: collection == "floatingips" || in_use.contains(&found.id),
                        is_a_servers: found.device_owner.starts_with("compute:"),
                    });
                }
            }
        }
    }
    Ok(orphans)
}

async fn list(run: &Run, collection: &str) -> Result<Vec<Listed>> {
    let own = match collection {
        "ports" => "status device_id device_owner network_id fixed_ips security_groups",
        "floatingips" => "port_id",
        _ => "",
    };
    let fields = ["id", "project_id", "description"].into_iter().chain(own.split_whitespace());
    let fields: Vec<_> = fields.map(|field| ("fields", field)).collect();
    match run.neutron().list(collection, &fields).await {
        // A pod need not have routers.
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        listed => Ok(listed?),
    }
}

/// Whether `found` is the routing's copy, may turn out to be, or is a stranger's with its marker.
fn explains(routing: &Routing, name: &str, found: &Listed) -> bool {
    collection(routing.resource_type) == name
        && (routing.bottom_id.as_ref().is_none_or(|id| *id == found.id)
            || routing.project_id != found.project_id)
}

impl Orphan {
    fn name(&self) -> orphan::Name<'_> {
        (self.collection, &self.top_id)
    }
}

impl Listed {
    /// Of a port. A pod's own DHCP and metadata ports go with their network.
    fn is_in_use(&self) -> bool {
        let is_the_pods = ["network:dhcp", "network:distributed"].contains(&&*self.device_owner);
        !is_the_pods && (!self.device_id.is_empty() || self.status.as_deref() == Some("ACTIVE"))
    }

    /// The ids of a port and of all that it needs.
    fn holds(&self) -> impl Iterator<Item = String> {
        let subnets = self.fixed_ips.iter().map(|ip| &ip.subnet_id);
        let direct = [&self.id, &self.device_id, &self.network_id].into_iter();
        direct.chain(subnets).chain(&self.security_groups).cloned()
    }
}
