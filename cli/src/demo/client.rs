//! One user of the public API. Calls that change something are printed.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;
use uuid::Uuid;

use super::Outcome;
use super::narration::aside;
use super::stage::Stage;

/// Only keeps a broken demo from hanging.
const DEADLINE: Duration = Duration::from_secs(60);

pub(super) struct Client {
    user: &'static str,
    token: String,
    url: String,
    http: reqwest::Client,
}

#[derive(Deserialize)]
pub(super) struct Created {
    pub(super) id: Uuid,
}

#[derive(Debug, thiserror::Error)]
#[error("{call} was answered with {status}: {body}")]
struct Refusal {
    call: String,
    status: StatusCode,
    body: String,
}

impl Client {
    pub(super) fn of(user: &'static str, stage: &Stage) -> Outcome<Self> {
        Self::at(user, stage, stage.url())
    }

    /// For one of a pod's own services.
    pub(super) fn at(user: &'static str, stage: &Stage, url: impl ToString) -> Outcome<Self> {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(DEADLINE);
        let (token, url) = (stage.sim.token(user), url.to_string());
        Ok(Self { user, token, url, http: http.build()? })
    }

    /// Returns what the answer holds under `envelope`.
    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str, envelope: &str) -> Outcome<T> {
        open(self.call(Method::GET, path, None).await?, envelope)
    }

    /// Posts `attributes` under `envelope`, and returns what the answer holds there.
    pub(super) async fn create<T: DeserializeOwned>(
        &self,
        path: &str,
        envelope: &str,
        attributes: Value,
    ) -> Outcome<T> {
        open(self.call(Method::POST, path, Some(json!({ envelope: attributes }))).await?, envelope)
    }

    /// Like [`Self::create`], but a conflict is `None`.
    pub(super) async fn create_unless_taken<T: DeserializeOwned>(
        &self,
        path: &str,
        envelope: &str,
        attributes: Value,
    ) -> Outcome<Option<T>> {
        let is_conflict = |refusal: &Refusal| refusal.status == StatusCode::CONFLICT;
        match self.create(path, envelope, attributes).await {
            Err(error) if error.downcast_ref().is_some_and(is_conflict) => Ok(None),
            created => created.map(Some),
        }
    }

    pub(super) async fn delete(&self, collection: &str, id: impl std::fmt::Display) -> Outcome {
        self.call(Method::DELETE, &format!("{collection}/{id}"), None).await.map(drop)
    }

    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Outcome<String> {
        let mut request = self.http.request(method.clone(), format!("{}{path}", self.url));
        if let Some(body) = body {
            request = request.json(&body);
        }
        let response = request.header("X-Auth-Token", &self.token).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        if !status.is_success() {
            return Err(Refusal { call: format!("{method} {path}"), status, body: text }.into());
        }
        if method != Method::GET {
            aside(&format!("{}: {method} {path} -> {}", self.user, status.as_u16()));
        }
        Ok(text)
    }
}

fn open<T: DeserializeOwned>(answer: String, envelope: &str) -> Outcome<T> {
    let content = serde_json::from_str(&answer)
        .and_then(|body: Value| serde_json::from_value(body[envelope].clone()));
    Ok(content.map_err(|error| format!("cannot read the {envelope} in {answer}: {error}"))?)
}

/// Looks again and again, while the jobs do their work, until there is something to see.
pub(super) async fn eventually<T>(
    what: &str,
    look: impl AsyncFn() -> Outcome<Option<T>>,
) -> Outcome<T> {
    let deadline = Instant::now() + DEADLINE;
    while Instant::now() < deadline {
        if let Some(seen) = look().await? {
            return Ok(seen);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Err(format!("gave up waiting for {what}").into())
}
