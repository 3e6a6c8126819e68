//! Nova: routes and state.
//!
//! Fields whose names start with an underscore are the simulator's own, and no API shows them.

mod actions;
mod boot;
mod flavors;
mod hosts;
mod interfaces;
mod key_pairs;
mod labels;
mod listing;
mod quotas;
mod scheduler;
mod server_groups;
mod servers;
mod unified_limits;
mod volumes;
mod zones;

pub(crate) use scheduler::build_servers;
use serde_json::{Value, json};
pub(crate) use servers::complete;

use crate::http::{Request, Result};
use crate::pod::State;
use crate::quotas::Quotas;
use crate::table::{Table, new_id};

pub(crate) struct Nova {
    servers: Table,
    flavors: Table,
    key_pairs: Table,
    groups: Table,
    pub(crate) hosts: [Host; 2],
    pub(crate) host_vcpus: i64,
    pub(crate) quotas: Quotas,
    unified: Option<unified_limits::UnifiedLimits>,
    pub(crate) page_size: usize,
    pub(crate) builds_paused: bool,
}

pub(crate) struct Host {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) zone: String,
    pub(crate) is_enabled: bool,
}

impl Nova {
    pub(crate) fn new(pod: usize) -> Self {
        Self {
            servers: Table::default(),
            flavors: flavors::stock(),
            key_pairs: Table::default(),
            groups: Table::default(),
            hosts: crate::pod::hosts(pod).map(|name| Host {
                id: new_id(),
                name,
                zone: zones::DEFAULT.into(),
                is_enabled: true,
            }),
            host_vcpus: 1000,
            quotas: Quotas::new(quotas::STOCK),
            unified: None,
            page_size: 1000,
            builds_paused: false,
        }
    }

    pub(crate) fn tables(&mut self) -> [(&'static str, &mut Table); 4] {
        [
            ("servers", &mut self.servers),
            ("flavors", &mut self.flavors),
            ("os-keypairs", &mut self.key_pairs),
            ("os-server-groups", &mut self.groups),
        ]
    }
}

pub(crate) fn handle(pod: &mut State, request: &Request) -> Result {
    match (&*request.method, &*request.segments()) {
        ("POST", ["servers"]) => boot::boot(pod, request),
        ("GET", ["servers"] | ["servers", "detail"]) => listing::list_servers(pod, request),
        (_, ["servers", id, rest @ ..]) => servers::handle(pod, request, id, rest),
        (_, ["flavors", rest @ ..]) => flavors::handle(&mut pod.nova, request, rest),
        (_, ["os-keypairs", rest @ ..]) => key_pairs::handle(&mut pod.nova, request, rest),
        (_, ["os-server-groups", rest @ ..]) => server_groups::handle(&mut pod.nova, request, rest),
        (_, ["os-quota-sets", project, rest @ ..]) => {
            quotas::handle(&mut pod.nova, request, project, rest)
        }
        (_, ["os-aggregates", rest @ ..]) => {
            let hosts = pod.nova.hosts.each_ref().map(|host| host.name.clone());
            pod.neutron.aggregates.handle_nova(request, rest, &hosts, pod.nova.zone_aggregates())
        }
        (_, ["os-services", rest @ ..]) => hosts::services(&mut pod.nova, request, rest),
        ("GET", ["os-hypervisors", rest @ ..]) => hosts::hypervisors(&pod.nova, request, rest),
        ("GET", ["limits"]) => Ok(quotas::limits(&pod.nova, request)),
        ("GET", ["os-simple-tenant-usage", rest @ ..]) => {
            quotas::usage(&pod.nova, request, rest.first().copied())
        }
        ("GET", ["os-availability-zone"]) => pod.nova.list_zones(request, false),
        ("GET", ["os-availability-zone", "detail"]) => pod.nova.list_zones(request, true),
        _ => Err(request.not_simulated()),
    }
}

fn links(request: &Request, collection: &str, id: &str) -> Value {
    let href = format!("{}/{collection}/{id}", request.root);
    json!([{"rel": "self", "href": href}, {"rel": "bookmark", "href": href.replacen("/v2.1", "", 1)}])
}

fn bookmark(request: &Request, collection: &str, id: &str) -> Value {
    json!({"id": id, "links": [links(request, collection, id)[1]]})
}
