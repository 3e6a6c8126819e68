//! How full a pod's volume back ends are, according to its Cinder.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use trefoil_plugin::pod::scheduling::capacity::Reading;
use trefoil_pods::{Client, Error};
use trefoil_store::table::scheduling::{Usage, Usages};

#[derive(Deserialize)]
struct Pools {
    pools: Vec<Pool>,
}

#[derive(Deserialize)]
struct Pool {
    /// `host@backend#pool`
    name: String,
    #[serde(default)]
    capabilities: Value,
}

pub(super) async fn read(cinder: &Client, has_zones: bool) -> Result<Reading, Error> {
    #[derive(Deserialize)]
    struct Backend {
        host: String,
        zone: String,
        cluster: Option<String>,
    }

    let request = cinder.get(&["scheduler-stats", "get_pools"]).query(&[("detail", "true")]);
    let Pools { pools } = request.json().await?;
    let mut by_zone = BTreeMap::new();
    if has_zones {
        // From 3.7 a service names its cluster, after which the pools of a cluster are named.
        let request = cinder.get(&["os-services"]).header("OpenStack-API-Version", "volume 3.7");
        let reply = request.query(&[("binary", "cinder-volume")]).send().await?;
        let backends: Vec<Backend> = reply.open("services")?;
        for zone in backends.iter().map(|backend| &backend.zone) {
            let is_own = |pool: &&Pool| {
                let owner = pool.name.split('#').next();
                let mut own = backends.iter().filter(|backend| backend.zone == *zone);
                own.any(|it| owner == Some(&*it.host) || owner == it.cluster.as_deref())
            };
            by_zone.insert(zone.clone(), totals(pools.iter().filter(is_own)));
        }
    }
    Ok(Reading::Usage(totals(pools.iter()), by_zone))
}

/// Empty if any pool's size is unknown or infinite, or none has reported yet.
fn totals<'a>(pools: impl Iterator<Item = &'a Pool>) -> Usages {
    let each: Option<Vec<_>> = pools.map(|pool| gigabytes(&pool.capabilities)).collect();
    let mut totals = Usages::new();
    for usage in each.unwrap_or_default() {
        *totals.entry("VOLUME_GB".into()).or_default() += usage;
    }
    totals
}

/// A thin pool is full when its disks are, or when it has promised all that it may.
fn gigabytes(pool: &Value) -> Option<Usage> {
    let number = |key: &str| {
        let number = pool[key].as_f64().or_else(|| pool[key].as_str()?.parse().ok());
        number.filter(|number| number.is_finite())
    };
    let (total, free) = (number("total_capacity_gb")?, number("free_capacity_gb")?);
    let reserved = total * number("reserved_percentage").unwrap_or(0.0) / 100.0;
    let is_thin = pool["thin_provisioning_support"] == true;
    let overcommit = number("max_over_subscription_ratio").filter(|_| is_thin).unwrap_or(1.0);
    let promised = number("provisioned_capacity_gb").or_else(|| number("allocated_capacity_gb"));
    let used = (total - free).max(promised.unwrap_or(0.0) / overcommit.max(1.0));
    Some(Usage { used: used.ceil() as u64, total: (total - reserved) as u64 })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pool_is_as_full_as_its_tighter_limit() {
        let thin = |promised| {
            json!({
                "thin_provisioning_support": true,
                "max_over_subscription_ratio": "20.0",
                "provisioned_capacity_gb": promised,
            })
        };
        for (mut pool, expected) in [
            (json!({}), Some((30, 100))),
            (json!({"reserved_percentage": 10}), Some((30, 90))),
            (
                json!({"allocated_capacity_gb": 50, "max_over_subscription_ratio": 20}),
                Some((50, 100)),
            ),
            (thin(200), Some((30, 100))),
            (thin(1900), Some((95, 100))),
            (json!({"total_capacity_gb": "infinite"}), None),
            (json!({"total_capacity_gb": "unknown"}), None),
        ] {
            pool.as_object_mut().unwrap().entry("total_capacity_gb").or_insert(100.into());
            pool["free_capacity_gb"] = 70.into();
            let found = gigabytes(&pool).map(|usage| (usage.used, usage.total));
            assert_eq!(found, expected, "{pool}");
        }
    }
}
