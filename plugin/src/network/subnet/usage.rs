//! How many of a network's addresses are in use.

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter};
use trefoil_store::table::{SubnetRow, ip_allocation};
use trefoil_store::value::NetworkId;

use crate::network::{ipam, lookup};
use crate::{Caller, Plugin, Result};

#[derive(Clone, Debug)]
pub struct SubnetUsage {
    pub subnet: SubnetRow,
    /// The size of its pools or, if it has none, of its prefix.
    pub total: u128,
    pub used: u64,
}

impl Plugin {
    pub async fn address_usage(
        &self,
        caller: &Caller,
        network: NetworkId,
    ) -> Result<Vec<SubnetUsage>> {
        caller.require_admin("see IP availability")?;
        let mut usage = Vec::new();
        for subnet in lookup::subnets_of(self.db(), network).await? {
            let used = ip_allocation::Entity::find();
            let used = used.filter(ip_allocation::Column::SubnetId.eq(subnet.id));
            let used = used.count(self.db()).await?;
            usage.push(SubnetUsage { total: total(&subnet), used, subnet });
        }
        Ok(usage)
    }
}

fn total(subnet: &SubnetRow) -> u128 {
    let host_bits = u32::from(subnet.cidr.max_prefix_len() - subnet.cidr.prefix_len());
    match ipam::pool_size(subnet) {
        0 => 1u128.checked_shl(host_bits).unwrap_or(u128::MAX),
        size => size,
    }
}
