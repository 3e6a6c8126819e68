//! How a new subnet gets its prefix.

use ipnet::IpNet;
use trefoil_store::table::{SubnetPoolRow, SubnetRow};
use trefoil_store::value::SubnetPoolId;

use super::NewSubnet;
use crate::network::view::SubnetPool;
use crate::network::{ipam, subnet_pool};
use crate::{Error, Operation, Result};

pub(super) async fn choose_prefix(
    op: &Operation,
    project_id: &str,
    new: &NewSubnet,
) -> Result<(IpNet, Option<SubnetPoolId>)> {
    let cidr = new.cidr.map(|cidr| cidr.trunc());
    if cidr.is_some() && new.prefixlen.is_some() {
        return Err(bad_request("give either cidr or prefixlen"));
    }
    let Some(pool) = pool_of(op, new).await? else {
        return Ok((cidr.ok_or_else(|| bad_request("give a cidr or a subnet pool"))?, None));
    };
    if cidr.is_none() && new.attributes.allocation_pools.is_some() {
        return Err(bad_request("allocation_pools need a cidr"));
    }
    let pool = op.lock::<SubnetPool>(pool).await?;
    if pool.ip_version != new.ip_version {
        let cause = format!("subnet pool {} has only IPv{} prefixes", pool.id, pool.ip_version);
        return Err(bad_request(&cause));
    }
    let length = cidr.map(|cidr| cidr.prefix_len()).or(new.prefixlen);
    let length = checked_length(&pool, length.map_or(pool.default_prefixlen, i64::from))?;
    let around_gateway = || IpNet::new(new.attributes.gateway_ip.flatten()?, length).ok();
    let cidr = cidr.or_else(around_gateway).map(|cidr| cidr.trunc());

    let subnets = subnet_pool::subnets(op.db(), pool.id).await?;
    check_quota(&pool, subnets.iter().filter(|subnet| subnet.project_id == project_id), length)?;
    let taken: Vec<_> = subnets.iter().map(|subnet| *subnet.cidr).collect();
    let free = free_blocks(&pool.prefixes, &taken);
    let prefix = match cidr {
        Some(cidr) => free.iter().any(|block| block.contains(&cidr)).then_some(cidr),
        None => best_fit(&free, length),
    };
    let message = format!("Subnet pool {} has no such prefix free.", pool.id);
    Ok((prefix.ok_or_else(|| Error::conflict("SubnetAllocationError", message))?, Some(pool.id)))
}

async fn pool_of(op: &Operation, new: &NewSubnet) -> Result<Option<SubnetPoolId>> {
    match (new.subnetpool_id, new.use_default_subnetpool) {
        (pool, false) => Ok(pool),
        (Some(_), true) => Err(bad_request("give either subnetpool_id or use_default_subnetpool")),
        (None, true) => match subnet_pool::default(op.db(), new.ip_version).await? {
            Some(pool) => Ok(Some(pool.id)),
            None => Err(bad_request("this IP version has no default subnet pool")),
        },
    }
}

fn bad_request(cause: &str) -> Error {
    Error::bad_request("subnets", cause)
}

fn checked_length(pool: &SubnetPoolRow, length: i64) -> Result<u8> {
    let (min, max) = (pool.min_prefixlen, pool.max_prefixlen);
    u8::try_from(length).ok().filter(|_| (min..=max).contains(&length)).ok_or_else(|| {
        Error::invalid(
            if length < min {
                "MinPrefixSubnetAllocationError"
            } else {
                "MaxPrefixSubnetAllocationError"
            },
            format!("The pool's prefix lengths are {min} to {max}, not {length}."),
        )
    })
}

fn check_quota<'a>(
    pool: &SubnetPoolRow,
    own: impl Iterator<Item = &'a SubnetRow>,
    length: u8,
) -> Result<()> {
    let unit = if pool.ip_version == 4 { 32 } else { 64 };
    let lengths = own.map(|subnet| subnet.cidr.prefix_len()).chain([length]);
    let units: f64 = lengths.map(|length| 2f64.powi(unit - i32::from(length))).sum();
    match pool.default_quota {
        Some(quota) if quota > 0 && units > quota as f64 => Err(Error::conflict(
            "SubnetPoolQuotaExceeded",
            "The project's share of the subnet pool would be exceeded.",
        )),
        _ => Ok(()),
    }
}

/// What is left of `prefixes`, in blocks that are as large as possible.
fn free_blocks(prefixes: &[IpNet], taken: &[IpNet]) -> Vec<IpNet> {
    let within = |&prefix: &IpNet| {
        let taken: Vec<_> = taken.iter().copied().filter(|&t| ipam::overlap(t, prefix)).collect();
        if taken.is_empty() {
            vec![prefix]
        } else if taken.iter().any(|taken| taken.contains(&prefix)) {
            vec![]
        } else {
            let halves = prefix.subnets(prefix.prefix_len() + 1).into_iter().flatten();
            free_blocks(&halves.collect::<Vec<_>>(), &taken)
        }
    };
    prefixes.iter().flat_map(within).collect()
}

/// Cuts from the smallest block that fits, which keeps large ones whole.
fn best_fit(free: &[IpNet], length: u8) -> Option<IpNet> {
    let fitting = free.iter().filter(|block| block.prefix_len() <= length);
    let block = fitting.min_by_key(|block| (length - block.prefix_len(), block.addr()))?;
    IpNet::new(block.addr(), length).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn prefixes_never_overlap_and_run_out_only_with_the_space(
            lengths in prop::collection::vec(24..=32u8, 0..40),
        ) {
            let pool: IpNet = "10.0.0.0/23".parse().unwrap();
            let (mut taken, mut left) = (Vec::new(), 512);
            for length in lengths {
                let size = 1 << (32 - length);
                let prefix = best_fit(&free_blocks(&[pool], &taken), length);
                prop_assert_eq!(prefix.is_some(), size <= left);
                if let Some(prefix) = prefix {
                    prop_assert!(pool.contains(&prefix) && prefix == prefix.trunc());
                    prop_assert!(!taken.iter().any(|&other| ipam::overlap(other, prefix)));
                    taken.push(prefix);
                    left -= size;
                }
            }
        }
    }
}
