//! `[log]`, `[audit]`, `[metrics]` and `[console]`

use std::net::SocketAddr;
use std::path::PathBuf;

use trefoil_telemetry::LogFormat;

use super::address;
use super::keys::{ConfigError, Keys};

#[derive(Clone, Debug)]
pub struct Observability {
    pub log_format: LogFormat,
    /// Without one, the audit events go to the log.
    pub audit_file: Option<PathBuf>,
    /// Where `/metrics` is served, without a token. Otherwise admins get it beside the APIs.
    pub metrics_listen: Option<SocketAddr>,
    pub console: bool,
}

impl Observability {
    pub(super) fn read(keys: &mut Keys) -> Result<Self, ConfigError> {
        Ok(Self {
            log_format: keys.get("log.format")?.unwrap_or_default(),
            audit_file: keys.get("audit.file")?,
            metrics_listen: keys.get_with("metrics.listen", address)?,
            console: keys.flag("console.enabled")?.unwrap_or(true),
        })
    }
}
