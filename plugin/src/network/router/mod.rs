//! Routers, as tenants ask for them. [`crate::intent::topology`] decides what the pods get.

pub(crate) mod interface;

mod gateway;
mod legs;
mod routes;

pub use gateway::GatewayRequest;
pub use interface::{Interface, InterfaceRequest};
pub(crate) use legs::{remove_leg, remove_legs};
pub use routes::RouteChange;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use trefoil_store::table::{PortRow, RouterRow, SubnetRow, port};
use trefoil_store::value::{HostRoute, Json, PortId, PortRole, QuotaResource, RouterId};

use super::view::Router;
use super::{ipam, lookup, refresh};
use crate::pod::zone;
use crate::resource::assign;
use crate::{Editable, Error, Managed, Operation, Result};

#[derive(Clone, Debug, Default)]
pub struct NewRouter {
    pub project_id: Option<String>,
    pub availability_zone_hints: Vec<String>,
    pub attributes: RouterChange,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RouterChange {
    pub name: Option<String>,
    pub description: Option<String>,
    pub admin_state_up: Option<bool>,
    /// `Some(None)` removes the gateway.
    pub gateway: Option<Option<GatewayRequest>>,
    pub routes: Option<RouteChange>,
}

impl Managed for Router {
    type New = NewRouter;

    async fn insert(op: &Operation, new: &NewRouter) -> Result<RouterRow> {
        let project_id = op.admit(new.project_id.as_deref(), QuotaResource::Router).await?;
        let hints = zone::read_hints(&new.availability_zone_hints, &zone::pods(op.db()).await?)?;
        let row = RouterRow {
            id: RouterId::random(),
            project_id,
            name: String::new(),
            admin_state_up: true,
            availability_zone_hints: Json(hints),
            routes: Json::default(),
            gateway_port_id: None,
            enable_snat: true,
            pending_subnets: Json::default(),
            avoided_pods: Json::default(),
            description: String::new(),
            revision: 1,
            created_at: op.tx.now(),
            updated_at: op.tx.now(),
        };
        op.tx.insert(row.clone()).await?;
        Self::edit(op, row, &new.attributes).await
    }

    async fn remove(op: &Operation, mut row: RouterRow) -> Result<()> {
        if let Some(port) =
            ports(op, &row).await?.iter().find(|port| port.role == PortRole::Interface)
        {
            let message = format!("Router {} still has an interface, port {}.", row.id, port.id);
            return Err(Error::conflict("RouterInUse", message));
        }
        legs::router_leaving(op, &row).await?;
        gateway::set(op, &mut row, None).await?;
        Ok(op.tx.delete(row).await?)
    }
}

impl Editable for Router {
    type Change = RouterChange;

    async fn edit(op: &Operation, mut row: RouterRow, change: &RouterChange) -> Result<RouterRow> {
        lookup::refuse_if_provisional(op, &row).await?;
        assign(&mut row.name, &change.name);
        assign(&mut row.description, &change.description);
        assign(&mut row.admin_state_up, &change.admin_state_up);
        if let Some(gateway) = &change.gateway {
            gateway::set(op, &mut row, gateway.as_ref()).await?;
        }
        if let Some(routes) = &change.routes {
            routes.apply(&mut row.routes.0, op.settings.max_routes)?;
        }
        save(op, &row).await?;
        Ok(row)
    }
}

async fn save(op: &Operation, row: &RouterRow) -> Result<()> {
    routes::check(op, row).await?;
    op.tx.save(row.clone()).await?;
    refresh::router_changed(op, row).await
}

/// Its interfaces and its gateway.
async fn ports(op: &Operation, router: &RouterRow) -> Result<Vec<PortRow>> {
    let ports = port::Entity::find()
        .filter(port::Column::DeviceId.eq(router.id))
        .filter(port::Column::Role.is_in([PortRole::Interface, PortRole::External]));
    Ok(ports.all(op.db()).await?)
}

/// The subnets that a router's port connects it to. A gateway reaches all of its network's.
async fn subnets_of(op: &Operation, port: &PortRow) -> Result<Vec<SubnetRow>> {
    let held = ipam::of_port(op.db(), port.id).await?;
    let mut subnets = lookup::subnets_of(op.db(), port.network_id).await?;
    subnets.retain(|subnet| {
        port.role == PortRole::External || held.iter().any(|ip| ip.subnet_id == subnet.id)
    });
    Ok(subnets)
}

/// Fails if `new` overlaps a subnet on any of the router's ports but `except`.
async fn check_no_overlap(
    op: &Operation,
    router: &RouterRow,
    new: &[SubnetRow],
    except: Option<PortId>,
) -> Result<()> {
    for port in ports(op, router).await?.iter().filter(|port| Some(port.id) != except) {
        for had in subnets_of(op, port).await? {
            match new.iter().find(|new| ipam::overlap(*new.cidr, *had.cidr)) {
                Some(new) if new.id == had.id => {
                    return Err(bad_request(format!("it already has a port on subnet {}", had.id)));
                }
                Some(new) => {
                    let cause =
                        format!("{} overlaps with {} of subnet {}", new.cidr, had.cidr, had.id);
                    return Err(bad_request(cause));
                }
                None => {}
            }
        }
    }
    Ok(())
}

fn bad_request(cause: impl std::fmt::Display) -> Error {
    Error::bad_request("router", cause)
}

fn location_mismatch(network: impl std::fmt::Display) -> Error {
    let message = format!("Network {network} is in none of the zones of the router's hints.");
    Error::invalid("RouterNetworkLocationMismatch", message)
}

fn is_via(route: &HostRoute, subnet: &SubnetRow) -> bool {
    subnet.cidr.contains(&route.nexthop)
}
