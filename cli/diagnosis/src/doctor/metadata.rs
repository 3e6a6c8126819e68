//! Whether a pod answers its guests' requests for metadata itself.
//!
//! By default ML2/OVS leaves that to a subnet's gateway. That may be a router in another pod, whose
//! Neutron and Nova know nothing of the guest.

use serde::Deserialize;
use serde_json::Value;
use trefoil_pods::{Neutron, Service};

use super::checked_pod::CheckedPod;
use crate::Finding;
use crate::finding::{Check, listed};

const CONFIG_DRIVE: &str = "Or set force_config_drive = true in its nova.conf, and ignore this.";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Agent {
    host: String,
    agent_type: String,
    alive: bool,
    configurations: Value,
}

pub(super) async fn check(checked: &CheckedPod<'_>) -> Vec<Finding> {
    let Some(neutron) = checked.client(Service::Network).map(Neutron::new) else {
        return Vec::new();
    };
    let check = checked.check("metadata");
    vec![match neutron.list::<Agent>("agents", &[]).await {
        Ok(agents) => judge(&check, &Vec::from_iter(agents.into_iter().filter(|it| it.alive))),
        Err(error) => check.unchecked(error.detail()),
    }]
}

fn judge(check: &Check, agents: &[Agent]) -> Finding {
    let of = |kind: &'static str| agents.iter().filter(move |agent| agent.agent_type == kind);
    let hosts = |kind| Vec::from_iter(of(kind).map(|agent| &agent.host));
    let lacking = |needy, served: &[&String]| {
        listed(hosts(needy).into_iter().filter(|it| !served.contains(it)))
    };

    if agents.iter().any(|agent| agent.agent_type.starts_with("OVN Controller")) {
        let served = [hosts("OVN Metadata agent"), hosts("OVN Neutron agent")].concat();
        let remedy = format!("Run OVN's metadata agent on each compute host. {CONFIG_DRIVE}");
        // A host that can be a gateway may run no servers.
        return match lacking("OVN Controller agent", &served) {
            _ if served.is_empty() => check.warning("no host has a metadata agent", remedy),
            none if none.is_empty() => check.ok("OVN's agents serve it on the guests' own hosts"),
            bare => check.warning(format!("no metadata agent runs on {bare}"), remedy),
        };
    }

    let serves_itself = |agent: &Agent| {
        let extensions = agent.configurations["extensions"].as_array();
        extensions.is_some_and(|all| all.contains(&"metadata_path".into()))
    };
    let switches: Vec<_> = of("Open vSwitch agent").collect();
    if !switches.is_empty() && switches.into_iter().all(serves_itself) {
        return check.ok("the Open vSwitch agents serve it on the guests' own hosts");
    }
    let remedy = format!(
        "Run the metadata agent beside each DHCP agent, and set force_metadata = true in \
         dhcp_agent.ini. {CONFIG_DRIVE}"
    );
    match lacking("DHCP agent", &hosts("Metadata agent")) {
        _ if hosts("DHCP agent").is_empty() => {
            check.warning("no DHCP agent is there to serve it", remedy)
        }
        none if none.is_empty() => check.unchecked(
            "each DHCP agent has a metadata agent, but Neutron does not tell whether \
             force_metadata is on. Without it, guests ask a router that may be in another pod",
        ),
        bare => {
            check.warning(format!("no metadata agent runs beside the DHCP agent on {bare}"), remedy)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Status::{Ok, Unchecked, Warning};

    #[test]
    fn each_back_end_needs_its_own_agents_on_the_right_hosts() {
        let (ovn, gateway) = ("OVN Controller agent", "OVN Controller Gateway agent");
        let (dhcp, metadata, switch) = ("DHCP agent", "Metadata agent", "Open vSwitch agent");
        for (agents, status, words) in [
            (vec![(gateway, "a")], Warning, "no host"),
            (vec![(gateway, "a"), (ovn, "b"), ("OVN Neutron agent", "b")], Ok, "own hosts"),
            (vec![(ovn, "a"), (ovn, "b"), ("OVN Metadata agent", "a")], Warning, "runs on b"),
            (vec![(switch, "a")], Warning, "no DHCP agent"),
            (vec![(dhcp, "a"), (dhcp, "b"), (metadata, "b")], Warning, "DHCP agent on a"),
            (vec![(switch, "a"), (dhcp, "a"), (metadata, "a")], Unchecked, "force_metadata"),
            (vec![(switch, "extended"), (dhcp, "a")], Ok, "own hosts"),
            (vec![(switch, "extended"), (switch, "a"), (dhcp, "a")], Warning, "DHCP agent on a"),
        ] {
            let agent = |(kind, host): (&str, &str)| Agent {
                host: host.into(),
                agent_type: kind.into(),
                alive: true,
                configurations: json!({"extensions": [if host == "extended" { "metadata_path" } else { "qos" }]}),
            };
            let found =
                judge(&Check::new("metadata", ""), &Vec::from_iter(agents.into_iter().map(agent)));
            assert!(found.status == status && found.finding.contains(words), "{found:?}");
        }
    }
}
