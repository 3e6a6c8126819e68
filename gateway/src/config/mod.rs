//! The configuration: a TOML file, overridden by `TREFOIL_<SECTION>__<KEY>` variables.

mod api;
mod keys;
mod keystone;
mod observability;
mod relayed;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use api::Api;
use keys::Keys;
pub use keys::{ConfigError, Place};
pub use observability::Observability;
use secrecy::SecretString;
use trefoil_files::{certificates, read_text};
use trefoil_plugin::network::dns;
use trefoil_pods::foreign::CredentialKey;
use trefoil_pods::{Credentials, Options};
use trefoil_store::value::{NetworkType, QuotaResource, VlanRange, VniRange};
use trefoil_xjob::{ComputeSettings, VolumeSettings};
use url::Url;

use crate::policy::Area;
pub use crate::policy::Policy;

#[derive(Clone, Debug)]
pub struct Config {
    pub api: Api,
    /// Secret because it may hold a password.
    pub database_url: SecretString,
    pub credentials: Credentials,
    /// The role without which an `X-Service-Token` is refused.
    pub service_token_role: String,
    pub policy: Arc<Policy>,
    /// How Keystone and the pods are called.
    pub clients: Options,
    pub network: trefoil_plugin::Settings,
    pub compute: ComputeSettings,
    pub volume: VolumeSettings,
    pub jobs: trefoil_xjob::Settings,
    pub observability: Observability,
}

impl Config {
    /// Reads `file`, if there is one, and this process's environment.
    pub fn load(file: Option<&Path>) -> Result<Self, ConfigError> {
        let read = |path: &Path| {
            read_text(path).map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })
        };
        let text = file.map(read).transpose()?.unwrap_or_default();
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
        Self::parse(&text, variables)
    }

    pub fn parse(
        toml: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, ConfigError> {
        let mut keys = Keys::from_toml(toml)?;
        keys.override_with(variables);
        Self::read(&mut keys)
    }

    fn read(keys: &mut Keys) -> Result<Self, ConfigError> {
        let default_url = || "sqlite://trefoil.db".into();
        let api = Api::read(keys)?;
        Ok(Self {
            database_url: keys.secret("database.url", database_url)?.unwrap_or_else(default_url),
            network: read_network(keys)?,
            compute: relayed::compute(keys)?,
            volume: relayed::volume(keys)?,
            clients: read_clients(keys)?,
            jobs: read_jobs(keys, &api.region)?,
            observability: Observability::read(keys)?,
            policy: read_policy(keys)?.into(),
            service_token_role: keys
                .get("keystone.service_token_role")?
                .unwrap_or("service".into()),
            credentials: keystone::credentials(keys)?,
            api,
        })
    }
}

fn read_network(keys: &mut Keys) -> Result<trefoil_plugin::Settings, ConfigError> {
    let vlan_ranges = keys.ranges("network.vlan_ranges", VlanRange::overlaps)?.unwrap_or_default();
    let vni_ranges = keys.ranges("network.vni_ranges", VniRange::overlaps)?;
    let tenant_type =
        keys.get_with("network.tenant_network_type", |text| match text.to_lowercase().parse() {
            Ok(NetworkType::Vlan) if vlan_ranges.iter().all(|range| range.ids.is_none()) => {
                Err("type vlan needs a range in network.vlan_ranges".into())
            }
            Ok(NetworkType::Provider | NetworkType::Adopted | NetworkType::Routed) | Err(_) => {
                Err(format!("'{text}' is not one of local, vlan, shared_vxlan, mixed_vlan_vxlan"))
            }
            Ok(kind) => Ok(kind),
        })?;
    let mtu = keys.number("network.mtu", 68..=65_535)?;
    let max_mtu = keys.number("network.max_mtu", mtu.unwrap_or(68)..=65_535)?;
    // The defaults leave room on a 1500-byte link: for Geneve, and for VXLAN in WireGuard.
    let max_mtu = max_mtu.or(mtu).unwrap_or(1442);
    let mtu = mtu.unwrap_or(max_mtu.min(1390));
    Ok(trefoil_plugin::Settings {
        tenant_network_type: tenant_type.unwrap_or(NetworkType::MixedVlanVxlan),
        vlan_ranges,
        vni_ranges: vni_ranges.unwrap_or_else(|| vec![VniRange(100_000..=199_999)]),
        mtu,
        max_mtu,
        vlan_mtu: keys.number("network.vlan_mtu", 68..=65_535)?.unwrap_or(1500),
        copy_grace: seconds(keys, "network.copy_grace_seconds", 0, 300)?,
        default_external_pod: keys.get("network.default_external_pod")?,
        dns_domain: keys
            // Neutron's setting may lack the last dot.
            .get_with("network.dns_domain", |it| {
                dns::parse_domain(&format!("{}.", it.trim_end_matches('.')))
            })?
            .unwrap_or(dns::DEFAULT_DOMAIN.into()),
        max_routes: list_length(keys, "network.max_routes", 30)?,
        max_allowed_address_pair: list_length(keys, "network.max_allowed_address_pair", 10)?,
        max_fixed_ips_per_port: list_length(keys, "network.max_fixed_ips_per_port", 128)?,
        max_address_groups: keys.number("network.max_address_groups", 0..=100_000)?.unwrap_or(100),
        max_expanded_rules: keys
            .number("network.max_expanded_rules", 1..=1_000_000)?
            .unwrap_or(5000),
        max_dns_nameservers: list_length(keys, "network.max_dns_nameservers", 5)?,
        max_subnet_host_routes: list_length(keys, "network.max_subnet_host_routes", 20)?,
        max_moves: keys.number("jobs.max_moves", 1..=1000)?.unwrap_or(4),
        quotas: read_quotas(keys)?,
    })
}

