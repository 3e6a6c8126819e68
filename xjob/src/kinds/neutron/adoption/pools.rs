//! Subnet pools in a pod. It has only those that were adopted, until a release gives it the rest.

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::adoption::release;
use trefoil_plugin::network::{grants, subnet_pool};
use trefoil_store::table::{Adoption, SubnetPoolRow, SubnetRow};
use trefoil_store::value::{ResourceType, SharedObject};

use crate::error::Result;
use crate::kinds::neutron::sharing::Shared;
use crate::runner::run::Run;

const POOLS: &str = "subnetpools";

/// The pod's pool for a new copy of `subnet`, which keeps the pod from giving that prefix away.
/// Neutron wants all of a network's subnets from one pool, or all from none.
pub(in crate::kinds) async fn for_copy(
    run: &Run,
    subnet: &SubnetRow,
    network_id: &str,
) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Seen {
        cidr: IpNet,
        subnetpool_id: Option<String>,
    }

    let Some(pool) = subnet.subnetpool_id else { return Ok(None) };
    let Some(id) = run.bottom_id(ResourceType::SubnetPool, pool).await? else { return Ok(None) };
    let (neutron, version) = (run.neutron(), subnet.ip_version.to_string());
    let beside = [("network_id", network_id), ("ip_version", &version)];
    let is_possible = match neutron.list::<Seen>("subnets", &beside).await?.pop() {
        Some(other) => other.subnetpool_id.is_some(),
        None => {
            let carved = neutron.list::<Seen>("subnets", &[("subnetpool_id", &id)]).await?;
            !carved
                .iter()
                .any(|it| it.cidr.contains(&*subnet.cidr) || subnet.cidr.contains(&it.cidr))
        }
    };
    if !is_possible {
        return Ok(None);
    }
    if let Some(own) = subnet_pool::find(run.db(), pool).await? {
        make_room(run, (&own, &id), *subnet.cidr).await?;
    }
    Ok(Some(id))
}

/// The top may have widened the pool since the adoption.
async fn make_room(run: &Run, (own, id): (&SubnetPoolRow, &str), cidr: IpNet) -> Result<()> {
    #[derive(Deserialize)]
    struct Seen {
        prefixes: Vec<IpNet>,
        min_prefixlen: String,
        max_prefixlen: String,
    }

    let Some(mut seen) = run.neutron().show::<Seen>(POOLS, id).await? else {
        return Ok(());
    };
    let limit = |text: &str| text.parse::<u8>().unwrap_or_default();
    let lengths = limit(&seen.min_prefixlen)..=limit(&seen.max_prefixlen);
    if !lengths.contains(&cidr.prefix_len()) || !seen.prefixes.iter().any(|it| it.contains(&cidr)) {
        seen.prefixes.extend(own.prefixes.iter());
        let wider = json!({
            "prefixes": IpNet::aggregate(&seen.prefixes),
            "min_prefixlen": own.min_prefixlen,
            "max_prefixlen": own.max_prefixlen,
            "default_prefixlen": own.default_prefixlen,
        });
        run.neutron().update::<Value>(POOLS, id, &wider).await?;
    }
    Ok(())
}

/// After a lost reply the pod has a pool twice, which holds no address and can be deleted.
pub(super) async fn restore(run: &Run, adoption: &Adoption) -> Result<()> {
    let (neutron, (pools, deleted)) = (run.neutron(), release::pools(run.db(), adoption).await?);
    for id in deleted {
        neutron.delete(POOLS, &id).await?;
    }
    for pool in &pools {
        let mut wanted = json!({
            "name": pool.name,
            "description": pool.description,
            "prefixes": *pool.prefixes,
            "min_prefixlen": pool.min_prefixlen,
            "max_prefixlen": pool.max_prefixlen,
            "default_prefixlen": pool.default_prefixlen,
        });
        if let Some(quota) = pool.default_quota {
            wanted["default_quota"] = quota.into();
        }
        let id = match run.bottom_id(ResourceType::SubnetPool, pool.id).await? {
            Some(id) => {
                if pool.updated_at > adoption.created_at {
                    neutron.update::<Value>(POOLS, &id, &wanted).await?;
                }
                id
            }
            None => {
                wanted["project_id"] = json!(pool.project_id);
                let made: Value = neutron.create(POOLS, &wanted).await?;
                let id = made["id"].as_str().unwrap_or_default();
                run.write(|op| async move { release::pool_made(&op, adoption, pool, id).await })
                    .await?;
                id.to_owned()
            }
        };
        let (kind, owner) = (SharedObject::SubnetPool, &pool.project_id);
        let shared = Shared { kind, owner, id: &id, is_new: false };
        shared.set(run, grants::of(run.db(), pool.id).await?).await?;
    }
    Ok(())
}
