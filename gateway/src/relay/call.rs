//! An authenticated request, and the ways to pass it on.

use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, IF_MATCH};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use trefoil_plugin::pod::zone::hosting_pods;
use trefoil_pods::foreign::is_outsider;
use trefoil_pods::{Actor, Error, Microversion, Reply, Request, Standing, owner_of};
use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::value::PodId;
use trefoil_xjob::Failure;
use trefoil_xjob::flows::Flow;

use super::answer::Answer;
use super::query::Query;
use super::{Access, Api, Outcome};
use crate::App;
use crate::error::Fault;
use crate::http::{Authenticated, TrailingSlash};
use crate::policy::Area;

pub(crate) struct Call {
    pub(crate) api: &'static Api,
    pub(crate) app: App,
    pub(crate) user: Authenticated,
    pub(crate) flow: Flow,
    pub(crate) method: Method,
    pub(crate) query: Query,
    /// Null if there is none.
    pub(crate) body: Value,
    /// The entity tags on which the request depends.
    pub(crate) if_match: Option<String>,
    pub(crate) ends_in_slash: bool,
    /// That of the policy file which has allowed the request.
    rule: Option<&'static str>,
    path: Vec<String>,
    has_project_in_url: bool,
}

impl Call {
    pub(super) async fn read(
        api: &'static Api,
        app: App,
        mut user: Authenticated,
        version: Microversion,
        mut path: Vec<String>,
        head: Parts,
        body: Body,
    ) -> Result<Self, Fault> {
        let has_project_in_url = path.first().is_some_and(|first| is_project_id(first, &user));
        if has_project_in_url {
            let (named, own) = (path.remove(0), &user.identity.project_id);
            if named != *own {
                return Err(Fault::bad_request(format!(
                    "Malformed request URL: it names project '{named}', \
                     but the token is for project '{own}'."
                )));
            }
        }
        // Cinder may match the access rules itself, so it must get the path that they were made for.
        if let Actor::User(own) = &mut user.actor
            && own.has_access_rules
            && !has_project_in_url
        {
            own.names_project = false;
        }
        (api.resolve_alias)(&mut path, version);
        let mut query = Query::parse(head.uri.query().unwrap_or_default());
        let body = read_json(&head, body).await?;
        let (area, method) = (Area::of(api.prefix), head.method.as_str());
        let segments = &Vec::from_iter(path.iter().map(String::as_str));
        let access = Access { area, method, path: segments, query: &mut query, body: &body };
        let rule = access.grant(&mut user)?;
        let if_match =
            head.headers.get(IF_MATCH).map(|it| String::from_utf8_lossy(it.as_bytes()).into());
        Ok(Self {
            rule,
            if_match,
            ends_in_slash: head.extensions.get::<TrailingSlash>().is_some(),
            method: head.method,
            query,
            path,
            has_project_in_url,
            ..Self::dry_run(api, app, user, version, body)
        })
    }

    /// A request to another of the top's APIs, as this user and under that API's policy.
    pub(crate) async fn ask(
        &self,
        api: &'static Api,
        method: Method,
        path: &[&str],
        body: Value,
    ) -> Outcome {
        let (area, mut query) = (Area::of(api.prefix), Query::default());
        let mut user = self.user.for_area(&self.app, area);
        let access = Access { area, method: method.as_str(), path, query: &mut query, body: &body };
        let rule = access.grant(&mut user)?;
        let path = path.iter().map(|&it| it.into()).collect();
        let blank = Self::dry_run(api, self.app.clone(), user, api.oldest, body);
        super::serve(Self { rule, method, query, path, ..blank }).await
    }

    /// A `POST` that no client has sent, for asking what would become of it.
    pub(crate) fn dry_run(
        api: &'static Api,
        app: App,
        user: Authenticated,
        version: Microversion,
        body: Value,
    ) -> Self {
        let (method, query, path) = (Method::POST, Query::default(), Vec::new());
        let (jobs, actor) = (app.jobs.clone(), user.actor.clone());
        Self {
            flow: Flow { jobs, caller: user.caller(), actor, service: api.service, version },
            api,
            app,
            user,
            method,
            query,
            body,
            path,
            rule: None,
            if_match: None,
            ends_in_slash: false,
            has_project_in_url: false,
        }
    }

    /// The segments after the version and any project id.
    pub(crate) fn path(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }

