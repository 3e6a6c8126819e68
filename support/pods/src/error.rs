//! How calls fail, sorted by what the caller may assume afterwards.

use std::sync::Arc;

use reqwest::StatusCode;
use serde_json::Value;

use crate::Service;

/// A failed call. `Display` is fit for tenants and names no pod; [`Error::detail`] is for operators.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The service certainly did not act, and may well do so later.
    #[error("{} is unavailable: {}.", .0.peer.service, .0.reason)]
    Transient(Outage),
    /// The request went out and may have been acted on. Look before sending it again.
    #[error("{} did not confirm the request: {}.", .0.peer.service, .0.reason)]
    Unknown(Outage),
    /// The request was understood and turned down.
    #[error("{}", .0.message)]
    Refused(Refusal),
    /// Nothing was sent, for want of an address.
    #[error("The catalog has no {service} endpoint for the pod.")]
    NoEndpoint { region: String, service: Service },
}

/// Who was called. `Display` gives operators the whole of it.
#[derive(Debug, derive_more::Display)]
#[display("{service}{}", region.as_ref().map(|it| format!(" in {it}")).unwrap_or_default())]
pub(crate) struct PeerName {
    service: String,
    region: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Outage {
    peer: Arc<PeerName>,
    reason: String,
    cause: String,
    blame: Blame,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Blame {
    Service,
    /// The service turns down the service user's password or token.
    Credentials,
    /// The project has used up its share of the calls to the service.
    Project,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub kind: RefusalKind,
    pub message: String,
}

/// Neutron's error type, or Nova's and Cinder's envelope.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum RefusalKind {
    #[strum(serialize = "badRequest")]
    BadRequest,
    #[strum(serialize = "conflictingRequest")]
    ConflictingRequest,
    #[strum(serialize = "itemNotFound")]
    ItemNotFound,
    FlatNetworkInUse,
    IpAddressAlreadyAllocated,
    IpAddressInUse,
    NetworkInUse,
    NeutronDbObjectDuplicateEntry,
    OverQuota,
    RouterInterfaceInUseByRoute,
    RoutesExhausted,
    SecurityGroupInUse,
    ServicePortInUse,
    SubnetInUse,
    TunnelIdInUse,
    VlanIdInUse,
    /// The reply has no envelope.
    #[strum(serialize = "")]
    Unnamed,
    /// One that nobody here tells from the rest.
    #[strum(default)]
    Other(String),
}

/// Why a [`Cloud`](crate::Cloud) could not be built.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("Keystone's auth_url must be an http or https URL")]
    AuthUrl,
    #[error("cannot set up the HTTP client")]
    Http(#[from] reqwest::Error),
}

impl Error {
    /// Whether the request was certainly not acted on, and is worth sending again later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_) | Self::NoEndpoint { .. })
    }

    /// Whether the same would be refused again. A conflict counts, since it may be with a name or
    /// an id that only the pod's database takes for the same.
    pub fn is_invalid(&self) -> bool {
        self.is_kind(RefusalKind::BadRequest) || self.is_kind(RefusalKind::ConflictingRequest)
    }

    /// Whether the request may have been acted on.
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// The status of a refusal.
    pub fn status(&self) -> Option<StatusCode> {
        self.refusal().map(|refusal| refusal.status)
    }

    /// Whether this is a refusal of the given [`Refusal::kind`].
    pub fn is_kind(&self, kind: RefusalKind) -> bool {
        self.refusal().is_some_and(|refusal| refusal.kind == kind)
    }

    pub fn is_not_found(&self) -> bool {
        self.status() == Some(StatusCode::NOT_FOUND)
    }

    /// Whether the service is out of reach because it turns down the service user's password or
    /// token.
    pub fn is_service_user_refused(&self) -> bool {
        matches!(self, Self::Transient(outage) if outage.blame == Blame::Credentials)
    }

    /// Whether the call was not sent because its project has too many others under way.
    pub fn is_over_share(&self) -> bool {
        matches!(self, Self::Transient(outage) if outage.blame == Blame::Project)
    }

