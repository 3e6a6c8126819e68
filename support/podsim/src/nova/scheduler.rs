//! Hosts, their room, and putting accepted servers on them.

use serde_json::{Value, json};

use super::servers::HOST;
use super::{Host, Nova, interfaces, zones};
use crate::http::{Error, Result};
use crate::neutron::Kind;
use crate::pod::State;
use crate::table::{Row, fields, now};

/// Placement's resource classes, with the flavor's field for each.
const CLASSES: [(&str, &str); 3] = [("VCPU", "vcpus"), ("MEMORY_MB", "ram"), ("DISK_GB", "disk")];

/// Takes every server in `BUILD` to `ACTIVE` or `ERROR`.
pub(crate) fn build_servers(pod: &mut State) {
    if pod.nova.builds_paused {
        return;
    }
    let waiting: Vec<_> = pod.nova.servers.with("status", "BUILD").cloned().collect();
    for mut server in waiting {
        let outcome = match build(pod, &mut server) {
            Ok(()) => json!({"status": "ACTIVE", "OS-SRV-USG:launched_at": now()}),
            Err(error) => {
                interfaces::release_all(pod, &server);
                let fault = json!({"code": 500, "message": error.message, "created": now()});
                json!({"status": "ERROR", "fault": fault, HOST: null})
            }
        };
        server.merge(&outcome);
        server["OS-EXT-STS:task_state"] = Value::Null;
        pod.nova.servers.put(server);
    }
}

fn build(pod: &mut State, server: &mut Value) -> Result<()> {
    server[HOST] = choose_host(pod, server, "")?.into();
    server[zones::FIELD] = pod.nova.zone_of(server).into();
    for nic in server["_nics"].clone().as_array().into_iter().flatten() {
        interfaces::plug(pod, server, nic)?;
    }
    Ok(())
}

/// A host other than `except`. Like Nova, it heeds segments and counts no addresses.
pub(super) fn choose_host(pod: &State, server: &Value, except: &str) -> Result<String> {
    let (neutron, is_new) = (&pod.neutron, server["status"] == "BUILD");
    let nics = server.items("_nics").iter().filter(|_| is_new);
    let requested = nics.map(|nic| neutron[Kind::Port].get(nic.text("port")).unwrap_or(nic));
    let is_open =
        |host: &&Host| host.is_enabled && server["_zone"].as_str().is_none_or(|it| it == host.zone);
    let mut hosts: Vec<_> = pod.nova.hosts.iter().filter(is_open).map(|host| &*host.name).collect();
    hosts.retain(|&host| {
        host != except && (!is_new || server["_host"].as_str().is_none_or(|it| it == host))
    });
    for port in requested.chain(neutron[Kind::Port].with("device_id", server.id())) {
        let network = port["network_id"].as_str().unwrap_or(port.text("uuid"));
        let first = port["fixed_ips"][0]["subnet_id"].as_str();
        let subnets = neutron[Kind::Subnet].with("network_id", network);
        let subnets = subnets.filter(|subnet| first.is_none_or(|first| first == subnet.id()));
        let segments = subnets.filter_map(|subnet| subnet["segment_id"].as_str());
        let aggregates: Option<Vec<_>> =
            segments.map(|it| neutron.aggregates.hosts_of(it)).collect();
        // A segment without an aggregate fails the whole request.
        hosts.retain(|&host| {
            aggregates
                .as_ref()
                .is_some_and(|all| all.is_empty() || all.concat().contains(&host.into()))
        });
    }
    pod.nova.emptiest(server, hosts)
}

impl Nova {
    /// The emptiest of `hosts` that has room and suits the server's group.
    fn emptiest(&self, server: &Value, hosts: Vec<&str>) -> Result<String> {
        let group = self.groups.get(server.text("_group"));
        let members = self.servers.with("_group", server.text("_group"));
        let others = members.filter(|member| member.id() != server.id());
        let occupied: Vec<_> = others.filter_map(|member| member[HOST].as_str()).collect();
        let most = group.and_then(|it| it["rules"].number("max_server_per_host")).unwrap_or(1);
        let suits_group = |host: &&str| match group.map(|group| group.text("policy")) {
            Some("affinity") => occupied.iter().all(|other| other == host),
            Some("anti-affinity") => {
                (occupied.iter().filter(|it| *it == host).count() as i64) < most
            }
            _ => true,
        };
        let needs = CLASSES.iter().map(|(class, field)| (*class, server["_flavor"].number(field)));
        let needs: Value = needs.collect();
        let hosts = hosts.into_iter().filter(suits_group);
        let hosts = hosts.filter(|host| self.has_room(host, &needs));
        let host = hosts.min_by_key(|host| self.servers.with(HOST, host).count());
        host.map(String::from).ok_or_else(|| Error::bad_request("No valid host was found. "))
    }

    /// By resource class, as is [`Self::usage`].
    pub(crate) fn host_size(&self) -> Value {
        json!({"VCPU": self.host_vcpus, "MEMORY_MB": 8_000_000, "DISK_GB": 600_000})
    }

    pub(crate) fn usage(&self, host: &str) -> Value {
        let total = |field| -> i64 {
            self.servers.with(HOST, host).filter_map(|server| server["_flavor"].number(field)).sum()
        };
        CLASSES.iter().map(|&(class, field)| (class, total(field))).collect()
    }

    pub(crate) fn has_room(&self, host: &str, needs: &Value) -> bool {
        let (size, usage) = (self.host_size(), self.usage(host));
        let amount = |amounts: &Value, class| amounts.number(class).unwrap_or(0);
        fields(needs).all(|(it, _)| amount(&usage, it) + amount(needs, it) <= amount(&size, it))
    }
}
