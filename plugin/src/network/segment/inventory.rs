//! Declared segments as Placement sees them, counted from the top's own records.

use std::collections::BTreeMap;
use std::fmt::Display;

use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{SubnetRow, port, segment, subnet};
use trefoil_store::value::SegmentId;

use crate::listing::Listing;
use crate::network::view::{Network, Port, Segment};
use crate::network::{ipam, supply};
use crate::resource::{complete, find};
use crate::{Caller, Plugin, Result};

/// The largest amount that Placement stores.
const MOST: u128 = i32::MAX as u128;

#[derive(Clone, Debug)]
pub struct ResourceProvider {
    pub segment: Segment,
    /// Rises whenever the network's segments or subnets change.
    pub generation: i64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Inventory {
    /// The allocation pools and the gateways.
    pub total: u64,
    /// The gateways, DHCP, and the addresses of ports that no server has.
    pub reserved: u64,
    /// The addresses of servers.
    pub used: u64,
}

impl ResourceProvider {
    pub const IPV4: &str = "IPV4_ADDRESS";
    pub const IPV6: &str = "IPV6_ADDRESS";

    pub fn name(&self) -> String {
        Self::name_for(self.segment.row.id)
    }

    /// Neutron's name for a segment's provider, which is also that of its aggregate.
    pub fn name_for(segment_id: impl Display) -> String {
        format!("Neutron segment id {segment_id}")
    }
}

impl Plugin {
    /// One for each declared segment, or only for that with `id`.
    pub async fn resource_providers(
        &self,
        caller: &Caller,
        id: Option<SegmentId>,
    ) -> Result<Vec<ResourceProvider>> {
        caller.require_admin("see resource providers and aggregates")?;
        let wanted = Condition::all()
            .add(segment::Column::Declared.eq(true))
            .add_option(id.map(|id| segment::Column::Id.eq(id)));
        let mut rows = segment::Entity::find().filter(wanted).all(self.db()).await?;
        rows.sort_by_key(|row| (row.created_at, row.id));
        let mut providers = Vec::new();
        for row in rows {
            let generation = match find::<Network>(self.db(), caller, row.network_id).await {
                Err(crate::Error::NotFound(_)) => continue,
                network => network?.revision,
            };
            let segment = complete(self.db(), caller, row).await?;
            providers.push(ResourceProvider { segment, generation });
        }
        Ok(providers)
    }

    /// By resource class. An IP version without an allocation pool has no inventory.
    pub async fn inventories(
        &self,
        provider: &ResourceProvider,
    ) -> Result<BTreeMap<&'static str, Inventory>> {
        let mut inventories = BTreeMap::<_, Inventory>::new();
        for subnet in subnets(self.db(), provider).await? {
            let (db, size) = (self.db(), ipam::pool_size(&subnet));
            if size == 0 {
                continue;
            }
            let taken = supply::taken(db, &subnet, provider.segment.row.pod_id).await?;
            let used = ipam::count_in_pools(db, &subnet, Some(servers())).await?;
            let gateway = u64::from(subnet.gateway_ip.is_some());

            let sum = inventories.entry(class(&subnet)).or_default();
            sum.total = size.saturating_add((sum.total + gateway).into()).min(MOST) as u64;
            sum.reserved += gateway + taken.saturating_sub(used);
            sum.used += used;
        }
        Ok(inventories)
    }

    /// How many addresses of each class each server has.
    pub async fn allocations(
        &self,
        provider: &ResourceProvider,
    ) -> Result<BTreeMap<String, BTreeMap<&'static str, u64>>> {
        let (subnets, system) = (subnets(self.db(), provider).await?, Caller::system());
        let on_segment = Listing::by("segment_id", [provider.segment.row.id]);
        let mut allocations = BTreeMap::<_, BTreeMap<_, _>>::new();
        for port in self.list::<Port>(&system, &on_segment).await?.items {
            if !port.row.device_owner.starts_with("compute:") {
                continue;
            }
            let is_counted = |subnet: &&SubnetRow, ip| {
                subnet.allocation_pools.iter().any(|pool| pool.contains(ip))
            };
            for ip in port.fixed_ips {
                if let Some(subnet) = subnets.iter().find(|it| is_counted(it, ip.ip_address)) {
                    let own = allocations.entry(port.row.device_id.clone()).or_default();
                    *own.entry(class(subnet)).or_default() += 1;
                }
            }
        }
        Ok(allocations)
    }
}

async fn subnets(db: &Db, provider: &ResourceProvider) -> Result<Vec<SubnetRow>> {
    let on_segment = subnet::Column::SegmentId.eq(provider.segment.row.id);
    Ok(subnet::Entity::find().filter(on_segment).all(db).await?)
}

fn servers() -> Condition {
    Condition::all().add(port::Column::DeviceOwner.starts_with("compute:"))
}

fn class(subnet: &SubnetRow) -> &'static str {
    if subnet.ip_version == 4 { ResourceProvider::IPV4 } else { ResourceProvider::IPV6 }
}
