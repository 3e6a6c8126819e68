//! One HTTP exchange with one service, within a deadline, a bound and a circuit breaker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Certificate, Method, StatusCode, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::timeout;
use trefoil_shares::{Slot, Slots};
use trefoil_telemetry::RequestId;
use url::{Host, Url};

use crate::breaker::{Breaker, Standing};
use crate::error::PeerName;
use crate::metrics::{Meter, Outcome};
use crate::{Error, Options, Outage, SetupError};

/// Below Apache's five seconds of keep-alive, so that a `POST`, which cannot be sent again,
/// seldom meets a connection that the server is closing.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(4);
/// The HTTP client takes little more.
const MAX_URL_BYTES: usize = 65_000;

/// The connection pools that all services share.
#[derive(Clone)]
pub(crate) struct Http {
    loopback: reqwest::Client,
    /// Honours the environment's proxy settings.
    remote: reqwest::Client,
}

impl Http {
    pub(crate) fn new(options: &Options) -> Result<Self, SetupError> {
        // Without a provider reqwest panics. An error means that one is installed already.
        #[allow(deprecated, reason = "the database driver brings ring, and one provider is enough")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = || {
            reqwest::Client::builder()
                .user_agent(concat!("trefoil/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(options.connect_timeout)
                .pool_idle_timeout(IDLE_CONNECTION_LIFE)
                .redirect(redirect::Policy::none())
        };
        let own = options.authorities.iter().map(|der| Certificate::from_der(der));
        let own = own.collect::<Result<Vec<_>, _>>()?;
        // A machine without CA certificates can still reach plain HTTP services.
        let build = |builder: &dyn Fn() -> reqwest::ClientBuilder| {
            let without_authorities = |_| builder().tls_certs_only(own.clone()).build();
            builder().tls_certs_merge(own.clone()).build().or_else(without_authorities)
        };
        Ok(Self { loopback: build(&|| builder().no_proxy())?, remote: build(&builder)? })
    }

    fn client_for(&self, url: &Url) -> &reqwest::Client {
        let is_loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        if is_loopback { &self.loopback } else { &self.remote }
    }
}

/// A request that is ready to go.
#[derive(Clone)]
pub(crate) struct Message {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) json: Option<Vec<u8>>,
}

impl Message {
    pub(crate) fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), json: None }
    }

    pub(crate) fn with_token(
        mut self,
        header: &'static str,
        token: &SecretString,
    ) -> Result<Self, Error> {
        let mut value = HeaderValue::from_str(token.expose_secret())
            .map_err(|_| Error::bad_request("The token is malformed."))?;
        value.set_sensitive(true);
        self.headers.insert(header, value);
        Ok(self)
    }
}

/// Whether a request changes anything. Neutron and Cinder each have a few `GET`s that do.
pub fn is_change(method: &Method, path: &str) -> bool {
    let is_of_qos = path.contains("/qos-specs/") && path.contains("associate");
    !method.is_safe() || is_of_qos || path.contains("/auto-allocated-topology")
}

/// A service's answer, of any status.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    peer: Arc<PeerName>,
}

impl Reply {
    /// Turns any status but a success into an error.
    pub fn checked(self) -> Result<Self, Error> {
        if self.status.is_success() {
            Ok(self)
        } else {
            Err(Error::from_reply(&self.peer, self.status, &self.body))
        }
    }

    /// Parses the body. The service has acted by now, so a failure is [`Error::Unknown`].
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_slice(&self.body).map_err(|cause| self.unreadable(cause))
    }

    /// Parses what the body holds under the key `envelope`.
    pub fn open<T: DeserializeOwned>(&self, envelope: &str) -> Result<T, Error> {
        let mut body: serde_json::Value = self.json()?;
        T::deserialize(body.get_mut(envelope).map(serde_json::Value::take).unwrap_or_default())
            .map_err(|cause| self.unreadable(cause))
    }

    pub(crate) fn unreadable(&self, cause: impl ToString) -> Error {
        Error::Unknown(Outage::new(&self.peer, "its reply was unreadable").caused_by(cause))
    }

    /// Whether a load balancer answered for a service that is gone. A live service sends these
    /// statuses too, such as 503 when it is out of VLANs, but explains them in JSON.
    fn is_from_a_proxy(&self) -> bool {
        matches!(self.status.as_u16(), 502..=504)
            && serde_json::from_slice::<IgnoredAny>(&self.body).is_err()
    }
}

/// One service of one pod, or Keystone.
pub(crate) struct Peer {
    name: Arc<PeerName>,
    http: Http,
    slots: Slots,
    write_slots: Slots,
    breaker: Mutex<Breaker>,
    meter: Meter,
    most_bytes: usize,
}

impl Peer {
    pub(crate) fn new(name: Arc<PeerName>, http: Http, options: &Options) -> Self {
        Self {
            name,
            http,
            slots: Slots::halved(options.max_concurrent_calls),
            write_slots: Slots::halved(options.max_concurrent_writes),
            breaker: Mutex::new(Breaker::new(options.breaker_cooldown)),
            meter: Meter::unread(),
            most_bytes: usize::MAX,
        }
    }

    /// A longer reply counts as a broken connection.
    pub(crate) fn reading_at_most(self, most_bytes: usize) -> Self {
        Self { most_bytes, ..self }
    }

    /// Has its calls show in the metrics.
    pub(crate) fn metered(self, meter: Meter) -> Self {
        Self { meter, ..self }
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.breaker.lock().would_admit(Instant::now())
    }

    pub(crate) fn is_answering(&self) -> Option<bool> {
        self.breaker.lock().is_answering(Instant::now())
    }

