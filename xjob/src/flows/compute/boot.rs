//! A boot.
//!
//! The records, quota and ports commit first. Then the pod is given what the servers need, and is
//! asked for each. What a pod has no room for is asked of the next.

use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, stream};
use serde_json::{Map, Value, json};
use trefoil_plugin::compute::boot::{self, Begun};
use trefoil_plugin::compute::server;
use trefoil_plugin::pod::scheduling::Demand;
use trefoil_plugin::pod::zone;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Change, KeyPair, Server};
use trefoil_store::value::{PortId, Timestamp};

use super::attempt::{Attempt, Made};
use super::new_server::NewServer;
use super::{prepare, quota, reschedule, waiting};
use crate::Failure;
use crate::create_once::create_once;
use crate::flows::volume::disks::Disks;
use crate::flows::{Flow, choice, images, renewing};

/// Both spellings of where the scheduler hints are.
pub const HINTS: [&str; 2] = ["os:scheduler_hints", "OS-SCH-HNT:scheduler_hints"];
/// As many as a project's share of a pod's calls that change something, by default.
const SERVERS_AT_ONCE: usize = 4;
/// An image that takes longer to copy is left to the servers' jobs.
const IMAGE_TICKS: u32 = 8;

pub struct Boot {
    pub request: boot::Request,
    /// As the user has sent it. The pod checks all that the top has no part in.
    pub body: Value,
    /// For each NIC, its fields that are the pod's business, such as `tag`.
    pub nic_fields: Vec<Map<String, Value>>,
    pub key_pair: Option<KeyPair>,
    pub disks: Disks,
}

/// Returns the first server.
pub async fn run(flow: &Flow, mut boot: Boot) -> Result<Made, Failure> {
    let (min_count, mut made) = (boot.request.min_count, Vec::<Made>::new());
    let failure = loop {
        // Only the first server's password is shown, so all must have it.
        let password = made.first().and_then(Made::password);
        let mut attempt = match Box::pin(attempt(flow, &boot, password)).await {
            Ok(attempt) => attempt,
            Err(failure) => break Some(failure),
        };
        let left = reschedule::withdraw(flow, &boot.request, &mut attempt).await;
        made.append(&mut attempt.made);
        if left.is_empty() {
            break attempt.failure;
        }
        boot.request.reschedule(left, min_count - made.len() as i64);
    };
    if let Some(failure) = failure.filter(|_| (made.len() as i64) < min_count) {
        let mut is_undone = true;
        for server in &made {
            is_undone &= server.delete(flow).await.is_ok();
        }
        // Whoever is refused may try again at once, and needs the quota for that.
        flow.jobs.run_now(&Vec::from_iter(made.iter().map(|it| it.record.job()))).await;
        return Err(if is_undone { failure } else { Failure::Unknown(failure.into()) });
    }
    Ok(made.swap_remove(0))
}

/// What a boot asks of a pod. It changes nothing.
pub async fn demand(flow: &Flow, request: &boot::Request) -> Result<Demand, Failure> {
    let demand = async |op| boot::demand(&op, request, choice::health(&flow.jobs)).await;
    let mut demand = flow.plugin().write(&flow.caller, demand).await?.value;
    choice::pass_over_silent_pods(&flow.jobs, &mut demand).await?;
    Ok(demand)
}

/// Puts the pod's name in place of a request's `availability_zone`. An admin may have added
/// `:host:node`.
pub fn set_zone(request: &mut Map<String, Value>, pod_zone: &str) {
    let requested = request.remove("availability_zone").unwrap_or_default();
    let host = requested.as_str().and_then(|text| Some(&text[text.find(':')?..]));
    let zone = format!("{pod_zone}{}", host.unwrap_or_default());
    if !zone.is_empty() {
        request.insert("availability_zone".into(), zone.into());
    }
}

async fn attempt(flow: &Flow, boot: &Boot, password: Option<Value>) -> Result<Attempt, Failure> {
    let (request, hold) = (&boot.request, flow.jobs.compute.hold);
    // Pods are worth asking only where there is a choice.
    let pods = zone::within(zone::hosting_pods(flow.db()).await?, request.zone.as_deref());
    let choice = if pods.len() > 1 { Some(demand(flow, request).await?) } else { None };
    let health =
        &choice.as_ref().map_or_else(|| choice::health(&flow.jobs), |it| it.health.clone());
    let begin = |limits| async move {
        boot::begin(flow.plugin(), &flow.caller, request, &limits, health, hold).await
    };
    let owner = (flow.project_id(), &*flow.caller.user_id);
    let Begun { pod, pod_zone, servers } = quota::admit(flow, owner, begin).await?;
    let launch = Launch { flow, boot, pod: &pod, pod_zone: &pod_zone };
    let records: Vec<_> = servers.iter().map(|(record, _)| record).collect();
    let renew = || server::renew(flow.plugin(), &records, Change::Create, hold);
    let mut attempt = renewing(hold, renew, launch.run(&servers, password)).await;
    if let Some(mut demand) = choice.filter(|_| !attempt.made.iter().any(Made::is_waiting)) {
        demand.tried.insert(pod.id, Timestamp::now());
        attempt.has_alternative = choice::may_try_again(&flow.jobs, &demand).await;
    }
    Ok(attempt)
}

