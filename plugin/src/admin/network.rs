//! Networks as operators see them: where each one is, and whether its pods have caught up.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::sea_query::{Expr, ExprTrait, Func};
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, JoinType, PaginatorTrait, QueryFilter, QueryOrder,
    QuerySelect, QueryTrait, Select,
};
use trefoil_admin::SyncState;
use trefoil_store::Db;
use trefoil_store::job::is_pending;
use trefoil_store::table::network::{Column, Entity};
use trefoil_store::table::{
    JobRecord, NetworkRow, PodCopy, Segment, connection, copy, ip_allocation, job, port, segment,
};
use trefoil_store::value::{GatewayPortStatus, NetworkId, PodId, PortRole, ResourceType, SubnetId};

use super::search::{Search, unknown_filter, unknown_marker};
use super::{Admin, caseless, missing};
use crate::Result;
use crate::network::lookup;
use crate::network::subnet::SubnetUsage;

const MOST_JOBS: u64 = 100;

pub struct NetworkSummary {
    pub row: NetworkRow,
    /// The pods that have a copy or a segment, or are still to be cleared.
    pub pods: BTreeMap<PodId, SyncState>,
}

pub struct NetworkDetail {
    pub summary: NetworkSummary,
    pub copies: Vec<PodCopy>,
    pub segments: Vec<Segment>,
    /// Without those that only keep addresses free.
    pub ports: BTreeMap<PodId, i64>,
    pub subnets: Vec<SubnetUsage>,
    pub addresses: BTreeMap<SubnetId, BTreeMap<PodId, i64>>,
    /// The unfinished jobs of the network, its ports and its routers, those that have failed most first.
    pub jobs: Vec<JobRecord>,
}

impl Admin {
    /// Of all projects unless the search names one. By name, then by id.
    pub async fn networks(&self, search: &Search) -> Result<Vec<NetworkSummary>> {
        let mut rows = matching(search)?;
        if let Some(marker) = &search.marker {
            let last = Entity::find().filter(Column::Id.eq(marker)).one(self.db()).await?;
            let last = last.ok_or_else(|| unknown_marker(marker))?;
            let later = Column::Name.eq(&last.name).and(Column::Id.gt(last.id));
            rows = rows.filter(Column::Name.gt(&last.name).or(later));
        }
        let rows = rows.order_by_asc(Column::Name).order_by_asc(Column::Id);
        let rows = rows.limit(search.page_size()).offset(search.offset).all(self.db()).await?;
        let mut pods = pods_of(self.db(), &Vec::from_iter(rows.iter().map(|row| row.id))).await?;
        let summary = |row: NetworkRow| NetworkSummary {
            pods: pods.remove(&row.id).unwrap_or_default(),
            row,
        };
        Ok(rows.into_iter().map(summary).collect())
    }

    pub async fn count_networks(&self, search: &Search) -> Result<u64> {
        Ok(matching(search)?.count(self.db()).await?)
    }

    pub async fn network(&self, id: NetworkId) -> Result<NetworkDetail> {
        let db = self.db();
        let row = Entity::find_by_id(id).one(db).await?.ok_or_else(|| missing("Network", id))?;
        let pods = pods_of(db, &[id]).await?.remove(&id).unwrap_or_default();
        let segments = segments(&[id]).order_by_asc(segment::Column::CreatedAt);
        let own_ports = port_copies(&[id]).select_only().column(copy::Column::TopId);
        let routers = interfaces(&[id]).select_only().column(port::Column::DeviceId);
        let jobs = job::Entity::find()
            .filter(is_pending())
            .filter(
                job::Column::ResourceId
                    .eq(id)
                    .or(job::Column::ResourceId.in_subquery(own_ports.into_query()))
                    .or(job::Column::ResourceId.in_subquery(routers.into_query())),
            )
            .order_by_desc(job::Column::Failures)
            .order_by_asc(job::Column::Id);
        Ok(NetworkDetail {
            summary: NetworkSummary { row, pods },
            copies: copies(&[id]).all(db).await?,
            segments: segments.order_by_asc(segment::Column::Id).all(db).await?,
            ports: ports_by_pod(db, id).await?,
            subnets: self.plugin.address_usage(&self.caller, id).await?,
            addresses: addresses_by_pod(db, id).await?,
            jobs: jobs.limit(MOST_JOBS).all(db).await?,
        })
    }
}

