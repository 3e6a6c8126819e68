//! The projects that a take-over would cut off from what they have in the pod.

use std::collections::BTreeSet;
use std::error::Error;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use trefoil_plugin::adoption;
use trefoil_plugin::pod::zone;
use trefoil_pods::Cloud;
use trefoil_store::Store;

use crate::Finding;
use crate::finding::{Check, listed};

pub async fn check_adopted(cloud: &Cloud, database_url: &SecretString, region: &str) -> Finding {
    let check = Check::new("adoption", region);
    match unadopted(cloud, database_url, region).await {
        Ok(projects) if projects.is_empty() => check.ok("each project that uses its Neutron is adopted"),
        Ok(projects) => check.failed(
            format!("has projects that are not adopted, whose lists would lack what they have there: {}", listed(projects)),
            format!("Run `trefoil adopt {region} --all-projects`, or take over with --allow-unadopted."),
        ),
        Err(error) => check.failed(format!("cannot tell which projects use it: {error}"), "Run `trefoil doctor`."),
    }
}

async fn unadopted(
    cloud: &Cloud,
    database_url: &SecretString,
    region: &str,
) -> Result<Vec<String>, Box<dyn Error>> {
    let store = Store::open_read_only(database_url.expose_secret()).await?;
    let pods = zone::hosting_pods(store.read()).await?;
    let pod = pods.iter().find(|it| it.region_name == region).ok_or("it is no pod")?;
    let mut owners = owners(cloud, region).await?;
    owners.remove(&cloud.service_identity().await?.project_id);
    for adoption in adoption::in_pod(store.read(), pod.id).await? {
        if !adoption.is_incomplete() {
            owners.remove(&adoption.project_id);
        }
    }
    let mut left = Vec::new();
    for owner in owners {
        // Otherwise it has been deleted, and nobody misses what it has left.
        left.extend(cloud.project_name(&owner).await?);
    }
    Ok(left)
}

/// Leaves out trefoil's copies, external networks and the pod's own ports.
async fn owners(cloud: &Cloud, region: &str) -> Result<BTreeSet<String>, trefoil_pods::Error> {
    let fields = ["id", "project_id", "description", "device_owner", "router:external"];
    let query = [&[("limit", "1000")], &fields.map(|it| ("fields", it))[..]].concat();
    let (neutron, mut owners) = (cloud.region(region).neutron(), BTreeSet::new());
    for collection in ["networks", "ports", "routers", "floatingips"] {
        for item in neutron.list::<Value>(collection, &query).await? {
            let text = |name: &str| item[name].as_str().unwrap_or_default();
            let is_tenants = !(text("description").starts_with("trefoil:")
                || text("device_owner").starts_with("network:")
                || item["router:external"] == true);
            owners.extend(
                Some(text("project_id"))
                    .filter(|it| is_tenants && !it.is_empty())
                    .map(String::from),
            );
        }
    }
    Ok(owners)
}
