//! Finds out whose request it is before anything else, and holds each project to its share.
//!
//! A client without a good token is treated as a project named after its address. It gets no more
//! than a small body read, and is slowed as soon as it is costly.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::CONTENT_LENGTH;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use futures::future::OptionFuture;
use futures::stream;
use moka::future::Cache;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use trefoil_pods::TokenError;
use trefoil_shares::{Pace, Priority, Slot, Slots, Usage, aside};
use trefoil_telemetry::RequestId;

use super::auth::{Authenticated, Verdict};
use super::connections::Connection;
use super::intake::Intake;
use super::refusal::Refusal;
use super::request_id::span;
use crate::App;
use crate::audit::Subject;

/// For each request that a project may have running, so many more may wait.
const WAITING: usize = 3;
/// A client that tries again at once must not keep a processor busy with its refusals.
const REFUSAL_PAUSE: Duration = Duration::from_millis(250);
/// For this long after a project's request, the other projects are held to their shares of time.
const COMPANY: Duration = Duration::from_secs(2);
/// A project that sends such requests one at a time is never slowed.
const CHEAP: Duration = Duration::from_millis(50);
/// Paced requests that usually take longer run on threads of their own.
const COSTLY: Duration = Duration::from_millis(3);
/// The seconds a second that all requests from one address without a good token may take.
const STRANGERS_ALLOWANCE: f64 = 0.2;
/// A smaller answer is not worth accounting for while it is sent.
const LARGE_ANSWER: usize = 256 << 10;

pub(crate) struct Admission {
    app: App,
    intake: Intake,
    /// The requests that change something. Shutdown waits for them.
    changes: TaskTracker,
    present: Slots,
    running: Slots,
    paces: Cache<String, Arc<Pace>>,
    /// The two projects that have called last, the latest first.
    latest: Mutex<[(String, Instant); 2]>,
    /// The seconds a second that a project may take: a quarter of the processors.
    allowance: f64,
}

