//! Trying an operator's credential for a foreign pod, before it is stored.

use reqwest::Method;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use uuid::Uuid;

use super::accounts::{self, Made};
use super::{CredentialKey, Site};
use crate::keystone::Keystone;
use crate::{Cloud, Error, catalog};

/// A credential that logs in as an admin.
pub struct Applicant {
    /// With the region filled in.
    pub site: Site,
    login: Value,
    keystone: Keystone,
}

impl Applicant {
    /// `login` is what Keystone takes under `auth`. An empty region stands for the only one.
    pub async fn examine(
        cloud: &Cloud,
        name: &str,
        mut site: Site,
        login: Value,
    ) -> Result<Self, Error> {
        let refuse = |why: &str| Err(Error::bad_request(why));
        if !matches!(&*site.interface, "public" | "internal" | "admin") {
            return refuse("The pod's interface must be public, internal or admin.");
        }
        let lasting = [json!(["password"]), json!(["application_credential"])];
        if !lasting.contains(&login["identity"]["methods"]) {
            return refuse("The pod's login needs a password or an application credential.");
        }
        if login["identity"]["password"].is_object() && login["scope"]["project"].is_null() {
            return refuse("The pod's login must name a project, in which it has the role admin.");
        }
        let keystone = site.keystone(cloud, name, &site.http(cloud)?, login.clone())?;
        let session = keystone.log_in_again().await.map_err(|error| match error.refusal() {
            Some(_) => Error::bad_request(format!("The pod's Keystone refuses the login: {error}")),
            None => error,
        })?;
        if !session.identity.has_role("admin") || !session.identity.has_project() {
            return refuse("The pod's login needs the role admin in a project.");
        }
        if cloud.validate(session.token.expose_secret()).await.is_ok() {
            return refuse("That is the top's own Keystone. Register its region without a login.");
        }
        let regions = Vec::from_iter(catalog::regions(&keystone, &site.interface).await?);
        match &regions[..] {
            [only] if site.region.is_empty() => site.region.clone_from(only),
            _ if regions.contains(&site.region) => {}
            [] => return refuse(&format!("The pod's catalog has no {} Neutron.", site.interface)),
            _ => {
                let known = regions.join(", ");
                return refuse(&format!("The pod's region_name must be one of: {known}."));
            }
        }
        Ok(Self { site, login, keystone })
    }

    /// Bound to the address, so that whoever can write the database cannot have it sent elsewhere.
    pub fn seal(&self, key: &CredentialKey) -> String {
        key.seal(&self.site.auth_url, &self.login)
    }

    /// Returns its id.
    pub async fn create_domain(&self, pod: Uuid) -> Result<String, Error> {
        let description = "Made by trefoil for its projects and users. It goes with the pod.";
        let body = json!({"domain": {"name": accounts::name(pod), "description": description}});
        Ok(self
            .keystone
            .ask((Method::POST, &["domains"]), &[], body)
            .await?
            .open::<Made>("domain")?
            .id)
    }

    pub async fn has_domain(&self, id: &str) -> Result<bool, Error> {
        match self.keystone.ask((Method::GET, &["domains", id]), &[], Value::Null).await {
            Err(error) if error.is_not_found() => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    pub async fn delete_domain(&self, id: &str) -> Result<(), Error> {
        accounts::delete_domain(&self.keystone, id).await
    }
}
