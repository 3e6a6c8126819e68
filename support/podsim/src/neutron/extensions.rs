//! The extensions that a pod advertises: those of the lab's that are simulated.

use serde_json::{Value, json};

use super::Neutron;
use crate::http::{Error, Response, Result};

pub(super) const STOCK: &[&str] = &[
    "address-group",
    "agent",
    "allowed-address-pairs",
    "binding",
    "dns-integration",
    "ext-gw-mode",
    "external-net",
    "extra_dhcp_opt",
    "extraroute",
    "floating-ip-port-forwarding",
    "floating-ip-port-forwarding-port-ranges",
    "net-mtu-writable",
    "port-security",
    "provider",
    "qos",
    "qos-fip",
    "quota_details",
    "quotas",
    "rbac-policies",
    "rbac-security-groups",
    "router",
    "security-group",
    "segment",
    "standard-attr-description",
    "stateful-security-group",
    "trunk",
];
const OF_AGENTS: [&str; 4] =
    ["dvr", "l3-ha", "l3-port-ip-change-not-allowed", "rbac-address-group"];

/// The attributes that a pod knows only with an extension.
const ATTRIBUTES: [(&str, &str); 4] = [
    ("dns_domain", "dns-integration"),
    ("dns_name", "dns-integration"),
    ("qos_policy_id", "qos"),
    ("stateful", "stateful-security-group"),
];

impl Neutron {
    pub(super) fn check_extensions(&self, body: &Value) -> Result<()> {
        let is_unknown = |(name, alias): &(&str, _)| {
            body.get(name).is_some() && !self.extensions.contains(alias)
        };
        match ATTRIBUTES.into_iter().find(is_unknown) {
            Some((name, _)) => {
                Err(Error::bad_request(format!("Unrecognized attribute(s) '{name}'")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn list_extensions(&self) -> Response {
        let l2gw = self.l2gw.device.as_ref().map(|_| "l2-gateway");
        let of_agents = OF_AGENTS.into_iter().filter(|_| !self.backend.is_ovn());
        let current = (!self.backend.is_zed()).then_some("security-groups-default-statefulness");
        let aliases = self.extensions.iter().copied().chain(of_agents).chain(current).chain(l2gw);
        let extensions: Value = aliases.map(|it| json!({"alias": it, "name": it})).collect();
        Response::ok(json!({ "extensions": extensions }))
    }
}
