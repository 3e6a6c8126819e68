//! Extractors, which refuse in the Admin API's words.

use std::error::Error as _;
use std::str::FromStr;

use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trefoil_admin::Enveloped;
use trefoil_plugin::admin::Admin;

use crate::App;
use crate::error::Fault;
use crate::http::Authenticated;

/// An admin, or an auditor who only reads. Any other gets `REFUSAL`, which in Tricircle depends on the route.
pub(super) struct Operator<const REFUSAL: u16 = 403>(pub(super) Admin);

impl<const REFUSAL: u16> FromRequestParts<App> for Operator<REFUSAL> {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Response> {
        let user = Authenticated::from_request_parts(request, app).await?;
        app.plugin.admin(user.into_operator(&request.method)).map(Self).map_err(|refusal| {
            let status = StatusCode::from_u16(REFUSAL).unwrap_or(StatusCode::FORBIDDEN);
            Fault::new(status, refusal.to_string()).into_response()
        })
    }
}

/// The id that ends the path. One of the wrong form names nothing.
pub(super) struct Id<T>(pub(super) T);

impl<T: FromStr> FromRequestParts<App> for Id<T> {
    type Rejection = Fault;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Fault> {
        let text = Path::<String>::from_request_parts(request, app).await.ok();
        text.and_then(|text| text.parse().ok()).map(Self).ok_or_else(Fault::no_such_resource)
    }
}

/// The query string.
pub(super) struct Parameters<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequestParts<App> for Parameters<T> {
    type Rejection = Fault;

    async fn from_request_parts(request: &mut Parts, _: &App) -> Result<Self, Fault> {
        let query = Query::try_from_uri(&request.uri);
        let invalid = |error: QueryRejection| {
            let cause = error.source().map_or_else(|| error.body_text(), ToString::to_string);
            Fault::bad_request(format!("Invalid query: {cause}."))
        };
        query.map(|query| Self(query.0)).map_err(invalid)
    }
}

/// The parameters of a list that has none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Unfiltered {}

/// The object that a body holds.
pub(super) fn open<T: Enveloped + DeserializeOwned>(body: &Bytes) -> Result<T, Fault> {
    let envelope = T::KEY;
    let body: Value = serde_json::from_slice(body)
        .map_err(|error| Fault::bad_request(format!("The body is not valid JSON: {error}.")))?;
    let is_alone = body.as_object().is_some_and(|keys| keys.len() == 1);
    if !is_alone || !body[envelope].is_object() {
        return Err(Fault::bad_request(format!("The body must be {{\"{envelope}\": {{...}}}}.")));
    }
    serde_path_to_error::deserialize(&body[envelope])
        .map_err(|error| Fault::bad_request(format!("Invalid {envelope}: {error}.")))
}

/// For what a project has in a pod.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    pub(super) pod_id: Option<String>,
    pub(super) project_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Removal {
    /// Whether to go on without cleaning up.
    #[serde(default)]
    pub(super) force: bool,
}

pub(super) async fn require_tenants(app: &App, project_id: &str) -> Result<(), Fault> {
    if project_id == app.cloud.service_identity().await?.project_id {
        return Err(Fault::bad_request(
            "The service project stays its pod's, whose own services use it.",
        ));
    }
    if app.cloud.project_name(project_id).await?.is_none() {
        return Err(Fault::bad_request("Keystone has no project with that project_id."));
    }
    Ok(())
}
