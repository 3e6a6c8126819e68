//! The settings of an OpenStack client, each with the place that set it.

use std::collections::BTreeMap;

use crate::Failure;
use crate::failure::Result;

/// As `clouds.yaml` names them. `OS_` and the name in capitals is the variable.
const KEYS: [&str; 26] = [
    "application_credential_id",
    "application_credential_name",
    "application_credential_secret",
    "auth_type",
    "auth_url",
    "cacert",
    "default_domain",
    "default_domain_id",
    "default_domain_name",
    "domain_id",
    "domain_name",
    "insecure",
    "interface",
    "password",
    "project_domain_id",
    "project_domain_name",
    "project_id",
    "project_name",
    "region_name",
    "system_scope",
    "token",
    "user_domain_id",
    "user_domain_name",
    "user_id",
    "username",
    "verify",
];

/// Older names, which the clients still take.
const ALIASES: [(&str, &str); 5] = [
    ("auth_token", "token"),
    ("endpoint_type", "interface"),
    ("tenant_id", "project_id"),
    ("tenant_name", "project_name"),
    ("user_name", "username"),
];

pub(super) enum Login {
    Password,
    ApplicationCredential,
    Token,
    /// Single sign-on or any other kind, for which a token must stand in.
    Other,
}

pub(super) struct Settings {
    pub(super) origin: String,
    is_a_cloud: bool,
    /// The value and its place.
    values: BTreeMap<&'static str, (String, String)>,
}

impl Settings {
    pub(super) fn of_cloud(origin: String) -> Self {
        Self { origin, is_a_cloud: true, values: BTreeMap::new() }
    }

    pub(super) fn from_variables() -> Self {
        let values = ALIASES.into_iter().chain(KEYS.map(|key| (key, key)));
        let values = values.filter_map(|(spelling, key)| {
            let name = variable_of(spelling);
            Some((key, (variable(&name)?, format!("environment variable {name}"))))
        });
        Self { origin: "the OS_* variables".into(), is_a_cloud: false, values: values.collect() }
    }

    /// Takes what a cloud customarily leaves to the environment. Any other variable may be left
    /// over from another cloud.
    pub(super) fn with_blanks_from(mut self, mut variables: Self) -> Self {
        let token = matches!(self.login(), Login::Token | Login::Other).then_some("token");
        for key in ["password", "cacert"].into_iter().chain(token) {
            if let Some(value) = variables.values.remove(key) {
                self.values.entry(key).or_insert(value);
            }
        }
        self
    }

    pub(super) fn set(&mut self, key: &'static str, value: &str, place: String) {
        self.values.insert(key, (value.into(), place));
    }

    pub(super) fn unset(&mut self, key: &str) {
        self.values.remove(key);
    }

    /// Also fills in `{region_name}`, by which one cloud has a Keystone in each region.
    pub(super) fn set_region(&mut self, name: &str) {
        self.set("region_name", name, self.origin.clone());
        for key in ["auth_url", "cacert"] {
            if let Some((value, _)) = self.values.get_mut(key) {
                *value = value.replace("{region_name}", name);
            }
        }
    }

    pub(super) fn login(&self) -> Login {
        let has = |key| self.get(key).is_some();
        let has_password = has("password") && (has("username") || has("user_id"));
        let named = self.get("auth_type").map(str::to_lowercase);
        match named.as_deref().map(|kind| kind.trim_start_matches("v3")) {
            Some("password") => Login::Password,
            Some("applicationcredential") => Login::ApplicationCredential,
            Some("token") => Login::Token,
            Some(_) => Login::Other,
            None if has("application_credential_secret") => Login::ApplicationCredential,
            None if has("token") && !has_password => Login::Token,
            None => Login::Password,
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(|(value, _)| &**value)
    }

    pub(super) fn require(&self, key: &str) -> Result<&str> {
        self.get(key).ok_or_else(|| {
            Failure::usage(match self.is_a_cloud {
                true => format!("{} has no {key}", self.origin),
                false => format!("{} is not set", variable_of(key)),
            })
        })
    }

    pub(super) fn wrong(&self, key: &str, reason: &str) -> Failure {
        let place = self.values.get(key).map_or(&self.origin, |(_, place)| place);
        Failure::usage(format!("{place}: {key}: {reason}"))
    }
}

/// The setting that a file means by `spelling`, if it is one that matters here.
pub(super) fn key(spelling: &str) -> Option<&'static str> {
    let name = spelling.to_lowercase().replace('-', "_");
    let alias = ALIASES.into_iter().find(|(old, _)| *old == name).map(|(_, key)| key);
    alias.or_else(|| KEYS.into_iter().find(|key| *key == name))
}

/// Empty counts as unset. An `openrc` that was saved on Windows leaves a CR on every value.
pub(super) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim_end_matches('\r').to_owned();
    Some(value).filter(|value| !value.is_empty())
}

fn variable_of(key: &str) -> String {
    format!("OS_{}", key.to_uppercase())
}
