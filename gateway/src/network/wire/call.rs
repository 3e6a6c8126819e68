//! One request to Neutron's API.

use std::sync::Arc;
use std::time::Duration;

use axum::RequestPartsExt;
use axum::body::Bytes;
use axum::extract::{FromRequest, RawPathParams, Request};
use axum::http::header::IF_MATCH;
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Response};
use futures::future::try_join_all;
use serde_json::Value;
use trefoil_plugin::network::provisional;
use trefoil_plugin::pod::extension;
use trefoil_plugin::{Caller, Error, Managed, Resource};
use trefoil_store::Written;
use trefoil_store::job::Job;
use trefoil_store::table::ProvisionalChange;
use trefoil_xjob::flows::{afterwards, renewing};

use super::Query;
use crate::App;
use crate::error::neutron::{NeutronError, Result};
use crate::http::{Authenticated, NEUTRON_PREFIX};
use crate::policy::Judge;
use crate::relay::out_of_scope;

pub(crate) struct Call {
    pub(crate) app: App,
    pub(crate) caller: Caller,
    pub(crate) query: Query,
    /// `None` if the caller's roles alone decide.
    pub(super) judge: Option<Arc<Judge>>,
    path: RawPathParams,
    headers: HeaderMap,
    body: Bytes,
}

impl FromRequest<App> for Call {
    type Rejection = Response;

    async fn from_request(request: Request, app: &App) -> Result<Self, Response> {
        let (mut head, body) = request.into_parts();
        let mut user = head.extract_with_state::<Authenticated, _>(app).await?;
        let is_read =
            head.method.is_safe() && !head.uri.path().contains("/auto-allocated-topology");
        if user.is_auditor && is_read {
            user.begin_audit();
        }
        let has_project = user.identity.has_project();
        let (caller, judge) = (user.caller, user.judge.filter(|_| has_project));
        let admit = async {
            // The plugin decides the rest. This only spares others an answer about their input.
            match &judge {
                Some(_) => {}
                None if head.method.is_safe() => caller.require_reader()?,
                None if has_project => caller.require_member()?,
                None => return Err(Error::forbidden(out_of_scope().message).into()),
            }
            let path = head.extract().await.map_err(|_| NeutronError::no_such_resource())?;
            let body = axum::body::to_bytes(body, usize::MAX).await;
            let body = body.map_err(|error| NeutronError::bad_request(error.to_string()))?;
            if head.method == Method::DELETE && !body.is_empty() {
                return Err(NeutronError::bad_request("Request body is not supported in DELETE."));
            }
            let query = Query::parse(head.uri.query().unwrap_or_default());
            Ok(Self { app: app.clone(), caller, query, judge, path, headers: head.headers, body })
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
        format!("{}{NEUTRON_PREFIX}/v2.0/{path}", self.app.public_url)
    }

    /// Makes sure that what the records say of pods' extensions includes pods that are new.
    pub(crate) async fn await_extensions(&self) -> Result<()> {
        Ok(self.app.jobs.await_first_runs(extension::job).await?)
    }

    /// Gives a change a moment to reach the pods, since clients act on it once they have the answer.
    pub(crate) async fn deliver<T>(&self, written: Written<T>) -> T {
        self.app.jobs.run_now(&written.jobs).await;
        written.value
    }

    /// As [`Self::deliver`], but deletes new resources again if a pod's quota keeps them out.
    pub(crate) async fn deliver_within_quota<R: Managed>(
        &self,
        new: Written<Vec<R>>,
        id: fn(&R) -> R::Id,
    ) -> Result<Vec<R>> {
        self.app.jobs.run_now(&new.jobs).await;
        let Some(refusal) = afterwards(self.app.jobs.over_quota(&new.jobs)).await.flatten() else {
            return Ok(new.value);
        };
        let ids = Vec::from_iter(new.value.iter().map(id));
        Err(self.withdraw::<R>(&ids, refusal.into()).await)
    }

    pub(crate) async fn finish(&self, jobs: &[Job]) -> Result<()> {
        try_join_all(jobs.iter().map(|&job| self.app.jobs.finish(job))).await?;
        Ok(())
    }

    /// For new resources that a pod has the last word on: returns them as the pod has completed
    /// them, or deletes them again.
    pub(crate) async fn deliver_or_delete<R: Managed>(
        &self,
        new: Written<Vec<R>>,
        id: fn(&R) -> R::Id,
    ) -> Result<Vec<R>> {
        let (plugin, ids) = (&self.app.plugin, Vec::from_iter(new.value.iter().map(id)));
        if let Err(error) = self.finish(&new.jobs).await {
            return Err(self.withdraw::<R>(&ids, error).await);
        }
        let shown = try_join_all(ids.into_iter().map(|id| plugin.show(&self.caller, id))).await;
        shown.map_err(|error| NeutronError::from(error).after_committing())
    }

    /// Deletes new resources because of `error`, which is a refusal only if all of them have gone.
    pub(crate) async fn withdraw<R: Managed>(
        &self,
        ids: &[R::Id],
        error: NeutronError,
    ) -> NeutronError {
        let mut are_gone = true;
        for &id in ids {
            let deleted = self.app.plugin.delete::<R>(&self.caller, id, None).await;
            are_gone &= matches!(deleted, Ok(_) | Err(Error::NotFound(_)));
        }
        if are_gone { error } else { error.after_committing() }
    }

    /// How long a provisional change outlives a request that has died.
    pub(crate) fn provisional_term(&self) -> Duration {
        self.app.config.jobs.lease
    }

    /// Waits for a pod's `grant`, and confirms or undoes the change accordingly.
    pub(crate) async fn settle<T>(
        &self,
        change: &ProvisionalChange,
        grant: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (plugin, term) = (&self.app.plugin, self.provisional_term());
        match renewing(term, || provisional::renew(plugin, change, term), grant).await {
            Ok(granted) => match provisional::confirm(plugin, change).await {
                Ok(confirmed) => {
                    self.deliver(confirmed).await;
                    Ok(granted)
                }
                Err(error @ Error::Database(_)) => {
                    Err(NeutronError::from(error).after_committing())
                }
                Err(expired) => Err(expired.into()),
            },
            Err(error) => {
                let is_undone = match afterwards(provisional::undo(plugin, change)).await {
                    Some(undone) => self.deliver(undone).await,
                    None => false,
                };
                Err(if is_undone { error } else { error.after_committing() })
            }
        }
    }
}
