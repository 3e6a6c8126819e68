//! One bottom router: its interfaces, its gateway and its routes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trefoil_plugin::intent::{self, RouterPart};
use trefoil_plugin::ledger::{self, Key, is_doomed};
use trefoil_store::job::Job;
use trefoil_store::table::Routing;
use trefoil_store::value::{HostRoute, JobKind, PortId, ResourceType};

use super::external::GatewayInfo;
use crate::JobError;
use crate::error::Result;
use crate::kinds::neutron::copy::{BottomCopy, Seen};
use crate::kinds::neutron::listed::Listed;
use crate::kinds::neutron::{forgotten, quota};
use crate::runner::run::Run;

/// A floating IP holds on to the interface and the gateway that it passes.
const HOLDERS: &[JobKind] = &[JobKind::FloatingIp];

#[derive(Serialize, Deserialize)]
struct Attributes {
    name: String,
    admin_state_up: bool,
}

/// A pod shows only those that it has extensions for.
#[derive(Deserialize)]
struct Kind {
    distributed: Option<bool>,
    ha: Option<bool>,
}

#[derive(Deserialize)]
struct State {
    project_id: String,
    routes: BTreeSet<HostRoute>,
    external_gateway_info: Option<GatewayInfo>,
}

/// A router in the pod, as last seen.
struct BottomRouter<'a> {
    run: &'a Run,
    id: String,
    state: State,
    /// The pod's ids of its interface ports.
    ports: BTreeSet<String>,
}

/// A router in the pod, and what it should be.
pub(super) struct Part<'a> {
    wanted: &'a RouterPart,
    router: BottomRouter<'a>,
}

impl<'a> Part<'a> {
    pub(super) async fn open(run: &'a Run, wanted: &'a RouterPart) -> Result<Self> {
        let attributes =
            Attributes { name: wanted.name.clone(), admin_state_up: wanted.admin_state_up };
        let copy = BottomCopy::new(run, &wanted.routing);
        let seen = match copy.observe().await? {
            Some(seen) => centralise(&copy, seen).await?,
            None => {
                let kind = run.if_offered("dvr", json!({"distributed": false})).await?;
                copy.create([json!(attributes), kind]).await?
            }
        };
        let seen = copy.align(&attributes, seen).await?;
        Ok(Self { wanted, router: BottomRouter::read(run, seen.read()?, seen.id).await? })
    }

    /// Takes off what is not wanted.
    pub(super) async fn shed(&mut self) -> Result<()> {
        let (run, router) = (self.router.run, &mut self.router);
        let mut surplus = router.ports.clone();
        for port in &self.wanted.ports {
            surplus.remove(&lasting_copy(run, *port).await?.unwrap_or_default());
        }
        let network = match &self.wanted.gateway {
            Some(gateway) => run.bottom_id(ResourceType::Network, gateway.network).await?,
            None => None,
        };
        let gateway = router.state.external_gateway_info.as_ref();
        let loses_gateway = gateway.is_some_and(|seen| Some(&seen.network_id) != network.as_ref());
        if loses_gateway || !surplus.is_empty() {
            router.set_routes(&router.state.routes & &self.wanted.routes).await?;
        }
        if loses_gateway {
            router.clear_gateway().await?;
        } else if router.state.external_gateway_info.is_some() && !surplus.is_empty() {
            await_spokes(run, self.wanted).await?;
        }
        router.detach(surplus).await
    }

