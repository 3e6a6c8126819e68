//! Validation of users' tokens, with a bounded cache.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use moka::Expiry;
use moka::future::Cache;
use reqwest::Method;
use reqwest::header::HeaderValue;
use sha2::{Digest, Sha256};

use crate::identity::{Identity, TokenBody};
use crate::keystone::Keystone;
use crate::{Error, Options};

/// Several times the size of a Fernet or JWS token, and below any web server's header limit.
const MAX_TOKEN_LENGTH: usize = 4096;
/// Short, since a token can become good, as when its project is enabled again.
const REFUSAL_HOLDS: Duration = Duration::from_secs(10);
const REFUSALS_KEPT: u64 = 10_000;

#[derive(Clone, Debug, thiserror::Error)]
pub enum TokenError {
    /// Malformed, unknown, expired or revoked.
    #[error("The request you have made requires authentication.")]
    Invalid,
    #[error("The request requires a token that is scoped to a project, a domain or the system.")]
    Unscoped,
    /// Nothing is known about the token.
    #[error(transparent)]
    Unavailable(Error),
}

/// Only a token's hash is kept, so the cache holds nothing worth stealing.
type TokenHash = [u8; 32];

pub(crate) struct Validator {
    cache: Cache<TokenHash, Arc<Identity>>,
    /// Kept apart, so that bad tokens push no good one out.
    refused: Cache<TokenHash, TokenError>,
}

impl Validator {
    pub(crate) fn new(options: &Options) -> Self {
        let cache = Cache::builder()
            .max_capacity(options.token_cache_size)
            .weigher(|_, identity: &Arc<Identity>| weight(identity))
            .expire_after(UntilExpiryOr(options.token_cache_time))
            .build();
        let refused = Cache::builder().max_capacity(REFUSALS_KEPT);
        let refused = refused.time_to_live(REFUSAL_HOLDS.min(options.token_cache_time)).build();
        Self { cache, refused }
    }

    pub(crate) async fn validate(
        &self,
        keystone: &Keystone,
        token: &str,
    ) -> Result<Arc<Identity>, TokenError> {
        if !is_plausible(token) {
            return Err(TokenError::Invalid);
        }
        let hash = Sha256::digest(token).into();
        // Boxed so that a cache hit does not pay for moving a large future around.
        let lookup = async { Box::pin(self.ask_once(keystone, token, hash)).await };
        let identity = self.cache.try_get_with(hash, lookup).await;
        identity.map_err(Arc::unwrap_or_clone)
    }

    /// What has expired is not cached, so that it is never taken without a service's token.
    pub(crate) async fn validate_even_expired(
        &self,
        keystone: &Keystone,
        token: &str,
    ) -> Result<Arc<Identity>, TokenError> {
        match self.validate(keystone, token).await {
            Err(TokenError::Invalid) if is_plausible(token) => {
                Box::pin(ask(keystone, token, "nocatalog&allow_expired=1")).await
            }
            verdict => verdict,
        }
    }

    async fn ask_once(
        &self,
        keystone: &Keystone,
        token: &str,
        hash: TokenHash,
    ) -> Result<Arc<Identity>, TokenError> {
        self.refused.get(&hash).await.map_or(Ok(()), Err)?;
        let verdict = ask(keystone, token, "nocatalog").await;
        if let Err(refusal @ (TokenError::Invalid | TokenError::Unscoped)) = &verdict {
            self.refused.insert(hash, refusal.clone()).await;
        }
        verdict
    }

    pub(crate) async fn revoke(&self, keystone: &Keystone, token: &str) -> Result<(), Error> {
        let message = keystone.message(Method::DELETE, &["auth", "tokens"])?;
        let reply = keystone.call(message.with_token("x-subject-token", &token.into())?).await;
        self.cache.invalidate(&TokenHash::from(Sha256::digest(token))).await;
        match reply?.checked() {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) async fn cached(&self) -> u64 {
        self.cache.run_pending_tasks().await;
        self.cache.entry_count()
    }
}

fn is_plausible(token: &str) -> bool {
    (1..=MAX_TOKEN_LENGTH).contains(&token.len()) && token.bytes().all(|it| it.is_ascii_graphic())
}

/// A user can give a credential hundreds of rules, and four take about as much room as a token.
fn weight(identity: &Identity) -> u32 {
    1 + identity.access_rules().map_or(0, |rules| rules.count() as u32 / 4)
}

async fn ask(keystone: &Keystone, token: &str, query: &str) -> Result<Arc<Identity>, TokenError> {
    let body = async {
        let mut message = keystone
            .message(Method::GET, &["auth", "tokens"])?
            .with_token("x-subject-token", &token.into())?;
        message.url.set_query(Some(query));
        // Without this promise to enforce them, Keystone denies a token that has access rules.
        message.headers.insert("openstack-identity-access-rules", HeaderValue::from_static("1"));
        keystone.call(message).await?.checked()?.json::<TokenBody>()
    };
    match body.await {
        Ok(body) => body.into_identity().map(Arc::new).ok_or(TokenError::Unscoped),
        Err(error) => match error.status().map(|status| status.as_u16()) {
            Some(400 | 404) => Err(TokenError::Invalid),
            _ => Err(TokenError::Unavailable(
                error.before_sending("the service user may not validate tokens"),
            )),
        },
    }
}

struct UntilExpiryOr(Duration);

impl Expiry<TokenHash, Arc<Identity>> for UntilExpiryOr {
    fn expire_after_create(
        &self,
        _: &TokenHash,
        identity: &Arc<Identity>,
        _: Instant,
    ) -> Option<Duration> {
        let remaining = (identity.expires_at - Utc::now()).to_std();
        Some(remaining.unwrap_or_default().min(self.0))
    }
}
