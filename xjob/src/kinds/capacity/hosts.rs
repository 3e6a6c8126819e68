//! How full a pod's compute hosts are, according to its Placement.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use trefoil_plugin::pod::scheduling::capacity::Reading;
use trefoil_pods::{Client, Error, Method, Versioned};
use trefoil_store::table::pod::OwnZones;
use trefoil_store::table::scheduling::{Usage, Usages};

/// What nearly every server needs. A pod that is out of anything else can still take most.
const CLASSES: [&str; 3] = ["VCPU", "MEMORY_MB", "DISK_GB"];
const CONCURRENT_CALLS: usize = 4;

type Resources = HashMap<String, Resource>;

#[derive(Deserialize)]
struct Resource {
    capacity: u64,
    used: u64,
}

/// Totals over the hosts that are enabled: of the whole pod, and of each of `zones`.
pub(super) async fn read(
    placement: &Client,
    nova: &Versioned,
    zones: Option<&OwnZones>,
) -> Result<Reading, Error> {
    let hosts = hosts(placement).await?;
    let mut by_zone = BTreeMap::new();
    if let Some(zones) = zones {
        let homes = homes(placement, nova).await?;
        // A host in no zone's aggregate is in Nova's default zone, whose name no API tells.
        let mut unclaimed = zones.keys().filter(|&zone| homes.values().all(|home| home != zone));
        let default = unclaimed.find(|&zone| zones[zone]);
        for zone in zones.keys() {
            let own = hosts.iter().filter(|(id, _)| homes.get(*id).or(default) == Some(zone));
            by_zone.insert(zone.clone(), totals(own.map(|(_, resources)| resources)));
        }
    }
    Ok(Reading::Usage(totals(hosts.values()), by_zone))
}

/// By provider.
async fn hosts(placement: &Client) -> Result<HashMap<String, Resources>, Error> {
    let enabled = providers(placement, ("required", "!COMPUTE_STATUS_DISABLED")).await?;
    let mut summaries = summaries(placement).await?;
    let (mut hosts, mut others) = (HashMap::new(), Vec::new());
    for id in enabled {
        match summaries.remove(&id) {
            Some(summary) => {
                hosts.insert(id, summary.resources);
            }
            None => others.push(async move {
                resources_of(placement, &id).await.map(|resources| (id, resources))
            }),
        }
    }
    let others = stream::iter(others).buffer_unordered(CONCURRENT_CALLS);
    hosts.extend(others.try_collect::<Vec<_>>().await?);
    Ok(hosts)
}

/// The zone of each provider that an aggregate puts into one. Nova mirrors those in Placement.
async fn homes(placement: &Client, nova: &Versioned) -> Result<HashMap<String, String>, Error> {
    #[derive(Deserialize)]
    struct Aggregate {
        uuid: String,
        availability_zone: Option<String>,
    }

    let reply = nova.request(Method::GET, &["os-aggregates"]).send().await?;
    let mut homes = HashMap::new();
    for Aggregate { uuid, availability_zone } in reply.open::<Vec<Aggregate>>("aggregates")? {
        let Some(zone) = availability_zone else { continue };
        let members = providers(placement, ("member_of", &uuid)).await?;
        homes.extend(members.into_iter().map(|id| (id, zone.clone())));
    }
    Ok(homes)
}

async fn providers(placement: &Client, filter: (&str, &str)) -> Result<Vec<String>, Error> {
    #[derive(Deserialize)]
    struct Providers {
        resource_providers: Vec<Provider>,
    }
    #[derive(Deserialize)]
    struct Provider {
        uuid: String,
    }

    let found: Providers = get(placement, &["resource_providers"], &[filter]).await?;
    Ok(found.resource_providers.into_iter().map(|provider| provider.uuid).collect())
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

async fn resources_of(placement: &Client, provider: &str) -> Result<Resources, Error> {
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

    let path = |part| ["resource_providers", provider, part];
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

fn totals<'a>(hosts: impl Iterator<Item = &'a Resources>) -> Usages {
    // Without it, a pod whose hosts are all disabled would look empty.
    let mut totals = BTreeMap::from([("MEMORY_MB".to_owned(), Usage::default())]);
    let resources = hosts.flatten();
    for (class, resource) in resources.filter(|(class, _)| CLASSES.contains(&class.as_str())) {
        *totals.entry(class.clone()).or_default() +=
            Usage { used: resource.used, total: resource.capacity };
    }
    totals
}
