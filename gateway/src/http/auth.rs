//! Who is calling. Refusals are those of keystonemiddleware, which all OpenStack APIs share.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use secrecy::SecretString;
use serde_json::json;
use trefoil_plugin::Caller;
use trefoil_pods::{Client, Identity, PodClient, Service, TokenError};
use trefoil_telemetry::RequestId;

use crate::App;

/// What Keystone has said of the request's token.
#[derive(Clone)]
pub(super) struct Verdict(pub(super) Result<Arc<Identity>, TokenError>);

/// A request with a valid, project-scoped token.
#[derive(Clone, Debug)]
pub(crate) struct Authenticated {
    pub(crate) identity: Arc<Identity>,
    pub(crate) token: SecretString,
    pub(crate) request_id: RequestId,
}

impl Authenticated {
    pub(crate) fn caller(&self) -> Caller {
        Caller::new(&self.identity.project_id, &self.identity.user_id, &self.identity.roles)
    }

    /// A client for a pod's service that acts as this user.
    pub(crate) fn client(&self, pod: &PodClient, service: Service) -> Client {
        pod.as_user(service, &self.token, &self.identity.project_id)
    }
}

impl FromRequestParts<App> for Authenticated {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Response> {
        let token = request.headers.get("x-auth-token").and_then(|token| token.to_str().ok());
        let token = token.ok_or_else(|| refuse(app, TokenError::Invalid))?;
        let verdict = request.extensions.get().map(|Verdict(verdict)| verdict.clone());
        let identity = verdict.unwrap_or(Err(TokenError::Invalid)).map_err(|it| refuse(app, it))?;
        let request_id = request.extensions.get().copied().unwrap_or_else(RequestId::random);
        Ok(Self { identity, token: token.into(), request_id })
    }
}

fn refuse(app: &App, error: TokenError) -> Response {
    let reply = |status: StatusCode, message: String| {
        let (code, title) = (status.as_u16(), status.canonical_reason());
        (status, Json(json!({ "error": { "code": code, "title": title, "message": message } })))
    };
    if let TokenError::Unavailable(cause) = error {
        tracing::warn!(cause = cause.detail(), "cannot validate a token");
        let message = "The Keystone service is temporarily unavailable.".into();
        return reply(StatusCode::SERVICE_UNAVAILABLE, message).into_response();
    }
    let challenge = format!("Keystone uri=\"{}\"", app.config.credentials.auth_url);
    ([(WWW_AUTHENTICATE, challenge)], reply(StatusCode::UNAUTHORIZED, error.to_string()))
        .into_response()
}
