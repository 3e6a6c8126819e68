//! `/ui/session`: signing in through Keystone, which a browser may not be able to reach itself.

use std::sync::atomic::Ordering;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use chrono::Utc;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_pods::{Account, Actor, Identity, Login};

use super::PREFIX;
use crate::App;
use crate::error::Fault;
use crate::http::Authenticated;
use crate::policy::Area;

const MAX_NAME_LENGTH: usize = 255;

pub(super) fn routes() -> Router<App> {
    Router::new().route(&format!("{PREFIX}/session"), post(sign_in).get(show).delete(sign_out))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Form {
    username: String,
    password: SecretString,
    /// Empty asks for the system's scope.
    project_name: String,
    user_domain_name: String,
    project_domain_name: String,
}

async fn sign_in(State(app): State<App>, body: Bytes) -> Result<Response, Fault> {
    let account = read_account(&body)?;
    // Keystone's database may ignore case and trailing spaces too.
    let user = account.username.trim().to_lowercase();
    let tries = app.sign_ins.admit(&user).await?;
    let (token, identity) = app.cloud.log_in(&Login::Password(account)).await.map_err(|error| {
        if error.refusal().is_none() {
            return Fault::from(error);
        }
        tracing::warn!(user, "Keystone refused a sign-in to the console");
        Fault::new(StatusCode::UNAUTHORIZED, "Keystone refused that user, password or project.")
    })?;
    // Only this try is given back, or a namesake in another domain could wipe out the guesses.
    tries.fetch_sub(1, Ordering::Relaxed);

    let answer = view(&app, &identity).map(|mut session| {
        session["token"] = token.expose_secret().into();
        Json(json!({ "session": session }))
    });
    // For the log and the audit trail, as the request had no token.
    Ok((Extension(identity), answer).into_response())
}

/// For a token that was got in some other way.
async fn show(State(app): State<App>, user: Authenticated) -> Result<Json<Value>, Fault> {
    Ok(Json(json!({ "session": view(&app, &user.identity)? })))
}

async fn sign_out(State(app): State<App>, user: Authenticated) -> Result<StatusCode, Fault> {
    if let Actor::User(own) = &user.actor {
        app.cloud.revoke(own.token.expose_secret()).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

fn read_account(body: &[u8]) -> Result<Account, Fault> {
    let Form { username, password, project_name, user_domain_name, project_domain_name } =
        serde_json::from_slice(body)
            .map_err(|error| Fault::bad_request(format!("Invalid sign-in: {error}.")))?;
    let names =
        [(&username, 1), (&project_name, 0), (&user_domain_name, 1), (&project_domain_name, 1)];
    if names.iter().any(|&(name, least)| !(least..=MAX_NAME_LENGTH).contains(&name.chars().count()))
    {
        let message = format!("Each name needs 1 to {MAX_NAME_LENGTH} characters.");
        return Err(Fault::bad_request(message));
    }
    Ok(Account { username, password, project_name, user_domain_name, project_domain_name })
}

fn view(app: &App, identity: &Identity) -> Result<Value, Fault> {
    let Identity { user_name, project_name, expires_at, .. } = identity;
    let rights = app.config.policy.rights(Area::Admin, identity, None);
    if !rights.is_admin && !rights.is_auditor {
        return Err(Fault::forbidden(format!(
            "The console needs the admin role in a project, or the reader role on the system. \
             The token of {user_name} has neither."
        )));
    }
    // In seconds from now, since the browser's clock may be wrong.
    let expires_in = (*expires_at - Utc::now()).num_seconds();
    Ok(json!({
        "user_name": user_name,
        "project_name": project_name,
        "is_read_only": !rights.is_admin,
        "expires_in": expires_in,
    }))
}
