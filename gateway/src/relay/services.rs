//! What Nova's and Cinder's `/os-services` have in common.

use futures::future::{join_all, try_join_all};
use serde_json::Value;
use trefoil_plugin::pod::zone;
use trefoil_store::table::Pod;

use super::{Call, Fields, Outcome, Query};
use crate::error::Fault;

const PATH: &[&str] = &["os-services"];
const CHANGE: &str = "enable or disable a service";

/// Nova files the services that run no servers under a zone of this name.
const INTERNAL: &str = "internal";

pub(crate) fn rename_zone(pod: &Pod, service: &mut Value) {
    if let Some(Value::String(own)) = service.get_mut("zone").filter(|it| **it != INTERNAL) {
        *own = zone::shown(pod, own).to_owned();
    }
}

/// A host's name that says which pod is meant.
pub(crate) fn qualified(pod: &Pod, host: &str) -> String {
    format!("{}/{host}", pod.region_name)
}

/// Unless the name has its region, every pod must answer, since another may have a namesake.
pub(crate) async fn switch_by_host(call: &Call) -> Outcome {
    call.user.caller.require_admin(CHANGE)?;
    let named = Fields::of(&call.body, "body")?.required_text("host")?;
    let pods = call.pods().await?;
    let in_region = |pod| Some((pod, named.strip_prefix(&qualified(pod, ""))?));
    let (pod, host) = match pods.iter().find_map(in_region) {
        Some(found) => found,
        None => (only_holder(call, &pods, named).await?, named),
    };
    let mut body = call.body.clone();
    body["host"] = host.into();
    call.send(call.forward(pod).body(&body)).await
}

pub(crate) async fn switch_by_id(call: &Call, id: &str) -> Outcome {
    call.user.caller.require_admin(CHANGE)?;
    let pods = call.pods().await?;
    let mut failure = Fault::not_found(format!("Service {id} could not be found."));
    for (pod, has) in pods.iter().zip(join_all(pods.iter().map(|it| has(call, it, "id", id))).await)
    {
        match has {
            Ok(true) => {
                let mut answer = call.relay(pod).await?;
                answer.body.get_mut("service").into_iter().for_each(|it| rename_zone(pod, it));
                return Ok(answer);
            }
            Ok(false) => {}
            Err(fault) => failure = fault,
        }
    }
    Err(failure)
}

async fn only_holder<'a>(call: &Call, pods: &'a [Pod], host: &str) -> Result<&'a Pod, Fault> {
    let found = try_join_all(pods.iter().map(|pod| has(call, pod, "host", host))).await?;
    match Vec::from_iter(pods.iter().zip(found).filter_map(|(pod, has)| has.then_some(pod)))[..] {
        [] => Err(Fault::not_found(format!("Host {host} could not be found."))),
        [pod] => Ok(pod),
        ref several => {
            let names = Vec::from_iter(several.iter().map(|pod| qualified(pod, host))).join(", ");
            Err(Fault::conflict(format!("Several pods have a host {host}. Name one of {names}.")))
        }
    }
}

async fn has(call: &Call, pod: &Pod, key: &str, value: &str) -> Result<bool, Fault> {
    let services = call.whole_list(pod, (PATH, &Query::default()), "services", usize::MAX).await?;
    Ok(services.iter().any(|service| service[key] == value))
}