fn matching(search: &Search) -> Result<Select<Entity>> {
    let project = search.project_id.as_ref().map(|id| Column::ProjectId.eq(id));
    search.narrow(Entity::find().filter(Condition::all().add_option(project)), filter)
}

fn filter(name: &str, value: &str) -> Result<Expr> {
    match name {
        "name" => Ok(Column::Name.eq(value)),
        "search" => Ok(caseless::contains(Column::Name, value)
            .or(caseless::starts_with(Column::Id, value))
            .or(caseless::starts_with(Column::ProjectId, value))),
        "pod_id" => {
            let there = segment::Entity::find().filter(segment::Column::PodId.eq(value));
            let there = there.select_only().column(segment::Column::NetworkId).into_query();
            // Only a network that a tunnel joins has a segment in each of its pods.
            let copied = copy::Entity::find()
                .filter(copy::Column::PodId.eq(value))
                .filter(copy::Column::ResourceType.eq(ResourceType::Network));
            let copied = copied.select_only().column(copy::Column::TopId).into_query();
            let is_there = Column::Id.in_subquery(there).or(Column::Id.in_subquery(copied));
            Ok(is_there.or(Column::HomePodId.eq(value)))
        }
        _ => unknown_filter(name),
    }
}

fn segments(networks: &[NetworkId]) -> Select<segment::Entity> {
    segment::Entity::find().filter(segment::Column::NetworkId.is_in(networks.iter().copied()))
}

fn copies(networks: &[NetworkId]) -> Select<copy::Entity> {
    copy::Entity::find()
        .filter(copy::Column::TopId.is_in(networks.iter().copied()))
        .filter(copy::Column::ResourceType.eq(ResourceType::Network))
}

fn port_copies(networks: &[NetworkId]) -> Select<copy::Entity> {
    copy::Entity::find()
        .filter(copy::Column::NetworkId.is_in(networks.iter().copied()))
        .filter(copy::Column::ResourceType.eq(ResourceType::Port))
}

fn interfaces(networks: &[NetworkId]) -> Select<port::Entity> {
    port::Entity::find()
        .filter(port::Column::NetworkId.is_in(networks.iter().copied()))
        .filter(port::Column::Role.eq(PortRole::Interface))
}

async fn pods_of(
    db: &Db,
    networks: &[NetworkId],
) -> Result<BTreeMap<NetworkId, BTreeMap<PodId, SyncState>>> {
    let with_segment = segments(networks)
        .select_only()
        .columns([segment::Column::NetworkId, segment::Column::PodId]);
    let with_copy =
        copies(networks).select_only().columns([copy::Column::TopId, copy::Column::PodId]);
    let mut places = BTreeSet::<(NetworkId, PodId)>::new();
    places.extend(with_segment.into_tuple::<(NetworkId, PodId)>().all(db).await?);
    places.extend(with_copy.into_tuple::<(NetworkId, PodId)>().all(db).await?);

    let own_jobs = job::Entity::find()
        .filter(job::Column::ResourceId.is_in(networks.iter().copied()))
        .filter(is_pending())
        .select_only()
        .columns([job::Column::ResourceId, job::Column::PodId, job::Column::Failures]);
    let to_job = copy::Entity::belongs_to(job::Entity)
        .from((copy::Column::TopId, copy::Column::PodId))
        .to((job::Column::ResourceId, job::Column::PodId));
    let port_jobs = port_copies(networks)
        .join(JoinType::InnerJoin, to_job.into())
        .filter(is_pending())
        .select_only()
        .columns([copy::Column::NetworkId, copy::Column::PodId])
        .expr(Func::max(job::Column::Failures.into_expr()))
        .group_by(copy::Column::NetworkId)
        .group_by(copy::Column::PodId);
    let mut behind = own_jobs.into_tuple::<(NetworkId, PodId, i64)>().all(db).await?;
    behind.extend(port_jobs.into_tuple::<(NetworkId, PodId, i64)>().all(db).await?);
    // A router's part in any pod can be on the way to the network's ports in all of them.
    let routers = router_failures(db, networks).await?;
    let routed = |&(network, pod): &_| Some((network, pod, *routers.get(&network)?));
    behind.extend(places.iter().filter_map(routed));

    let mut pods = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (network, pod) in places {
        pods.entry(network).or_default().insert(pod, SyncState::InSync);
    }
    let jobs = behind.into_iter().map(|(network, pod, failures)| {
        (network, pod, if failures > 0 { SyncState::Failing } else { SyncState::Syncing })
    });
    for (network, pod, found) in jobs.chain(gateway_ports(db, networks).await?) {
        let state = pods.entry(network).or_default().entry(pod).or_default();
        *state = Ord::max(*state, found);
    }
    Ok(pods)
}

