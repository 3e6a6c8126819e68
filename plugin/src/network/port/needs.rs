//! What a port asks of its pod, beyond its own network.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::table::{GroupRow, PortRow, membership, security_group};
use trefoil_store::value::{Extension, PodId, ResourceType};

use crate::network::{dns, lookup, reach};
use crate::pod::extension::Need;
use crate::pod::zone;
use crate::{Operation, Result, ledger};

/// The extensions that the port needs, and its subports if it is a trunk's parent.
pub(crate) async fn of(db: &Db, port: &PortRow, subports: &[PortRow]) -> Result<Vec<Need>> {
    let (all, mut needs) = (Vec::from_iter([port].into_iter().chain(subports)), Vec::new());
    if let Some(PortRow { id, .. }) = all.iter().find(|it| it.qos_policy_id.is_some()) {
        needs.push(Need::new(Extension::Qos, format!("port {id} has a QoS policy")));
    }
    needs.extend(all.iter().find_map(|it| dns::need_of_port(it)));
    if port.trunk_id.is_some() {
        needs.push(Need::new(Extension::Trunk, format!("port {} is part of a trunk", port.id)));
    }
    let groups = membership::Entity::find()
        .filter(membership::Column::PortId.is_in(all.iter().map(|it| it.id)))
        .select_only()
        .column(membership::Column::SecurityGroupId);
    let stateless = security_group::Entity::find()
        .filter(security_group::Column::Id.in_subquery(groups.into_query()))
        .filter(security_group::Column::Stateful.eq(false));
    needs.extend(of_groups(db, stateless.all(db).await?).await?);
    Ok(needs)
}

pub(crate) async fn of_groups(db: &Db, groups: Vec<GroupRow>) -> Result<Vec<Need>> {
    let mut needs = Vec::new();
    for GroupRow { id, .. } in groups.into_iter().filter(|group| !group.stateful) {
        let copies = ledger::all(db, ResourceType::SecurityGroup, id).await?;
        let home = copies.iter().find(|it| it.is_original()).map(|it| it.pod_id);
        let cause = format!("security group {id} is stateless");
        needs.push(Need::new(Extension::StatelessGroups, cause).except_in(home));
    }
    Ok(needs)
}

/// Those that go wherever the port does.
pub(crate) async fn subports_with(db: &Db, port: &PortRow) -> Result<Vec<PortRow>> {
    match port.own_trunk() {
        Some(trunk) => lookup::subports_of(db, trunk).await,
        None => Ok(Vec::new()),
    }
}

/// Fails if the port is in a pod that cannot have it as it is now.
pub(crate) async fn check(op: &Operation, port: &PortRow) -> Result<()> {
    match port.pod_id {
        Some(pod) => check_for(op, port, pod).await,
        None => Ok(()),
    }
}

pub(crate) async fn check_for(op: &Operation, port: &PortRow, pod: PodId) -> Result<()> {
    let subports = subports_with(op.db(), port).await?;
    for need in of(op.db(), port, &subports).await? {
        need.require_of(op.db(), pod).await?;
    }
    for neighbours in subports.chunk_by(|one, next| one.network_id == next.network_id) {
        let network = lookup::network(op.db(), neighbours[0].network_id).await?;
        reach::check(op, &network, &zone::pod(op.db(), pod).await?).await?;
    }
    Ok(())
}
