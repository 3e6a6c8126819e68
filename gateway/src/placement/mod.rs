//! Placement's API, read-only. Its resource providers are the segments of routed networks, and
//! those that the pods have.

mod pods;
mod providers;

use std::collections::BTreeSet;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::VARY;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
pub(crate) use pods::without_copies;
use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::segment::ResourceProvider;

use crate::App;
use crate::error::Fault;
use crate::http::Authenticated;
use crate::policy::Area;
use crate::relay::{Access, Query, version_asked_of};

pub(crate) const PREFIX: &str = "/placement";

const VERSION_HEADER: &str = "openstack-api-version";
/// Microversions are 1.0 to 1.`NEWEST`.
const NEWEST: u32 = 39;
const CLASSES: [&str; 2] = [ResourceProvider::IPV4, ResourceProvider::IPV6];

pub(crate) fn routes() -> Router<App> {
    Router::new().route("/", any(receive)).route("/{*path}", any(receive))
}

struct Call {
    app: App,
    user: Authenticated,
    caller: Caller,
    minor: u32,
    query: Query,
}

async fn receive(State(app): State<App>, request: Request) -> Response {
    let (mut head, _) = request.into_parts();
    let minor = match negotiate(&head) {
        Ok(minor) => minor,
        Err(fault) => return refusal(&fault),
    };
    let path = head.uri.path().to_owned();
    let path: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    let outcome = if path.is_empty() {
        check_method(&head).map(|()| versions(&app))
    } else {
        let mut user = match Authenticated::from_request_parts(&mut head, &app).await {
            Ok(user) => user,
            Err(refusal) => return refusal,
        };
        let mut query = Query::parse(head.uri.query().unwrap_or_default());
        let (area, body) = (Area::Placement, &Value::Null);
        let method = if head.method == Method::HEAD { "GET" } else { head.method.as_str() };
        match (Access { area, method, path: &path, query: &mut query, body }).grant(&mut user) {
            Ok(_) => {
                serve(&Call { app, caller: user.caller(), user, minor, query }, &head, &path).await
            }
            Err(fault) => Err(fault),
        }
    };
    let mut response = outcome.map_or_else(|fault| refusal(&fault), |it| Json(it).into_response());
    let served = format!("placement 1.{minor}").parse().expect("a version is ASCII");
    response.headers_mut().insert(VERSION_HEADER, served);
    response.headers_mut().insert(VARY, HeaderValue::from_static(VERSION_HEADER));
    response
}

async fn serve(call: &Call, head: &Parts, path: &[&str]) -> Result<Value, Fault> {
    call.caller.require_admin("use the Placement API")?;
    check_method(head)?;
    let class = |name: &str| json!({ "name": name, "links": [link("self", &format!("resource_classes/{name}"))] });
    match path {
        ["resource_providers"] => providers::list(call).await,
        ["resource_providers", id, part @ ..] => providers::show(call, id, part).await,
        ["resource_classes"] if call.minor >= 2 => {
            let mut names = BTreeSet::from(CLASSES.map(String::from));
            names.extend(pods::classes(call).await?);
            Ok(
                json!({ "resource_classes": names.iter().map(|name| class(name)).collect::<Value>() }),
            )
        }
        ["resource_classes", name] if call.minor >= 2 && CLASSES.contains(name) => Ok(class(name)),
        ["resource_classes", _] if call.minor >= 2 => {
            pods::find(call, path).await?.ok_or_else(Fault::no_such_resource)
        }
        ["usages"] if call.minor >= 9 => pods::usages(call).await,
        ["allocations", _] => pods::allocations(call, path).await,
        _ => Err(Fault::no_such_resource()),
    }
}

fn check_method(head: &Parts) -> Result<(), Fault> {
    let message = "This Placement API is read-only: it follows the segments and the pods.";
    match head.method {
        Method::GET | Method::HEAD => Ok(()),
        _ => Err(Fault::new(StatusCode::METHOD_NOT_ALLOWED, message)),
    }
}

fn negotiate(head: &Parts) -> Result<u32, Fault> {
    let asked = version_asked_of("placement", &head.headers);
    let numbers = |text: &str| {
        let (major, minor) = text.split_once('.')?;
        major.parse::<u32>().ok().zip(minor.parse::<u32>().ok())
    };
    match asked.as_deref().map(|text| (text, numbers(text))) {
        None => Ok(0),
        Some(("latest", _)) => Ok(NEWEST),
        Some((_, Some((1, minor @ ..=NEWEST)))) => Ok(minor),
        Some((text, Some(_))) => Err(Fault::new(
            StatusCode::NOT_ACCEPTABLE,
            format!("Version {text} is not supported: use 1.0 to 1.{NEWEST}."),
        )),
        Some((text, None)) => Err(Fault::bad_request(format!("'{text}' is not a version."))),
    }
}

fn versions(app: &App) -> Value {
    json!({ "versions": [{
        "id": "v1.0",
        "status": "CURRENT",
        "min_version": "1.0",
        "max_version": format!("1.{NEWEST}"),
        "links": [{ "rel": "self", "href": format!("{}{PREFIX}/", app.public_url) }],
    }] })
}

fn link(rel: &str, path: &str) -> Value {
    json!({ "rel": rel, "href": format!("{PREFIX}/{path}") })
}

fn refusal(Fault { status, message, .. }: &Fault) -> Response {
    let mut error = json!({
        "status": status.as_u16(),
        "title": status.canonical_reason(),
        "detail": message,
        "code": "placement.undefined_code",
    });
    // Clients negotiate by these.
    if *status == StatusCode::NOT_ACCEPTABLE {
        error["min_version"] = "1.0".into();
        error["max_version"] = format!("1.{NEWEST}").into();
    }
    (*status, Json(json!({ "errors": [error] }))).into_response()
}
