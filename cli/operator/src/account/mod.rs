//! Whom to log in as: a cloud of `clouds.yaml`, the `OS_*` variables, or the service user.

mod clouds;
mod file;
mod settings;

use std::path::Path;

use rustls::pki_types::CertificateDer;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use settings::{Login, Settings};
use trefoil_admin::KeystoneLogin;
use trefoil_files::{certificates, read_text};
use trefoil_pods::{Credentials, Options};
use url::Url;

use crate::failure::Result;
use crate::output::note;
use crate::session::without;
use crate::{Failure, prompt};

pub struct Account {
    /// Where it was found, for messages.
    pub(crate) origin: String,
    pub(crate) auth_url: Url,
    /// The body of a login.
    pub(crate) request: Value,
    /// For an account that logs in with one.
    pub(crate) password: Option<SecretString>,
    pub(crate) region: Option<String>,
    pub(crate) interface: String,
    pub(crate) ca_file: Option<String>,
    pub(crate) authorities: Vec<CertificateDer<'static>>,
    /// Where trefoil is, should the catalog not say.
    pub(crate) unlisted_url: Option<Url>,
}

impl Account {
    /// The service user of a trefoil that serves `region` at `url`.
    pub fn service(user: &Credentials, clients: &Options, region: &str, url: &str) -> Self {
        let password = match &user.login {
            trefoil_pods::Login::Password(account) => Some(account.password.clone()),
            trefoil_pods::Login::ApplicationCredential { .. } => None,
        };
        Self {
            origin: "the configuration".into(),
            auth_url: user.auth_url.clone(),
            request: json!({ "auth": user.login.request() }),
            password,
            region: Some(region.into()),
            interface: clients.interface.clone(),
            ca_file: None,
            authorities: clients.authorities.clone(),
            unlisted_url: url.parse().ok(),
        }
    }

    /// The cloud of that name or of `OS_CLOUD`, and failing both what the other variables say.
    pub(crate) fn find(cloud: Option<&str>) -> Result<Self> {
        let named = cloud.map(String::from).or_else(|| settings::variable("OS_CLOUD"));
        let settings = match (named, Settings::from_variables()) {
            (Some(name), variables) => clouds::named(&name, variables)?,
            (None, variables) if variables.get("auth_url").is_some() => variables,
            (None, variables) => clouds::the_only(variables)?,
        };
        Self::from_settings(&settings)
    }

