//! Availability zones. Each but the default one is an aggregate, which Placement mirrors.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::servers::HOST;
use super::{Host, Nova};
use crate::http::{Error, Request, Response, Result};

pub(super) const DEFAULT: &str = "nova";
pub(super) const FIELD: &str = "OS-EXT-AZ:availability_zone";

impl Host {
    /// The UUID of its zone's aggregate, as far as the simulator needs one.
    pub(crate) fn aggregate(&self) -> Option<String> {
        (self.zone != DEFAULT).then(|| format!("aggregate-of-{}", self.zone))
    }
}

impl Nova {
    /// That of its host, or else the one that it is pinned to.
    pub(super) fn zone_of<'a>(&'a self, server: &'a Value) -> &'a str {
        let host = self.hosts.iter().find(|host| server[HOST] == host.name);
        host.map(|host| &*host.zone).or(server["_zone"].as_str()).unwrap_or_default()
    }

    pub(super) fn check_zone(&self, zone: &Value) -> Result<()> {
        if zone.is_null() || self.hosts.iter().any(|host| host.is_enabled && *zone == host.zone) {
            return Ok(());
        }
        Err(Error::bad_request("The requested availability zone is not available"))
    }

    pub(super) fn list_zones(&self, request: &Request, with_hosts: bool) -> Result {
        if with_hosts {
            request.caller.require_admin("os_compute_api:os-availability-zone:detail")?;
        }
        let view = |zone: &str| {
            let enabled = self.hosts_in(zone).filter(|host| host.is_enabled);
            let service = json!({"nova-compute": {"available": true, "active": true}});
            let hosts: Vec<_> = enabled.map(|host| (&*host.name, service.clone())).collect();
            let available = !hosts.is_empty();
            let hosts = (with_hosts && available).then(|| Value::from_iter(hosts));
            json!({"zoneName": zone, "zoneState": {"available": available}, "hosts": hosts})
        };
        let zones: Value = self.zones().into_iter().map(view).collect();
        Ok(Response::ok(json!({"availabilityZoneInfo": zones})))
    }

    pub(super) fn zone_aggregates(&self) -> Vec<Value> {
        let view = |(number, zone): (i64, &str)| {
            let uuid = self.hosts_in(zone).next()?.aggregate()?;
            let hosts: Value = self.hosts_in(zone).map(|host| &*host.name).collect();
            Some(json!({
                "id": number, "uuid": uuid, "name": zone, "availability_zone": zone, "hosts": hosts,
            }))
        };
        (1_000_000..).zip(self.zones()).filter_map(view).collect()
    }

    fn zones(&self) -> BTreeSet<&str> {
        self.hosts.iter().map(|host| &*host.zone).collect()
    }

    fn hosts_in(&self, zone: &str) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(move |host| host.zone == zone)
    }
}
