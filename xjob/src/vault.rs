//! Gateways' credentials as the database holds them: sealed, where `pods.credential_key` is set.

use secrecy::SecretString;
use trefoil_l2gw_drivers::Error;
use trefoil_pods::foreign::CredentialKey;
use trefoil_store::value::Secret;

/// No credential has a line break, since it is sent as a header. This is stored, and never changes.
const SEALED: &str = "sealed\n";
const CONTEXT: &str = "gateway";

#[derive(Clone)]
pub struct Vault(pub Option<CredentialKey>);

impl Vault {
    /// `None` if it is to stay as it is.
    pub fn seal(&self, stored: &Secret) -> Option<Secret> {
        let plain = Some(stored.expose()).filter(|it| !it.is_empty() && !it.starts_with(SEALED))?;
        Some(format!("{SEALED}{}", self.0.as_ref()?.seal(CONTEXT, &plain)).into())
    }

    pub fn open(&self, stored: &Secret) -> Result<SecretString, Error> {
        let Some(sealed) = stored.expose().strip_prefix(SEALED) else {
            return Ok(stored.expose().into());
        };
        let why = "the gateway's credential was stored with a pods.credential_key that this \
                   process lacks; set that key, or give the gateway its join token again";
        let plain = self.0.as_ref().and_then(|key| key.open::<String>(CONTEXT, sealed));
        plain.map(Into::into).ok_or_else(|| Error::Permanent(why.into()))
    }
}
