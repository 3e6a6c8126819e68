//! DNS names, in a pod that has the lab's domain.

use serde_json::{Value, json};

use super::{Kind, Neutron};
use crate::table::Row;

const DOMAIN: &str = "lab.example.";
/// With Neutron's default domain, a port's name is taken and dropped.
const DEFAULT_DOMAIN: &str = "openstacklocal.";

pub(super) fn is_domain(value: &Value) -> bool {
    value.as_str().is_some_and(|it| it.is_empty() || it.ends_with('.'))
}

pub(super) fn is_name(value: &Value) -> bool {
    value.as_str().is_some_and(|it| !it.ends_with('.') || it.ends_with(&format!(".{DOMAIN}")))
}

impl Neutron {
    pub(super) fn show_dns(&self, kind: Kind, view: &mut Value) {
        if !self.extensions.contains(&"dns-integration") {
            return;
        }
        if kind == Kind::Network {
            view["dns_domain"] = view.text("dns_domain").into();
            return;
        }
        let (name, domain) = if self.has_dns_domain {
            (view.text("dns_name"), DOMAIN)
        } else {
            ("", DEFAULT_DOMAIN)
        };
        let assign = |fixed: &Value| {
            let address = fixed.text("ip_address");
            let host = match name {
                "" => format!("host-{}", address.replace(['.', ':'], "-")),
                name => name.into(),
            };
            let fqdn = if host.ends_with('.') { host.clone() } else { format!("{host}.{domain}") };
            json!({"ip_address": address, "hostname": host, "fqdn": fqdn})
        };
        let assigned: Value = view.items("fixed_ips").iter().map(assign).collect();
        view.merge(&json!({"dns_name": name, "dns_assignment": assigned}));
    }

    /// As Nova does when a server takes the port, and with "" when it gives it back.
    pub(crate) fn name_after(&mut self, port: &str, hostname: &str) {
        if self.extensions.contains(&"dns-integration")
            && let Some(port) = self[Kind::Port].get_mut(port)
        {
            port["dns_name"] = hostname.into();
        }
    }
}