    /// The text for operators, which may hold URLs but never a token.
    pub fn detail(&self) -> String {
        match self {
            Self::Transient(outage) => outage.detail("is unavailable"),
            Self::Unknown(outage) => outage.detail("did not confirm the request"),
            Self::Refused(Refusal { status, kind, .. }) => {
                format!("{self} ({} {kind})", status.as_u16())
            }
            Self::NoEndpoint { region, service } => {
                format!("The catalog has no {service} endpoint in region {region}.")
            }
        }
    }

    /// Sorts a reply whose status is not a success.
    pub(crate) fn from_reply(peer: &Arc<PeerName>, status: StatusCode, body: &[u8]) -> Self {
        let (kind, message) = explanation(body).unwrap_or_default();
        let kind = kind.as_str().into();
        let outage = || Outage::new(peer, format!("it answered {status}")).caused_by(&message);
        match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Self::Transient(outage())
            }
            _ if !status.is_client_error() && status != StatusCode::NOT_IMPLEMENTED => {
                Self::Unknown(outage())
            }
            _ if message.is_empty() => Self::Refused(Refusal {
                status,
                kind,
                message: format!("{} answered {status}.", peer.service),
            }),
            _ => Self::Refused(Refusal { status, kind, message: redact(&message) }),
        }
    }

    /// Refuses a request that cannot be sent.
    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::Refused(Refusal {
            status: StatusCode::BAD_REQUEST,
            kind: "BadRequest".into(),
            message: message.into(),
        })
    }

    /// For what keeps any call from being made. Only operators see the `cause`.
    pub(crate) fn unprepared(reason: &str, cause: impl ToString) -> Self {
        Self::Transient(Outage::new(&PeerName::new("The pod", None), reason).caused_by(cause))
    }

    /// Recasts the failure of a step that comes before a call, such as logging in: whatever
    /// became of that step, the call itself was not sent and its caller is not at fault.
    pub(crate) fn before_sending(self, reason: &str) -> Self {
        match self {
            Self::Transient(outage) | Self::Unknown(outage) => Self::Transient(outage),
            _ => Self::Transient(Outage {
                blame: match self.status() {
                    Some(StatusCode::UNAUTHORIZED) => Blame::Credentials,
                    _ => Blame::Service,
                },
                ..Outage::new(&PeerName::new("Keystone", None), reason).caused_by(self.detail())
            }),
        }
    }
}

impl PeerName {
    pub(crate) fn new(service: impl ToString, region: Option<&str>) -> Arc<Self> {
        Arc::new(Self { service: service.to_string(), region: region.map(String::from) })
    }

    pub(crate) fn region(&self) -> &str {
        self.region.as_deref().unwrap_or_default()
    }
}

impl Outage {
    pub(crate) fn new(peer: &Arc<PeerName>, reason: impl Into<String>) -> Self {
        let (peer, reason) = (peer.clone(), reason.into());
        Self { peer, reason, cause: String::new(), blame: Blame::Service }
    }

    pub(crate) fn of_rejected_token(peer: &Arc<PeerName>) -> Self {
        Self { blame: Blame::Credentials, ..Self::new(peer, "it rejects the service user's token") }
    }

    pub(crate) fn of_used_share(peer: &Arc<PeerName>) -> Self {
        let reason = "the project has more calls under way there than its share";
        Self { blame: Blame::Project, ..Self::new(peer, reason) }
    }

    pub(crate) fn caused_by(mut self, cause: impl ToString) -> Self {
        self.cause = cause.to_string();
        self
    }

    fn detail(&self, verdict: &str) -> String {
        let Self { peer, reason, cause, .. } = self;
        match cause.is_empty() {
            true => format!("{peer} {verdict}: {reason}."),
            false => format!("{peer} {verdict}: {reason}. ({cause})"),
        }
    }
}

