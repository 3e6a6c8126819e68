//! What the top needs to know of a boot request. The pod checks all the rest.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use trefoil_plugin::Error;
use trefoil_plugin::compute::boot::Request;
use trefoil_plugin::compute::{Nic, nic, server, server_group};
use trefoil_plugin::network::auto_allocated_topology::Defaults;
use trefoil_plugin::pod::scheduling::Constraint;
use trefoil_store::table::compute::Server;
use trefoil_xjob::flows::compute::boot::{Boot, HINTS};

use super::{host, metadata, personality};
use crate::compute::{bad_reference, flavor, key_pair};
use crate::error::Fault;
use crate::relay::{Call, Fields, one_or_many};
use crate::volume::boot::Devices;

/// A request's servers are all recorded in one transaction.
const MAX_COUNT: i64 = 500;

pub(super) async fn read(call: &Call) -> Result<Boot, Fault> {
    let (db, caller) = (call.app.plugin.db(), call.user.caller());
    caller.require_member()?;
    let fields = Fields::open(&call.body, "server")?;
    let name = fields.name("name")?.into();
    let min_count = fields.number("min_count", 1..=MAX_COUNT)?.unwrap_or(1);
    let max_count = fields.number("max_count", min_count..=i64::MAX)?.unwrap_or(min_count);
    metadata::check(call, call.project_id(), fields.object("metadata")?).await?;
    personality::check(call, call.project_id(), fields).await?;
    let flavor = fields.id("flavorRef")?.ok_or_else(|| Fields::missing("flavorRef"))?;
    let (nics, mut nic_fields): (Vec<_>, Vec<_>) = nics(call, fields).await?.into_iter().unzip();
    let wants_first_network = nics.is_empty() && call.body["server"]["networks"] == "auto";
    if wants_first_network {
        Defaults::read(db).await.map_err(|error| match error {
            Error::Conflict(reason) => Fault::bad_request(reason.message),
            error => error.into(),
        })?;
        nic_fields.push(Map::new());
    }
    let zone = fields.text("availability_zone")?.and_then(|text| text.split(':').next());
    let devices = Devices::read(call, fields).await?;

    let mut top = Request {
        name,
        image_id: fields.short_text("imageRef")?.unwrap_or_default().into(),
        flavor: flavor::requested(call, &flavor).await?,
        zone: zone.filter(|zone| !zone.is_empty()).map(String::from),
        host: None,
        nics,
        wants_first_network,
        security_groups: security_groups(fields)?,
        group: None,
        constraints: devices.constraints.clone(),
        neighbours_zone: None,
        creates_volumes: !devices.disks.new.is_empty(),
        min_count,
        max_count: max_count.min(MAX_COUNT),
        tried: BTreeMap::new(),
        replaces: Vec::new(),
    };
    call.app.jobs.look_for_zones(top.zone.as_slice()).await?;
    if max_count > 1 {
        check_repeatable(&top, fields, devices.attaches_volumes)?;
    }
    let hints = HINTS.iter().find_map(|name| Some(Fields::of(call.body.get(name)?, name)));
    if let Some(hints) = hints.transpose()? {
        if let Some(id) = hints.text("group")? {
            top.group = Some(server_group::show(db, &caller, id).await.map_err(bad_reference)?);
        }
        // To be on the same host as a server is to be in its pod and zone.
        let neighbours = neighbours(call, hints).await?;
        if let Some(first) = neighbours.first() {
            let reason = "the servers of the same_host hint are in another pod";
            top.constraints.push(Constraint::only(neighbours.iter().map(|it| it.pod_id), reason));
            top.neighbours_zone = Some(first.pod_zone.clone());
        }
    }
    if let Some(host) = host::named(call, fields, top.zone.as_deref()).await? {
        top.host = Some(host.name);
        top.constraints.push(host.constraint);
    }
    let key_pair = match fields.text("key_name")? {
        Some(name) => Some(key_pair::requested(call, name).await?),
        None => None,
    };
    Ok(Boot { request: top, body: call.body.clone(), nic_fields, key_pair, disks: devices.disks })
}

async fn nics(call: &Call, fields: Fields<'_>) -> Result<Vec<(Nic, Map<String, Value>)>, Fault> {
    let word = fields.get("networks").and_then(Value::as_str).filter(|_| call.since(37));
    let listed = match word {
        Some("none") => return Ok(Vec::new()),
        Some("auto") => Vec::new(),
        None if call.since(37) && fields.get("networks").is_none() => {
            return Err(Fields::missing("networks"));
        }
        _ => fields.objects("networks")?,
    };
    if !listed.is_empty() {
        return listed.into_iter().map(listed_nic).collect();
    }
    let only = nic::only_network(call.app.plugin.db(), call.project_id()).await?;
    Ok(Vec::from_iter(only.map(|id| (Nic::Network { id, fixed_ip: None }, Map::new()))))
}

fn listed_nic(entry: Fields<'_>) -> Result<(Nic, Map<String, Value>), Fault> {
    let nic = match (entry.parsed("port")?, entry.parsed("fixed_ip")?) {
        (Some(_), Some(_)) => {
            return Err(Fields::invalid("networks", "a fixed_ip cannot be given with a port"));
        }
        (Some(port), None) => Nic::Port(port),
        (None, fixed_ip) => {
            let id = entry.parsed("uuid")?;
            let id =
                id.ok_or_else(|| Fields::invalid("networks", "each needs a uuid or a port"))?;
            Nic::Network { id, fixed_ip }
        }
    };
    let mut rest = entry.0.clone();
    rest.retain(|key, _| !["uuid", "port", "fixed_ip"].contains(&key.as_str()));
    Ok((nic, rest))
}

fn security_groups(fields: Fields<'_>) -> Result<Vec<String>, Fault> {
    let mut names = Vec::new();
    for group in fields.objects("security_groups")? {
        names.extend(group.only(&["name"])?.text("name")?.map(String::from));
    }
    Ok(names)
}

fn check_repeatable(
    request: &Request,
    fields: Fields<'_>,
    attaches_volumes: bool,
) -> Result<(), Fault> {
    let is_shareable = |nic: &Nic| matches!(nic, Nic::Network { fixed_ip: None, .. });
    let unique = [
        (!request.nics.iter().all(is_shareable), "a port or a fixed IP"),
        (attaches_volumes, "an existing volume"),
        (fields.get("hostname").is_some(), "a hostname"),
    ];
    match unique.into_iter().find(|&(is_given, _)| is_given) {
        Some((_, what)) => Err(Fault::bad_request(format!("Several servers cannot share {what}."))),
        None => Ok(()),
    }
}

async fn neighbours(call: &Call, hints: Fields<'_>) -> Result<Vec<Server>, Fault> {
    let named = hints.get("same_host").map(one_or_many).unwrap_or_default();
    Fields::check_length("same_host", named.len())?;
    let mut servers = Vec::new();
    for id in named.iter().filter_map(|id| id.as_str()?.parse().ok()) {
        let server = server::find(call.app.plugin.db(), id).await?;
        let server = server.filter(|server| call.user.caller().speaks_for(&server.project_id));
        servers.push(server.ok_or_else(|| bad_reference(server::missing(id)))?);
    }
    Ok(servers)
}