    pub(crate) fn standing(&self) -> Option<Standing> {
        self.breaker.lock().standing(Instant::now())
    }

    pub(crate) fn unavailable(&self, reason: &str) -> Error {
        Error::Transient(Outage::new(&self.name, reason))
    }

    /// For a call that has failed before it could be sent, as when the pod's Keystone is down.
    pub(crate) fn note_unreachable(&self) {
        self.breaker.lock().unreachable(Instant::now());
    }

    pub(crate) fn rejecting_token(&self) -> Error {
        Error::Transient(Outage::of_rejected_token(&self.name))
    }

    pub(crate) async fn send(&self, message: &Message, deadline: Duration) -> Result<Reply, Error> {
        if message.url.as_str().len() > MAX_URL_BYTES {
            let limit = format!("A URL can have at most {MAX_URL_BYTES} bytes once it is encoded.");
            return Err(Error::bad_request(limit));
        }
        if !self.breaker.lock().admit(Instant::now()) {
            self.meter.not_sent();
            return Err(self.unavailable("its latest calls failed"));
        }
        let Ok(_slots) = timeout(deadline, self.take_slots(&message.method)).await else {
            self.meter.not_sent();
            let is_write = !message.method.is_safe();
            let is_crowded =
                self.slots.is_share_used() || is_write && self.write_slots.is_share_used();
            return Err(match is_crowded {
                true => Error::Transient(Outage::of_used_share(&self.name)),
                false => self.unavailable("too many calls are waiting for it"),
            });
        };

        // The wait was ours, so the service still gets the whole deadline.
        let sent = Instant::now();
        let Ok(outcome) = timeout(deadline, self.exchange(message)).await else {
            self.breaker.lock().timed_out(sent, Instant::now());
            self.meter.sent(Outcome::Timeout, sent.elapsed());
            let outage = Outage::new(&self.name, "it did not answer in time");
            let cause = format!("{} {} took {deadline:?}", message.method, message.url);
            return Err(Error::Unknown(outage.caused_by(cause)));
        };
        match &outcome {
            Ok(reply) if !reply.is_from_a_proxy() => self.breaker.lock().answered(Instant::now()),
            Err(error) if is_connect(error) => self.breaker.lock().unreachable(Instant::now()),
            _ => self.breaker.lock().failed(Instant::now()),
        }
        let counted = match &outcome {
            Ok(reply) if reply.status.is_server_error() => Outcome::Failed,
            Ok(reply) if reply.status.is_client_error() => Outcome::Refused,
            Ok(_) => Outcome::Success,
            Err(_) => Outcome::Unreachable,
        };
        self.meter.sent(counted, sent.elapsed());
        self.log(message, outcome.as_ref().ok(), sent.elapsed());
        outcome.map_err(|error| self.sort(&error))
    }

    /// Neutron leaves the global request id out of its lines about changes, so ours gives its own id.
    fn log(&self, message: &Message, reply: Option<&Reply>, took: Duration) {
        let (peer, method, path) = (self.name.to_string(), &message.method, message.url.path());
        let (status, millis) = (reply.map(|reply| reply.status.as_u16()), took.as_millis() as u64);
        let in_pod = reply.and_then(|reply| reply.headers.get(RequestId::HEADER)?.to_str().ok());
        match method.is_safe() {
            true => tracing::debug!(peer, status, millis, in_pod, "called {method} {path}"),
            false => tracing::info!(peer, status, millis, in_pod, "called {method} {path}"),
        }
    }

    /// Writes queue for their own slots first, so that waiting ones keep no read out.
    async fn take_slots(&self, method: &Method) -> (Option<Slot>, Slot) {
        let write = if method.is_safe() { None } else { Some(self.write_slots.take().await) };
        (write, self.slots.take().await)
    }

    async fn exchange(&self, message: &Message) -> Result<Reply, Broken> {
        let once = async || self.read(self.request(message).send().await?).await;
        match once().await {
            // The server may have closed a kept-alive connection just as it was reused.
            Err(error) if message.method == Method::GET && !is_connect(&error) => once().await,
            outcome => outcome,
        }
    }

    pub(crate) fn request(&self, message: &Message) -> reqwest::RequestBuilder {
        let client = self.http.client_for(&message.url);
        let mut request = client
            .request(message.method.clone(), message.url.clone())
            .header(header::ACCEPT, "application/json");
        // The service logs it as the global request id, and passes it on to those that it calls.
        if let Some(id) = RequestId::current() {
            request = request.header(RequestId::HEADER, id.to_string());
        }
        if let Some(json) = &message.json {
            request = request.header(header::CONTENT_TYPE, "application/json").body(json.clone());
        }
        request.headers(message.headers.clone())
    }

    pub(crate) async fn read(&self, mut response: reqwest::Response) -> Result<Reply, Broken> {
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let body = Limited::new(reqwest::Body::from(response), self.most_bytes).collect().await?;
        Ok(Reply { status, headers, body: body.to_bytes().into(), peer: self.name.clone() })
    }

    pub(crate) fn sort(&self, error: &Broken) -> Error {
        let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let cause = root.map_or_else(|| error.to_string(), |root| format!("{error}: {root}"));
        if is_connect(error) || error.downcast_ref().is_some_and(reqwest::Error::is_builder) {
            Error::Transient(Outage::new(&self.name, "it cannot be reached").caused_by(cause))
        } else {
            Error::Unknown(Outage::new(&self.name, "the connection broke").caused_by(cause))
        }
    }
}

/// Why an exchange has not come to its end.
pub(crate) type Broken = Box<dyn std::error::Error + Send + Sync>;

fn is_connect(error: &Broken) -> bool {
    error.downcast_ref().is_some_and(reqwest::Error::is_connect)
}
