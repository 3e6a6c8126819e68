//! `POST /servers`.
//!
//! The records, quota and ports commit first. Then the pod is given what the servers need, and
//! is asked for each. Whatever goes wrong, the records lead the servers' jobs to put it right;
//! this code only saves the user the wait.

use axum::http::header::LOCATION;
use axum::http::{Method, StatusCode};
use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::compute::boot::{self, Begun};
use trefoil_plugin::compute::server;
use trefoil_plugin::scheduling::{Demand, Health, Workload};
use trefoil_plugin::zone::{all_names, resolve};
use trefoil_pods::Microversion;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Boot, Change};
use trefoil_store::value::PortId;

use super::request::{self, BootRequest, HINTS};
use super::{ids, interface, metadata};
use crate::compute::{API, bad_reference, flavor, key_pair, pod_quota, quota, server_group, zone};
use crate::relay::{Answer, Call, Fault, Fields, Outcome};

pub(super) async fn boot(call: &Call) -> Outcome {
    let (app, request) = (&call.app, request::read(call).await?);
    let limits = quota::limits(call, call.project_id()).await?;
    let (caller, hold) = (call.user.caller(), app.config.compute.hold);
    let health = health(call, &request).await?;
    let begun = boot::begin(&app.plugin, &caller, &request.top, &limits, &health, hold).await;
    let Begun { pod, pod_zone, servers } = begun.map_err(refusal)?;
    let launch = Launch { call, request: &request, pod: &pod, pod_zone: &pod_zone };

    let mut template = match launch.prepare(&servers).await {
        Ok(template) => template,
        Err(fault) => {
            launch.release(&servers).await?;
            return Err(fault.before_sending());
        }
    };
    let mut answers = Vec::new();
    for (index, (boot, ports)) in servers.iter().enumerate() {
        let fault = match launch.create(&template, boot, ports).await {
            Ok(answer) => {
                // Only the first server's password is shown, so all must have it.
                if let Some(password) = answer.body["server"].get("adminPass") {
                    template["server"]["adminPass"] = password.clone();
                }
                answers.push(answer);
                continue;
            }
            Err(fault) => fault,
        };
        // A server that may exist is left to its job.
        launch.release(&servers[index + usize::from(fault.may_have_acted())..]).await?;
        if (answers.len() as i64) < request.top.min_count {
            launch.undo(&servers[..index]).await?;
            return Err(fault);
        }
        break;
    }
    Ok(launch.answer(answers.swap_remove(0), &servers[0].0))
}

pub(crate) async fn demand(call: &Call) -> Result<Demand, Fault> {
    demand_of(call, &request::read(call).await?).await
}

async fn demand_of(call: &Call, request: &BootRequest) -> Result<Demand, Fault> {
    let app = &call.app;
    let demand = async |op| boot::demand(&op, &request.top, app.pod_health()).await;
    let mut demand = app.plugin.write(&call.user.caller(), demand).await.map_err(refusal)?.value;
    app.pass_over_silent_pods(&mut demand).await?;
    Ok(demand)
}

/// Pods are worth asking only where there is a choice.
async fn health(call: &Call, request: &BootRequest) -> Result<Health, Fault> {
    let pods = call.pods().await?;
    let wanted = request.top.zone.as_ref().and_then(|it| resolve(&pods, Workload::Server, it).ok());
    let has_it = |pod: &&Pod| wanted.as_ref().is_none_or(|it| all_names(pod).contains(it));
    match pods.iter().filter(has_it).count() {
        0 | 1 => Ok(call.app.pod_health()),
        _ => Ok(demand_of(call, request).await?.health),
    }
}

/// Nova's statuses for what the top's networks refuse.
pub(super) fn refusal(error: trefoil_plugin::Error) -> Fault {
    match error.reason().map(|reason| reason.code) {
        Some("OverQuota") => Fault::forbidden(error.to_string()),
        Some("IpAddressAlreadyAllocated" | "IpAddressInUse" | "IpAddressGenerationFailure") => {
            Fault::bad_request(error.to_string())
        }
        _ => bad_reference(error),
    }
}

#[derive(Clone, Copy)]
struct Launch<'a> {
    call: &'a Call,
    request: &'a BootRequest,
    pod: &'a Pod,
    pod_zone: &'a str,
}