    /// Adds what is missing.
    pub(super) async fn complete(&mut self) -> Result<()> {
        let RouterPart { ports, routes, way_out, untranslated, .. } = self.wanted;
        let (mut ports, mut routes) = (ports.clone(), routes.clone());
        // The hub's job has this one run again once it translates for all.
        if way_out.is_disjoint(&self.router.state.routes) && !untranslated.is_empty() {
            routes.retain(|route| !way_out.contains(route));
        } else {
            ports.retain(|port| !untranslated.contains(port));
        }
        let (mut attached, mut outcome) = (Vec::new(), Ok(()));
        for port in ports {
            let attaching = self.router.attach(port).await;
            attached.extend(attaching.is_ok().then_some(port));
            outcome = outcome.and(attaching);
        }
        let outcome =
            outcome.and(self.set_gateway().await).and(self.router.set_routes(routes).await);

        let (run, attached) = (self.router.run, &attached);
        run.write(|op| async move {
            intent::ports_attached(&op, run.resource(), run.pod.id, attached).await
        })
        .await?;
        outcome
    }

    /// Neutron accepts a router that no L3 agent can take, and shows it as active. It has chosen
    /// the agents by the time it answers a change, and OVN needs none.
    pub(super) async fn check_hosted(&self) -> Result<()> {
        let BottomRouter { run, id, ports, .. } = &self.router;
        let is_idle = ports.is_empty() || !self.wanted.admin_state_up;
        if is_idle || !run.has_l3_agents().await? {
            return Ok(());
        }
        let (neutron, path) = (run.neutron(), ["routers", id, "l3-agents"]);
        if neutron.pages::<Value>("agents", |client| client.get(&path)).await?.is_empty() {
            return Err(JobError::Blocked(format!(
                "no L3 agent hosts router {id} in this pod; that takes one which is enabled, in \
                 legacy or dvr_snat mode, and has handle_internal_only_routers on"
            )));
        }
        Ok(())
    }

    async fn set_gateway(&mut self) -> Result<()> {
        let (Some(gateway), run) = (&self.wanted.gateway, self.router.run) else { return Ok(()) };
        let wanted = GatewayInfo::wanted(run, gateway).await?;
        let seen = self.router.state.external_gateway_info.as_ref();
        if !seen.is_some_and(|seen| wanted.is_met_by(seen)) {
            self.router.update(json!({"external_gateway_info": wanted})).await?;
        }
        let seen = self.router.state.external_gateway_info.as_ref();
        let addresses = &seen.map(GatewayInfo::addresses).unwrap_or_default();
        run.write(|op| async move {
            intent::gateway_realised(&op, run.resource(), gateway, addresses).await
        })
        .await
    }
}

/// A distributed router runs only on the hosts of the pod's own servers, so no L2 gateway reaches
/// it, and it wants addresses that the top has not set aside. The router is left disabled.
async fn centralise(copy: &BottomCopy<'_>, seen: Seen) -> Result<Seen> {
    let Kind { distributed: Some(true), ha } = seen.read()? else { return Ok(seen) };
    let mut kind = json!({"distributed": false});
    if ha == Some(true) {
        // Neutron chooses the interfaces' new owner by the request, not by the router.
        kind["ha"] = json!(true);
    }
    let disabled = copy.set(json!({"admin_state_up": false}), seen).await?;
    copy.set(kind, disabled).await
}

/// Takes a router apart and deletes it.
pub(super) async fn remove(run: &Run, routing: &Routing) -> Result<()> {
    let Some(seen) = BottomCopy::new(run, routing).observe().await? else { return Ok(()) };
    let mut router = BottomRouter::read(run, seen.read()?, seen.id).await?;
    router.set_routes(BTreeSet::new()).await?;
    if router.state.external_gateway_info.is_some() {
        router.clear_gateway().await?;
    }
    router.detach(router.ports.clone()).await?;
    Ok(run.neutron().delete("routers", &router.id).await?)
}

/// The pod's id for a port, unless that copy is being replaced.
async fn lasting_copy(run: &Run, port: PortId) -> Result<Option<String>> {
    let routing = Key::new(ResourceType::Port, port, run.pod.id).find(run.db()).await?;
    Ok(routing.filter(|routing| !is_doomed(routing)).and_then(|routing| routing.bottom_id))
}

