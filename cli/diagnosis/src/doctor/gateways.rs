//! Whether each gateway answers and has its ports up, and whether the WAN carries full frames from
//! it to its peers.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use trefoil_l2gw_drivers::{Drivers, Error, PathMtu, Switch};
use trefoil_l2gw_protocol::Held;
use trefoil_plugin::network::driver::uses_gateways;
use trefoil_store::table::{Connection, Gateway, Pod};
use trefoil_store::value::{GatewayPortStatus, NetworkId, NetworkType};

use super::database::Records;
use super::{Setup, encryption};
use crate::Finding;
use crate::finding::{Check, listed};

/// An agent that has answered gets this long for a measurement, which takes some seconds if probes
/// are lost.
const PROBE_DEADLINE: Duration = Duration::from_secs(30);
const PROBES_AT_ONCE: usize = 16;

/// What a gateway has found on its way to one peer.
struct Probe {
    peer: String,
    is_switch: bool,
    is_encrypted: bool,
    outcome: Result<PathMtu, Error>,
}

pub(super) async fn check(setup: &Setup, records: &Records) -> Vec<Finding> {
    let drivers = Drivers::new(PROBE_DEADLINE.max(setup.deadline));
    let (mut findings, mut visits) = (Vec::new(), Vec::new());
    for pod in &records.pods {
        let own: Vec<_> = records.mesh.gateways.iter().filter(|it| it.pod_id == pod.id).collect();
        if own.is_empty() && records.pods.len() > 1 {
            findings.push(without_gateway(setup.network.tenant_network_type, pod));
        }
        visits.extend(own.into_iter().map(|gateway| visit(setup, &drivers, records, pod, gateway)));
    }
    findings.extend(join_all(visits).await.concat());
    findings
}

fn without_gateway(tenant_type: NetworkType, pod: &Pod) -> Finding {
    let check = Check::new("gateways", &pod.region_name);
    let remedy = "Run trefoil-l2gw on one of its hosts, and `trefoil gateways add` it.";
    if uses_gateways(tenant_type) {
        check.failed("has no L2 gateway, so its part of a tenant's network is cut off", remedy)
    } else {
        check.warning("has no L2 gateway, so only vlan networks can span it", remedy)
    }
}

async fn visit(
    setup: &Setup,
    drivers: &Drivers,
    records: &Records,
    pod: &Pod,
    gateway: &Gateway,
) -> Vec<Finding> {
    let Gateway { driver, url, credential, ca_certificate, host, .. } = gateway;
    let subject = format!("{}/{host}", pod.region_name);
    let (check, paths) = (Check::new("gateways", &subject), Check::new("path-mtu", &subject));
    let switch = Switch { name: host.clone(), ..Switch::default() };
    let calling = async {
        let driver = drivers.of_kind(
            driver,
            url,
            &setup.vault.open(credential)?,
            ca_certificate.as_deref(),
            switch,
        )?;
        let silence = |_| Error::Transient(format!("gateway {url} did not answer in time"));
        let held =
            tokio::time::timeout(setup.deadline, driver.networks()).await.map_err(silence)??;
        Ok::<_, Error>((driver, held))
    };
    let (driver, held) = match calling.await {
        Ok(answer) => answer,
        Err(error) => {
            let remedy = match error {
                Error::Transient(_) => {
                    "See that it runs, and that this host reaches its URL and trusts its certificate."
                }
                _ => "Give `trefoil gateways set` its join token, or its URL and credential.",
            };
            return vec![check.failed(error, remedy), paths.unchecked("it needs the gateway")];
        }
    };

    let peers = stream::iter(records.mesh.gateways.iter().filter(|peer| peer.pod_id != pod.id));
    let probes = peers.map(async |peer| Probe {
        peer: format!("{} ({})", peer.host, peer.tunnel_ip),
        is_switch: peer.switch.is_some(),
        is_encrypted: !records.mesh.clear.join(gateway, peer),
        outcome: driver.path_mtu(*gateway.tunnel_ip, *peer.tunnel_ip).await,
    });
    let probes: Vec<_> = probes.buffered(PROBES_AT_ONCE).collect().await;
    // The headers of Ethernet, VXLAN, UDP and IP.
    let overhead = if gateway.tunnel_ip.is_ipv4() { 50 } else { 70 };
    let answers = check.ok(format!("answers at {url}; networks held: {}", held.len()));
    let own = records.connections.iter().filter(|it| it.gateway_id == gateway.id);
    let ports = ports(&Check::new("gateway-ports", &subject), gateway, own, &held);
    // After the probes, which make a handshake if one is due.
    let links = if gateway.switch.is_none() { Some(driver.links().await) } else { None };
    let links =
        encryption::judge(&Check::new("encryption", &subject), &records.mesh, gateway, links);
    let mtu = setup.network.mtu.max(records.largest_mtu);
    [vec![answers], ports, links, judge(&paths, mtu, overhead, &probes)].concat()
}

