//! Requests to any service of a pod.

use std::time::Duration;

use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderName};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::catalog::Endpoint;
use crate::transport::Message;
use crate::{Actor, Error, PodClient, Reply, Service, urls};

/// One service of one pod, and who is calling it.
///
/// Paths start after the version and any project id: `["networks"]`, `["servers", id]`.
#[derive(Clone)]
pub struct Client {
    pub(crate) pod: PodClient,
    pub(crate) service: Service,
    pub(crate) actor: Actor,
}

impl Client {
    /// Each of `path`'s segments is percent-encoded. One that could still lead elsewhere
    /// (empty, `.`, `..`, or holding a slash or a control character) is refused with 400.
    pub fn request(&self, method: Method, path: &[impl AsRef<str>]) -> Request {
        let segments = path.iter().map(|segment| segment.as_ref().into());
        self.request_to(method, Target::Path(segments.collect()))
    }

    pub fn get(&self, path: &[&str]) -> Request {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &[&str]) -> Request {
        self.request(Method::POST, path)
    }

    pub fn put(&self, path: &[&str]) -> Request {
        self.request(Method::PUT, path)
    }

    pub fn delete(&self, path: &[&str]) -> Request {
        self.request(Method::DELETE, path)
    }

    /// Asks for the description of the API's version, which holds its range of microversions.
    pub fn version_document(&self) -> Request {
        self.request_to(Method::GET, Target::VersionDocument)
    }

    fn request_to(&self, method: Method, target: Target) -> Request {
        Request {
            client: self.clone(),
            method,
            target,
            query: Vec::new(),
            headers: HeaderMap::new(),
            json: None,
            deadline: self.pod.cloud.options().timeout,
            flaw: None,
        }
    }
}

pub(crate) enum Target {
    Path(Vec<String>),
    VersionDocument,
}

#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    pub(crate) client: Client,
    pub(crate) method: Method,
    pub(crate) target: Target,
    pub(crate) query: Vec<(String, String)>,
    headers: HeaderMap,
    pub(crate) json: Option<Vec<u8>>,
    pub(crate) deadline: Duration,
    /// A mistake in building the request, reported when it is sent.
    flaw: Option<Error>,
}

impl Request {
    /// Appends to the query. A key may repeat.
    pub fn query(mut self, pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let pairs = pairs.iter();
        let pairs = pairs.map(|(key, value)| (key.as_ref().into(), value.as_ref().into()));
        self.query.extend(pairs);
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), value.try_into()) {
            self.headers.insert(name, value);
        } else {
            self.flaw = Some(Error::bad_request(format!("Header {name} is malformed.")));
        }
        self
    }

    pub fn body(mut self, json: &(impl Serialize + ?Sized)) -> Self {
        match serde_json::to_vec(json) {
            Ok(json) => self.json = Some(json),
            Err(cause) => self.flaw = Some(Error::bad_request(format!("Invalid body: {cause}."))),
        }
        self
    }

    /// Replaces the default deadline, which holds for the wait for a free slot, and then for the exchange.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Sends the request and parses the body of a success.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T, Error> {
        self.send().await?.json()
    }

    /// Sends the request. Any status but a success is an error.
    pub async fn send(self) -> Result<Reply, Error> {
        self.raw().await?.checked()
    }

    /// Sends the request and returns the reply whatever its status, for passing it on.
    pub async fn raw(self) -> Result<Reply, Error> {
        // Boxed to keep callers' futures small.
        Box::pin(self.dispatch()).await
    }

    async fn dispatch(mut self) -> Result<Reply, Error> {
        self.flaw.take().map_or(Ok(()), Err)?;
        let (Client { pod, service, actor }, deadline) = (self.client.clone(), self.deadline);
        if let Some(border) = &pod.border {
            return Box::pin(border.send(self)).await;
        }
        let project = match &actor {
            Actor::Service => None,
            Actor::User(user) => {
                Some(if user.names_project { &*user.principal.project_id } else { "" })
            }
            Actor::StandIn(_) => return Err(Error::bad_request("The pod needs the user's token.")),
        };
        let (message, peer) =
            (self.address(&pod.find(service).await?, project)?, pod.peer(service));
        match actor {
            Actor::User(user) => {
                peer.send(&user.sign(message, &pod.cloud, service).await?, deadline).await
            }
            _ => pod.cloud.keystone().call_peer(&peer, message, deadline).await,
        }
    }

    /// Ready to go with the service user's token, for a body that cannot be sent twice.
    pub(crate) async fn signed(self) -> Result<Message, Error> {
        let Client { pod, service, .. } = self.client.clone();
        let message = self.address(&pod.find(service).await?, None)?;
        message.with_token("x-auth-token", &pod.services_keystone().await?.session().await?.token)
    }

    /// Fails if changes are being withheld, and this is one.
    pub(crate) fn address(
        self,
        endpoint: &Endpoint,
        project: Option<&str>,
    ) -> Result<Message, Error> {
        let mut url = match &self.target {
            Target::Path(segments) => urls::join(&endpoint.url(project)?, segments)?,
            Target::VersionDocument => endpoint.version_url(),
        };
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        let message = Message { method: self.method, url, headers: self.headers, json: self.json };
        let Client { pod, service, .. } = self.client;
        if pod.cloud.withholds(&message) {
            return Err(pod.peer(service).unavailable("changes are being withheld"));
        }
        Ok(message)
    }
}

/// The items of a list. `next` finds the marker of the following page, if there is one.
pub(crate) async fn all_pages<T: DeserializeOwned>(
    envelope: &str,
    request: impl Fn() -> Request,
    next: impl Fn(&Value) -> Option<String>,
) -> Result<Vec<T>, Error> {
    let (mut items, mut marker) = (Vec::new(), None);
    loop {
        let after = marker.as_ref().map(|id| ("marker", id));
        let reply = request().query(after.as_slice()).send().await?;
        let page: Value = reply.json()?;
        items.extend(Vec::deserialize(&page[envelope]).map_err(|cause| reply.unreadable(cause))?);
        match next(&page) {
            None => return Ok(items),
            next if next == marker => return Err(reply.unreadable("its pages repeat")),
            next => marker = next,
        }
    }
}
