//! Accepting a new server.

use serde_json::{Value, json};

use super::{
    actions, build_servers, flavors, interfaces, key_pairs, links, quotas, volumes, zones,
};
use crate::glance;
use crate::http::{Error, Request, Response, Result};
use crate::neutron::Kind;
use crate::pod::State;
use crate::schema::{self, Field, any, invalid, name, optional_text, positive, text};
use crate::table::{Row, new_id, now};

const FIELDS: &[Field] = &[
    ("name", 1, name),
    ("flavorRef", 1, |it| text(it) || it.is_u64()),
    ("imageRef", 1, text),
    ("networks", 1, any),
    ("security_groups", 1, Value::is_array),
    ("availability_zone", 1, name),
    ("metadata", 1, schema::metadata),
    ("key_name", 1, name),
    ("user_data", 1, Value::is_string),
    ("personality", 1, Value::is_array),
    ("config_drive", 1, any),
    ("adminPass", 1, Value::is_string),
    ("accessIPv4", 1, text),
    ("accessIPv6", 1, text),
    ("OS-DCF:diskConfig", 1, |it| it == "AUTO" || it == "MANUAL"),
    ("min_count", 1, positive),
    ("max_count", 1, positive),
    ("return_reservation_id", 1, any),
    ("block_device_mapping", 1, |it| *it == json!([])),
    ("block_device_mapping_v2", 1, Value::is_array),
    ("description", 19, optional_text),
    ("tags", 52, schema::tags),
    ("trusted_image_certificates", 63, any),
    ("host", 74, text),
    ("hypervisor_hostname", 74, text),
    ("hostname", 90, name),
];

pub(super) fn boot(pod: &mut State, request: &Request) -> Result {
    let body = request.open("server")?;
    schema::check(request, body, FIELDS, &["name", "flavorRef"])?;
    if request.version >= 57 && body.get("personality").is_some() {
        return Err(Error::bad_request("Additional properties are not allowed ('personality')"));
    }
    let mut template = template(pod, request, body)?;
    let count = count(body)?;
    template["_nics"] = interfaces::requested(pod, request, body, count)?.into();
    let mappings = volumes::requested(pod, request, body)?;
    quotas::check_boot(&pod.nova, &template, count)?;
    quotas::check_files(&pod.nova, &request.caller.project_id, body)?;

    let ids: Vec<_> = (0..count).map(|_| new_id()).collect();
    for (index, id) in ids.iter().enumerate() {
        let mut server = template.clone();
        server.merge(&json!({"id": id, "OS-EXT-SRV-ATTR:launch_index": index}));
        if count > 1 {
            server["name"] = format!("{}-{}", body.text("name"), index + 1).into();
        }
        volumes::map(pod, &mut server, &mappings, &request.caller);
        pod.nova.servers.put(server);
    }
    build_servers(pod);

    if body["return_reservation_id"] == true {
        let reservation = &template["OS-EXT-SRV-ATTR:reservation_id"];
        return Ok(Response::new(202, json!({"reservation_id": reservation})));
    }
    let links = links(request, "servers", &ids[0]);
    let server = json!({
        "id": ids[0],
        "links": links,
        "OS-DCF:diskConfig": template["OS-DCF:diskConfig"],
        "security_groups": body.get("security_groups").unwrap_or(&json!([{"name": "default"}])),
        "adminPass": body["adminPass"].as_str().unwrap_or(&new_id()[..8]),
    });
    Ok(Response::new(202, json!({"server": server})).with_header("location", links[0].text("href")))
}

fn count(body: &Value) -> Result<i64> {
    let least = body.number("min_count").unwrap_or(1);
    match body.number("max_count").unwrap_or(least) {
        most if most < least => Err(Error::bad_request("min_count must be <= max_count")),
        most => Ok(most),
    }
}

