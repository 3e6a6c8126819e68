//! Whether an end's server, network, subnet and port are in its pod, and fit for use.

use std::net::IpAddr;

use serde::Deserialize;
use serde::de::IgnoredAny;
use trefoil_store::table::PortRow;
use trefoil_store::value::{JobKind, ResourceType};

use super::{Keeper, Placed, Step, Walk};
use crate::finding::Check;
use crate::trace::bottom::{PodPort, Seen};

/// The statuses in which a server's system runs.
const RUNNING: [&str; 5] = ["ACTIVE", "MIGRATING", "PASSWORD", "RESCUE", "VERIFY_RESIZE"];

#[derive(Deserialize)]
struct PodServer {
    status: String,
}

#[derive(Deserialize)]
struct PodTrunk {
    sub_ports: Vec<PodSubport>,
}

#[derive(Deserialize)]
struct PodSubport {
    port_id: String,
    segmentation_id: i64,
}

impl Walk<'_> {
    /// Returns the port's copy, if the pod has shown it.
    pub(super) fn copies(&mut self, Placed { end, pod }: Placed) -> Step<Option<PodPort>> {
        self.server(Placed { end, pod })?;
        let (nic, region) = (end.nic, &pod.region_name);

        let check = Check::new("copies", format!("{} in {region}", nic.network_label()));
        let keeper = Keeper::new(JobKind::Network, nic.network.id, pod);
        let copies = [
            (ResourceType::Network, nic.network.id.to_string()),
            (ResourceType::Subnet, end.subnet.id.to_string()),
        ];
        let mut is_seen = true;
        for copy in copies {
            is_seen &= self.copy::<IgnoredAny>(&check, copy, keeper)?.is_some();
        }
        if is_seen {
            self.add(check.ok(format!("exists, with subnet {}", end.subnet.cidr)))?;
        }

        let check = Check::new("copies", format!("{} in {region}", end.label));
        let keeper = Keeper::new(JobKind::Port, nic.port.id, pod);
        let copy = self.copy::<PodPort>(&check, (ResourceType::Port, nic.port.id), keeper)?;
        let Some(copy) = copy else { return Ok(None) };
        if let Some(flaw) = difference(&copy, &nic.port, end.ip) {
            return Err(self.drifted(&check, format!("port {} {flaw}", copy.id), keeper));
        }
        self.subport(Placed { end, pod }, &copy)?;
        let (id, host) = (&copy.id, copy.host.as_deref().unwrap_or_default());
        self.add(match binding_flaw(&copy) {
            Some(flaw) => check.failed(
                format!("port {id} {flaw}"),
                "See that the server's interface is plugged, and that its host's Neutron agent or \
                 ovn-controller runs. A hard reboot of the server plugs it again.",
            ),
            None => check.ok(format!("port {id} is ACTIVE on {host}")),
        })?;
        Ok(Some(copy))
    }

    /// A subport's frames pass only with the tag that the pod's trunk has for it.
    fn subport(&mut self, Placed { end, pod }: Placed, port: &PodPort) -> Step {
        let Some((id, vlan)) = end.nic.port.trunk_id.zip(end.nic.port.trunk_vlan) else {
            return Ok(());
        };
        let check = Check::new("copies", format!("trunk {id} in {}", pod.region_name));
        let keeper = Keeper::new(JobKind::Trunk, id, pod);
        let Some(PodTrunk { sub_ports }) = self.copy(&check, (ResourceType::Trunk, id), keeper)?
        else {
            return Ok(());
        };
        if !sub_ports.iter().any(|it| (&it.port_id, it.segmentation_id) == (&port.id, vlan)) {
            return Err(self.drifted(
                &check,
                format!("lacks port {} as VLAN {vlan}", port.id),
                keeper,
            ));
        }
        self.add(check.ok(format!("has {} as VLAN {vlan}, which its server must tag", end.label)))
    }

    fn server(&mut self, Placed { end, pod }: Placed) -> Step {
        let Some(server) = &end.nic.server else { return Ok(()) };
        let check = Check::new("copies", format!("server {} in {}", server.name, pod.region_name));
        let keeper = Keeper::new(JobKind::Server, server.id, pod);
        let Some(id) = server.server_id else {
            let step = check.failed("the pod has not confirmed the boot", "Wait for the boot.");
            return self.add(self.blamed(step, keeper));
        };
        self.add(match self.bottom.get::<PodServer>(pod.id, &id.to_string()) {
            Seen::Present(PodServer { status }) if RUNNING.contains(&status.as_str()) => {
                check.ok(format!("is {status}"))
            }
            Seen::Present(PodServer { status }) => {
                let command = match status.as_str() {
                    "SHUTOFF" => "start",
                    "PAUSED" => "unpause",
                    "SUSPENDED" => "resume",
                    "SHELVED" | "SHELVED_OFFLOADED" => "unshelve",
                    _ => "event list",
                };
                check.failed(
                    format!("is {status}"),
                    format!("Run `openstack server {command} {id}`."),
                )
            }
            Seen::Gone => check.failed("has been deleted in the pod", "Boot another."),
            Seen::Unknown(why) => check.unchecked(why),
        })
    }
}

/// How a port's copy differs from the top's port, in what packets depend on.
pub(super) fn difference(copy: &PodPort, port: &PortRow, ip: IpAddr) -> Option<String> {
    if !copy.admin_state_up {
        Some("is disabled in the pod".into())
    } else if copy.fixed_ips.iter().all(|own| own.ip_address != ip) {
        Some(format!("lacks the address {ip}"))
    } else if copy.mac_address.parse().ok() != Some(port.mac_address) {
        Some(format!("has MAC {} in place of {}", copy.mac_address, port.mac_address))
    } else {
        None
    }
}

/// Why no host passes a port's frames.
pub(super) fn binding_flaw(copy: &PodPort) -> Option<String> {
    let host = copy.host.as_deref().unwrap_or_default();
    match copy.vif_type.as_deref() {
        _ if host.is_empty() => Some("is bound to no host".into()),
        Some("binding_failed" | "unbound") => Some(format!("could not be bound to {host}")),
        _ if copy.status != "ACTIVE" => Some(format!("is {} on {host}", copy.status)),
        _ => None,
    }
}
