use axum::routing::put;
use axum::{Json, Router as Routes};
use serde_json::{Map, Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::router::{
    GatewayRequest, Interface, InterfaceRequest, NewRouter, RouteChange, RouterChange,
};
use trefoil_plugin::network::view::Router;
use trefoil_store::Written;
use trefoil_store::job::Job;
use trefoil_store::value::{HostRoute, JobKind, RouterId};

use super::{network, port, subnet};
use crate::App;
use crate::error::neutron::{NeutronError, Result};
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project, standard};
use crate::network::wire::{Attributes, Call, Created, Shown, Updated};

pub(super) fn actions() -> Routes<App> {
    Routes::new()
        .route("/routers/{id}/add_router_interface", put(add_interface))
        .route("/routers/{id}/remove_router_interface", put(remove_interface))
        .route(
            "/routers/{id}/add_extraroutes",
            put(|call| change_routes(call, "add_extraroutes", RouteChange::Add)),
        )
        .route(
            "/routers/{id}/remove_extraroutes",
            put(|call| change_routes(call, "remove_extraroutes", RouteChange::Remove)),
        )
}

impl Shown for Router {
    const PATH: &str = "routers";
    const ENVELOPE: &str = "router";
    const FIXED: &[&str] = &["availability_zone_hints", "availability_zones", "status"];
    const UNSERVED: &[&str] = &[
        "distributed",
        "enable_default_route_bfd",
        "enable_default_route_ecmp",
        "enable_ndp_proxy",
        "evpn_vni",
        "flavor_id",
        "ha",
        "service_type_id",
    ];

    fn view(&self, _: &Caller) -> Value {
        let row = &self.row;
        let gateway = self.gateway.as_ref().map(|gateway| {
            json!({
                "network_id": gateway.network_id,
                "enable_snat": row.enable_snat,
                "external_fixed_ips": gateway.fixed_ips,
            })
        });
        let own = json!({
            "name": row.name,
            "status": self.status,
            "admin_state_up": row.admin_state_up,
            "external_gateway_info": gateway,
            "routes": *row.routes,
            "availability_zone_hints": *row.availability_zone_hints,
            "availability_zones": self.availability_zones,
            "tags": self.tags,
        });
        merged([own, standard!(row), project(&row.project_id)])
    }
}

impl Created for Router {
    fn read_new(body: &mut Attributes) -> Result<NewRouter> {
        body.get("routes", unsupported("A new router has no subnets to route through"))?;
        Ok(NewRouter {
            project_id: body.project()?,
            availability_zone_hints: body.or_default("availability_zone_hints", network::hints)?,
            attributes: Self::read_change(body)?,
        })
    }

    async fn complete_new(call: &Call, new: &mut NewRouter) -> Result<()> {
        Ok(call.app.jobs.look_for_zones(&new.availability_zone_hints).await?)
    }

    async fn realise(call: &Call, new: Written<Vec<Self>>) -> Result<Vec<Self>> {
        let networks = new.value.iter().filter_map(|router| router.gateway.as_ref());
        match network::any_adopted(call, networks.map(|gateway| gateway.network_id).collect())
            .await?
        {
            true => call.deliver_or_delete(new, |router| router.row.id).await,
            false => Ok(new.value),
        }
    }
}

impl Updated for Router {
    fn read_change(body: &mut Attributes) -> Result<RouterChange> {
        Ok(RouterChange {
            name: body.get("name", text)?,
            description: body.get("description", text)?,
            admin_state_up: body.get("admin_state_up", boolean)?,
            gateway: body.get("external_gateway_info", gateway)?,
            routes: body.get("routes", clearable(set(subnet::route)))?.map(RouteChange::Replace),
        })
    }