/// The kind and message in any of OpenStack's error envelopes.
fn explanation(body: &[u8]) -> Option<(String, String)> {
    let body: Value = serde_json::from_slice(body).ok()?;
    body.as_object()?.iter().find_map(|(envelope, error)| {
        // Placement sends a list, and Neutron sometimes bare text.
        let error = error.get(0).unwrap_or(error);
        let message =
            [&error["message"], &error["detail"], error].into_iter().find_map(Value::as_str)?;
        let kind = error["type"].as_str().unwrap_or(envelope);
        Some((kind.into(), message.into()))
    })
}

/// A pod's message, made fit for tenants. When a call between two services fails, they quote the
/// URL, or keystoneauth's "endpoint for ... in ... region not found".
pub fn redact(message: &str) -> String {
    let words: Vec<_> = message.split(' ').collect();
    let shown = (0..words.len()).map(|at| match words[at..] {
        [word, ..] if word.contains("://") => "<url>",
        [_, "region", "not", ..] if words[..at].ends_with(&["in"]) => "the pod's",
        _ => words[at],
    });
    shown.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(status: u16, body: &str) -> Error {
        let status = StatusCode::from_u16(status).unwrap();
        Error::from_reply(&PeerName::new("Nova", Some("Pod1")), status, body.as_bytes())
    }

    #[test]
    fn statuses_say_whether_the_pod_may_have_acted() {
        for status in [429, 503] {
            assert!(sorted(status, "").is_transient(), "{status}");
        }
        for status in [302, 500, 502, 504] {
            assert!(sorted(status, "").is_unknown(), "{status}");
        }
        for status in [400, 401, 403, 404, 409, 413] {
            assert_eq!(sorted(status, "").status().unwrap(), status);
        }
    }

    #[test]
    fn every_envelope_yields_its_kind_and_message() {
        for (body, kind, message) in [
            (r#"{"NeutronError":{"type":"X","message":"m"}}"#, "X", "m"),
            (r#"{"NeutronError":"m"}"#, "NeutronError", "m"),
            (r#"{"badRequest":{"message":"m"}}"#, "badRequest", "m"),
            (r#"{"errors":[{"detail":"m"}]}"#, "errors", "m"),
            ("<html>", "", "Nova answered 400 Bad Request."),
        ] {
            let error = sorted(400, body);
            assert!(error.is_kind(kind.into()), "{error:?}");
            assert_eq!(error.to_string(), message);
        }
    }

    #[test]
    fn a_refused_service_user_is_known_by_the_status_and_not_by_the_words() {
        let login = |status, body| sorted(status, body).before_sending("it cannot log in");
        assert!(login(401, "").is_service_user_refused());
        assert!(
            Error::Transient(Outage::of_rejected_token(&PeerName::new("Nova", None)))
                .is_service_user_refused()
        );
        let proxied = r#"{"error":{"message":"The backend failed (401)"}}"#;
        assert!(!login(502, proxied).is_service_user_refused());
        assert!(!login(404, proxied).is_service_user_refused());
    }

    #[test]
    fn only_operators_learn_which_pod_failed() {
        let absent = Error::NoEndpoint { region: "Pod1".into(), service: Service::Compute };
        for error in [sorted(500, ""), sorted(503, ""), absent] {
            assert!(!error.to_string().contains("Pod1"), "{error}");
            assert!(error.detail().contains("Pod1"), "{error:?}");
        }
        let body = r#"{"fault":{"message":"endpoint for image service in Pod1 region not found"}}"#;
        let told = "endpoint for image service in the pod's region not found";
        assert_eq!(sorted(400, body).to_string(), told);
    }

    #[test]
    fn only_the_log_sees_urls() {
        let body = r#"{"fault":{"message":"No route to http://10.0.0.1:9696/v2.0 today"}}"#;
        assert_eq!(sorted(400, body).to_string(), "No route to <url> today");
        assert!(!sorted(500, body).to_string().contains("10.0.0.1"));
        assert!(sorted(500, body).detail().contains("10.0.0.1"));
    }
}
