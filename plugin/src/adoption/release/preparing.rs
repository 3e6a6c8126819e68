//! Having the pod hold all that the project has.

use sea_orm::sea_query::ExprTrait;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::job::is_pending;
use trefoil_store::table::{
    Adoption, PodCopy, address_group, copy, job, leg, network, port, qos_policy, router,
    security_group,
};
use trefoil_store::value::{JobKind, NetworkType, Origin, PortRole, ResourceType, RouterId, Text};
use uuid::Uuid;

use crate::intent::orphan;
use crate::ledger::{self, Key};
use crate::network::{lookup, presence, refresh, view};
use crate::query::BATCH;
use crate::{Operation, Result};

use ResourceType as Kind;

use super::{LABELLED, entries, networks, owned, vacated};

/// Asks for what the pod still lacks, and for the end of the copies elsewhere. True if nothing is
/// left to ask for or to wait for.
pub async fn prepare(op: &Operation, adoption: &Adoption) -> Result<bool> {
    let (db, project, pod) = (op.db(), &*adoption.project_id, adoption.pod_id);
    op.lock_project(project).await?;
    for other in vacated::others(db, adoption).await? {
        vacated::leave(op, other).await?;
    }
    let mut is_ready = true;
    let own = network::Entity::find().filter(network::Column::Id.in_subquery(networks(project)));
    for id in own.all(db).await?.into_iter().map(|it| it.id) {
        let mut network = op.lock::<view::Network>(id).await?;
        if network.home_pod_id.is_none() && network.driver != NetworkType::Routed {
            network.home_pod_id = Some(pod);
            op.tx.save(network.clone()).await?;
            presence::want_network(op, &network, pod).await?;
        }
        for copy in ledger::all(db, Kind::Network, id).await? {
            is_ready &= copy.pod_id == pod;
            if copy.pod_id != pod && copy.expires_at.is_some_and(|end| end > op.tx.now()) {
                presence::expire_network(op, copy, op.tx.now()).await?;
            }
        }
    }
    let unplaced = port::Entity::find().filter(port::Column::ProjectId.eq(project));
    let unplaced = unplaced
        .filter(port::Column::PodId.is_null().and(port::Column::Role.is_in(PortRole::TENANTS)));
    for id in unplaced.limit(BATCH as u64).all(db).await?.into_iter().map(|it| it.id) {
        let mut row = op.lock::<view::Port>(id).await?;
        // A subport may have come with its parent.
        if row.pod_id.is_none() {
            let network = lookup::network(db, row.network_id).await?;
            crate::network::port::place(op, &network, &mut row, pod).await?;
        }
    }
    let whole: [(Kind, Vec<Text<Uuid>>); 4] = [
        (Kind::QosPolicy, owned!(qos_policy, project).into_tuple().all(db).await?),
        (Kind::SecurityGroup, owned!(security_group, project).into_tuple().all(db).await?),
        (Kind::AddressGroup, owned!(address_group, project).into_tuple().all(db).await?),
        (Kind::Router, owned!(router, project).into_tuple().all(db).await?),
    ];
    for (kind, ids) in whole {
        for id in ids {
            let key = Key::new(kind, id.0, pod);
            let key = if kind == Kind::Router { key.of(id) } else { key };
            ledger::ensure(&op.tx, key, project, None).await?;
        }
    }

    let made = entries(adoption).filter(copy::Column::Origin.eq(Origin::Made));
    let kinds = LABELLED.into_iter().chain([Kind::GroupMembers]);
    for entry in made.filter(copy::Column::ResourceType.is_in(kinds)).all(db).await? {
        is_ready = false;
        keep_for_good(op, entry).await?;
    }
    let legs = leg::Entity::find()
        .filter(leg::Column::RouterId.in_subquery(owned!(router, project).into_query()));
    let elsewhere = ledger::in_neutron().filter(copy::Column::ProjectId.eq(project));
    let elsewhere =
        elsewhere.filter(copy::Column::PodId.ne(pod).and(copy::Column::Origin.eq(Origin::Made)));
    let gateways =
        copy::Entity::find().filter(copy::Column::NetworkId.in_subquery(networks(project)));
    let gateways = gateways.filter(copy::Column::ResourceType.is_in([
        Kind::GatewayPort,
        Kind::SwitchBinding,
        Kind::Placeholder,
        Kind::ForwardingTarget,
    ]));
    Ok(is_ready
        && legs.one(db).await?.is_none()
        && elsewhere.one(db).await?.is_none()
        && gateways.one(db).await?.is_none()
        && awaited_job(db, adoption).await?.is_none())
}

/// One of the project's jobs that has not brought its pod up to date.
pub async fn awaited_job(db: &Db, adoption: &Adoption) -> Result<Option<job::Model>> {
    let own = job::Entity::find()
        .filter(is_pending())
        .filter(job::Column::ProjectId.eq(&adoption.project_id));
    let others = [JobKind::Adoption, JobKind::Server, JobKind::Volume];
    Ok(own.filter(job::Column::Kind.is_not_in(others)).one(db).await?)
}

async fn keep_for_good(op: &Operation, entry: PodCopy) -> Result<()> {
    let (kind, pod) = (entry.resource_type, entry.pod_id);
    if kind == Kind::GroupMembers {
        // The rules name the groups themselves again, and the list is collected once none names it.
        let group = entry.top_id.parse().unwrap_or_else(|_| Uuid::nil().into());
        op.tx.lock(group).await?;
        orphan::expect_orphan(op, pod, ("address-groups", entry.top_id.as_str())).await?;
        op.tx.delete(entry).await?;
        return crate::network::security_group::refresh_dependants(op, group).await;
    }
    ledger::enqueue(&op.tx, &entry);
    if let (Kind::Router, Ok(id)) = (kind, entry.top_id.parse()) {
        // Otherwise it is a relay, which is about to go.
        let Some(router) = router::Entity::find_by_id::<RouterId>(id).one(op.db()).await? else {
            return Ok(());
        };
        refresh::router_changed(op, &router).await?;
    }
    Ok(op
        .tx
        .save_column(PodCopy { origin: Origin::Adopted, ..entry }, copy::Column::Origin)
        .await?)
}
