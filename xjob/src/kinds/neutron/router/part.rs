//! One bottom router: its interfaces, its gateway and its routes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trefoil_plugin::intent::{self, RouterPart};
use trefoil_plugin::ledger::{self, Key};
use trefoil_pods::RefusalKind;
use trefoil_store::job::Job;
use trefoil_store::table::PodCopy;
use trefoil_store::value::{HostRoute, JobKind, PortId, ResourceType};

use super::external::GatewayInfo;
use super::plan::{self, Copies, Observed, Step};
use crate::JobError;
use crate::error::Result;
use crate::kinds::neutron::copy::{InPod, Seen};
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
        let in_pod = InPod::new(run, &wanted.copy);
        let seen = match in_pod.observe().await? {
            Some(seen) => centralise(&in_pod, seen).await?,
            None => {
                let kind = run.if_offered("dvr", json!({"distributed": false})).await?;
                in_pod.create([json!(attributes), kind]).await?
            }
        };
        let seen = in_pod.align(&attributes, seen).await?;
        Ok(Self { wanted, router: BottomRouter::read(run, seen.read()?, seen.id).await? })
    }

    /// Takes off what is not wanted.
    pub(super) async fn shed(&mut self) -> Result<()> {
        let copies = self.copies().await?;
        for step in plan::removals(&self.wanted.routes, &copies, &self.router.observed()) {
            self.take(step).await?;
        }
        Ok(())
    }

    /// Adds what is missing.
    pub(super) async fn complete(&mut self) -> Result<()> {
        let (run, copies, mut outcome) = (self.router.run, self.copies().await?, Ok(()));
        for step in plan::additions(self.wanted, &copies, &self.router.observed()) {
            outcome = outcome.and(self.take(step).await);
        }
        let mut copies = self.copies().await?.ports;
        copies.retain(|_, id| self.router.ports.contains(id));
        let (id, attached) = (run.resource(), &Vec::from_iter(copies.into_keys()));
        run.write(async |op| intent::ports_attached(&op, id, run.pod.id, attached).await).await?;
        outcome
    }

    async fn take(&mut self, step: Step) -> Result<()> {
        match step {
            Step::SetRoutes(routes) => self.router.set_routes(routes).await,
            Step::ClearGateway => self.router.clear_gateway().await,
            Step::AwaitSpokes => await_spokes(self.router.run, self.wanted).await,
            Step::Detach(port) => self.router.detach(&port).await,
            Step::Attach(port) => self.router.attach(port).await,
            Step::SetGateway => self.set_gateway().await,
        }
    }

    /// Leaves out a port's copy that is being replaced.
    async fn copies(&self) -> Result<Copies> {
        let (run, mut copies) = (self.router.run, Copies::default());
        for &port in &self.wanted.ports {
            let copy = Key::new(ResourceType::Port, port, run.pod.id).find(run.db()).await?;
            let id = copy.filter(|it| !it.is_doomed()).and_then(|it| it.bottom_id);
            copies.ports.extend(id.map(|id| (port, id)));
        }
        if let Some(gateway) = &self.wanted.gateway {
            copies.gateway_network = run.bottom_id(ResourceType::Network, gateway.network).await?;
        }
        Ok(copies)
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
async fn centralise(in_pod: &InPod<'_>, seen: Seen) -> Result<Seen> {
    let Kind { distributed: Some(true), ha } = seen.read()? else { return Ok(seen) };
    let mut kind = json!({"distributed": false});
    if ha == Some(true) {
        // Neutron chooses the interfaces' new owner by the request, not by the router.
        kind["ha"] = json!(true);
    }
    let disabled = in_pod.set(json!({"admin_state_up": false}), seen).await?;
    in_pod.set(kind, disabled).await
}

/// Takes a router apart and deletes it.
pub(super) async fn remove(run: &Run, copy: &PodCopy) -> Result<()> {
    let Some(seen) = InPod::new(run, copy).observe().await? else { return Ok(()) };
    let mut router = BottomRouter::read(run, seen.read()?, seen.id).await?;
    router.set_routes(BTreeSet::new()).await?;
    if router.state.external_gateway_info.is_some() {
        router.clear_gateway().await?;
    }
    for port in router.ports.clone() {
        router.detach(&port).await?;
    }
    Ok(run.neutron().delete("routers", &router.id).await?)
}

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

    fn observed(&self) -> Observed {
        let gateway = self.state.external_gateway_info.as_ref();
        let gateway_network = gateway.map(|it| it.network_id.clone());
        Observed { routes: self.state.routes.clone(), ports: self.ports.clone(), gateway_network }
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
        self.state = updated.map_err(JobError::from).map_err(|error| {
            // Zed has a setting for the most routes, and current pods have a quota.
            let (limit, refusal) = match error.refusal() {
                Some(it) if it.kind == RefusalKind::RoutesExhausted => ("max_routes", it),
                Some(it) if it.kind == RefusalKind::OverQuota => ("quota router_route", it),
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

    async fn detach(&mut self, port: &str) -> Result<()> {
        let mut outcome = self.release(port).await;
        // A route that is still wanted can pass a port that is being replaced.
        if matches!(&outcome, Err(JobError::Pod(e)) if e.is_kind(RefusalKind::RouterInterfaceInUseByRoute))
        {
            self.set_routes(BTreeSet::new()).await?;
            outcome = self.release(port).await;
        }
        outcome?;
        self.ports.remove(port);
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
