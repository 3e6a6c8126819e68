//! The service user, in `[keystone]`.

use trefoil_pods::{Account, Credentials, Login};

use super::http_url;
use super::keys::{ConfigError, Keys};

const CREDENTIAL_ID: &str = "keystone.application_credential_id";
const CREDENTIAL_SECRET: &str = "keystone.application_credential_secret";

/// These are the only required keys. They are read last, so that a misspelt one is reported as
/// unknown, with its line, and not as missing.
pub(super) fn credentials(keys: &mut Keys) -> Result<Credentials, ConfigError> {
    let auth_url = keys.get_with("keystone.auth_url", http_url)?;
    let username = keys.get("keystone.username")?;
    let password = keys.secret("keystone.password", |text| Ok(text.into()))?;
    let project_name = keys.get("keystone.project_name")?;
    let user_domain_name = keys.get("keystone.user_domain_name")?;
    let project_domain_name = keys.get("keystone.project_domain_name")?;
    let secret = keys.secret(CREDENTIAL_SECRET, |text| Ok(text.into()))?;
    let id = keys.get_with(CREDENTIAL_ID, |id| match password {
        Some(_) => Err("keystone.password is set too, and only one of them can log in".into()),
        None => Ok(id.to_owned()),
    })?;
    keys.refuse_unread()?;

    let missing = |key| ConfigError::Missing { key };
    let auth_url = auth_url.ok_or(missing("keystone.auth_url"))?;
    let login = match (id, secret) {
        (None, None) => Login::Password(Account {
            username: username.ok_or(missing("keystone.username"))?,
            password: password.ok_or(missing("keystone.password"))?,
            project_name: project_name.ok_or(missing("keystone.project_name"))?,
            user_domain_name: user_domain_name.unwrap_or_else(|| "Default".into()),
            project_domain_name: project_domain_name.unwrap_or_else(|| "Default".into()),
        }),
        (id, secret) => Login::ApplicationCredential {
            id: id.ok_or(missing(CREDENTIAL_ID))?,
            secret: secret.ok_or(missing(CREDENTIAL_SECRET))?,
        },
    };
    Ok(Credentials { auth_url, login })
}
