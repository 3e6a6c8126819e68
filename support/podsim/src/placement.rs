//! Placement, which reports what Nova's hosts have and what their servers use.

use serde_json::{Value, json};

use crate::http::{Error, Request, Response, Result};
use crate::nova::{Host, Nova};
use crate::pod::State;
use crate::table::{Row, fields};

pub(crate) fn handle(pod: &mut State, request: &Request) -> Result {
    request.caller.require_admin("placement")?;
    if let Some(response) = pod.neutron.aggregates.handle_placement(request) {
        return Ok(response);
    }
    let nova = &pod.nova;
    let host = |id: &str| {
        let missing = || Error::not_found(format!("No resource provider with uuid {id} found"));
        nova.hosts.iter().find(|host| host.id == id).ok_or_else(missing)
    };
    let body = match (&*request.method, &*request.segments()) {
        ("GET", ["resource_providers"]) => {
            let is_listed = |host: &&Host| passes(nova, host, request);
            let hosts: Value = nova.hosts.iter().filter(is_listed).map(provider).collect();
            json!({"resource_providers": hosts})
        }
        ("GET", ["resource_providers", id]) => provider(host(id)?),
        ("GET", ["resource_providers", id, "inventories"]) => {
            host(id)?;
            let inventories: Value = fields(&nova.host_size()).map(inventory).collect();
            json!({"resource_provider_generation": 1, "inventories": inventories})
        }
        ("GET", ["resource_providers", id, "aggregates"]) => {
            host(id).map(|_| json!({"aggregates": []}))?
        }
        ("GET", ["resource_providers", id, "usages"]) => {
            json!({"resource_provider_generation": 1, "usages": nova.usage(&host(id)?.name)})
        }
        ("GET", ["resource_classes"]) if request.version >= 2 => {
            let class = |(name, _)| json!({"name": name});
            json!({"resource_classes": fields(&nova.host_size()).map(class).collect::<Value>()})
        }
        ("GET", ["allocation_candidates"]) if request.version >= 27 => candidates(nova, request)?,
        _ => return Err(request.not_simulated()),
    };
    Ok(Response::ok(body))
}

fn passes(nova: &Nova, host: &Host, request: &Request) -> bool {
    let is_member = |wanted: &str| {
        let listed = wanted.trim_start_matches('!').trim_start_matches("in:");
        let is_among = listed.split(',').any(|id| host.aggregate().as_deref() == Some(id));
        is_among != wanted.starts_with('!')
    };
    let has_classes = |wanted: &str| {
        let mut classes = wanted.split(',').filter_map(|amount| amount.split(':').next());
        classes.all(|class| nova.host_size().get(class).is_some())
    };
    request.param("name").is_none_or(|it| it == host.name)
        && request.param("uuid").or(request.param("in_tree")).is_none_or(|it| it == host.id)
        && request.param("member_of").is_none_or(is_member)
        && request.param("resources").is_none_or(has_classes)
}

fn provider(host: &Host) -> Value {
    json!({
        "uuid": host.id,
        "name": host.name,
        "generation": 1,
        "root_provider_uuid": host.id,
        "parent_provider_uuid": null,
        "links": [{"rel": "self", "href": format!("/resource_providers/{}", host.id)}],
    })
}

fn inventory<'a>((class, total): (&'a str, &Value)) -> (&'a str, Value) {
    let inventory = json!({
        "total": total,
        "reserved": 0,
        "min_unit": 1,
        "max_unit": total,
        "step_size": 1,
        "allocation_ratio": 1.0,
    });
    (class, inventory)
}

/// A host without room for what is asked is left out of the summaries too.
fn candidates(nova: &Nova, request: &Request) -> Result<Value> {
    let amounts = request.param("resources").unwrap_or_default().split(',').map(|amount| {
        let (class, amount) = amount.split_once(':')?;
        Some((class, amount.parse::<i64>().ok()?))
    });
    let wanted: Option<Value> = amounts.collect();
    let wanted = wanted.ok_or_else(|| Error::bad_request("Badly formed resources parameter."))?;
    let (mut requests, mut summaries) = (Vec::new(), json!({}));
    for host in nova.hosts.iter().filter(|host| nova.has_room(&host.name, &wanted)) {
        let (size, usage) = (nova.host_size(), nova.usage(&host.name));
        let summary =
            |(class, total)| (class, json!({"capacity": total, "used": usage.number(class)}));
        summaries[&host.id] = json!({"resources": fields(&size).map(summary).collect::<Value>()});
        requests.push(json!({"allocations": {&host.id: {"resources": wanted}}}));
    }
    Ok(json!({"allocation_requests": requests, "provider_summaries": summaries}))
}
