//! `[api]`

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use trefoil_files::certificates;
use url::Url;

use super::keys::{ConfigError, Keys};
use super::{address, http_url, seconds};

#[derive(Clone, Debug)]
pub struct Api {
    pub listen: SocketAddr,
    pub public_url: Option<Url>,
    pub region: String,
    pub tls: Option<Arc<ServerConfig>>,
    pub header_timeout: Duration,
    pub max_connections: usize,
    pub max_body_bytes: usize,
    /// How many resources one request to Neutron may create.
    pub max_bulk_size: usize,
    /// How many resources one of Neutron's lists has, before it links to the next page.
    pub max_page_size: u64,
    /// How many of a project's requests are served at once.
    pub project_requests: usize,
    /// Zero means no limit.
    pub project_requests_per_second: u32,
}

impl Api {
    pub(super) fn read(keys: &mut Keys) -> Result<Self, ConfigError> {
        let listen = keys.get_with("api.listen", address)?;
        let rate = keys.number("api.project_requests_per_second", 0..=1_000_000)?;
        Ok(Self {
            listen: listen.unwrap_or((Ipv4Addr::LOCALHOST, 19999).into()),
            public_url: keys.get_with("api.public_url", http_url)?,
            region: keys.get("api.region")?.unwrap_or_else(|| "Central".into()),
            tls: read_tls(keys)?,
            header_timeout: seconds(keys, "api.header_timeout_seconds", 1, 30)?,
            max_connections: keys.number("api.max_connections", 1..=1_000_000)?.unwrap_or(1000),
            project_requests: keys.number("api.project_requests", 1..=100_000)?.unwrap_or(64),
            max_body_bytes: keys.number("api.max_body_bytes", 1024..=1 << 30)?.unwrap_or(1 << 20),
            max_bulk_size: keys.number("api.max_bulk_size", 1..=100_000)?.unwrap_or(1000),
            max_page_size: keys.number("api.max_page_size", 1..=30_000)?.unwrap_or(10_000),
            project_requests_per_second: rate.unwrap_or(20_000),
        })
    }

    /// The public URL, if the settings alone tell it.
    pub fn told_url(&self) -> Option<String> {
        let is_definite = !self.listen.ip().is_unspecified() && self.listen.port() != 0;
        (self.public_url.is_some() || is_definite).then(|| self.public_url_at(self.listen))
    }

    /// Where clients reach a gateway that is bound to `address`, without a trailing slash.
    pub fn public_url_at(&self, address: SocketAddr) -> String {
        match (&self.public_url, &self.tls) {
            (Some(url), _) => url.as_str().trim_end_matches('/').into(),
            (None, Some(_)) => format!("https://{address}"),
            (None, None) => format!("http://{address}"),
        }
    }
}

fn read_tls(keys: &mut Keys) -> Result<Option<Arc<ServerConfig>>, ConfigError> {
    let chain = keys.get_with("api.tls_certificate_file", certificates)?;
    let tls = keys.get_with("api.tls_key_file", |path| {
        let chain = chain.clone().ok_or("a key needs api.tls_certificate_file")?;
        let key = PrivateKeyDer::from_pem_file(path)
            .map_err(|cause| format!("cannot read a private key from {path}: {cause}"))?;
        #[allow(deprecated, reason = "ring is the one provider that the workspace builds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| format!("the key does not go with the certificate: {cause}"))
    })?;
    match (chain, tls) {
        (Some(_), None) => Err(ConfigError::Missing { key: "api.tls_key_file" }),
        (_, tls) => Ok(tls.map(Arc::new)),
    }
}
