//! Who is calling. Refusals are those of keystonemiddleware, which all OpenStack APIs share.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use serde_json::json;
use trefoil_plugin::{Caller, Sight};
use trefoil_pods::{
    Actor, Client, Identity, PodClient, Principal, Role, Service, TokenError, UserToken,
};
use trefoil_telemetry::RequestId;

use crate::App;
use crate::policy::{Area, Judge, Rights};

/// What Keystone has said of the request's tokens.
#[derive(Clone)]
pub(crate) struct Verdict(pub(super) Result<Authenticated, TokenError>);

/// A request with a valid, scoped token.
#[derive(Clone, Debug)]
pub(crate) struct Authenticated {
    pub(crate) identity: Arc<Identity>,
    /// In whose name the pods are called.
    pub(crate) actor: Actor,
    pub(crate) caller: Caller,
    /// See [`Rights`].
    pub(crate) is_auditor: bool,
    pub(crate) judge: Option<Arc<Judge>>,
    pub(crate) request_id: RequestId,
    /// False if the token's access rules leave this request out.
    is_within_rules: bool,
}

impl Authenticated {
    pub(super) async fn from_tokens(app: &App, head: &Parts) -> Result<Self, TokenError> {
        let token = token_in(head, "x-auth-token").ok_or(TokenError::Invalid)?;
        let service_token = token_in(head, "x-service-token").filter(|it| !it.is_empty());
        let (service, identity) = match service_token {
            Some(own) => {
                (Some(service(app, own).await?), app.cloud.validate_even_expired(token).await?)
            }
            None => (None, app.cloud.validate(token).await?),
        };
        let area = Area::of(head.uri.path());
        let Rights { is_admin, is_auditor, judge } =
            app.config.policy.rights(area, &identity, service.as_deref());
        // What a policy file has allowed, a foreign pod must not refuse.
        let role = match is_admin {
            true => Role::Admin,
            false if identity.has_role("member") || judge.is_some() => Role::Member,
            false => Role::Reader,
        };
        let (project_id, user_id) = (identity.project_id.clone(), identity.user_id.clone());
        Ok(Self {
            actor: Actor::User(UserToken {
                token: token.into(),
                principal: Principal { project_id, user_id, role },
                names_project: true,
                service_token: service_token.map(Into::into),
                has_access_rules: identity.access_rules().is_some(),
            }),
            caller: caller(&identity, is_admin),
            is_auditor,
            judge,
            request_id: head.extensions.get().copied().unwrap_or_else(RequestId::random),
            // A service has held the user to the rules already, and makes calls of its own.
            is_within_rules: service.is_some() || is_within_rules(&identity, area, head),
            identity,
        })
    }

    /// For a call that one API makes of another, which has a policy of its own.
    pub(crate) fn for_area(&self, app: &App, area: Area) -> Self {
        let Rights { is_admin, is_auditor, judge } =
            app.config.policy.rights(area, &self.identity, None);
        Self { caller: caller(&self.identity, is_admin), is_auditor, judge, ..self.clone() }
    }

    pub(crate) fn into_verdict(self) -> Verdict {
        Verdict(Ok(self))
    }

    pub(crate) fn caller(&self) -> Caller {
        self.caller.clone()
    }

    /// Lets an auditor see all projects, for a request that changes nothing.
    pub(crate) fn begin_audit(&mut self) {
        self.caller = self.caller().cleared(Vec::new()).seeing(Sight::Everything);
        (self.actor, self.judge) = (Actor::Service, None);
    }

    /// The caller as the Admin API, the console and the metrics take it.
    pub(crate) fn into_operator(mut self, method: &Method) -> Caller {
        if self.is_auditor && method.is_safe() {
            self.begin_audit();
        }
        self.caller
    }

    /// A client for a pod's service that acts as this user.
    pub(crate) fn client(&self, pod: &PodClient, service: Service) -> Client {
        pod.acting(service, self.actor.clone())
    }
}

impl FromRequestParts<App> for Authenticated {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Response> {
        match request.extensions.get() {
            Some(Verdict(Ok(user))) if user.is_within_rules => Ok(user.clone()),
            Some(Verdict(Ok(_))) => {
                let message =
                    "The application credential's access rules do not allow this request.";
                Err(challenge(app, message.into()))
            }
            Some(Verdict(Err(error))) => Err(refuse(app, error)),
            None => Err(refuse(app, &TokenError::Invalid)),
        }
    }
}

fn token_in<'a>(head: &'a Parts, header: &str) -> Option<&'a str> {
    head.headers.get(header)?.to_str().ok()
}

async fn service(app: &App, token: &str) -> Result<Arc<Identity>, TokenError> {
    let identity = app.cloud.validate(token).await?;
    let is_service =
        identity.has_role(&app.config.service_token_role) && identity.access_rules().is_none();
    if is_service { Ok(identity) } else { Err(TokenError::Invalid) }
}

fn caller(identity: &Identity, is_admin: bool) -> Caller {
    let with = |roles: &[&str]| Caller::new(&identity.project_id, &identity.user_id, roles);
    if is_admin {
        return with(&["admin"]);
    }
    if !identity.has_project() {
        return with(&["reader"]).seeing(Sight::Nothing);
    }
    let roles = identity.roles.iter().map(String::as_str);
    with(&Vec::from_iter(roles.filter(|role| !role.eq_ignore_ascii_case("admin"))))
}

/// Rules are written for a service on its own port as often as for one below a prefix. The path is
/// decoded, since the handlers split it only afterwards.
fn is_within_rules(identity: &Identity, area: Area, head: &Parts) -> bool {
    identity.access_rules().is_none_or(|rules| {
        let decoded = percent_decode_str(head.uri.path()).decode_utf8_lossy();
        let segments = decoded.split('/').filter(|segment| !segment.is_empty());
        let path = String::from_iter(segments.flat_map(|segment| ["/", segment]));
        let below = path.strip_prefix(&format!("/{}", area.name())).unwrap_or(&path);
        rules.allow(area.service_types(), head.method.as_str(), &[&path, below])
    })
}

fn refuse(app: &App, error: &TokenError) -> Response {
    if let TokenError::Unavailable(cause) = error {
        tracing::warn!(cause = cause.detail(), "cannot validate a token");
        let message = "The Keystone service is temporarily unavailable.".into();
        return reply(StatusCode::SERVICE_UNAVAILABLE, message).into_response();
    }
    challenge(app, error.to_string())
}

fn challenge(app: &App, message: String) -> Response {
    let challenge = format!("Keystone uri=\"{}\"", app.config.credentials.auth_url);
    ([(WWW_AUTHENTICATE, challenge)], reply(StatusCode::UNAUTHORIZED, message)).into_response()
}

fn reply(status: StatusCode, message: String) -> impl IntoResponse {
    let (code, title) = (status.as_u16(), status.canonical_reason());
    (status, Json(json!({ "error": { "code": code, "title": title, "message": message } })))
}