/// By what the agent says now, and by what the pod's Neutron last told the jobs.
fn ports<'a>(
    check: &Check,
    Gateway { host, switch, .. }: &Gateway,
    connections: impl Iterator<Item = &'a Connection>,
    held: &[Held],
) -> Vec<Finding> {
    let ready: HashMap<NetworkId, _> =
        held.iter().map(|it| (it.network.into(), it.ready)).collect();
    let (mut up, mut new, mut untold, mut down) = (0, Vec::new(), Vec::new(), Vec::new());
    for &Connection { network_id, port_status, .. } in connections.filter(|_| switch.is_none()) {
        match (ready.get(&network_id), port_status) {
            (_, Some(GatewayPortStatus::Down)) => down.push(network_id),
            (Some(Some(true)), Some(_)) => up += 1,
            (Some(None), _) => untold.push(network_id),
            (_, None) => new.push(network_id),
            (_, Some(_)) => down.push(network_id),
        }
    }
    let remedy = format!(
        "See that Neutron's Open vSwitch agent or ovn-controller runs on {host}, and that Neutron \
         knows the host by that name. `trefoil network show` says more."
    );
    let findings = [
        (!down.is_empty())
            .then(|| check.failed(format!("not up on networks {}", listed(&down)), remedy)),
        (!new.is_empty())
            .then(|| check.unchecked(format!("still coming up on networks {}", listed(&new)))),
        (!untold.is_empty())
            .then(|| check.unchecked("the agent does not say, since it has just started")),
        (up > 0).then(|| check.ok(format!("up: {up}"))),
    ];
    findings.into_iter().flatten().collect()
}

/// Peers with the same outcome share a finding.
fn judge(check: &Check, mtu: u32, overhead: u32, probes: &[Probe]) -> Vec<Finding> {
    let needed = mtu + overhead;
    let mut findings = Vec::new();
    for Probe { outcome, is_switch, is_encrypted, .. } in probes {
        let alike = probes.iter().filter(|it| it.outcome == *outcome);
        let alike =
            alike.filter(|it| (&it.is_switch, &it.is_encrypted) == (is_switch, is_encrypted));
        // That says nothing of the WAN's own MTU.
        let how = if *is_encrypted { " inside WireGuard, in fragments if need be" } else { "" };
        let peers = listed(alike.map(|probe| &probe.peer));
        let finding = match *outcome {
            Ok(PathMtu::Bytes(bytes)) if bytes >= needed => {
                check.ok(format!("{bytes} bytes pass{how} ({needed} needed) to {peers}"))
            }
            Ok(PathMtu::Bytes(bytes)) => check.failed(
                format!("only {bytes} bytes pass ({needed} needed) to {peers}"),
                format!(
                    "Raise the WAN's MTU by {}, or on an encrypted link let IP fragments pass. Or lower \
                     network.mtu, and the MTU of the networks that exist, from {mtu} to {}.",
                    needed - bytes,
                    bytes.saturating_sub(overhead)
                ),
            ),
            Ok(PathMtu::Silent) if *is_switch => {
                check.unchecked(format!("no echo comes from the switch {peers}"))
            }
            Ok(PathMtu::Silent) => check.failed(
                format!("no echo comes from {peers}"),
                "Mend the WAN between the two: it must pass WireGuard's UDP port, or on a clear link \
                 ICMP echo. The hosts' firewalls must let ICMP echo in; failover needs that too.",
            ),
            Ok(PathMtu::NotMeasured) => check
                .unchecked("it cannot probe: it is a switch or a simulated agent"),
            Err(Error::Permanent(ref why)) => {
                check.failed(why, "Correct the tunnel address with `trefoil gateways set`.")
            }
            Err(ref error) => check.unchecked(error),
        };
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;

    #[test]
    fn a_path_must_have_room_for_the_headers() {
        for (outcome, is_switch, status) in [
            (Ok(PathMtu::Bytes(1492)), false, Status::Ok),
            (Ok(PathMtu::Bytes(1491)), false, Status::Failed),
            (Ok(PathMtu::Silent), false, Status::Failed),
            (Ok(PathMtu::Silent), true, Status::Unchecked),
            (Ok(PathMtu::NotMeasured), false, Status::Unchecked),
            (Err(Error::Permanent("not an address of this host".into())), false, Status::Failed),
            (Err(Error::Transient("no answer".into())), false, Status::Unchecked),
        ] {
            let probe = |peer: &str| Probe {
                peer: peer.into(),
                is_switch,
                is_encrypted: !is_switch,
                outcome: outcome.clone(),
            };
            let found = judge(&Check::new("", ""), 1442, 50, &[probe("a"), probe("b")]);
            assert_eq!(Vec::from_iter(found.iter().map(|it| it.status)), [status], "{outcome:?}");
        }
    }
}