/// Put among an answer's extensions, it is held until a large body has been sent.
#[derive(Clone)]
pub(crate) struct Held(#[expect(dead_code, reason = "it is only dropped")] pub(crate) Arc<Slot>);

pub(crate) async fn admit(
    State(admission): State<Arc<Admission>>,
    mut request: Request,
    next: Next,
) -> Response {
    let connection = request.extensions_mut().remove::<Connection>();
    let protection = connection.as_ref().map(Connection::protect);
    let (mut head, body) = request.into_parts();
    let (verdict, stranger) = admission.authenticate(&head).instrument(span(None)).await;
    let identity = verdict.as_ref().ok().map(|user| user.identity.clone());
    let subject = Subject::of(&head, identity.clone());
    head.extensions.insert(Verdict(verdict));

    // A user without a project has a share of the same size.
    let project = identity.as_deref().map(|it| match it.has_project() {
        true => it.project_id.clone(),
        false => format!("user {}", it.user_id),
    });
    connection.iter().for_each(|it| it.set_owner(project.clone()));
    let usage = project.as_deref().map_or(stranger, Usage::of);
    // Only a project's own share of requests keeps connections from being closed for room.
    let protection = protection.filter(|_| project.is_some());
    let request = Request::from_parts(head, body);
    let serving = admission.clone().serve(project, protection, subject.clone(), request, next);
    let mut response = match usage.scope(serving).instrument(span(identity.as_deref())).await {
        Ok(response) => response,
        Err(refusal) => {
            let pause = refusal.is_for_too_many().then(|| tokio::time::sleep(REFUSAL_PAUSE));
            let response = refusal.into_response(subject.path());
            admission.app.trail.record(&subject, response.status(), &[]);
            OptionFuture::from(pause).await;
            response
        }
    };
    if let Some(identity) = identity {
        response.extensions_mut().insert(identity);
    }
    response
}

impl Admission {
    pub(crate) fn new(app: App, changes: TaskTracker) -> Arc<Self> {
        let api = &app.config.api;
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        Arc::new(Self {
            intake: Intake::new(api.max_body_bytes),
            present: Slots::each(api.project_requests * (1 + WAITING)),
            running: Slots::each(api.project_requests),
            paces: Cache::builder().max_capacity(100_000).time_to_idle(COMPANY * 30).build(),
            latest: [(); 2].map(|()| (String::new(), Instant::now())).into(),
            allowance: (processors as f64 / 4.0).max(0.5),
            changes,
            app,
        })
    }

    /// Also returns the usage of the client's address, which pays if the token is no good.
    async fn authenticate(&self, head: &Parts) -> (Result<Authenticated, TokenError>, Usage) {
        let address = head.extensions.get::<ConnectInfo<SocketAddr>>().map(|it| it.ip());
        // A balancer's probes must not wait behind the strangers that it passes on.
        let is_probe = matches!(head.uri.path(), "/healthz" | "/readyz");
        let stranger = Usage::of(&format!("{address:?} {is_probe}"));
        let validate = async {
            let began = Instant::now();
            let verdict = Authenticated::from_tokens(&self.app, head).await;
            if let Err(TokenError::Invalid) = verdict {
                // Keystone's time is as scarce as ours.
                Usage::charge(began.elapsed());
            }
            verdict
        };
        (stranger.clone().scope(validate).await, stranger)
    }

    async fn serve(
        self: Arc<Self>,
        project: Option<String>,
        protection: Option<impl Send + 'static>,
        subject: Subject,
        request: Request,
        next: Next,
    ) -> Result<Response, Refusal> {
        let (usage, api) = (Usage::current().expect("the caller sets it"), &self.app.config.api);
        if let Some(project) = &project
            && !self.app.rate_limit.admits(project).await
        {
            return Err(Refusal::TooFast(self.app.rate_limit.per_second));
        }
        // A stranger's body must not hold a slot, which all behind one proxy share.
        let request = if project.is_none() { self.intake.trim(request).await? } else { request };
        let most = api.project_requests * (1 + WAITING);
        let present = self.present.try_take().ok_or(Refusal::TooMany(most))?;
        let running = self.running.take().await;

        let allowance = if project.is_some() { self.allowance } else { STRANGERS_ALLOWANCE };
        let pace = self
            .paces
            .get_with_by_ref(usage.project(), async { Pace::new(allowance).into() })
            .await;
        let is_modest = self.present.is_alone() && pace.usual() < CHEAP;
        let is_watched = project.as_deref().is_none_or(|project| self.has_company(project));
        let booked = if is_watched && !is_modest { Some(pace.turn().await) } else { None };
        let priority = match (pace.is_overdrawn(), request.method().is_safe()) {
            (false, _) => Priority::Usual,
            (true, false) => Priority::Low,
            (true, true) => Priority::Idle,
        };
        // Also if the client hangs up, or that would make its requests free.
        let bill = Bill { pace, booked, usage: usage.clone() };

        let (request, body) = self.intake.admit(request).await?;
        let (is_safe, trail) = (request.method().is_safe(), self.app.trail.clone());
        let work = async move {
            let response = trail.follow(subject, request, next).await;
            drop((body, bill, protection));
            until_sent(response, (present, running)).await
        };
        let is_costly = booked.is_some_and(|usual| usual > COSTLY);
        if is_safe && !is_costly {
            return Ok(work.await);
        }
        let id = RequestId::current().unwrap_or_else(RequestId::random);
        let work = id.scope(usage.scope(work)).in_current_span();
        let work =
            async move { if is_costly { aside(priority, work).await } else { Ok(work.await) } };
        // Hyper drops a handler whose client hangs up, which would leave a change half made.
        let outcome = if is_safe { work.await } else { self.changes.spawn(work).await.flatten() };
        outcome.map_err(|_| Refusal::Panicked)
    }

    /// Notes the project's request, and says whether another has sent one of late.
    fn has_company(&self, project: &str) -> bool {
        let (latest, now) = (&mut *self.latest.lock(), Instant::now());
        if latest[0].0 != project {
            latest.swap(0, 1);
            project.clone_into(&mut latest[0].0);
        }
        latest[0].1 = now;
        !latest[1].0.is_empty() && now - latest[1].1 < COMPANY
    }
}

/// Settles a request's time when it is dropped.
struct Bill {
    pace: Arc<Pace>,
    booked: Option<Duration>,
    usage: Usage,
}

impl Drop for Bill {
    fn drop(&mut self) {
        self.pace.settle(self.booked, self.usage.spent());
    }
}

/// Keeps the slots for as long as a large answer is in memory, since its client may not read it.
async fn until_sent(response: Response, slots: (Slot, Slot)) -> Response {
    #[derive(derive_more::AsRef)]
    struct Sending(
        #[as_ref([u8])] Bytes,
        #[expect(dead_code, reason = "it is only dropped")] Box<dyn Send>,
    );

    let (mut head, body) = response.into_parts();
    let held = head.extensions.remove::<Held>();
    if axum::body::HttpBody::size_hint(&body).lower() < LARGE_ANSWER as u64 {
        return Response::from_parts(head, body);
    }
    let body = to_bytes(body, usize::MAX).await.expect("answers are whole in memory");
    let body = Bytes::from_owner(Sending(body, Box::new((slots, held))));
    head.headers.insert(CONTENT_LENGTH, body.len().into());
    // Copying megabytes to a socket at once would keep this thread from the other requests.
    let pieces = stream::unfold(body, async |mut rest| {
        tokio::task::yield_now().await;
        let piece = rest.split_to(rest.len().min(LARGE_ANSWER));
        (!piece.is_empty()).then_some((Ok::<_, Infallible>(piece), rest))
    });
    Response::from_parts(head, Body::from_stream(pieces))
}