    pub(super) fn parts_mut(&mut self) -> (&mut [String], &mut Query, &mut Value) {
        (&mut self.path, &mut self.query, &mut self.body)
    }

    pub(crate) fn project_id(&self) -> &str {
        &self.user.identity.project_id
    }

    /// Asks the request's rule again, now that the owner of what it is about is known.
    pub(crate) fn check_owner(&self, project_id: &str, user_id: Option<&str>) -> Result<(), Fault> {
        let Some((judge, rule)) = self.user.judge.as_ref().zip(self.rule) else { return Ok(()) };
        Ok(judge.enforce(rule, &json!({ "project_id": project_id, "user_id": user_id }))?)
    }

    /// Whether the request's microversion has at least this minor number.
    pub(crate) fn since(&self, minor: u32) -> bool {
        self.flow.version.1 >= minor
    }

    /// The top's URL for `path`. A bookmark has no version.
    pub(crate) fn link(&self, rel: &str, path: &str) -> String {
        let base = format!("{}{}", self.app.public_url, self.api.prefix);
        let root = (rel != "bookmark").then_some(self.api.root);
        let project = self.has_project_in_url.then(|| self.project_id());
        let parts = [Some(base.as_str()), root, project, Some(path)];
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    }

    /// The `links` of the resource at `path`.
    pub(crate) fn links(&self, path: &str) -> Value {
        json!(["self", "bookmark"].map(|rel| json!({ "rel": rel, "href": self.link(rel, path) })))
    }

    /// The `*_links` of a list that goes on after `marker`.
    pub(crate) fn next_links(&self, marker: &str) -> Value {
        let query = self.query.clone().without(&["offset"]).with("marker", marker).encode();
        let href = format!("{}?{query}", self.link("next", &self.path.join("/")));
        json!([{ "rel": "next", "href": href }])
    }

    pub(crate) fn read_deadline(&self) -> Duration {
        (self.api.read_deadline)(&self.app.config)
    }

    /// The pods that host resources, in an order that does not change.
    pub(crate) async fn pods(&self) -> Result<Vec<Pod>, Fault> {
        Ok(hosting_pods(self.app.plugin.db()).await?)
    }

    /// Those to ask for a list of the project's servers or volumes: the `used` ones, which have
    /// records of such. A project that has none may have made some in a pod since the last resync,
    /// so it asks all that are not known to be failing.
    pub(crate) fn narrow(&self, pods: &mut Vec<Pod>, used: &[PodId]) {
        let is_failing = |pod: &Pod| {
            let standing = self.app.jobs.client(pod).standing(self.api.service);
            matches!(standing, Some(Standing::Failing | Standing::Open))
        };
        pods.retain(|pod| if used.is_empty() { !is_failing(pod) } else { used.contains(&pod.id) });
    }

    /// Whether an item of a pod's answer is for this user to see. A foreign pod is not taken at
    /// its word for that, and has projects that are none of the top's business.
    pub(crate) fn may_show(&self, pod: &Pod, item: &Value) -> bool {
        let is_visible = |owner| !is_outsider(owner) && self.user.caller.sees(owner);
        !pod.is_foreign() || owner_of(item).is_none_or(is_visible)
    }

    /// As [`Self::pods`], once those that offer their own zones have been asked for them.
    pub(crate) async fn pods_with_fresh_zones(
        &self,
        workload: Workload,
    ) -> Result<Vec<Pod>, Fault> {
        let pods = self.pods().await?;
        let own: Vec<_> = pods.iter().filter(|pod| pod.own_zones).cloned().collect();
        if own.is_empty() {
            return Ok(pods);
        }
        self.app.jobs.read_zones(&own, &[workload]).await?;
        self.pods().await
    }

    /// A request with the user's token and microversion. A `GET` has the short deadline.
    pub(crate) fn request(&self, pod: &Pod, method: Method, path: &[&str]) -> Request {
        self.flow.request(pod, method, path)
    }

    /// This very request, addressed to `pod`. Its body can still be replaced.
    pub(crate) fn forward(&self, pod: &Pod) -> Request {
        let request = self.request(pod, self.method.clone(), &self.path()).query(&self.query.0);
        if self.body.is_null() { request } else { request.body(&self.body) }
    }

