//! DNS names of ports and domains of networks. Each pod answers for the ports that it has.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use trefoil_store::table::{NetworkRow, PortRow};
use trefoil_store::value::Extension;

use super::lookup;
use crate::pod::extension::{self, Need};
use crate::{Error, Operation, Result};

/// Neutron's default domain. While a pod has it, it takes names and drops them.
pub const DEFAULT_DOMAIN: &str = "openstacklocal.";
/// Of a whole name, with its last dot.
const MAX_LENGTH: usize = 255;

/// An entry of a port's `dns_assignment`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub ip_address: IpAddr,
    pub hostname: String,
    pub fqdn: String,
}

impl Assignment {
    pub fn new(port: &PortRow, ip_address: IpAddr) -> Self {
        let hostname = match &*port.dns_name {
            "" => format!("host-{ip_address}").replace(['.', ':'], "-"),
            name => name.into(),
        };
        let fqdn = match hostname.ends_with('.') {
            true => hostname.clone(),
            false => format!("{hostname}.{}", port.dns_suffix),
        };
        Self { ip_address, hostname, fqdn }
    }

    /// The domain of a pod, which no API tells but by what it makes of a relative name.
    pub fn domain(&self) -> Option<&str> {
        self.fqdn.strip_prefix(&self.hostname)?.strip_prefix('.')
    }
}

/// A host's name, whether relative or fully qualified, in lower case.
pub fn parse_name(text: &str) -> Result<String, String> {
    let name = text.to_ascii_lowercase();
    let labels = Vec::from_iter(name.strip_suffix('.').unwrap_or(&name).split('.'));
    let is_label = |label: &&str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
            && label.trim_matches('-') == *label
    };
    let flaw = match labels[..] {
        _ if name.is_empty() => return Ok(name),
        _ if name.len() > MAX_LENGTH => "it is too long",
        _ if !labels.iter().all(is_label) => {
            "each label needs 1 to 63 letters, digits and inner hyphens"
        }
        [_, .., last] if last.bytes().all(|it| it.is_ascii_digit()) => "its last label is a number",
        _ => return Ok(name),
    };
    Err(format!("'{text:.300}' is not a DNS name: {flaw}"))
}

pub fn parse_domain(text: &str) -> Result<String, String> {
    match parse_name(text)? {
        it if !it.is_empty() && !it.ends_with('.') => Err(format!("'{text}' must end with a dot")),
        it if it.len() > MAX_LENGTH - "a.".len() => {
            Err(format!("'{text}' leaves no room for a name"))
        }
        domain => Ok(domain),
    }
}

/// Whether a port can have `name` where names are completed with `domain`.
pub fn fits(name: &str, domain: &str) -> bool {
    match name.ends_with('.') {
        true => name.ends_with(&format!(".{domain}")),
        false => name.len() + ".".len() + domain.len() <= MAX_LENGTH,
    }
}

pub(super) async fn name_port(op: &Operation, row: &mut PortRow, name: &str) -> Result<()> {
    if !name.is_empty() {
        extension::require_of_any(op.db(), Extension::Dns).await?;
    }
    if !fits(name, &row.dns_suffix) {
        let domain = &row.dns_suffix;
        return Err(Error::invalid(
            "HTTPBadRequest",
            format!(
                "A dns_name must be below {domain}, with {MAX_LENGTH} characters at most in all."
            ),
        ));
    }
    row.dns_name = name.into();
    // Without a device the port has no name to lose, and its next server may give it one.
    row.has_own_dns_name = !name.is_empty() || row.boot_id.is_some() || !row.device_id.is_empty();
    Ok(())
}

/// To be called when a port leaves its server.
pub(crate) fn forget_servers_name(row: &mut PortRow) {
    if !row.has_own_dns_name {
        row.dns_name.clear();
    }
    row.has_own_dns_name = !row.dns_name.is_empty();
}

pub(super) async fn set_domain(op: &Operation, row: &mut NetworkRow, domain: &str) -> Result<()> {
    row.dns_domain = domain.into();
    let Some(need) = need_of_network(row) else { return Ok(()) };
    extension::require_of_any(op.db(), Extension::Dns).await?;
    for pod in lookup::pods_using(op.db(), row.id).await? {
        need.require_of(op.db(), pod).await?;
    }
    Ok(())
}

pub(super) fn need_of_port(port: &PortRow) -> Option<Need> {
    let need = || Need::new(Extension::Dns, format!("port {} has a DNS name", port.id));
    (port.has_own_dns_name && !port.dns_name.is_empty()).then(need)
}

pub(super) fn need_of_network(network: &NetworkRow) -> Option<Need> {
    let need = || Need::new(Extension::Dns, format!("network {} has a DNS domain", network.id));
    (!network.dns_domain.is_empty()).then(|| need().except_in(network.home_pod_id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_neutron_reads_them() {
        for (sent, read) in [("", ""), ("Web-1", "web-1"), ("7", "7"), ("a.b.C.", "a.b.c.")] {
            assert_eq!(parse_name(sent).as_deref(), Ok(read));
        }
        let (label, whole) = ("a".repeat(64), "a.".repeat(128));
        for sent in [".", "a..b", "-a", "a-.b", "a_b", "é", "a b", "a.1", "a\n", &label, &whole] {
            assert!(parse_name(sent).is_err(), "{sent}");
        }
        assert!(parse_domain("example.org.").is_ok() && parse_domain("example.org").is_err());
    }

    #[test]
    fn a_full_name_must_be_below_the_domain() {
        assert!(fits("web.example.org.", "example.org.") && fits("web.other", "example.org."));
        for name in ["example.org.", "webexample.org.", &"a.b".repeat(81)] {
            assert!(!fits(name, "example.org."), "{name}");
        }
    }
}
