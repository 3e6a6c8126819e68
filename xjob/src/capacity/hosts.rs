//! How full a pod's compute hosts are, according to its Placement.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use trefoil_pods::{Client, Error};
use trefoil_store::table::scheduling::Usage;

/// What nearly every server needs. A pod that is out of anything else can still take most.
const CLASSES: [&str; 3] = ["VCPU", "MEMORY_MB", "DISK_GB"];
const CONCURRENT_CALLS: usize = 4;

type Resources = HashMap<String, Resource>;

#[derive(Deserialize)]
struct Resource {
    capacity: u64,
    used: u64,
}

/// Totals over the hosts that are enabled.
pub(super) async fn usage(placement: &Client) -> Result<BTreeMap<String, Usage>, Error> {
    #[derive(Deserialize)]
    struct Providers {
        resource_providers: Vec<Provider>,
    }
    #[derive(Deserialize)]
    struct Provider {
        uuid: String,
    }

    let enabled = [("required", "!COMPUTE_STATUS_DISABLED")];
    let providers: Providers = get(placement, &["resource_providers"], &enabled).await?;
    let mut summaries = summaries(placement).await?;
    let (mut hosts, mut others) = (Vec::new(), Vec::new());
    for Provider { uuid } in providers.resource_providers {
        match summaries.remove(&uuid) {
            Some(summary) => hosts.push(summary.resources),
            None => others.push(resources_of(placement, uuid)),
        }
    }
    let others = stream::iter(others).buffer_unordered(CONCURRENT_CALLS);
    hosts.extend(others.try_collect::<Vec<_>>().await?);
    Ok(totals(hosts))
}

#[derive(Deserialize)]
struct Summary {
    resources: Resources,
}

/// The one call that describes many providers, though only those that have a CPU left.
async fn summaries(placement: &Client) -> Result<HashMap<String, Summary>, Error> {
    #[derive(Deserialize)]
    struct Candidates {
        provider_summaries: HashMap<String, Summary>,
    }

    let query = [("resources", "VCPU:1")];
    let candidates: Candidates = get(placement, &["allocation_candidates"], &query).await?;
    Ok(candidates.provider_summaries)
}

async fn resources_of(placement: &Client, provider: String) -> Result<Resources, Error> {
    #[derive(Deserialize)]
    struct Inventories {
        inventories: HashMap<String, Inventory>,
    }
    #[derive(Deserialize)]
    struct Inventory {
        total: f64,
        reserved: f64,
        allocation_ratio: f64,
    }
    #[derive(Deserialize)]
    struct Usages {
        usages: HashMap<String, u64>,
    }

    let path = |part| ["resource_providers", &provider, part];
    let Inventories { inventories } = get(placement, &path("inventories"), &[]).await?;
    if !CLASSES.iter().any(|class| inventories.contains_key(*class)) {
        return Ok(Resources::new());
    }
    let Usages { usages } = get(placement, &path("usages"), &[]).await?;
    let resource = |(class, Inventory { total, reserved, allocation_ratio })| {
        let used = usages.get(&class).copied().unwrap_or(0);
        (class, Resource { capacity: ((total - reserved) * allocation_ratio) as u64, used })
    };
    Ok(inventories.into_iter().map(resource).collect())
}

async fn get<T: DeserializeOwned>(
    placement: &Client,
    path: &[&str],
    query: &[(&str, &str)],
) -> Result<T, Error> {
    placement.get(path).query(query).header("OpenStack-API-Version", "placement 1.29").json().await
}

fn totals(hosts: Vec<Resources>) -> BTreeMap<String, Usage> {
    // Without it, a pod whose hosts are all disabled would look empty.
    let mut totals = BTreeMap::from([("MEMORY_MB".to_owned(), Usage::default())]);
    let resources = hosts.into_iter().flatten();
    for (class, resource) in resources.filter(|(class, _)| CLASSES.contains(&class.as_str())) {
        *totals.entry(class).or_default() +=
            Usage { used: resource.used, total: resource.capacity };
    }
    totals
}
