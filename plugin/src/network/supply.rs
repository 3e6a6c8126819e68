//! What the segments of a routed network have to give: hosts and addresses.

use std::collections::BTreeSet;

use sea_orm::{
    ColumnTrait, Condition, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect, QueryTrait,
};
use trefoil_store::Db;
use trefoil_store::table::compute::server;
use trefoil_store::table::{NetworkRow, SubnetRow, port, segment_host};
use trefoil_store::value::{AddressClaim, NetworkId, NetworkType, PodId, PortRole, SegmentId};

use super::{ipam, lookup};
use crate::Result;
use crate::pod::zone;

/// One segment that has subnets.
#[derive(Clone, Debug)]
pub(crate) struct Supply {
    pub(crate) segment: SegmentId,
    pub(crate) network: NetworkId,
    pub(crate) pod: PodId,
    pub(crate) subnets: Vec<SubnetRow>,
    pub(crate) hosts: BTreeSet<String>,
    pub(crate) compute_hosts: BTreeSet<String>,
    /// Those that were disabled or dead when the pod was last asked.
    pub(crate) down_hosts: BTreeSet<String>,
    /// How many more ports can be promised their addresses. Negative if too many have been.
    pub(crate) room: i64,
}

/// Empty unless the network is routed. The rooms hold while the network is locked.
pub(crate) async fn supplies(db: &Db, network: &NetworkRow) -> Result<Vec<Supply>> {
    let mut supplies = Vec::new();
    if network.driver != NetworkType::Routed {
        return Ok(supplies);
    }
    let all = lookup::subnets_of(db, network.id).await?;
    for segment in lookup::declared_segments(db, network.id).await? {
        let subnets = all.iter().filter(|subnet| subnet.segment_id == Some(segment.id));
        let subnets: Vec<_> = subnets.cloned().collect();
        if subnets.is_empty() {
            continue;
        }
        let hosts = segment_host::Entity::find();
        let hosts = hosts.filter(segment_host::Column::SegmentId.eq(segment.id)).all(db).await?;
        let compute_hosts = hosts.iter().filter(|it| it.runs_servers).map(|it| it.host.clone());
        // The pod may put any of these ports on any of its segments.
        let claimed = open_claims(db, network.id, segment.pod_id).await?;
        supplies.push(Supply {
            segment: segment.id,
            network: network.id,
            pod: segment.pod_id,
            room: free(db, &subnets, segment.pod_id).await? - claimed as i64,
            compute_hosts: compute_hosts.collect(),
            down_hosts: hosts.iter().filter(|it| !it.is_up).map(|it| it.host.clone()).collect(),
            hosts: hosts.into_iter().map(|it| it.host).collect(),
            subnets,
        });
    }
    Ok(supplies)
}

/// The ports that a pod is about to choose addresses for. A server in error will get none.
pub(super) async fn open_claims(db: &Db, network: NetworkId, pod: PodId) -> Result<u64> {
    let hopeful = server::Entity::find()
        .filter(server::Column::PodId.eq(pod))
        .filter(server::Column::Status.ne("ERROR"))
        .select_only()
        .column(server::Column::Id);
    let claims = port::Entity::find()
        .filter(port::Column::NetworkId.eq(network))
        .filter(port::Column::PodId.eq(pod))
        .filter(port::Column::AddressClaim.eq(AddressClaim::Open))
        .filter(port::Column::BootId.in_subquery(hopeful.into_query()));
    Ok(claims.count(db).await?)
}

/// How much of a subnet's pools is not free. What the pod's DHCP service has not been seen to take,
/// it is still going to.
pub(super) async fn taken(db: &Db, subnet: &SubnetRow, pod: PodId) -> Result<u64> {
    let mut taken = ipam::count_in_pools(db, subnet, None).await?;
    if subnet.enable_dhcp {
        let pods_own = Condition::all().add(port::Column::Role.eq(PortRole::Reservation));
        let seen = ipam::count_in_pools(db, subnet, Some(pods_own)).await?;
        taken += zone::pod(db, pod).await?.service_addresses.unsigned_abs().saturating_sub(seen);
    }
    Ok(taken)
}

/// A port needs an address of each IP version, so the scarcer one counts. SLAAC never runs out.
async fn free(db: &Db, subnets: &[SubnetRow], pod: PodId) -> Result<i64> {
    let mut by_version = [None::<i64>; 2];
    for subnet in subnets.iter().filter(|subnet| !subnet.is_automatic()) {
        let taken = taken(db, subnet, pod).await?;
        let free = ipam::pool_size(subnet).saturating_sub(taken.into());
        let sum = by_version[usize::from(subnet.ip_version == 6)].get_or_insert(0);
        *sum = sum.saturating_add(free.try_into().unwrap_or(i64::MAX));
    }
    Ok(by_version.into_iter().flatten().min().unwrap_or(i64::MAX))
}
