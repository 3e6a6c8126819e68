//! Hosts, their room, and putting accepted servers on them.

use serde_json::{Value, json};

use super::servers::HOST;
use super::{Nova, interfaces};
use crate::http::{Error, Result};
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
    server[HOST] = pod.nova.choose_host(server, "")?.into();
    for nic in server["_nics"].clone().as_array().into_iter().flatten() {
        interfaces::plug(pod, server, nic)?;
    }
    Ok(())
}

impl Nova {
    /// The emptiest host, other than `except`, that has room and suits the server's group.
    pub(super) fn choose_host(&self, server: &Value, except: &str) -> Result<String> {
        let group = self.groups.get(server.text("_group"));
        let members = self.servers.with("_group", server.text("_group"));
        let others = members.filter(|member| member.id() != server.id());
        let occupied: Vec<_> = others.filter_map(|member| member[HOST].as_str()).collect();
        let suits_group = |host: &&str| match group.map(|group| group.text("policy")) {
            Some("affinity") => occupied.iter().all(|other| other == host),
            Some("anti-affinity") => !occupied.contains(host),
            _ => true,
        };
        let needs = CLASSES.iter().map(|(class, field)| (*class, server["_flavor"].number(field)));
        let needs: Value = needs.collect();
        let hosts = self.hosts.iter().map(|host| &*host.name).filter(suits_group);
        let hosts = hosts.filter(|host| *host != except && self.has_room(host, &needs));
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
