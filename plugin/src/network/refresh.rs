//! Which jobs must run after a change, besides the changed resource's own.

use std::collections::BTreeSet;

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Tx;
use trefoil_store::job::Job;
use trefoil_store::journal::Items;
use trefoil_store::table::{FloatingIpRow, PortRow, RouterRow, floating_ip, port, router};
use trefoil_store::value::{JobKind, NetworkId, PodId, ResourceType, Text};

use super::lookup;
use crate::ledger::{self, Key};
use crate::pod::zone;
use crate::{Operation, Result};

/// Has the gateways of a network told all of it again.
pub(crate) async fn gateways(tx: &Tx, network: NetworkId, project_id: &str) -> Result<()> {
    tx.note(network, Items::All).await?;
    wake_gateways(tx, network, project_id).await.map(drop)
}

/// To be called when a port enters a pod, leaves it, or changes its addresses there.
pub(super) async fn gateways_about(tx: &Tx, port: &PortRow, project_id: &str) -> Result<()> {
    if wake_gateways(tx, port.network_id, project_id).await? {
        // What a port may take over changes the entries of other ports.
        let mut pairs = port.allowed_address_pairs.iter();
        let takes_over = pairs
            .any(|it| it.mac_address != port.mac_address || lookup::single_address(it).is_some());
        let changed = if takes_over { Items::All } else { Items::one(port.mac_address) };
        tx.note(port.network_id, changed).await?;
    }
    Ok(())
}

/// Has the jobs of a network's gateways run. False if it needs none, being in only one pod.
pub(crate) async fn wake_gateways(tx: &Tx, network: NetworkId, project_id: &str) -> Result<bool> {
    let pods = lookup::joined_pods(tx.db(), network).await?;
    let is_stretched = pods.len() > 1;
    for pod in pods.into_iter().filter(|_| is_stretched) {
        tx.enqueue(Job::new(JobKind::Gateway, network, pod), project_id);
    }
    Ok(is_stretched)
}

/// Has a router planned again, with the routers that it shares a network with.
pub(crate) async fn router_changed(op: &Operation, router: &RouterRow) -> Result<()> {
    let mut pods = BTreeSet::new();
    for interface in lookup::interfaces_of(op.db(), router.id).await? {
        pods.extend(lookup::pods_using(op.db(), interface.network_id).await?);
        replan_routers_on(op, interface.network_id, None).await?;
    }
    replan_in(op, router, pods).await
}

/// To be called when a tenant's port enters `pod` or leaves it.
pub(super) async fn port_moved(op: &Operation, port: &PortRow, pod: PodId) -> Result<()> {
    if port.is_tenants() {
        replan_routers_on(op, port.network_id, Some(pod)).await?;
    }
    Ok(())
}

pub(super) async fn floating_ips_of(op: &Operation, port: &PortRow) -> Result<()> {
    if port.is_tenants() {
        floating_ips(op, lookup::leading_to(op.db(), port.id)).await?;
    }
    Ok(())
}

/// Enqueues the router's job in `pods`, at its hub, and wherever it has a part.
pub(crate) async fn replan_in(
    op: &Operation,
    router: &RouterRow,
    mut pods: BTreeSet<PodId>,
) -> Result<()> {
    pods.extend(lookup::hub(op.db(), router).await?);
    pods.extend(ledger::children(op.db(), router.id).await?.iter().map(|part| part.pod_id));
    if pods.is_empty() {
        // Planning calls no pod, so any pod's job can do it.
        pods.extend(zone::pods(op.db()).await?.first().map(|pod| pod.id));
    }
    for pod in pods {
        op.tx.enqueue(Job::new(JobKind::Router, router.id, pod), &router.project_id);
    }
    Ok(())
}

pub(crate) async fn replan_routers_on(
    op: &Operation,
    network: NetworkId,
    also_in: Option<PodId>,
) -> Result<()> {
    for id in lookup::routers_on(op.db(), network).await? {
        if let Some(router) = router::Entity::find_by_id(id).one(op.db()).await? {
            replan_in(op, &router, also_in.into_iter().collect()).await?;
        }
    }
    Ok(())
}

/// To be called after any change to a floating IP, and before its row is deleted.
pub(super) async fn floating_ip_changed(op: &Operation, row: &FloatingIpRow) -> Result<()> {
    if let Some(pod) = lookup::network(op.db(), row.floating_network_id).await?.home_pod_id {
        let key = Key::new(ResourceType::FloatingIp, row.id, pod);
        ledger::enqueue(&op.tx, &ledger::ensure(&op.tx, key, &row.project_id, None).await?);
    }
    Ok(())
}

pub(crate) async fn floating_ips(op: &Operation, which: Expr) -> Result<()> {
    for row in floating_ip::Entity::find().filter(which).all(op.db()).await? {
        ledger::refresh(&op.tx, ResourceType::FloatingIp, row.id).await?;
        forwarding_targets(op, &row).await?;
    }
    Ok(())
}

pub(super) async fn forwarding_targets(op: &Operation, row: &FloatingIpRow) -> Result<()> {
    if row.has_forwardings() {
        let forwardings = lookup::forwardings_of(op.db(), row.id).await?;
        for target in BTreeSet::from_iter(forwardings.iter().map(|it| it.target_id)) {
            ledger::refresh(&op.tx, ResourceType::ForwardingTarget, target).await?;
        }
    }
    Ok(())
}

/// Has the placeholders checked whose addresses the port may take over.
pub(super) async fn paired_floating_ips(op: &Operation, row: &PortRow) -> Result<()> {
    let paired = row.allowed_address_pairs.iter().filter_map(lookup::single_address);
    let paired: Vec<_> = paired.map(Text).collect();
    if paired.is_empty() {
        return Ok(());
    }
    let neighbours = lookup::ports_on(row.network_id).select_only().column(port::Column::Id);
    let nearby = floating_ip::Column::PortId.in_subquery(neighbours.into_query());
    floating_ips(op, floating_ip::Column::FixedIpAddress.is_in(paired).and(nearby)).await
}
