//! A login at Keystone, and the catalog that comes with it.

use std::collections::BTreeSet;

use secrecy::SecretString;
use serde_json::Value;
use trefoil_pods::{Direct, Method, Options};
use url::Url;

use crate::failure::Result;
use crate::output::{items, text};
use crate::{Account, Exit, Failure};

pub(crate) struct Session {
    pub(crate) keystone: Direct,
    pub(crate) token: SecretString,
    /// What Keystone says of the token: its user, project, roles and catalog.
    pub(crate) details: Value,
    interface: String,
}

impl Session {
    /// Only admins get one, since there is nothing here for anybody else.
    pub(crate) async fn open(account: &Account) -> Result<Self> {
        let options = Options { authorities: account.authorities.clone(), ..Options::default() };
        let keystone = Direct::new("Keystone", without(&account.auth_url, "/v3"), options)
            .map_err(|error| Failure::new(Exit::Failed, error.to_string()))?;
        let (path, request) = (["v3", "auth", "tokens"], Some(account.request.clone()));
        let reply = keystone.send(Method::POST, &path, &[], None, request).await?;
        let denied = |reason: String| {
            Failure::new(Exit::Denied, format!("cannot log in with {}: {reason}", account.origin))
        };
        let reply = reply.checked().map_err(|error| match error.refusal() {
            Some(refusal) if refusal.status == 401 => {
                denied("Keystone refuses the user, the secret or the project".into())
            }
            Some(refusal) => denied(format!("{}: {}", account.auth_url, refusal.message)),
            None => error.into(),
        })?;
        let token = reply.headers.get("x-subject-token").and_then(|it| it.to_str().ok());
        let token = token.ok_or_else(|| denied(format!("{} gave no token", account.auth_url)))?;
        let details: Value = reply.open("token")?;
        if details["project"].is_null() && details["system"].is_null() {
            return Err(Failure::usage(format!(
                "there is no project in {}, and the user has no default one; set project_name or \
                 OS_PROJECT_NAME",
                account.origin
            )));
        }
        Ok(Self { keystone, token: token.into(), details, interface: account.interface.clone() })
    }

    pub(crate) async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value> {
        let path = [&["v3"], path].concat();
        let reply = self.keystone.send(Method::GET, &path, query, Some(&self.token), None).await?;
        Ok(reply.checked()?.json()?)
    }

    /// The region and URL of each endpoint of that type, on the account's interface.
    pub(crate) fn endpoints(&self, service_type: &str) -> BTreeSet<(&str, &str)> {
        let services = items(&self.details["catalog"]).iter();
        services
            .filter(|service| service["type"] == service_type)
            .flat_map(|service| items(&service["endpoints"]))
            .filter(|endpoint| endpoint["interface"] == *self.interface)
            .map(|endpoint| (text(&endpoint["region_id"]), text(&endpoint["url"])))
            .collect()
    }

    pub(crate) fn regions_with(&self, service_type: &str) -> BTreeSet<&str> {
        self.endpoints(service_type).into_iter().map(|(region, _)| region).collect()
    }
}

/// People give an API's address both with and without its last part.
pub(crate) fn without(url: &Url, end: &str) -> Url {
    let (mut shorter, path) = (url.clone(), url.path().trim_end_matches('/'));
    shorter.set_path(path.strip_suffix(end).unwrap_or(path));
    shorter
}
