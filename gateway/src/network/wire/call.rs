//! One request to Neutron's API, from a caller who has a role.

use axum::RequestPartsExt;
use axum::body::Bytes;
use axum::extract::{FromRequest, RawPathParams, Request};
use axum::http::header::IF_MATCH;
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Response};
use futures::future::try_join_all;
use serde_json::Value;
use trefoil_plugin::{Caller, Managed, Resource};
use trefoil_store::Written;
use trefoil_store::job::Job;

use super::Query;
use crate::App;
use crate::http::Authenticated;
use crate::network::PREFIX;
use crate::network::error::{NeutronError, Result};

pub(crate) struct Call {
    pub(crate) app: App,
    pub(crate) caller: Caller,
    pub(crate) query: Query,
    path: RawPathParams,
    headers: HeaderMap,
    body: Bytes,
}

impl FromRequest<App> for Call {
    type Rejection = Response;

    async fn from_request(request: Request, app: &App) -> Result<Self, Response> {
        let (mut head, body) = request.into_parts();
        let caller = head.extract_with_state::<Authenticated, _>(app).await?.caller();
        let admit = async {
            // The plugin decides the rest. This only spares others an answer about their input.
            if head.method.is_safe() { caller.require_reader() } else { caller.require_member() }?;
            let path = head.extract().await.map_err(|_| NeutronError::no_such_resource())?;
            let body = axum::body::to_bytes(body, usize::MAX).await;
            let body = body.map_err(|error| NeutronError::bad_request(error.to_string()))?;
            if head.method == Method::DELETE && !body.is_empty() {
                return Err(NeutronError::bad_request("Request body is not supported in DELETE."));
            }
            let query = Query::parse(head.uri.query().unwrap_or_default());
            Ok(Self { app: app.clone(), caller, query, path, headers: head.headers, body })
        };
        admit.await.map_err(NeutronError::into_response)
    }
}

impl Call {
    /// The part of the path that the route calls `{name}`.
    pub(crate) fn parameter(&self, name: &str) -> &str {
        self.path.iter().find(|(key, _)| *key == name).expect("the route has this parameter").1
    }

    /// Clients try a name in place of an id, so text that is no id is merely not found.
    pub(crate) fn id<R: Resource>(&self) -> Result<R::Id> {
        let text = self.parameter("id");
        Ok(text.parse().map_err(|_| R::missing(text))?)
    }

    pub(crate) fn json(&self) -> Result<Value> {
        let text = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body);
        serde_json::from_slice(text).map_err(|error| {
            NeutronError::bad_request(format!("Body contains invalid data: {error}"))
        })
    }

    /// The revision that `If-Match` demands. As in Neutron, other entity tags mean nothing.
    pub(crate) fn revision(&self) -> Result<Option<i64>> {
        let headers = self.headers.get_all(IF_MATCH).iter();
        let tags =
            headers.filter_map(|header| header.to_str().ok()).flat_map(|tags| tags.split(','));
        let numbers =
            tags.filter_map(|tag| tag.trim_matches([' ', '"']).strip_prefix("revision_number="));
        match numbers.map(str::parse).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [Ok(revision)] => Ok(Some(revision)),
            _ => Err(NeutronError::bad_request("If-Match takes one revision_number=<int>.")
                .of_type("BadRequest")),
        }
    }

    /// The URL of `path`, which is below `/v2.0`.
    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{PREFIX}/v2.0/{path}", self.app.public_url)
    }

    /// Gives a change a moment to reach the pods, since clients act on it once they have the answer.
    pub(crate) async fn deliver<T>(&self, written: Written<T>) -> T {
        self.app.jobs.hasten(&written.jobs).await;
        written.value
    }

    pub(crate) async fn finish(&self, jobs: &[Job]) -> Result<()> {
        try_join_all(jobs.iter().map(|&job| self.app.jobs.finish(job))).await?;
        Ok(())
    }

    /// For new resources that a pod has the last word on: returns them as the pod has completed
    /// them, or deletes them again.
    pub(crate) async fn insist<R: Managed>(
        &self,
        new: Written<Vec<R>>,
        id: fn(&R) -> R::Id,
    ) -> Result<Vec<R>> {
        let (plugin, ids) = (&self.app.plugin, Vec::from_iter(new.value.iter().map(id)));
        if let Err(error) = self.finish(&new.jobs).await {
            for id in ids {
                plugin.delete::<R>(&self.caller, id, None).await?;
            }
            return Err(error);
        }
        Ok(try_join_all(ids.into_iter().map(|id| plugin.show(&self.caller, id))).await?)
    }
}
