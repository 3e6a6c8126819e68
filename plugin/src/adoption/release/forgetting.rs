//! Ending an adoption at the top.

use std::time::Duration;

use sea_orm::sea_query::ExprTrait;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::job::Job;
use trefoil_store::table::compute::{server, server_group};
use trefoil_store::table::{
    Adoption, address_group, adoption, auto_allocated_topology, copy, floating_ip, ip_allocation,
    mac_allocation, network, policy, port, qos_policy, router, security_group, segment_allocation,
    subnet, subnet_pool, tag, trunk,
};
use trefoil_store::value::{JobKind, NetworkType, Origin, PodId, ResourceType};

use crate::adoption::intake;
use crate::ledger::{self};
use crate::network::presence;
use crate::query::BATCH;
use crate::{Operation, Result};

use ResourceType as Kind;

use super::{LABELLED, networks, obstacles, owned, ports, prepare};

/// Deletes all that the top has of the project, but the records of its servers and volumes, which
/// it keeps of every pod's. False if something has come up since [`prepare`].
pub async fn forget(op: &Operation, adoption: &Adoption) -> Result<bool> {
    let (db, project) = (op.db(), &*adoption.project_id);
    if !prepare(op, adoption).await? || !obstacles(db, adoption).await?.is_empty() {
        return Ok(false);
    }
    macro_rules! delete {
        ($table:ident, $condition:expr) => {
            $table::Entity::delete_many().filter($condition).exec(db).await?
        };
    }
    let own_ports =
        port::Entity::find().filter(ports(project)).select_only().column(port::Column::Id);
    let own_ports: Vec<String> = own_ports.into_tuple().all(db).await?;
    let wholes = [
        owned!(floating_ip, project).into_query(),
        owned!(router, project).into_query(),
        owned!(trunk, project).into_query(),
        owned!(qos_policy, project).into_query(),
        owned!(address_group, project).into_query(),
        owned!(security_group, project).into_query(),
        owned!(subnet_pool, project).into_query(),
        subnet::Entity::find()
            .filter(subnet::Column::NetworkId.in_subquery(networks(project)))
            .select_only()
            .column(subnet::Column::Id)
            .into_query(),
        networks(project),
    ];
    for ids in wholes {
        delete!(policy, policy::Column::ObjectId.in_subquery(ids.clone()));
        delete!(tag, tag::Column::ResourceId.in_subquery(ids));
    }
    delete!(floating_ip, floating_ip::Column::ProjectId.eq(project));
    delete!(trunk, trunk::Column::ProjectId.eq(project));
    for batch in own_ports.chunks(BATCH) {
        delete!(tag, tag::Column::ResourceId.is_in(batch));
        delete!(ip_allocation, ip_allocation::Column::PortId.is_in(batch));
        delete!(mac_allocation, mac_allocation::Column::PortId.is_in(batch));
        delete!(copy, copy::Column::TopId.is_in(batch));
        delete!(port, port::Column::Id.is_in(batch));
    }
    delete!(auto_allocated_topology, auto_allocated_topology::Column::ProjectId.eq(project));
    delete!(router, router::Column::ProjectId.eq(project));
    delete!(security_group, security_group::Column::ProjectId.eq(project));
    delete!(address_group, address_group::Column::ProjectId.eq(project));
    delete!(qos_policy, qos_policy::Column::ProjectId.eq(project));
    delete!(ip_allocation, ip_allocation::Column::NetworkId.in_subquery(networks(project)));
    delete!(mac_allocation, mac_allocation::Column::NetworkId.in_subquery(networks(project)));
    delete!(copy, copy::Column::NetworkId.in_subquery(networks(project)));
    delete!(subnet, subnet::Column::NetworkId.in_subquery(networks(project)));
    // The pod goes on using a VLAN or a shared VNI, so those stay taken.
    let between_gateways =
        owned!(network, project).filter(network::Column::Driver.eq(NetworkType::MixedVlanVxlan));
    delete!(
        segment_allocation,
        segment_allocation::Column::NetworkId.in_subquery(between_gateways.into_query())
    );
    delete!(
        network,
        network::Column::ProjectId
            .eq(project)
            .and(network::Column::Driver.ne(NetworkType::Adopted))
    );
    delete!(subnet_pool, subnet_pool::Column::ProjectId.eq(project));

    server::Entity::update_many()
        .col_expr(server::Column::GroupId, None::<String>.into())
        .col_expr(server::Column::ReservationId, None::<String>.into())
        .filter(
            server::Column::ProjectId.eq(project).and(server::Column::PodId.eq(adoption.pod_id)),
        )
        .exec(db)
        .await?;
    delete!(server_group, server_group::Column::ProjectId.eq(project));
    let own = copy::Column::ProjectId.eq(project).and(copy::Column::PodId.eq(adoption.pod_id));
    let kinds = LABELLED.into_iter().chain([Kind::SubnetPool, Kind::ServerGroup]);
    let own = own.and(copy::Column::Origin.ne(Origin::Mirrored));
    delete!(copy, own.clone().and(copy::Column::ResourceType.is_in(kinds)));
    copy::Entity::update_many()
        .col_expr(copy::Column::Origin, Origin::Adopted.into())
        .filter(own)
        .exec(db)
        .await?;
    crate::adoption::quota::forget(op, project).await?;
    op.tx.delete(adoption.clone()).await?;
    // Its ports may be on their networks, where they are neighbours' again.
    for other in
        crate::adoption::in_pod(db, adoption.pod_id).await?.iter().filter(|it| !it.is_incomplete())
    {
        op.tx.schedule(other.job(), &other.project_id, op.tx.now());
    }
    op.tx.schedule(Job::new(JobKind::Orphans, adoption.pod_id, adoption.pod_id), "", op.tx.now());
    Ok(true)
}

/// For a pod that is gone for good: what was adopted there becomes like anything else of the top's.
pub(crate) async fn disown(op: &Operation, pod: PodId) -> Result<()> {
    let db = op.db();
    for adoption in crate::adoption::in_pod(db, pod).await? {
        intake::reveal(op, &adoption).await?;
    }
    let adopted = ledger::in_pod(pod, &LABELLED).filter(copy::Column::Origin.eq(Origin::Adopted));
    for entry in adopted.filter(copy::Column::ResourceType.eq(Kind::Network)).all(db).await? {
        let Some(id) = entry.network_id else { continue };
        op.tx.lock(id).await?;
        if let Some(network) =
            network::Entity::find_by_id(id).one(db).await?.filter(|it| !it.external)
        {
            let network = network::Model { home_pod_id: None, ..network };
            op.tx.save(network.clone()).await?;
            presence::release_network(op, &network, pod, Duration::ZERO).await?;
        }
    }
    copy::Entity::update_many()
        .col_expr(copy::Column::Origin, Origin::Made.into())
        .filter(copy::Column::PodId.eq(pod).and(copy::Column::Origin.eq(Origin::Adopted)))
        .filter(copy::Column::ResourceType.is_in(LABELLED))
        .exec(db)
        .await?;
    let pools = copy::Column::PodId.eq(pod).and(copy::Column::ResourceType.eq(Kind::SubnetPool));
    copy::Entity::delete_many().filter(pools).exec(db).await?;
    adoption::Entity::delete_many().filter(adoption::Column::PodId.eq(pod)).exec(db).await?;
    Ok(())
}
