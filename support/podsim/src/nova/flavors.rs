//! Flavors, their extra specs and who may use them.

use serde_json::{Value, json};

use super::{Nova, links, listing};
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::schema::{self, Field, any, invalid, name, natural, optional_text, positive};
use crate::table::{Row, Table, fields, new_id};

const PUBLIC: &str = "os-flavor-access:is_public";
const EPHEMERAL: &str = "OS-FLV-EXT-DATA:ephemeral";

const DESCRIPTION: Field = ("description", 55, |it| it.is_null() || it.is_string());
const FIELDS: &[Field] = &[
    ("name", 1, name),
    ("id", 1, |it| optional_text(it) || it.is_u64()),
    ("ram", 1, positive),
    ("vcpus", 1, positive),
    ("disk", 1, natural),
    ("swap", 1, natural),
    (EPHEMERAL, 1, natural),
    ("rxtx_factor", 1, any),
    (PUBLIC, 1, Value::is_boolean),
    DESCRIPTION,
];

pub(super) fn stock() -> Table {
    let mut flavors = Table::default();
    flavors.put(row(&json!({"id": "1", "name": "m1.tiny", "vcpus": 1, "ram": 512, "disk": 1})));
    flavors.put(row(&json!({"id": "2", "name": "m1.small", "vcpus": 1, "ram": 2048, "disk": 20})));
    flavors
}

pub(super) fn handle(nova: &mut Nova, request: &Request, rest: &[&str]) -> Result {
    if request.method != "GET" || rest.last() == Some(&"os-flavor-access") {
        request.caller.require_admin("os_compute_api:os-flavor-manage")?;
    }
    let (id, rest) = match (&*request.method, rest) {
        ("GET", [] | ["detail"]) => return list(nova, request),
        ("POST", []) => return create(nova, request),
        (_, [id, rest @ ..]) => (id, rest),
        _ => return Err(request.not_simulated()),
    };
    let mut flavor = find(nova, id, &request.caller)?.clone();
    let body = match (&*request.method, rest) {
        ("GET", []) => json!({"flavor": view(&flavor, request)}),
        ("PUT", []) if request.version >= 55 => {
            schema::check(request, request.open("flavor")?, &[DESCRIPTION], &["description"])?;
            flavor.merge(request.open("flavor")?);
            json!({"flavor": view(&flavor, request)})
        }
        ("DELETE", []) => {
            nova.flavors.remove(id);
            return Ok(Response::empty(202));
        }
        (_, ["os-extra_specs", key @ ..]) => extra_specs(request, &mut flavor["extra_specs"], key)?,
        ("GET", ["os-flavor-access"]) if flavor[PUBLIC] == true => {
            return Err(Error::not_found("Access list not available for public flavors."));
        }
        ("GET", ["os-flavor-access"]) => access_list(&flavor),
        ("POST", ["action"]) => change_access(request, &mut flavor)?,
        _ => return Err(request.not_simulated()),
    };
    nova.flavors.put(flavor);
    Ok(Response::ok(body))
}

/// The flavor that a boot or resize names.
pub(super) fn requested(nova: &Nova, request: &Request, reference: &Value) -> Result<Value> {
    let reference = spell(reference);
    let found = find(nova, reference.rsplit('/').next().unwrap_or_default(), &request.caller);
    found.cloned().map_err(|error| Error::bad_request(error.message))
}

/// The flavor as a server shows it from 2.47 on.
pub(super) fn embedded(flavor: &Value) -> Value {
    let mut view = flavor.clone();
    view.keep(|field| matches!(field, "vcpus" | "ram" | "disk" | "swap" | "extra_specs"));
    view.merge(&json!({"original_name": flavor["name"], "ephemeral": flavor[EPHEMERAL]}));
    view
}

fn find<'a>(nova: &'a Nova, id: &str, caller: &Caller) -> Result<&'a Value> {
    let flavor =
        nova.flavors.get(id).filter(|flavor| caller.is_admin() || is_open_to(flavor, caller));
    flavor.ok_or_else(|| Error::not_found(format!("Flavor {id} could not be found.")))
}

fn is_open_to(flavor: &Value, caller: &Caller) -> bool {
    flavor[PUBLIC] == true || flavor.items("_access").contains(&json!(caller.project_id))
}

