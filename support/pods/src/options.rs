//! What a [`Cloud`](crate::Cloud) is built from.

use std::time::Duration;

use rustls::pki_types::CertificateDer;
use secrecy::SecretString;
use url::Url;

/// The service user's account.
#[derive(Clone, Debug)]
pub struct Credentials {
    /// Keystone's address, with or without `/v3`.
    pub auth_url: Url,
    pub login: Login,
}

#[derive(Clone, Debug, derive_more::Display)]
pub enum Login {
    #[display("user {}", _0.username)]
    Password(Account),
    /// It is for one project, and Keystone gives it a token for no other.
    #[display("application credential {id}")]
    ApplicationCredential { id: String, secret: SecretString },
}

#[derive(Clone, Debug)]
pub struct Account {
    pub username: String,
    pub password: SecretString,
    /// Empty asks for the system's scope.
    pub project_name: String,
    pub user_domain_name: String,
    pub project_domain_name: String,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// Which of the catalog's endpoints to use: `public`, `internal` or `admin`.
    pub interface: String,
    /// How many validated tokens to remember.
    pub token_cache_size: u64,
    /// How long to trust a validation, and so how long a revoked token may go on working.
    pub token_cache_time: Duration,
    /// The deadline of a call that sets none.
    pub timeout: Duration,
    pub connect_timeout: Duration,
    /// How long a service has to show that it is alive.
    pub probe_timeout: Duration,
    /// Certificate authorities to trust beside the system's.
    pub authorities: Vec<CertificateDer<'static>>,
    /// Calls in flight to one service of one pod. Further ones wait, within their deadline.
    pub max_concurrent_calls: usize,
    /// How many of those may be writes. A pod works on them side by side, so too many at once
    /// all take longer than their deadlines.
    pub max_concurrent_writes: usize,
    /// How long an open circuit breaker refuses calls before it lets one through.
    pub breaker_cooldown: Duration,
    /// The least time between two readings of the catalog in search of a missing endpoint.
    pub catalog_refresh_gap: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            interface: "public".into(),
            token_cache_size: 10_000,
            token_cache_time: Duration::from_secs(300),
            timeout: Duration::from_secs(60),
            connect_timeout: Duration::from_secs(3),
            probe_timeout: Duration::from_secs(5),
            authorities: Vec::new(),
            max_concurrent_calls: 32,
            max_concurrent_writes: 8,
            breaker_cooldown: Duration::from_secs(2),
            catalog_refresh_gap: Duration::from_secs(2),
        }
    }
}