    pub(crate) async fn send(&self, request: Request) -> Outcome {
        self.adopt(request.raw().await?)
    }

    /// What a flow has come to, as this API's answer.
    pub(crate) fn answer(&self, outcome: Result<Reply, Failure>) -> Outcome {
        self.adopt(outcome?)
    }

    /// A pod's part of a list, which is null if the pod has no such service.
    pub(crate) async fn part(&self, request: Request) -> Result<Value, Fault> {
        let outcome = match request.raw().await {
            Err(Error::NoEndpoint { .. }) => return Ok(Value::Null),
            reply => reply.map_err(Fault::from).and_then(|reply| self.adopt(reply)),
        };
        outcome.map(|answer| answer.body).map_err(Fault::before_sending)
    }

    /// Has `pod` answer this request as it is.
    pub(crate) async fn relay(&self, pod: &Pod) -> Outcome {
        self.send(self.forward(pod)).await
    }

    /// Has the first pod that works answer a request that changes nothing of its own.
    pub(crate) async fn relay_to_any(&self) -> Outcome {
        self.ask_any(|pod| async move { self.relay(&pod).await }).await
    }

    /// Asks one pod after another, the healthy ones first, until one answers or refuses.
    pub(crate) async fn ask_any<F>(&self, ask: impl Fn(Pod) -> F) -> Outcome
    where
        F: Future<Output = Outcome>,
    {
        let mut pods = self.pods().await?;
        // The answer is for all pods, so a foreign one gives it only where there is no other.
        if !pods.iter().all(Pod::is_foreign) {
            pods.retain(|pod| !pod.is_foreign());
        }
        pods.sort_by_key(|pod| !self.app.jobs.client(pod).is_healthy(self.api.service));
        let mut outcome = Err(Fault::unavailable("No pod is registered."));
        for pod in pods {
            outcome = ask(pod).await;
            if !outcome.as_ref().is_err_and(Fault::is_outage) {
                break;
            }
        }
        outcome
    }

    /// Asks all `pods` at once for the resource at `path`, and takes the first that has it.
    /// `None` means that every pod denied it: while one is down, the outcome is its failure.
    pub(crate) async fn find(
        &self,
        pods: &[Pod],
        path: &[&str],
    ) -> Result<Option<(Pod, Answer)>, Fault> {
        let ask = async |pod| (pod, self.request(pod, Method::GET, path).raw().await);
        let mut replies: FuturesUnordered<_> = pods.iter().map(ask).collect();
        let mut doubt = None;
        while let Some((pod, reply)) = replies.next().await {
            if matches!(reply, Err(Error::NoEndpoint { .. })) {
                continue;
            }
            match reply.map_err(Fault::from).and_then(|reply| self.adopt(reply)) {
                Ok(answer) => {
                    let mut items = answer.body.as_object().into_iter().flat_map(|it| it.values());
                    if items.all(|item| self.may_show(pod, item)) {
                        return Ok(Some((Pod::clone(pod), answer)));
                    }
                }
                Err(fault) if fault.status == StatusCode::NOT_FOUND => {}
                Err(fault) => doubt = Some(fault),
            }
        }
        doubt.map_or(Ok(None), Err)
    }
}

/// No collection's name consists of hexadecimal digits.
pub(super) fn is_project_id(segment: &str, user: &Authenticated) -> bool {
    let is_hex = segment.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    segment == user.identity.project_id || is_hex && !segment.is_empty()
}

async fn read_json(head: &Parts, body: Body) -> Result<Value, Fault> {
    let bytes = axum::body::to_bytes(body, usize::MAX).await.map_err(Fault::internal)?;
    if bytes.is_empty() {
        return Ok(Value::Null);
    }
    let label = head.headers.get(CONTENT_TYPE).map(|it| String::from_utf8_lossy(it.as_bytes()));
    if let Some(label) = label.filter(|it| !it.contains("json") && !it.starts_with("text/plain")) {
        let message = format!("Unsupported Content-Type '{label}': send application/json.");
        return Err(Fault::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    match serde_json::from_slice(&bytes) {
        Ok(body @ (Value::Object(_) | Value::Null)) => Ok(body),
        Ok(_) => Err(Fault::bad_request("Malformed request body: it is not a JSON object.")),
        Err(cause) => Err(Fault::bad_request(format!("Malformed request body: {cause}."))),
    }
}