/// The hub stops translating for a subnet only after the other pods have stopped routing it.
async fn await_spokes(run: &Run, hub: &RouterPart) -> Result<()> {
    for &pod in &hub.spokes {
        let record = Job { pod, ..run.lease.job }.record(run.db()).await?;
        match record.filter(|record| record.is_outstanding()) {
            Some(record) if record.is_under_way() => return Err(JobError::Waiting),
            Some(_) => {
                let why = format!("a former subnet stays attached until pod {pod} has caught up");
                return Err(JobError::Failed(why));
            }
            None => {}
        }
    }
    Ok(())
}

impl<'a> BottomRouter<'a> {
    async fn read(run: &'a Run, state: State, id: String) -> Result<Self> {
        let mut ports: Vec<Listed> = run.neutron().list("ports", &[("device_id", &id)]).await?;
        ports.retain(|port| port.device_id == id && port.is_interface());
        forgotten::spare_router(run, &ports).await?;
        let ports = ports.into_iter().map(|port| port.id).collect();
        Ok(Self { run, id, state, ports })
    }

    async fn update(&mut self, changes: Value) -> Result<()> {
        self.state = self.run.neutron().update("routers", &self.id, &changes).await?;
        Ok(())
    }

    async fn set_routes(&mut self, routes: BTreeSet<HostRoute>) -> Result<()> {
        if routes == self.state.routes {
            return Ok(());
        }
        let (neutron, changes) = (self.run.neutron(), json!({"routes": routes}));
        let updating = || neutron.update("routers", &self.id, &changes);
        let updated =
            quota::with_quota(self.run, &self.state.project_id, routes.len(), updating).await;
        self.state = updated.map_err(|error| {
            // Zed has a setting for the most routes, and current pods have a quota.
            let (limit, refusal) = match error.refusal() {
                Some(it) if it.kind == "RoutesExhausted" => ("max_routes", it),
                Some(it) if it.kind == "OverQuota" => ("quota router_route", it),
                _ => return error,
            };
            JobError::Blocked(format!(
                "the router needs {} routes in this pod, more than its {limit} allows ({})",
                routes.len(),
                refusal.message
            ))
        })?;
        Ok(())
    }

    async fn clear_gateway(&mut self) -> Result<()> {
        let run = self.run;
        run.when_free(HOLDERS, self.update(json!({"external_gateway_info": null}))).await
    }

    async fn attach(&mut self, port: PortId) -> Result<()> {
        let (run, pod) = (self.run, self.run.pod.id);
        let known = lasting_copy(run, port).await?;
        if known.is_some_and(|id| self.ports.contains(&id)) {
            return Ok(());
        }
        // Detaching deletes a port, so one that was on another part has to be made again.
        run.write(
            |op| async move { ledger::refresh_in(&op.tx, ResourceType::Port, port, pod).await },
        )
        .await?;
        run.require(JobKind::Port, port).await?;
        let id = run.needed(ResourceType::Port, port).await?;
        self.act("add_router_interface", &id).await?;
        self.ports.insert(id);
        run.write(|op| async move { intent::router_took_port(&op, port, pod).await }).await
    }

    async fn detach(&mut self, ports: BTreeSet<String>) -> Result<()> {
        for port in ports {
            let mut outcome = self.release(&port).await;
            // A route that is still wanted can pass a port that is being replaced.
            if matches!(&outcome, Err(JobError::Pod(e)) if e.is_kind("RouterInterfaceInUseByRoute"))
            {
                self.set_routes(BTreeSet::new()).await?;
                outcome = self.release(&port).await;
            }
            outcome?;
            self.ports.remove(&port);
        }
        Ok(())
    }

    async fn release(&self, port: &str) -> Result<()> {
        self.run.when_free(HOLDERS, self.act("remove_router_interface", port)).await
    }

    async fn act(&self, action: &str, port: &str) -> Result<()> {
        let request = self.run.neutron().client().put(&["routers", &self.id, action]);
        request.body(&json!({"port_id": port})).send().await?;
        Ok(())
    }
}