/// What all servers of this request have in common.
fn template(pod: &mut State, request: &Request, body: &Value) -> Result<Value> {
    let caller = &request.caller;
    let image = pod.glance.usable(body.text("imageRef"), caller)?;
    let (zone, host) = destination(pod, request, body)?;
    pod.nova.check_zone(&zone)?;
    if let Some(key) = body["key_name"].as_str() {
        let unknown = |_| Error::bad_request("Invalid key_name provided.");
        key_pairs::find(&pod.nova, &caller.user_id, key).map_err(unknown)?;
    }
    let mut server = json!({
        "status": "BUILD",
        "tenant_id": caller.project_id,
        "user_id": caller.user_id,
        "created": now(),
        "updated": now(),
        "metadata": {},
        "tags": [],
        "description": null,
        "key_name": null,
        "accessIPv4": "",
        "accessIPv6": "",
        "locked": false,
        "locked_reason": null,
        "trusted_image_certificates": null,
        "OS-DCF:diskConfig": "MANUAL",
    });
    let shown = server.clone();
    let mut given = body.clone();
    given.keep(|field| field == "name" || shown.get(field).is_some());
    server.merge(&given);
    server.merge(&json!({
        "config_drive": if body["config_drive"] == true { "True" } else { "" },
        zones::FIELD: zone.as_str().unwrap_or_default(),
        "OS-EXT-STS:task_state": "scheduling",
        "OS-SRV-USG:launched_at": null,
        "OS-SRV-USG:terminated_at": null,
        "OS-EXT-SRV-ATTR:host": null,
        "OS-EXT-SRV-ATTR:hostname": body.get("hostname").unwrap_or(&body["name"]),
        "OS-EXT-SRV-ATTR:reservation_id": format!("r-{}", &new_id()[..8]),
        "OS-EXT-SRV-ATTR:user_data": body["user_data"],
        "_host": host,
        "_zone": zone,
        "_image": body.text("imageRef"),
        "_flavor": flavors::requested(&pod.nova, request, &body["flavorRef"])?,
        "_group": server_group(pod, request)?,
        "_security_groups": security_groups(pod, request, body)?,
        "_image_properties": glance::properties(&image),
        "_data": image["_data"],
    }));
    actions::note(request, &mut server, "create");
    Ok(server)
}

/// The zone and the host that are asked for, or null. A host's one node has the host's name.
fn destination(pod: &State, request: &Request, body: &Value) -> Result<(Value, Value)> {
    let mut parts = body.text("availability_zone").split(':');
    let zone = json!(parts.next().filter(|zone| !zone.is_empty()));
    let forced = parts.find(|name| !name.is_empty());
    let requested = body["host"].as_str().or(body["hypervisor_hostname"].as_str());
    if forced.or(requested).is_some() {
        request.caller.require_admin("compute:servers:create:requested_destination")?;
    }
    if let Some(name) = requested.filter(|&name| pod.nova.hosts.iter().all(|it| it.name != name)) {
        return Err(Error::bad_request(format!("Compute host {name} could not be found.")));
    }
    Ok((zone, json!(forced.or(requested))))
}

fn server_group(pod: &State, request: &Request) -> Result<Value> {
    let hints = request.body.get("os:scheduler_hints");
    let group = &hints.unwrap_or(&request.body["OS-SCH-HNT:scheduler_hints"])["group"];
    match group.as_str() {
        Some(id) if pod.nova.groups.get(id).is_none() => Err(invalid("group", "No such group")),
        _ => Ok(group.clone()),
    }
}

/// The ids of the groups for the ports that Nova makes itself.
fn security_groups(pod: &mut State, request: &Request, body: &Value) -> Result<Value> {
    let project = &request.caller.project_id;
    pod.neutron.default_group(project);
    let resolve = |asked: &Value| {
        let name = asked.text("name");
        let mut own = pod.neutron[Kind::Group].with("project_id", project);
        let group = own.find(|group| group["name"] == name || group.id() == name);
        let unknown = || Error::bad_request(format!("Security group {name} not found."));
        group.map(Row::id).ok_or_else(unknown)
    };
    body.items("security_groups").iter().map(resolve).collect()
}