/// For each network whose routers have unfinished jobs, the most failures among those.
async fn router_failures(db: &Db, networks: &[NetworkId]) -> Result<BTreeMap<NetworkId, i64>> {
    let to_job = port::Entity::belongs_to(job::Entity)
        .from(port::Column::DeviceId)
        .to(job::Column::ResourceId);
    let failures = interfaces(networks)
        .join(JoinType::InnerJoin, to_job.into())
        .filter(is_pending())
        .select_only()
        .column(port::Column::NetworkId)
        .expr(Func::max(job::Column::Failures.into_expr()))
        .group_by(port::Column::NetworkId);
    Ok(failures.into_tuple::<(NetworkId, i64)>().all(db).await?.into_iter().collect())
}

/// What each gateway's port means for its network and pod.
async fn gateway_ports(
    db: &Db,
    networks: &[NetworkId],
) -> Result<Vec<(NetworkId, PodId, SyncState)>> {
    use connection::Column;
    let ports = connection::Entity::find()
        .filter(Column::NetworkId.is_in(networks.iter().copied()))
        .select_only()
        .columns([Column::NetworkId, Column::PodId, Column::PortStatus]);
    let ports = ports.into_tuple::<(NetworkId, PodId, Option<GatewayPortStatus>)>().all(db).await?;
    let state = |status| match status {
        Some(GatewayPortStatus::Up) => SyncState::InSync,
        Some(_) => SyncState::Degraded,
        None => SyncState::Syncing,
    };
    Ok(ports.into_iter().map(|(network, pod, status)| (network, pod, state(status))).collect())
}

async fn ports_by_pod(db: &Db, network: NetworkId) -> Result<BTreeMap<PodId, i64>> {
    let counts = lookup::ports_on(network)
        .filter(port::Column::PodId.is_not_null())
        .select_only()
        .column(port::Column::PodId)
        .expr(port::Column::Id.count())
        .group_by(port::Column::PodId);
    Ok(counts.into_tuple::<(PodId, i64)>().all(db).await?.into_iter().collect())
}

async fn addresses_by_pod(
    db: &Db,
    network: NetworkId,
) -> Result<BTreeMap<SubnetId, BTreeMap<PodId, i64>>> {
    let to_address = port::Entity::belongs_to(ip_allocation::Entity)
        .from(port::Column::Id)
        .to(ip_allocation::Column::PortId);
    let counts = port::Entity::find()
        .filter(port::Column::NetworkId.eq(network))
        .filter(port::Column::PodId.is_not_null())
        .join(JoinType::InnerJoin, to_address.into())
        .select_only()
        .column(ip_allocation::Column::SubnetId)
        .column(port::Column::PodId)
        .expr(port::Column::Id.count())
        .group_by(ip_allocation::Column::SubnetId)
        .group_by(port::Column::PodId);
    let mut addresses = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (subnet, pod, count) in counts.into_tuple::<(SubnetId, PodId, i64)>().all(db).await? {
        addresses.entry(subnet).or_default().insert(pod, count);
    }
    Ok(addresses)
}
