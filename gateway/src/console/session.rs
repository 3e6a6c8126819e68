//! `/ui/session`: signing in through Keystone, which a browser may not be able to reach itself.

use std::sync::atomic::Ordering;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use chrono::Utc;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_pods::{Credentials, Identity};

use super::PREFIX;
use crate::App;
use crate::error::Fault;
use crate::http::Authenticated;

const MAX_NAME_LENGTH: usize = 255;

pub(super) fn routes() -> Router<App> {
    Router::new().route(&format!("{PREFIX}/session"), post(sign_in).get(show).delete(sign_out))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Account {
    username: String,
    password: SecretString,
    project_name: String,
    user_domain_name: String,
    project_domain_name: String,
}

async fn sign_in(State(app): State<App>, body: Bytes) -> Result<Json<Value>, Fault> {
    let account = read_account(&app, &body)?;
    // Keystone's database may ignore case and trailing spaces too.
    let user = account.username.trim().to_lowercase();
    let tries = app.sign_ins.admit(&user).await?;
    let (token, identity) = app.cloud.log_in(&account).await.map_err(|error| {
        if error.refusal().is_none() {
            return Fault::from(error);
        }
        tracing::warn!(user, "Keystone refused a sign-in to the console");
        Fault::new(StatusCode::UNAUTHORIZED, "Keystone refused that user, password or project.")
    })?;
    // Only this try is given back, or a namesake in another domain could wipe out the guesses.
    tries.fetch_sub(1, Ordering::Relaxed);

    let mut session = view(&identity)?;
    tracing::info!(user, project = identity.project_name, "signed in to the console");
    session["token"] = token.expose_secret().into();
    Ok(Json(json!({ "session": session })))
}

/// For a token that was got in some other way.
async fn show(user: Authenticated) -> Result<Json<Value>, Fault> {
    Ok(Json(json!({ "session": view(&user.identity)? })))
}

async fn sign_out(State(app): State<App>, user: Authenticated) -> Result<StatusCode, Fault> {
    app.cloud.revoke(user.token.expose_secret()).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn read_account(app: &App, body: &[u8]) -> Result<Credentials, Fault> {
    let account: Account = serde_json::from_slice(body)
        .map_err(|error| Fault::bad_request(format!("Invalid sign-in: {error}.")))?;
    let Account { username, password, project_name, user_domain_name, project_domain_name } =
        account;
    let names = [&username, &project_name, &user_domain_name, &project_domain_name];
    if names.iter().any(|name| !(1..=MAX_NAME_LENGTH).contains(&name.chars().count())) {
        let message = format!("Each name needs 1 to {MAX_NAME_LENGTH} characters.");
        return Err(Fault::bad_request(message));
    }
    let auth_url = app.config.credentials.auth_url.clone();
    Ok(Credentials {
        auth_url,
        username,
        password,
        project_name,
        user_domain_name,
        project_domain_name,
    })
}

fn view(identity: &Identity) -> Result<Value, Fault> {
    let Identity { user_name, project_name, expires_at, .. } = identity;
    if !identity.has_role("admin") {
        let lack = format!("{user_name} does not have it in project {project_name}");
        return Err(Fault::forbidden(format!("The console needs the admin role, and {lack}.")));
    }
    // In seconds from now, since the browser's clock may be wrong.
    let expires_in = (*expires_at - Utc::now()).num_seconds();
    Ok(json!({"user_name": user_name, "project_name": project_name, "expires_in": expires_in}))
}
