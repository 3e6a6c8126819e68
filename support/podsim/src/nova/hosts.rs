//! Compute services and hypervisors. Before 2.53 their ids are numbers, which start at 1.

use serde_json::{Value, json};

use super::{Host, Nova};
use crate::http::{Error, Request, Response, Result};

pub(super) fn services(nova: &mut Nova, request: &Request, path: &[&str]) -> Result {
    request.caller.require_admin("os_compute_api:os-services")?;
    let view = |(number, host): (usize, &Host)| {
        let status = if host.is_enabled { "enabled" } else { "disabled" };
        json!({
            "id": id(request, number, host), "binary": "nova-compute", "host": host.name,
            "zone": host.zone, "status": status, "state": "up",
        })
    };
    let (found, is_enabled) = match (&*request.method, path) {
        ("GET", []) => {
            let is_wanted = |it: &Value| request.param("host").is_none_or(|own| it["host"] == own);
            let services = nova.hosts.iter().enumerate().map(view).filter(is_wanted);
            return Ok(Response::ok(json!({"services": Value::from_iter(services)})));
        }
        ("PUT", [id]) if request.version >= 53 => {
            (nova.hosts.iter().position(|it| it.id == *id), request.body["status"] == "enabled")
        }
        ("PUT", [verb @ ("enable" | "disable")]) => {
            (nova.hosts.iter().position(|it| request.body["host"] == it.name), *verb == "enable")
        }
        _ => return Err(request.not_simulated()),
    };
    let number = found.ok_or_else(|| Error::not_found("Service could not be found."))?;
    nova.hosts[number].is_enabled = is_enabled;
    Ok(Response::ok(json!({"service": view((number, &nova.hosts[number]))})))
}

pub(super) fn hypervisors(nova: &Nova, request: &Request, path: &[&str]) -> Result {
    request.caller.require_admin("os_compute_api:os-hypervisors:list-detail")?;
    let pattern = request.param("hypervisor_hostname_pattern").unwrap_or_default();
    let view = |(number, host): (usize, &Host)| {
        let id = id(request, number, host);
        json!({"id": id, "hypervisor_hostname": host.name, "service": {"id": id, "host": host.name}})
    };
    let hosts = nova.hosts.iter().enumerate().filter(|(_, host)| host.name.contains(pattern));
    let mut found = hosts.map(view).peekable();
    let missing =
        || Error::not_found(format!("No hypervisor matching '{pattern}' could be found."));
    found.peek().ok_or_else(missing)?;
    Ok(Response::ok(match path {
        [] | ["detail"] => json!({"hypervisors": Value::from_iter(found)}),
        ["statistics"] if request.version < 88 => {
            let count = found.count() as i64;
            json!({"hypervisor_statistics": {"count": count, "vcpus": count * nova.host_vcpus}})
        }
        [id] => {
            let is_named = |it: &Value| crate::table::is_spelled(&it["id"], id);
            json!({"hypervisor": found.find(is_named).ok_or_else(missing)?})
        }
        _ => return Err(request.not_simulated()),
    }))
}

fn id(request: &Request, number: usize, host: &Host) -> Value {
    if request.version >= 53 { json!(host.id) } else { json!(number + 1) }
}
