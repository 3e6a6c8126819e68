//! What the Nova and Cinder gateways share.
//!
//! The pods validate requests and own their resources, so a gateway for either API mostly passes
//! JSON on, and changes only the fields that it knows. [`routes`] turns a request into a [`Call`];
//! the gateway matches on its method and path, and has it answered by one pod ([`Call::relay`]),
//! by all of them ([`Merge`]) or by the top ([`Answer::ok`]).

pub(crate) mod marker;
pub(crate) mod services;

mod access;
mod aliases;
mod answer;
mod call;
mod fields;
mod gather;
mod merge;
mod order;
mod paging;
mod query;
mod version;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use access::{Access, out_of_scope};
use aliases::Aliases;
pub(crate) use answer::{Answer, time};
use axum::Router;
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
pub(crate) use call::Call;
pub(crate) use fields::{Fields, is_word, one_or_many};
use futures::future::BoxFuture;
pub(crate) use gather::{Gathered, add_up};
pub(crate) use merge::Merge;
pub(crate) use order::{Order, SortKey};
pub(crate) use paging::Paging;
pub(crate) use query::Query;
use trefoil_pods::{Microversion, Service};
use version::PodVersions;
pub(crate) use version::version_asked_of;

use crate::error::Fault;
use crate::http::Authenticated;
use crate::{App, Config};

pub(crate) type Outcome = Result<Answer, Fault>;

/// What tells one API from the other.
pub(crate) struct Api {
    pub(crate) service: Service,
    /// Such as `/compute`.
    pub(crate) prefix: &'static str,
    /// The path segment that names the version, such as `v2.1`.
    pub(crate) root: &'static str,
    /// An older root, which is served as the first microversion.
    pub(crate) legacy_root: Option<&'static str>,
    /// The API's name in `OpenStack-API-Version`.
    pub(crate) name: &'static str,
    /// An older header that holds the bare microversion.
    pub(crate) legacy_header: Option<&'static str>,
    pub(crate) oldest: Microversion,
    /// The newest that the gateway knows. Clients are offered no more than every pod has.
    pub(crate) newest: Microversion,
    /// How long a read waits for a pod before it does without.
    pub(crate) read_deadline: fn(&Config) -> Duration,
    /// Describes the version at `root`, or all of them, given the API's URL up to the prefix.
    pub(crate) discover: fn(url: &str, root: Option<&str>, newest: Microversion) -> Answer,
    /// Rewrites a path that is another name for one that `serve` knows.
    pub(crate) resolve_alias: fn(path: &mut [String], version: Microversion),
    pub(crate) serve: fn(&Call) -> BoxFuture<'_, Outcome>,
}

pub(crate) fn routes(api: &'static Api) -> Router<App> {
    let versions = Arc::new(PodVersions::default());
    let handler = any(move |State(app): State<App>, request: Request| async move {
        receive(api, &versions, app, request).await.unwrap_or_else(IntoResponse::into_response)
    });
    Router::new().route("/", handler.clone()).route("/{*path}", handler)
}

async fn receive(
    api: &'static Api,
    versions: &PodVersions,
    app: App,
    request: Request,
) -> Result<Response, Fault> {
    let (mut head, body) = request.into_parts();
    let mut path = segments(&mut head).await?;
    let root = (!path.is_empty()).then(|| path.remove(0));
    let root = match root.as_deref() {
        None => None,
        Some(root) if root == api.root => Some(api.root),
        root if root == api.legacy_root => api.legacy_root,
        Some(_) => return Err(Fault::no_such_resource()),
    };
    let Some(root) = root.filter(|_| !path.is_empty()) else {
        if ![Method::GET, Method::HEAD].contains(&head.method) {
            return Err(Fault::method_not_allowed());
        }
        let url = format!("{}{}", app.public_url, api.prefix);
        return Ok((api.discover)(&url, root, versions.newest(api, &app).await?).into_response());
    };

    let user = match Authenticated::from_request_parts(&mut head, &app).await {
        Ok(user) => user,
        Err(refusal) => return Ok(refusal),
    };
    let version = match root == api.root {
        true => versions.negotiate(api, &app, &head.headers).await?,
        false => api.oldest,
    };
    let request_id = user.request_id;
    let outcome =
        async { serve(Call::read(api, app, user, version, path, head, body).await?).await };
    let mut response = outcome.await.into_response();
    if root == api.root {
        api.announce(version, response.headers_mut());
    }
    let request_id = request_id.to_string().parse().expect("a request id is ASCII");
    response.headers_mut().entry("x-compute-request-id").or_insert(request_id);
    Ok(response)
}

async fn serve(mut call: Call) -> Outcome {
    let (db, mut aliases) = (&call.app.plugin.db().clone(), Aliases::default());
    aliases.resolve(db, call.parts_mut()).await?;
    let mut outcome = (call.api.serve)(&call).await;
    // A move may have switched pods in between.
    let is_missing = outcome.as_ref().is_err_and(|fault| fault.status == StatusCode::NOT_FOUND);
    if is_missing && aliases.resolve(db, call.parts_mut()).await? {
        outcome = (call.api.serve)(&call).await;
    }
    match aliases.learn(db, &mut outcome).await {
        Err(error) if call.method.is_safe() && outcome.is_ok() => return Err(error.into()),
        // A change that has been made gets its answer, and a pod's id in it works too.
        _ => aliases.present(&mut outcome),
    }
    outcome
}

/// Decodes before it splits, as the pods' web servers do.
async fn segments(head: &mut Parts) -> Result<Vec<String>, Fault> {
    let path = Option::<Path<String>>::from_request_parts(head, &()).await;
    let path = path.map_err(|_| Fault::new(StatusCode::BAD_REQUEST, "The URL is not UTF-8."))?;
    Ok(path.iter().flat_map(|path| path.split('/')).map(String::from).collect())
}
