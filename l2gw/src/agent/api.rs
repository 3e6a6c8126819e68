//! The agent's HTTP API. Handlers only translate.

use std::fmt::Display;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use trefoil_l2gw_protocol::{
    Held, Observed, ObservedLinks, ProbeFrame, ProbeReport, Reason, Refusal,
};
use uuid::Uuid;

use super::links::Links;
use super::steering::Helm;
use super::{Context, Shared};

/// Room for more than 100,000 remote MACs in one network.
const MAX_BODY_BYTES: usize = 32 << 20;

pub(super) fn router(
    networks: Shared,
    helm: Helm,
    links: Links,
    credential: SecretString,
) -> Router {
    let no_such_call = || async { Reason::NoSuchCall.because("no such path or method") };
    Router::new()
        .route("/v1/path-mtu", get(super::path_mtu::measure).with_state(helm.clone()))
        .route("/v1/links", get(observe_links).put(apply_links).with_state(links.clone()))
        .route("/v1/key", post(rotate_key).with_state(links))
        .route("/v1/networks", get(list).with_state(helm))
        .route("/v1/networks/{network}", get(observe).put(apply).patch(amend).delete(withdraw))
        .route("/v1/networks/{network}/probe", put(plug_probe).post(probe))
        .method_not_allowed_fallback(no_such_call)
        .fallback(no_such_call)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(credential, authenticate))
        .route("/healthz", get(|| async { "ok\n" }))
        .with_state(networks)
}

async fn authenticate(
    State(credential): State<SecretString>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let header = request.headers().get(AUTHORIZATION);
    let offered = header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    // Comparing digests hides the credential's length too.
    let expected = Sha256::digest(credential.expose_secret());
    if !offered.is_some_and(|offered| Sha256::digest(offered)[..].ct_eq(&expected[..]).into()) {
        return Err(Reason::Unauthorized.because("the credential is missing or wrong"));
    }
    Ok(next.run(request).await)
}

async fn observe_links(State(links): State<Links>) -> Result<Json<ObservedLinks>, Refusal> {
    to_the_end("links", async move { Ok(links.check().await?) }).await.map(Json)
}

async fn apply_links(
    State(links): State<Links>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<ObservedLinks>, Refusal> {
    let wanted = parse(body)?;
    to_the_end("links", async move { links.apply(&wanted).await }).await.map(Json)
}

async fn rotate_key(State(links): State<Links>) -> Result<Json<ObservedLinks>, Refusal> {
    to_the_end("key", async move { links.rotate_key().await }).await.map(Json)
}

/// It waits for no change, so it also tells a busy agent from a dead one.
async fn list(State(helm): State<Helm>) -> Json<Vec<Held>> {
    Json(helm.held())
}

async fn observe(
    State(networks): State<Shared>,
    NetworkId(network): NetworkId,
) -> Result<Json<Observed>, Refusal> {
    networks.lock().await.observe(network).await.map(Json)
}

async fn apply(
    State(networks): State<Shared>,
    NetworkId(network): NetworkId,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Observed>, Refusal> {
    let wanted = parse(body)?;
    let mut networks = networks.lock_owned().await;
    to_the_end(network, async move { networks.apply(network, wanted).await }).await.map(Json)
}

async fn amend(
    State(networks): State<Shared>,
    NetworkId(network): NetworkId,
    body: Result<Bytes, BytesRejection>,
) -> Result<StatusCode, Refusal> {
    let amendment = parse(body)?;
    let mut networks = networks.lock_owned().await;
    to_the_end(network, async move { networks.amend(network, amendment).await }).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Withdrawal {
    generation: u64,
}

async fn withdraw(
    State(networks): State<Shared>,
    NetworkId(network): NetworkId,
    query: Result<Query<Withdrawal>, QueryRejection>,
) -> Result<StatusCode, Refusal> {
    let Query(Withdrawal { generation }) = query.map_err(invalid)?;
    let mut networks = networks.lock_owned().await;
    to_the_end(network, async move { networks.withdraw(network, generation).await }).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn plug_probe(
    State(networks): State<Shared>,
    NetworkId(network): NetworkId,
    body: Result<Bytes, BytesRejection>,
) -> Result<StatusCode, Refusal> {
    let port = parse(body)?;
    let networks = networks.lock_owned().await;
    to_the_end(network, async move { networks.plug_probe(network, port).await }).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn probe(
    State(networks): State<Shared>,
    NetworkId(network): NetworkId,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<ProbeReport>, Refusal> {
    let frames: Vec<ProbeFrame> = parse(body)?;
    networks.lock().await.probe(network, &frames).await.map(Json)
}

/// Runs a change in its own task, so that a caller who hangs up does not cut it short.
async fn to_the_end<T: Send + 'static>(
    subject: impl Display + Send + Sync + 'static,
    change: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Result<T, Refusal> {
    let logged = async move {
        change.await.inspect_err(|error| tracing::warn!(%subject, %error, "change refused"))
    };
    tokio::spawn(logged).await.context("finish the change")?
}

fn parse<T: DeserializeOwned>(body: Result<Bytes, BytesRejection>) -> Result<T, Refusal> {
    Json::from_bytes(&body.map_err(invalid)?).map(|Json(parsed)| parsed).map_err(invalid)
}

fn invalid(why: impl ToString) -> Refusal {
    Reason::Invalid.because(why)
}

struct NetworkId(Uuid);

impl<S: Send + Sync> FromRequestParts<S> for NetworkId {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(id)| Self(id)).map_err(|_| invalid("the network's id must be a UUID"))
    }
}