fn read_jobs(keys: &mut Keys, region: &str) -> Result<trefoil_xjob::Settings, ConfigError> {
    Ok(trefoil_xjob::Settings {
        workers: keys.number("jobs.workers", 1..=4096)?.unwrap_or(16),
        lease: seconds(keys, "jobs.lease_seconds", 1, 30)?,
        resync: seconds(keys, "jobs.resync_seconds", 1, 300)?,
        tick: Duration::from_millis(250),
        orphan_grace: seconds(keys, "jobs.orphan_grace_seconds", 0, 3600)?,
        raise_quotas: keys.flag("pods.raise_quotas")?.unwrap_or(true),
        region: region.into(),
        credential_key: keys.secret("pods.credential_key", CredentialKey::parse)?,
    })
}

fn read_clients(keys: &mut Keys) -> Result<Options, ConfigError> {
    let interface = keys.get_with("keystone.interface", |text| match &*text.to_lowercase() {
        known @ ("public" | "internal" | "admin") => Ok(known.into()),
        _ => Err(format!("'{text}' is not one of public, internal, admin")),
    })?;
    let token_cache_size = keys.number("keystone.token_cache_size", 0..=10_000_000)?;
    Ok(Options {
        interface: interface.unwrap_or_else(|| "public".into()),
        token_cache_size: token_cache_size.unwrap_or(10_000),
        token_cache_time: seconds(keys, "keystone.token_cache_seconds", 0, 300)?,
        timeout: seconds(keys, "pods.timeout_seconds", 1, 60)?,
        authorities: keys.get_with("pods.ca_file", certificates)?.unwrap_or_default(),
        max_concurrent_calls: keys.number("pods.max_calls", 1..=4096)?.unwrap_or(32),
        max_concurrent_writes: keys.number("pods.max_writes", 1..=4096)?.unwrap_or(8),
        ..Options::default()
    })
}

fn read_policy(keys: &mut Keys) -> Result<Policy, ConfigError> {
    let mut policy = Policy::default();
    for area in Area::ALL {
        let load = |path: &str| policy.load(area, &keys::text_in(path)?);
        keys.get_with(&format!("policy.{}_file", area.name()), load)?;
    }
    Ok(policy)
}

fn read_quotas(keys: &mut Keys) -> Result<BTreeMap<QuotaResource, i64>, ConfigError> {
    use QuotaResource::*;
    let read = |&resource| {
        let default = match resource {
            SecurityGroup | RbacPolicy | Router => 10,
            FloatingIp => 50,
            Network | Subnet | SubnetPool | SecurityGroupRule => 100,
            Port => 500,
            Trunk => -1,
        };
        let limit = keys.number(&format!("quotas.{resource}"), -1..=i32::MAX.into())?;
        Ok((resource, limit.unwrap_or(default)))
    };
    QuotaResource::ALL.iter().map(read).collect()
}

fn seconds(keys: &mut Keys, key: &str, least: u64, default: u64) -> Result<Duration, ConfigError> {
    const YEAR: u64 = 365 * 24 * 3600;
    Ok(Duration::from_secs(keys.number(key, least..=YEAR)?.unwrap_or(default)))
}

/// Each such list is kept in one column, and 500 IPv6 routes fit MySQL's 64 KiB.
fn list_length(keys: &mut Keys, key: &str, default: usize) -> Result<usize, ConfigError> {
    Ok(keys.number(key, 0..=500)?.unwrap_or(default))
}

fn address(text: &str) -> Result<std::net::SocketAddr, String> {
    text.parse().map_err(|_| format!("'{text}' is not an address like 127.0.0.1:19999"))
}

fn http_url(text: &str) -> Result<Url, String> {
    let is_plain = |url: &Url| url.query().is_none() && url.fragment().is_none();
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url))
        .ok_or_else(|| "expected an http:// or https:// URL without a query".into())
}

fn database_url(text: &str) -> Result<SecretString, String> {
    match text.split_once("://") {
        Some(("sqlite" | "postgres" | "postgresql" | "mysql", _)) => Ok(text.into()),
        _ => Err("the URL must start with sqlite://, postgres:// or mysql://".into()),
    }
}