    /// Takes nothing from the variables, whose password is for another Keystone than `other`'s.
    /// `None` if the cloud has the same Keystone.
    pub(crate) fn apart_from(other: &Self, cloud: &str) -> Result<Option<Self>> {
        let settings = clouds::named(cloud, Settings::of_cloud(String::new()))?;
        let root = |url: &Url| without(url, "/v3").as_str().trim_end_matches('/').to_owned();
        match settings.get("auth_url").map(http_url) {
            Some(Ok(own)) if root(&own) != root(&other.auth_url) => {
                Self::from_settings(&settings).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// For trefoil to log in with.
    pub(crate) fn into_login(self) -> Result<KeystoneLogin> {
        let read = |file: String| {
            read_text(file.as_ref())
                .map_err(|cause| Failure::usage(format!("cannot read {file}: {cause}")))
        };
        let name = |text: String| {
            text.parse().map_err(|why| Failure::usage(format!("{}: {why}", self.origin)))
        };
        Ok(KeystoneLogin {
            auth_url: self.auth_url.into(),
            auth: self.request["auth"].clone(),
            region_name: self.region.map(name).transpose()?,
            interface: Some(name(self.interface)?),
            ca_certificates: self.ca_file.map(read).transpose()?,
        })
    }

    /// In place of the file that the cloud or the variables name.
    pub(crate) fn trust(&mut self, ca_file: Option<&Path>) -> Result {
        if let Some(file) = ca_file {
            self.ca_file = Some(file.display().to_string());
        }
        if let Some(file) = &self.ca_file {
            self.authorities.extend(certificates(file).map_err(Failure::usage)?);
        }
        Ok(())
    }

    fn from_settings(settings: &Settings) -> Result<Self> {
        let auth_url = http_url(settings.require("auth_url")?)
            .map_err(|reason| settings.wrong("auth_url", &reason))?;
        let interface = settings.get("interface").unwrap_or("public").to_lowercase();
        let interface = interface.trim_end_matches("url");
        if !matches!(interface, "public" | "internal" | "admin") {
            return Err(settings.wrong("interface", "expected public, internal or admin"));
        }
        let is = |key, words: [&str; 2]| {
            words
                .iter()
                .any(|word| settings.get(key).is_some_and(|it| it.eq_ignore_ascii_case(word)))
        };
        if is("verify", ["false", "no"]) || is("insecure", ["true", "yes"]) {
            note("Certificates are always verified. Name a private authority with --os-cacert.");
        }
        let (auth, password) = login(settings)?;
        Ok(Self {
            origin: settings.origin.clone(),
            auth_url,
            request: json!({ "auth": auth }),
            password,
            region: settings.get("region_name").map(Into::into),
            interface: interface.into(),
            ca_file: settings.get("cacert").map(with_home),
            authorities: Vec::new(),
            unlisted_url: None,
        })
    }
}

/// No shell has expanded a `~` in a file.
fn with_home(path: &str) -> String {
    match (path.strip_prefix("~/"), settings::variable("HOME")) {
        (Some(below), Some(home)) => format!("{home}/{below}"),
        _ => path.into(),
    }
}

pub(crate) fn http_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "expected an http:// or https:// URL".into())
}

fn login(settings: &Settings) -> Result<(Value, Option<SecretString>)> {
    let has = |key| settings.get(key).is_some();
    let scoped = |identity: Value| -> Result<Value> {
        if has("system_scope") {
            return Ok(json!({"identity": identity, "scope": {"system": {"all": true}}}));
        }
        // Keystone then takes the user's default project.
        if !has("project_id") && !has("project_name") {
            return Ok(json!({ "identity": identity }));
        }
        let project = reference(settings, "project_id", "project_name", "project")?;
        Ok(json!({"identity": identity, "scope": {"project": project}}))
    };
    let user = || reference(settings, "user_id", "username", "user");
    match settings.login() {
        Login::Password => {
            let (user, password) = (user()?, password(settings)?);
            Ok((scoped(by_password(user, &password))?, Some(password)))
        }
        Login::Other if !has("token") => Err(settings.wrong(
            "auth_type",
            "expected password, token or v3applicationcredential; for any other, \
             set OS_TOKEN to a token from `openstack token issue`",
        )),
        Login::Token | Login::Other => {
            let token = json!({"id": settings.require("token")?});
            Ok((scoped(json!({"methods": ["token"], "token": token}))?, None))
        }
        // It has a project of its own, and Keystone refuses any scope.
        Login::ApplicationCredential => {
            let mut credential = match settings.get("application_credential_name") {
                Some(name) if !has("application_credential_id") => {
                    json!({"name": name, "user": user()?})
                }
                _ => json!({"id": settings.require("application_credential_id")?}),
            };
            credential["secret"] = settings.require("application_credential_secret")?.into();
            let method = "application_credential";
            Ok((json!({"identity": {"methods": [method], method: credential}}), None))
        }
    }
}

fn by_password(mut user: Value, password: &SecretString) -> Value {
    user["password"] = password.expose_secret().into();
    json!({"methods": ["password"], "password": {"user": user}})
}

/// A user or a project: by id, or by its name in a domain.
fn reference(settings: &Settings, id: &str, name: &str, kind: &str) -> Result<Value> {
    if let Some(id) = settings.get(id) {
        return Ok(json!({ "id": id }));
    }
    let domain = |prefix: &str| {
        let by = |field: &str| Some(json!({ field: settings.get(&format!("{prefix}_{field}"))? }));
        by("id").or_else(|| by("name"))
    };
    let domain = domain(&format!("{kind}_domain"))
        .or_else(|| domain("domain"))
        .or_else(|| domain("default_domain"))
        .or_else(|| settings.get("default_domain").map(|id| json!({ "id": id })));
    let domain = domain.unwrap_or_else(|| json!({"id": "default"}));
    Ok(json!({"name": settings.require(name)?, "domain": domain}))
}

/// The files that Horizon hands out leave the password to be asked for.
fn password(settings: &Settings) -> Result<SecretString> {
    let missing = match settings.require("password") {
        Ok(password) => return Ok(password.into()),
        Err(missing) => missing,
    };
    let user = settings.get("username").or(settings.get("user_id")).unwrap_or_default();
    prompt::secret(&format!("Password of {user}: ")).ok_or(missing)
}
