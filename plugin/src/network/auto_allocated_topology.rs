//! The network that a project gets by asking for one: Neutron's "auto-allocated topology".
//!
//! It has a subnet from each default subnet pool, and a router to the default external network.

use sea_orm::EntityTrait;
use trefoil_store::table::{AutoAllocatedTopology, auto_allocated_topology, router as routers};
use trefoil_store::value::{Grant, NetworkId};
use trefoil_store::{Db, Written};

use super::networks::{NetworkChange, NewNetwork};
use super::router::interface::{self, InterfaceRequest};
use super::router::{GatewayRequest, NewRouter, RouterChange};
use super::subnet::{NewSubnet, SubnetChange};
use super::view::{EVERYONE, Network, Router, Subnet};
use super::{grants, lookup, subnet_pool};
use crate::{Caller, Error, Managed, Operation, Plugin, Result};

/// What an operator has set up for auto-allocated topologies.
pub struct Defaults {
    external: NetworkId,
    /// Those that have a default subnet pool.
    ip_versions: Vec<i64>,
}

impl Defaults {
    pub async fn read(db: &Db) -> Result<Self> {
        let external = lookup::default_external(db).await?;
        let external = external.ok_or_else(|| failure("no external network is the default"))?.id;
        let mut ip_versions = Vec::new();
        for version in [4, 6] {
            let Some(pool) = subnet_pool::default(db, version).await? else { continue };
            if grants::of(db, pool.id).await?.contains(&(Grant::Shared, EVERYONE.into())) {
                ip_versions.push(version);
            }
        }
        if ip_versions.is_empty() {
            return Err(failure("no shared subnet pool is the default"));
        }
        Ok(Self { external, ip_versions })
    }
}

impl Plugin {
    /// Makes it unless the project has one.
    pub async fn auto_allocated_topology(
        &self,
        caller: &Caller,
        project_id: &str,
    ) -> Result<Written<NetworkId>> {
        self.write(caller, async |op| ensure(&op, project_id).await).await
    }

    /// Deletes the network with its router, or nothing if either is in use.
    pub async fn delete_auto_allocated_topology(
        &self,
        caller: &Caller,
        project_id: &str,
    ) -> Result<Written<()>> {
        self.write(caller, |op| async move {
            let Some(first) = lock(&op, project_id).await? else { return Ok(()) };
            if routers::Entity::find_by_id(first.router_id).one(op.db()).await?.is_some() {
                for port in lookup::interfaces_on(op.db(), first.network_id).await? {
                    if port.device_id == first.router_id.to_string() {
                        let request = InterfaceRequest { port_id: Some(port.id), subnet_id: None };
                        interface::remove(&op, first.router_id, request).await?;
                    }
                }
                op.remove::<Router>(op.lock::<Router>(first.router_id).await?).await?;
            }
            op.remove::<Network>(op.lock::<Network>(first.network_id).await?).await
        })
        .await
    }
}

pub(crate) async fn ensure(op: &Operation, project_id: &str) -> Result<NetworkId> {
    if let Some(first) = lock(op, project_id).await? {
        return Ok(first.network_id);
    }
    let (defaults, owner) = (Defaults::read(op.db()).await?, Some(project_id.to_owned()));
    let gateway =
        GatewayRequest { network_id: defaults.external, enable_snat: None, fixed_ips: Vec::new() };
    let attributes = RouterChange {
        name: Some("auto_allocated_router".into()),
        gateway: Some(Some(gateway)),
        ..RouterChange::default()
    };
    let new = NewRouter { project_id: owner.clone(), attributes, ..NewRouter::default() };
    let router_id = Router::insert(op, &new).await?.id;

    let name = Some("auto_allocated_network".into());
    let attributes = NetworkChange { name, ..NetworkChange::default() };
    let new = NewNetwork { project_id: owner.clone(), attributes, ..NewNetwork::default() };
    let network_id = Network::insert(op, &new).await?.id;

    for ip_version in defaults.ip_versions {
        let name = Some(format!("auto_allocated_subnet_v{ip_version}"));
        let new = NewSubnet {
            project_id: owner.clone(),
            use_default_subnetpool: true,
            attributes: SubnetChange { name, ..SubnetChange::default() },
            ..NewSubnet::on(network_id, ip_version)
        };
        let subnet_id = Some(Subnet::insert(op, &new).await?.id);
        interface::add(op, router_id, InterfaceRequest { port_id: None, subnet_id }).await?;
    }
    op.tx
        .insert(AutoAllocatedTopology { project_id: project_id.into(), network_id, router_id })
        .await?;
    Ok(network_id)
}

async fn lock(op: &Operation, project_id: &str) -> Result<Option<AutoAllocatedTopology>> {
    op.caller.require_owner(project_id, "allocate or delete a project's network")?;
    op.lock_project(project_id).await?;
    Ok(auto_allocated_topology::Entity::find_by_id(project_id).one(op.db()).await?)
}

fn failure(cause: &str) -> Error {
    Error::conflict("AutoAllocationFailure", format!("No network can be allocated: {cause}."))
}
