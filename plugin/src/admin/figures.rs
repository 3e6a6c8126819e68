//! Counts for monitoring, which belong to no project and so need no caller. Those of large tables
//! read only the part of an index that they count.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use sea_orm::sea_query::{Expr, ExprTrait, Func};
use sea_orm::{
    ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
};
use trefoil_store::job::is_pending;
use trefoil_store::table::{
    SubnetRow, connection, job, network, segment_allocation as numbers, subnet,
};
use trefoil_store::value::{GatewayId, GatewayPortStatus, NetworkType, PodId, Timestamp};

use crate::network::ipam;
use crate::pod::withheld::Pool;
use crate::{Plugin, Result};

/// Each is a series of its own in the metrics.
const MOST_SUBNETS: u64 = 500;

/// How far behind one pod is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// Jobs that have a change to carry, and have not failed.
    pub waiting: i64,
    pub failing: i64,
    /// Since when the oldest of all these has been pending.
    pub since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PoolUse {
    pub used: u64,
    pub size: u128,
}

impl Plugin {
    /// Pods that are up to date are left out.
    pub async fn backlogs(&self) -> Result<BTreeMap<PodId, Backlog>> {
        let if_failing: Expr =
            Expr::case(job::Column::Failures.gt(0), job::Column::Failures.into_expr()).into();
        let rows = job::Entity::find()
            .filter(is_pending())
            .select_only()
            .column(job::Column::PodId)
            .expr(job::Column::Id.count())
            .expr(Func::count(if_failing))
            .expr(Func::min(job::Column::PendingSince.into_expr()))
            .group_by(job::Column::PodId);
        let rows = rows.into_tuple::<(PodId, i64, i64, Option<Timestamp>)>().all(self.db()).await?;
        let backlog = |(pod, all, failing, since): (PodId, i64, i64, _)| {
            (pod, Backlog { waiting: all - failing, failing, since })
        };
        Ok(rows.into_iter().map(backlog).collect())
    }

    /// How many jobs of each pod are waiting for a worker, routine ones included, and since when.
    pub async fn due_jobs(&self) -> Result<BTreeMap<PodId, (i64, Timestamp)>> {
        let rows = job::Entity::find()
            .filter(job::Column::DueAt.between(0, Timestamp::now().millis()))
            .select_only()
            .column(job::Column::PodId)
            .expr(job::Column::Id.count())
            .expr(Func::min(job::Column::DueAt.into_expr()))
            .group_by(job::Column::PodId);
        let rows = rows.into_tuple::<(PodId, i64, Timestamp)>().all(self.db()).await?;
        Ok(rows.into_iter().map(|(pod, count, since)| (pod, (count, since))).collect())
    }

    /// How many of each pod's gateway ports have each status.
    pub async fn gateway_port_counts(
        &self,
    ) -> Result<BTreeMap<(PodId, Option<GatewayPortStatus>), i64>> {
        let rows = connection::Entity::find()
            .select_only()
            .columns([connection::Column::PodId, connection::Column::PortStatus])
            .expr(connection::Column::GatewayId.count())
            .group_by(connection::Column::PodId)
            .group_by(connection::Column::PortStatus);
        let rows =
            rows.into_tuple::<(PodId, Option<GatewayPortStatus>, i64)>().all(self.db()).await?;
        Ok(rows.into_iter().map(|(pod, status, count)| ((pod, status), count)).collect())
    }

    /// The statuses that each gateway's ports have, those that are still new left out.
    pub async fn gateway_port_statuses(
        &self,
    ) -> Result<BTreeMap<GatewayId, Vec<GatewayPortStatus>>> {
        let rows = connection::Entity::find()
            .filter(connection::Column::PortStatus.is_not_null())
            .select_only()
            .columns([connection::Column::GatewayId, connection::Column::PortStatus])
            .distinct();
        let mut statuses = BTreeMap::<_, Vec<_>>::new();
        for (gateway, status) in
            rows.into_tuple::<(GatewayId, GatewayPortStatus)>().all(self.db()).await?
        {
            statuses.entry(gateway).or_default().push(status);
        }
        Ok(statuses)
    }

    /// The configured ranges, summed by pool: `vni`, or `vlan:<physical network>`.
    pub async fn number_pools(&self) -> Result<BTreeMap<String, PoolUse>> {
        let mut ranges = Vec::<(Pool, RangeInclusive<u32>)>::new();
        for range in &self.settings().vlan_ranges {
            ranges.extend(range.ids.clone().map(|ids| (Pool::Vlan(range.physnet.clone()), ids)));
        }
        ranges.extend(self.settings().vni_ranges.iter().map(|range| (Pool::Vni, range.0.clone())));

        let mut pools = BTreeMap::<_, PoolUse>::new();
        for (pool, range) in ranges {
            let (first, last) = range.into_inner();
            let taken = numbers::Entity::find()
                .filter(numbers::Column::Pool.eq(pool.to_string()))
                .filter(numbers::Column::Number.between(i64::from(first), i64::from(last)));
            let used = taken.count(self.db()).await?;
            let sum = pools.entry(pool.to_string()).or_default();
            sum.used += used;
            sum.size += u128::from(last - first) + 1;
        }
        Ok(pools)
    }

    /// The oldest subnets that only operators can enlarge: those of external and routed networks.
    pub async fn address_pools(&self) -> Result<Vec<(SubnetRow, PoolUse)>> {
        let is_operators =
            network::Column::External.eq(true).or(network::Column::Driver.eq(NetworkType::Routed));
        let networks = network::Entity::find().filter(is_operators);
        let networks = networks.select_only().column(network::Column::Id).into_query();
        let subnets = subnet::Entity::find()
            .filter(subnet::Column::NetworkId.in_subquery(networks))
            .order_by_asc(subnet::Column::CreatedAt)
            .limit(MOST_SUBNETS);
        let mut pools = Vec::new();
        for subnet in subnets.all(self.db()).await? {
            let used = ipam::count_in_pools(self.db(), &subnet, None).await?;
            let size = ipam::pool_size(&subnet);
            pools.push((subnet, PoolUse { used, size }));
        }
        Ok(pools)
    }
}