    /// A change is taken back if the pod of an adopted network does not accept its gateway.
    async fn apply(
        call: &Call,
        id: RouterId,
        change: &RouterChange,
        revision: Option<i64>,
    ) -> Result<Self> {
        let plugin = &call.app.plugin;
        let (caller, term) = (&call.caller, call.provisional_term());
        let changed =
            plugin.update_provisionally::<Self>(caller, id, change, revision, term).await?;
        let Some(pending) = &changed.value.1 else { return Ok(call.deliver(changed).await.0) };
        let grant = async {
            // Only the hub has a say. Another pod's trouble must not cost the router its gateway.
            let outcome = call.app.jobs.finish(Job::new(JobKind::Router, id, pending.pod_id)).await;
            let router: Self = plugin.show(caller, id).await?;
            let has_address = router.gateway.as_ref().is_some_and(|own| !own.fixed_ips.is_empty());
            let mut wanted = change.gateway.iter().flatten().flat_map(|own| &own.fixed_ips);
            let names_address = wanted.any(|ip| ip.ip_address.is_some());
            match outcome {
                Err(error) if error.refusal().is_some() || !has_address || names_address => {
                    Err(error.into())
                }
                _ => Ok(router),
            }
        };
        let router = call.settle(pending, grant).await?;
        call.deliver(changed).await;
        Ok(router)
    }
}

/// Null and an empty object both mean no gateway.
fn gateway(value: &Value) -> Read<Option<GatewayRequest>> {
    if value.is_null() || *value == json!({}) {
        return Ok(None);
    }
    let keys = ["network_id", "enable_snat", "external_fixed_ips", "qos_policy_id"];
    let [Some(network_id), enable_snat, fixed_ips, qos] = partial_record(value, keys)? else {
        return Err(Refusal::new("A gateway needs a network_id"));
    };
    qos.map(nullable(unsupported("A gateway cannot have a qos_policy_id"))).transpose()?;
    Ok(Some(GatewayRequest {
        network_id: id(network_id)?,
        enable_snat: enable_snat.map(boolean).transpose()?,
        fixed_ips: fixed_ips.map(port::fixed_ips).transpose()?.unwrap_or_default(),
    }))
}

async fn add_interface(mut call: Call) -> Result<Json<Value>> {
    call.authorize::<Router>(&["add_router_interface"], Map::new()).await?;
    let (router, request) = (call.id::<Router>()?, interface_request(&call)?);
    let added = call.app.plugin.add_interface(&call.caller, router, request).await?;
    Ok(view_interface(&added.value))
}

async fn remove_interface(mut call: Call) -> Result<Json<Value>> {
    call.authorize::<Router>(&["remove_router_interface"], Map::new()).await?;
    let (router, request) = (call.id::<Router>()?, interface_request(&call)?);
    let removed = call.app.plugin.remove_interface(&call.caller, router, request).await?;
    Ok(view_interface(&call.deliver(removed).await))
}

fn interface_request(call: &Call) -> Result<InterfaceRequest> {
    let read = || {
        let mut body = Attributes::of(&call.json()?, "interface")?;
        let port_id = body.or_default("port_id", nullable(id))?;
        let subnet_id = body.or_default("subnet_id", nullable(id))?;
        body.finish(|_| None).map(|()| InterfaceRequest { port_id, subnet_id })
    };
    read().map_err(|error: NeutronError| error.of_type("BadRequest"))
}

fn view_interface(Interface { port, subnets }: &Interface) -> Json<Value> {
    let subnet_ids: Vec<_> = subnets.iter().map(|subnet| subnet.id).collect();
    let own = json!({
        "id": port.device_id,
        "port_id": port.id,
        "network_id": port.network_id,
        "subnet_id": subnet_ids.first(),
        "subnet_ids": subnet_ids,
    });
    Json(merged([own, project(&port.project_id)]))
}

async fn change_routes(
    mut call: Call,
    rule: &str,
    how: fn(Vec<HostRoute>) -> RouteChange,
) -> Result<Json<Value>> {
    call.authorize::<Router>(&[rule], Map::new()).await?;
    let mut body = Attributes::within(&call.json()?, Router::ENVELOPE)?;
    let routes = body.require("routes", list(subnet::route))?;
    body.finish(|_| None)?;

    let change = RouterChange { routes: Some(how(routes)), ..RouterChange::default() };
    let (id, revision) = (call.id::<Router>()?, call.revision()?);
    let written = call.app.plugin.update::<Router>(&call.caller, id, &change, revision).await?;
    Ok(Json(json!({ "router": call.deliver(written).await.view(&call.caller) })))
}
