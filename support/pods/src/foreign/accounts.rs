//! Making and deleting counterparts and stand-ins, with the operator's credential.

use std::sync::Arc;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::border::{Border, StandIn};
use crate::keystone::Keystone;
use crate::{Error, Identity, PodClient, Role};

#[derive(Deserialize)]
pub(super) struct Made {
    pub(super) id: String,
}

impl Border {
    pub(super) async fn create_project(&self, record: Uuid, top_id: &str) -> Result<String, Error> {
        let description = format!("Made by trefoil for project '{top_id}'");
        self.create("project", record, json!({ "description": description })).await
    }

    pub(super) async fn create_user(
        &self,
        record: Uuid,
        project_id: &str,
        role: Role,
    ) -> Result<String, Error> {
        let password = self.foreign.access()?.key.password(record);
        let options = json!({
            "ignore_change_password_upon_first_use": true,
            "ignore_password_expiry": true,
            "ignore_lockout_failure_attempts": true,
        });
        let id =
            self.create("user", record, json!({"password": password, "options": options})).await?;
        let (admin, own) = (self.admin()?, role.to_string());
        let names = if role == Role::Service { vec!["admin", &own] } else { vec![&*own] };
        for name in names {
            match admin.role_id(name).await? {
                Some(role_id) => {
                    let grant = ["projects", project_id, "users", &id, "roles", &role_id];
                    admin.ask((Method::PUT, &grant), &[], Value::Null).await?;
                }
                // The releases that lack it do not ask for it either.
                None if name == "service" => {}
                None => return Err(Error::bad_request(format!("It has no role {name}."))),
            }
        }
        Ok(id)
    }

    pub(super) async fn reset_password(&self, stand_in: &StandIn) -> Result<(), Error> {
        let body =
            json!({"user": {"password": self.foreign.access()?.key.password(stand_in.record)}});
        self.admin()?.ask((Method::PATCH, &["users", &stand_in.user_id]), &[], body).await.map(drop)
    }

    /// The name finds what an earlier try, or another process, has made.
    async fn create(&self, kind: &str, record: Uuid, mut fields: Value) -> Result<String, Error> {
        if self.cloud.is_withholding() {
            return Err(Error::unprepared("it has no account for trefoil yet", ""));
        }
        let collection = &format!("{kind}s");
        fields["name"] = name(record).into();
        fields["domain_id"] = self.foreign.domain_id.clone().into();
        match self.admin()?.ask((Method::POST, &[collection]), &[], json!({ kind: fields })).await {
            Err(taken) if taken.status() == Some(StatusCode::CONFLICT) => {
                self.find_account(collection, record).await?.ok_or(taken)
            }
            reply => Ok(reply?.open::<Made>(kind)?.id),
        }
    }

    async fn find_account(&self, collection: &str, record: Uuid) -> Result<Option<String>, Error> {
        let filters = [("name", &*name(record)), ("domain_id", &self.foreign.domain_id)];
        Ok(self.admin()?.list::<Made>(collection, &filters).await?.pop().map(|it| it.id))
    }

    fn admin(&self) -> Result<&Keystone, Error> {
        Ok(&self.foreign.access()?.admin)
    }
}

/// These fail for a pod that shares the top's Keystone.
impl PodClient {
    /// Whom the operator's credential stands for, by a login that is made now.
    pub async fn check_credential(&self) -> Result<Arc<Identity>, Error> {
        let (border, admin) = self.with_admin()?;
        let identity = admin.log_in_again().await?.identity;
        admin.ask((Method::GET, &["domains", &border.foreign.domain_id]), &[], Value::Null).await?;
        Ok(identity)
    }

    /// The pod's id of one of its projects, by that id or by its name.
    pub async fn find_own_project(&self, wanted: &str) -> Result<String, Error> {
        let (_, admin) = self.with_admin()?;
        let found = match admin.ask((Method::GET, &["projects", wanted]), &[], Value::Null).await {
            Err(error) if error.refusal().is_some() => {
                admin.list("projects", &[("name", wanted)]).await?
            }
            reply => vec![reply?.open::<Value>("project")?],
        };
        match &found[..] {
            [only] if let Some(id) = only["id"].as_str() => Ok(id.into()),
            [_, _, ..] => Err(Error::bad_request(format!(
                "The pod has several projects named '{wanted}'. Give the id of one."
            ))),
            _ => Err(Error::bad_request(format!("The pod has no project '{wanted}'."))),
        }
    }

    /// By its record, so also after a lost reply, and never outside trefoil's domain.
    /// `collection` is `projects` or `users`.
    pub async fn delete_account(&self, collection: &str, record: Uuid) -> Result<(), Error> {
        let (border, admin) = self.with_admin()?;
        border.foreign.stand_ins.invalidate(&record).await;
        let Some(id) = border.find_account(collection, record).await? else { return Ok(()) };
        unless_gone(admin.ask((Method::DELETE, &[collection, &id]), &[], Value::Null).await)
    }

    /// With all its projects and users.
    pub async fn delete_domain(&self) -> Result<(), Error> {
        let (border, admin) = self.with_admin()?;
        delete_domain(admin, &border.foreign.domain_id).await
    }

    fn with_admin(&self) -> Result<(&Border, &Keystone), Error> {
        let shared = || Error::bad_request("The pod shares the top's Keystone.");
        let border = self.border.as_ref().ok_or_else(shared)?;
        Ok((border, border.admin()?))
    }
}

pub(super) async fn delete_domain(admin: &Keystone, id: &str) -> Result<(), Error> {
    let (path, disabled) = (["domains", id], json!({"domain": {"enabled": false}}));
    unless_gone(admin.ask((Method::PATCH, &path), &[], disabled).await)?;
    unless_gone(admin.ask((Method::DELETE, &path), &[], Value::Null).await)
}

pub(super) fn name(record: Uuid) -> String {
    format!("trefoil-{record}")
}

fn unless_gone<T>(outcome: Result<T, Error>) -> Result<(), Error> {
    match outcome {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