#[derive(Clone, Copy)]
struct Launch<'a> {
    flow: &'a Flow,
    boot: &'a Boot,
    pod: &'a Pod,
    pod_zone: &'a str,
}

pub(super) type Servers = [(Server, Vec<PortId>)];

impl Launch<'_> {
    async fn run(self, servers: &Servers, password: Option<Value>) -> Attempt {
        let Self { flow, pod, boot, .. } = self;
        let template = match self.prepare(servers).await {
            Ok((template, true)) => template,
            Ok((template, false)) => {
                return match waiting::defer(flow, pod, boot, (template, password), servers).await {
                    Ok(made) => Attempt { made, ..Attempt::default() },
                    Err(failure) => self.give_up(Vec::new(), servers, failure).await,
                };
            }
            Err(failure) => return self.give_up(Vec::new(), servers, failure).await,
        };
        let create = async |(record, ports): &(Server, Vec<PortId>), password: Option<Value>| {
            let mut body = template.clone();
            if let Some(password) = password {
                body["server"]["adminPass"] = password;
            }
            let nics = (&boot.request.nics[..], &boot.nic_fields[..]);
            create_once(NewServer { flow, pod, record, ports, nics, body }).await
        };
        // The first goes alone: it shows whether the pod takes the request, and gets the password.
        let Some((first, others)) = servers.split_first() else { return Attempt::default() };
        let first = create(first, password.clone()).await;
        let password = &password.or_else(|| first.as_ref().ok()?.password());
        let has_failed = &AtomicBool::new(first.is_err());
        let unless_failed = async |server| {
            if has_failed.load(Ordering::Relaxed) {
                return None;
            }
            let outcome = create(server, password.clone()).await;
            Some(outcome.inspect_err(|_| has_failed.store(true, Ordering::Relaxed)))
        };
        let others = stream::iter(Vec::from_iter(others.iter().map(unless_failed)));
        // Nova's schedulers can break a group's policy for requests that come together.
        let at_once = if self.boot.request.group.is_some() { 1 } else { SERVERS_AT_ONCE };
        let others: Vec<_> = others.buffered(at_once).collect().await;

        let (mut made, mut unmade, mut failure) = (Vec::new(), Vec::new(), None::<Failure>);
        for (server, outcome) in servers.iter().zip([Some(first)].into_iter().chain(others)) {
            match outcome {
                Some(Ok(server)) => made.push(server),
                // A server that may exist is left to its job.
                Some(Err(lost @ Failure::Unknown(_))) => failure = Some(lost),
                other => {
                    unmade.push(server.clone());
                    failure = failure.or(other.and_then(Result::err));
                }
            }
        }
        match failure {
            Some(failure) => self.give_up(made, &unmade, failure).await,
            None => Attempt { made, ..Attempt::default() },
        }
    }

    async fn give_up(self, made: Vec<Made>, rest: &Servers, failure: Failure) -> Attempt {
        let release = async |op| {
            for (record, _) in rest {
                server::release(&op, record).await?;
            }
            Ok(())
        };
        self.flow.deliver(self.flow.note(release).await).await;
        let unmade = rest.iter().map(|(record, _)| record.clone()).collect();
        Attempt { made, unmade, failure: Some(failure), has_alternative: false }
    }

    /// Gives the pod what all the servers need, and returns the request in its terms. With that
    /// comes whether the pod has its images.
    async fn prepare(self, servers: &Servers) -> Result<(Value, bool), Failure> {
        let Self { flow, boot, pod, pod_zone } = self;
        let mut body = boot.body.clone();
        images::admit(flow, pod, &mut body).await?;
        prepare::flavor(flow, pod, &boot.request.flavor).await?;
        if let Some(key) = &boot.key_pair {
            prepare::key_pair(flow, pod, key).await?;
        }
        if let Some(server) = body["server"].as_object_mut() {
            set_zone(server, pod_zone);
            for handled in ["min_count", "max_count", "return_reservation_id", "security_groups"] {
                server.remove(handled);
            }
        }
        let ids: Vec<_> = servers.iter().map(|(record, _)| record.id).collect();
        boot.disks.prepare(flow, pod, &ids, &mut body["server"]).await?;
        if let Some(group) = &boot.request.group {
            let id = prepare::group(flow, pod, group).await?;
            for name in HINTS {
                if let Some(hint) = body.get_mut(name).and_then(|hints| hints.get_mut("group")) {
                    *hint = json!(id);
                }
            }
        }
        let patience = flow.jobs.settings.tick * IMAGE_TICKS;
        let has_images = images::await_supply(flow, pod, &mut body, patience).await?;
        Ok((body, has_images))
    }
}
