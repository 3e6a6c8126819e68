//! The extensions of a pod's Neutron that copies are made with.

use serde::Deserialize;
use trefoil_pods::{Neutron, Service};

use super::checked_pod::CheckedPod;
use crate::Finding;
use crate::finding::{Check, listed};

/// Each with what brings it to a stock Neutron.
const NEEDED: [(&[&str], &str); 3] = [
    (
        &[
            "allowed-address-pairs",
            "binding",
            "external-net",
            "extra_dhcp_opt",
            "net-mtu-writable",
            "provider",
            "quota_details",
            "quotas",
            "rbac-policies",
            "security-group",
            "standard-attr-description",
        ],
        "Run the pod's Neutron with the ML2 plugin, and with security groups enabled.",
    ),
    (&["port-security"], "Add port_security to extension_drivers in the pod's ml2_conf.ini."),
    (
        &["router", "extraroute", "ext-gw-mode"],
        "Add router or ovn-router to service_plugins in the pod's neutron.conf.",
    ),
];

#[derive(Deserialize)]
struct Extension {
    alias: String,
}

pub(super) async fn check(checked: &CheckedPod<'_>) -> Vec<Finding> {
    let check = checked.check("extensions");
    let Some(neutron) = checked.client(Service::Network).map(Neutron::new) else {
        return vec![check.unchecked("they need Neutron")];
    };
    let own = checked.records.mesh.gateways.iter().filter(|it| it.pod_id == checked.pod.id);
    let hands_over = own.filter_map(|it| it.switch.as_ref()).any(|wiring| wiring.l2gw.is_some());
    match neutron.list::<Extension>("extensions", &[]).await {
        Ok(found) => judge(&check, &Vec::from_iter(found.iter().map(|it| &*it.alias)), hands_over),
        Err(error) => vec![check.unchecked(error.detail())],
    }
}

fn judge(check: &Check, found: &[&str], hands_over: bool) -> Vec<Finding> {
    let l2gw: (&[&str], _) = (&["l2-gateway"], "Install networking-l2gw, which its switch needs.");
    let mut findings = Vec::new();
    for (aliases, remedy) in NEEDED.into_iter().chain(hands_over.then_some(l2gw)) {
        let missing = listed(aliases.iter().filter(|alias| !found.contains(alias)));
        if !missing.is_empty() {
            findings.push(check.failed(format!("Neutron lacks {missing}"), remedy));
        }
    }
    if !found.contains(&"segment") {
        findings.push(check.warning(
            "Neutron lacks segment, so the pod can have no routed networks",
            "Add segments to service_plugins in the pod's neutron.conf.",
        ));
    }
    if findings.is_empty() {
        findings.push(check.ok("Neutron has all that trefoil uses"));
    }
    findings
}