fn list(nova: &Nova, request: &Request) -> Result {
    let visibility = request.param("is_public").filter(|_| request.caller.is_admin());
    let reaches = |flavor: &Value, field, least| {
        flavor.number(field) >= request.param(least).and_then(|least| least.parse().ok())
    };
    let is_wanted = |flavor: &Value| {
        let is_visible = match visibility.map(str::to_lowercase).as_deref() {
            Some("none") => true,
            Some(_) if !request.flag("is_public") => flavor[PUBLIC] == false,
            _ => is_open_to(flavor, &request.caller),
        };
        is_visible && reaches(flavor, "ram", "minRam") && reaches(flavor, "disk", "minDisk")
    };
    let mut sorted: Vec<_> = nova.flavors.iter().collect();
    sorted.sort_by_key(|flavor| flavor.id());
    listing::page(nova, request, &sorted, is_wanted, |flavor| view(flavor, request))
}

fn create(nova: &mut Nova, request: &Request) -> Result {
    let body = request.open("flavor")?;
    schema::check(request, body, FIELDS, &["name", "ram", "vcpus", "disk"])?;
    let flavor = row(body);
    for field in ["id", "name"] {
        if nova.flavors.with(field, flavor.text(field)).next().is_some() {
            let value = flavor.text(field);
            return Err(Error::conflict(format!("Flavor with {field} {value} already exists.")));
        }
    }
    nova.flavors.put(flavor.clone());
    Ok(Response::ok(json!({"flavor": view(&flavor, request)})))
}

fn row(body: &Value) -> Value {
    let mut flavor = json!({
        PUBLIC: true,
        "OS-FLV-DISABLED:disabled": false,
        "rxtx_factor": 1.0,
        "description": null,
        "extra_specs": {},
    });
    flavor.merge(body);
    flavor["id"] = if body["id"].is_null() { new_id() } else { spell(&body["id"]) }.into();
    for size in ["ram", "vcpus", "disk", "swap", EPHEMERAL] {
        flavor[size] = body.number(size).unwrap_or(0).into();
    }
    flavor
}

fn view(flavor: &Value, request: &Request) -> Value {
    let mut view = schema::trim(flavor, request, &[("description", 55), ("extra_specs", 61)]);
    view["links"] = links(request, "flavors", flavor.id());
    if flavor["swap"] == 0 && request.version < 75 {
        view["swap"] = "".into();
    }
    view
}

fn extra_specs(request: &Request, specs: &mut Value, key: &[&str]) -> Result<Value> {
    let mut store = |given: &Value| {
        let given: Value = fields(given).map(|(key, value)| (key, spell(value))).collect();
        if !schema::metadata(&given) {
            return Err(invalid("extra_specs", &format!("Value: {given}")));
        }
        specs.merge(&given);
        Ok(request.body.clone())
    };
    match (&*request.method, key) {
        ("POST", []) => store(request.open("extra_specs")?),
        ("PUT", [key]) if request.body.get(key).is_some() => store(&request.body),
        ("GET", []) => Ok(json!({"extra_specs": specs})),
        (_, [key]) if specs.get(key).is_none() => {
            Err(Error::not_found(format!("The flavor has no extra specs with key {key}.")))
        }
        ("GET", [key]) => Ok(json!({*key: specs[key]})),
        ("DELETE", [key]) => {
            specs.keep(|other| other != *key);
            Ok(Value::Null)
        }
        _ => Err(request.not_simulated()),
    }
}

fn change_access(request: &Request, flavor: &mut Value) -> Result<Value> {
    let mut projects = flavor.items("_access").to_vec();
    if let Some(project) = request.body["addTenantAccess"].get("tenant") {
        if flavor[PUBLIC] == true && request.version >= 7 {
            return Err(Error::conflict("Can not add access to a public flavor."));
        } else if projects.contains(project) {
            return Err(Error::conflict(format!("Flavor access already exists for {project}.")));
        }
        projects.push(project.clone());
    } else {
        let project = &request.open("removeTenantAccess")?["tenant"];
        if !projects.contains(project) {
            return Err(Error::not_found(format!("Flavor access not found for {project}.")));
        }
        projects.retain(|other| other != project);
    }
    flavor["_access"] = projects.into();
    Ok(access_list(flavor))
}

fn access_list(flavor: &Value) -> Value {
    let entry = |project| json!({"flavor_id": flavor.id(), "tenant_id": project});
    json!({"flavor_access": flavor.items("_access").iter().map(entry).collect::<Value>()})
}

/// Ids and extra specs may be sent as numbers.
fn spell(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
