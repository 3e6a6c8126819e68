//! Lists of servers, and the paging that they share with flavors.

use std::cmp::Ordering;

use regex::RegexBuilder;
use serde_json::{Value, json};

use super::servers::{self, HOST};
use super::{Nova, interfaces};
use crate::http::{Error, Request, Response, Result};
use crate::pod::State;
use crate::schema::invalid;
use crate::table::{Row, compare, fields, is_spelled};

pub(super) fn list_servers(pod: &State, request: &Request) -> Result {
    let caller = &request.caller;
    if request.flag("all_tenants") {
        caller.require_admin("os_compute_api:servers:index:get_all_tenants")?;
    }
    let order = order(request)?;
    let is_visible =
        |server: &&Value| request.flag("all_tenants") || server["tenant_id"] == caller.project_id;
    let mut sorted: Vec<_> = pod.nova.servers.iter().filter(is_visible).collect();
    sorted.sort_by(|left, right| order(left, right));

    let is_wanted = |server: &Value| {
        request.query.iter().all(|(name, value)| passes(pod, request, server, name, value))
    };
    page(&pod.nova, request, &sorted, is_wanted, |server| {
        let mut view = servers::view(pod, request, server);
        view.keep(|field| field != "server_groups");
        view
    })
}

/// Answers with the wanted rows that follow the marker: all of `view` under `/detail`, and
/// otherwise what identifies them.
pub(super) fn page(
    nova: &Nova,
    request: &Request,
    sorted: &[&Value],
    is_wanted: impl Fn(&Value) -> bool,
    view: impl Fn(&Value) -> Value,
) -> Result {
    let start = match request.param("marker") {
        None => 0,
        Some(marker) => {
            let unknown = || Error::bad_request(format!("marker [{marker}] not found"));
            sorted.iter().position(|row| row.id() == marker).ok_or_else(unknown)? + 1
        }
    };
    let asked = request.param("limit").unwrap_or("0").parse::<usize>();
    let limit = match asked.map_err(|_| invalid("limit", "It must be a whole number"))? {
        0 => nova.page_size,
        asked => asked.min(nova.page_size),
    };
    let rows = sorted[start..].iter().filter(|row| is_wanted(row)).take(limit);
    let mut views: Vec<_> = rows.map(|row| view(row)).collect();
    if request.path.len() == 1 {
        views.iter_mut().for_each(|it| it.keep(|field| matches!(field, "id" | "name" | "links")));
    }
    let collection = &request.path[0];
    let mut body = json!({collection: views});
    if let Some(last) = views.get(limit - 1) {
        let next = request.next_page(last.id());
        body[format!("{collection}_links")] = json!([{"rel": "next", "href": next}]);
    }
    Ok(Response::ok(body))
}

/// Nova ignores the filters that it does not know, and those that the caller may not use.
fn passes(pod: &State, request: &Request, server: &Value, name: &str, value: &str) -> bool {
    let tags = || value.split(',').map(|tag| server.items("tags").contains(&tag.into()));
    let is_after = |field| {
        chrono::DateTime::parse_from_rfc3339(value).ok().map(|time| {
            server.text(field).cmp(&time.to_utc().format("%Y-%m-%dT%H:%M:%SZ").to_string())
        })
    };
    match name {
        "name" => is_match(value, server.text("name")),
        "status" => request.params(name).iter().any(|it| server["status"] == it.to_uppercase()),
        "image" => server["_image"] == value,
        "flavor" => server["_flavor"].id() == value,
        "reservation_id" => server["OS-EXT-SRV-ATTR:reservation_id"] == value,
        "ip" | "ip6" => fields(&interfaces::addresses(&pod.neutron, server.id(), false))
            .flat_map(|(_, addresses)| addresses.as_array().into_iter().flatten())
            .any(|address| is_match(value, address.text("addr"))),
        "changes-since" => is_after("updated").is_some_and(Ordering::is_ge),
        "changes-before" if request.version >= 66 => {
            is_after("updated").is_some_and(Ordering::is_le)
        }
        "project_id" | "tenant_id" if request.flag("all_tenants") => server["tenant_id"] == value,
        "tags" if request.version >= 26 => tags().all(|has| has),
        "tags-any" if request.version >= 26 => tags().any(|has| has),
        "not-tags" if request.version >= 26 => !tags().all(|has| has),
        "not-tags-any" if request.version >= 26 => !tags().any(|has| has),
        "locked" if request.version >= 73 => is_spelled(&server["locked"], value),
        "host" if request.caller.is_admin() => server[HOST] == value,
        "uuid" | "user_id" | "key_name" | "availability_zone" | "vm_state"
            if request.caller.is_admin() || request.version >= 83 =>
        {
            column(server, name).is_some_and(|own| own == value)
        }
        "deleted" if request.caller.is_admin() => !request.flag(name),
        _ => true,
    }
}

fn is_match(pattern: &str, text: &str) -> bool {
    let regex = RegexBuilder::new(pattern).case_insensitive(true).build();
    regex.is_ok_and(|regex| regex.is_match(text))
}

/// Newest first by default. Times are in whole seconds, and the id settles ties.
fn order(request: &Request) -> Result<impl Fn(&Value, &Value) -> Ordering> {
    let (mut keys, directions) = (request.params("sort_key"), request.params("sort_dir"));
    if keys.is_empty() {
        keys.push("created_at");
    }
    if let Some(key) = keys.iter().find(|key| column(&Value::Null, key).is_none()) {
        return Err(invalid("sort_key", &format!("Value: {key}")));
    }
    if directions.len() > keys.len() || directions.iter().any(|it| !matches!(*it, "asc" | "desc")) {
        return Err(invalid("sort_dir", "Each key takes asc or desc"));
    }
    Ok(move |left: &Value, right: &Value| {
        let by_key = keys.iter().enumerate().map(|(at, key)| {
            let value = |server| column(server, key).unwrap_or_default();
            let ordering = compare(&value(left), &value(right));
            let direction = directions.get(at).or(directions.first());
            if direction == Some(&"asc") { ordering } else { ordering.reverse() }
        });
        by_key.fold(Ordering::Equal, Ordering::then).then_with(|| left.id().cmp(right.id()))
    })
}

/// A server's value in a column of Nova's database.
fn column(server: &Value, name: &str) -> Option<Value> {
    let field = match name {
        "vm_state" => return Some(servers::vm_state(server).0.into()),
        "uuid" => "id",
        "display_name" => "name",
        "display_description" => "description",
        "created_at" => "created",
        "updated_at" => "updated",
        "launched_at" => "OS-SRV-USG:launched_at",
        "project_id" => "tenant_id",
        "image_ref" => "_image",
        "availability_zone" => "OS-EXT-AZ:availability_zone",
        "hostname" => "OS-EXT-SRV-ATTR:hostname",
        "host" | "node" => HOST,
        "access_ip_v4" => "accessIPv4",
        "access_ip_v6" => "accessIPv6",
        "key_name" | "user_id" | "locked" | "config_drive" => name,
        _ => return None,
    };
    Some(server[field].clone())
}