impl Launch<'_> {
    /// Gives the pod what all the servers need, and returns the request in its terms.
    async fn prepare(&self, servers: &[(Boot, Vec<PortId>)]) -> Result<Value, Fault> {
        let Self { call, request, pod, pod_zone } = *self;
        flavor::realise(call, pod, &request.top.flavor).await?;
        if let Some(key) = &request.key_pair {
            key_pair::realise(call, pod, key).await?;
        }
        let mut server = Fields::open(&call.body, "server")?.0.clone();
        zone::translate(&mut server, pod_zone);
        for handled in ["min_count", "max_count", "return_reservation_id", "security_groups"] {
            server.remove(handled);
        }
        let mut body = call.body.clone();
        body["server"] = server.into();
        let boots: Vec<_> = servers.iter().map(|(boot, _)| boot.id).collect();
        request.disks.prepare(call, pod, &boots, &mut body["server"]).await?;
        if let Some(group) = &request.top.group {
            let id = server_group::realise(call, pod, group).await?;
            for name in HINTS {
                if let Some(hint) = body.get_mut(name).and_then(|hints| hints.get_mut("group")) {
                    *hint = json!(id);
                }
            }
        }
        Ok(body)
    }

    async fn create(&self, template: &Value, boot: &Boot, ports: &[PortId]) -> Outcome {
        let Self { call, pod, .. } = *self;
        let plugin = &call.app.plugin;
        let mut body = template.clone();
        body["server"]["name"] = json!(boot.name);
        body["server"]["networks"] = self.networks(ports).await?;
        metadata::mark(call, boot, &mut body["server"]);
        server::hold(plugin, boot, Change::Create, call.app.config.compute.hold).await?;

        // Before 2.37 there is no way to say "none", and the pod would pick a network of its own.
        // 2.42 is the first version since then that takes all that the earlier ones do.
        let version =
            if ports.is_empty() && !call.since(37) { Microversion(2, 42) } else { call.version };
        let (header, version) = API.header(version);
        let send = || call.forward(pod).header(header, &version).body(&body);
        let answer = match pod_quota::send(call, pod, call.project_id(), &send).await {
            Err(fault) if fault.may_have_acted() => return self.recover(boot, fault).await,
            Err(fault) => return ids::translate_outcome(call, pod, Err(fault)).await,
            Ok(answer) => answer,
        };
        let Some(id) = answer.body["server"]["id"].as_str().and_then(|id| id.parse().ok()) else {
            let fault = Fault::new(StatusCode::BAD_GATEWAY, "The pod did not name the server.");
            return self.recover(boot, fault).await;
        };
        plugin
            .write(&Caller::system(), async |op| server::created(&op, boot, pod, id).await)
            .await?;
        Ok(answer)
    }

    async fn networks(&self, ports: &[PortId]) -> Result<Value, Fault> {
        if ports.is_empty() {
            return Ok(json!("none"));
        }
        let (Self { call, pod, .. }, nics) = (*self, &self.request.top.nics);
        let realised = ports.iter().enumerate();
        let realised =
            realised.map(|(at, &port)| interface::realise(call, pod, port, nics.get(at)));
        let entries = join_all(realised).await.into_iter().zip(&self.request.nic_fields);
        let entry = |(bottom_id, fields): (Result<String, Fault>, _)| {
            let mut entry = Value::Object(Clone::clone(fields));
            entry["port"] = bottom_id?.into();
            Ok(entry)
        };
        entries.map(entry).collect()
    }

    /// The reply was lost, so the job looks for the marker. A generated password is lost with it.
    async fn recover(&self, boot: &Boot, fault: Fault) -> Outcome {
        let app = &self.call.app;
        app.jobs.hasten(&server::refresh(&app.plugin, boot).await?.jobs).await;
        let found = server::get(app.plugin.db(), boot.id).await?.and_then(|boot| boot.server_id);
        let id = found.ok_or(fault)?.to_string();
        let path = format!("servers/{id}");
        let server = json!({ "id": id, "links": self.call.links(&path) });
        let mut answer = Answer::new(StatusCode::ACCEPTED, json!({ "server": server }));
        answer.headers.extend(self.call.link("self", &path).parse().map(|url| (LOCATION, url)));
        Ok(answer)
    }

    async fn release(&self, servers: &[(Boot, Vec<PortId>)]) -> Result<(), Fault> {
        let release = async |op| {
            for (boot, _) in servers {
                server::release(&op, boot).await?;
            }
            Ok(())
        };
        let written = self.call.app.plugin.write(&Caller::system(), release).await?;
        self.call.app.jobs.hasten(&written.jobs).await;
        Ok(())
    }

    /// Deletes the servers of a request that fell short of its `min_count`.
    async fn undo(&self, servers: &[(Boot, Vec<PortId>)]) -> Result<(), Fault> {
        let Self { call, pod, .. } = *self;
        for (boot, _) in servers {
            let found = server::get(call.app.plugin.db(), boot.id).await?;
            let Some(id) = found.and_then(|boot| boot.server_id) else { continue };
            let deletion = call.request(pod, Method::DELETE, &["servers", &id.to_string()]);
            match deletion.send().await {
                Ok(_) => {
                    server::hold(
                        &call.app.plugin,
                        boot,
                        Change::Delete,
                        call.app.config.compute.hold,
                    )
                    .await?
                }
                Err(error) => tracing::warn!(%id, cause = error.detail(), "cannot undo a boot"),
            }
            server::refresh(&call.app.plugin, boot).await?;
        }
        Ok(())
    }

    fn answer(&self, mut first: Answer, boot: &Boot) -> Answer {
        if self.request.wants_reservation_id {
            first.headers.remove(LOCATION);
            first.body = json!({ "reservation_id": boot.reservation_id });
        } else {
            let requested = self.call.body["server"].get("security_groups").cloned();
            first.body["server"]["security_groups"] =
                requested.unwrap_or(json!([{ "name": "default" }]));
        }
        first
    }
}
