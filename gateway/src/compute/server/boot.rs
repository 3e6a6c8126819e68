//! `POST /servers`.
//!
//! The records, quota and ports commit first. Then the pod is given what the servers need, and
//! is asked for each. Whatever goes wrong, the records lead the servers' jobs to put it right;
//! this code only saves the user the wait. What a pod has no room for is asked of the next.

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::compute::boot::{self, Begun};
use trefoil_plugin::compute::server;
use trefoil_plugin::pod::scheduling::Demand;
use trefoil_plugin::pod::zone::within;
use trefoil_pods::Microversion;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Boot, Change};
use trefoil_store::value::{PortId, Timestamp};

use super::attempt::{Attempt, Made};
use super::request::{self, BootRequest, HINTS};
use super::{ids, interface, metadata, reschedule};
use crate::compute::{self, API, flavor, key_pair, pod_quota, quota, server_group, zone};
use crate::error::Fault;
use crate::relay::{Answer, Call, Fields, Outcome, afterwards, renewing};

pub(super) async fn boot(call: &Call) -> Outcome {
    let mut request = request::read(call).await?;
    let (min_count, mut made) = (request.top.min_count, Vec::<Made>::new());
    let failure = loop {
        // Only the first server's password is shown, so all must have it.
        let password = made.first().and_then(Made::password);
        let mut attempt = match Box::pin(attempt(call, &request, password)).await {
            Ok(attempt) => attempt,
            Err(fault) => break Some(fault),
        };
        let left = reschedule::withdraw(call, &request, &mut attempt).await;
        made.append(&mut attempt.made);
        if left.is_empty() {
            break attempt.failure;
        }
        request.top.reschedule(left, min_count - made.len() as i64);
    };
    if let Some(fault) = failure.filter(|_| (made.len() as i64) < min_count) {
        let mut is_undone = true;
        for server in &made {
            is_undone &= server.delete(call).await.is_ok();
        }
        return Err(if is_undone { fault } else { fault.after_sending() });
    }
    Ok(made.swap_remove(0).into_answer(call, &request))
}

async fn attempt(
    call: &Call,
    request: &BootRequest,
    password: Option<&Value>,
) -> Result<Attempt, Fault> {
    let app = &call.app;
    let (caller, hold) = (&call.user.caller(), app.config.compute.hold);
    // Pods are worth asking only where there is a choice.
    let choice = match within(call.pods().await?, request.top.zone.as_deref()).len() {
        0 | 1 => None,
        _ => Some(demand_of(call, request).await?),
    };
    let health = &choice.as_ref().map_or_else(|| app.pod_health(), |it| it.health.clone());
    let begin = |limits| async move {
        boot::begin(&app.plugin, caller, &request.top, &limits, health, hold).await
    };
    let begun = quota::admit(call, call.project_id(), begin).await;
    let Begun { pod, pod_zone, servers } = begun.map_err(compute::network_refusal)?;
    let launch = Launch { call, request, pod: &pod, pod_zone: &pod_zone };

    let boots: Vec<_> = servers.iter().map(|(boot, _)| boot).collect();
    let renew = || server::renew(&app.plugin, &boots, Change::Create, hold);
    let mut attempt = renewing(hold, renew, launch.run(&servers, password)).await;
    if let Some(mut demand) = choice {
        demand.tried.insert(pod.id, Timestamp::now());
        attempt.has_alternative = app.may_try_again(&demand).await;
    }
    Ok(attempt)
}

pub(crate) async fn demand(call: &Call) -> Result<Demand, Fault> {
    demand_of(call, &request::read(call).await?).await
}

async fn demand_of(call: &Call, request: &BootRequest) -> Result<Demand, Fault> {
    let app = &call.app;
    let demand = async |op| boot::demand(&op, &request.top, app.pod_health()).await;
    let mut demand = app
        .plugin
        .write(&call.user.caller(), demand)
        .await
        .map_err(compute::network_refusal)?
        .value;
    app.pass_over_silent_pods(&mut demand).await?;
    Ok(demand)
}

#[derive(Clone, Copy)]
struct Launch<'a> {
    call: &'a Call,
    request: &'a BootRequest,
    pod: &'a Pod,
    pod_zone: &'a str,
}

impl Launch<'_> {
    async fn run(&self, servers: &[(Boot, Vec<PortId>)], password: Option<&Value>) -> Attempt {
        let mut template = match self.prepare(servers).await {
            Ok(template) => template,
            Err(fault) => return self.give_up(Vec::new(), servers, fault.before_sending()).await,
        };
        let mut made = Vec::<Made>::new();
        for (index, (boot, ports)) in servers.iter().enumerate() {
            if let Some(password) = password.or(made.first().and_then(Made::password)) {
                template["server"]["adminPass"] = password.clone();
            }
            match self.create(&template, boot, ports).await {
                Ok(answer) => made.push(Made { boot: boot.clone(), pod: self.pod.clone(), answer }),
                Err(fault) => {
                    // A server that may exist is left to its job.
                    let rest = &servers[index + usize::from(fault.may_have_acted())..];
                    return self.give_up(made, rest, fault).await;
                }
            }
        }
        Attempt { made, ..Attempt::default() }
    }

    async fn give_up(
        &self,
        made: Vec<Made>,
        rest: &[(Boot, Vec<PortId>)],
        fault: Fault,
    ) -> Attempt {
        self.release(rest).await;
        let unmade = rest.iter().map(|(boot, _)| boot.clone()).collect();
        Attempt { made, unmade, failure: Some(fault), has_alternative: false }
    }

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
        metadata::mark(call, boot, &mut body["server"]);
        let networks = self.networks(ports).await;
        // If the boot has been called off, that is also why its ports are missing.
        let held = server::hold(plugin, boot, Change::Create, call.app.config.compute.hold).await;
        let networks = held.map_err(Fault::from).and(networks);
        body["server"]["networks"] = networks.map_err(Fault::before_sending)?;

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
        let created = async |op| server::created(&op, boot, pod, id).await;
        afterwards(plugin.write(&Caller::system(), created)).await;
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
        let search = async {
            app.jobs.run_now(&server::refresh(&app.plugin, boot).await?.jobs).await;
            Ok::<_, Fault>(server::get(app.plugin.db(), boot.id).await?)
        };
        let found = afterwards(search).await.flatten().and_then(|boot| boot.server_id);
        let id = found.ok_or(fault)?.to_string();
        let path = format!("servers/{id}");
        let server = json!({ "id": id, "links": self.call.links(&path) });
        let mut answer = Answer::new(StatusCode::ACCEPTED, json!({ "server": server }));
        answer.headers.extend(self.call.link("self", &path).parse().map(|url| (LOCATION, url)));
        Ok(answer)
    }

    async fn release(&self, servers: &[(Boot, Vec<PortId>)]) {
        let release = async |op| {
            for (boot, _) in servers {
                server::release(&op, boot).await?;
            }
            Ok(())
        };
        let app = &self.call.app;
        if let Some(written) = afterwards(app.plugin.write(&Caller::system(), release)).await {
            app.jobs.run_now(&written.jobs).await;
        }
    }
}
