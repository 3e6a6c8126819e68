//! The way of one call through a service: parsing, token, microversion, fault and handler.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio::time::sleep;

use super::Responder;
use crate::api::Api;
use crate::faults::Fault;
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::table::new_id;
use crate::{Call, Mishap};

pub(super) async fn serve(
    State(responder): State<Arc<Responder>>,
    head: Parts,
    body: Bytes,
) -> axum::response::Response {
    let is_kept = responder.keeps_connections.load(Relaxed);
    if is_kept && responder.is_down.load(Relaxed) {
        return broken_connection();
    }
    // A task of its own, because a real service goes on working when its client hangs up.
    let exchanges = responder.exchanges.clone();
    let exchange = exchanges.spawn(async move { responder.exchange(head, &body).await });
    match exchange.await {
        Ok(Some(response)) => encode(response, is_kept),
        Ok(None) => broken_connection(),
        Err(panic) => encode(Response::new(500, panic.to_string().into()), is_kept),
    }
}

impl Responder {
    /// `None` if the reply is to be lost.
    async fn exchange(self: Arc<Self>, head: Parts, body: &[u8]) -> Option<Response> {
        let (uri, mut request) = (head.uri.clone(), self.parse(head));
        let admission = self.admit(&mut request, uri.path(), body);
        let fault = self.script.lock().receive(logged(&request));
        let (responder, version) = (self.clone(), request.version);
        let act = move || admission.and_then(|()| responder.act(&request));
        let failure = |status| Err(Error::typed(status, "InjectedFault", "Injected fault."));
        let outcome = match fault {
            None => act(),
            Some(Fault::Refuse(error)) => Err(error),
            Some(Fault::Mishap(Mishap::Refuse(status))) => failure(status),
            Some(Fault::Mishap(Mishap::Drop)) => return None,
            Some(Fault::Mishap(Mishap::LoseReply)) => {
                let _ = act();
                return None;
            }
            Some(Fault::Mishap(Mishap::FailAfterActing)) => act().and(failure(500)),
            Some(Fault::Mishap(Mishap::Delay { request, reply })) => {
                sleep(request).await;
                let outcome = act();
                sleep(reply).await;
                outcome
            }
            Some(Fault::Mishap(Mishap::ActLate(delay))) => {
                self.exchanges.spawn(async move {
                    sleep(delay).await;
                    let _ = act();
                });
                return Some(Response::empty(504));
            }
            Some(Fault::HoldRequest(gate)) => {
                gate.pass().await;
                let outcome = act();
                gate.note_acted();
                outcome
            }
            Some(Fault::HoldReply(gate)) => {
                let outcome = act();
                gate.note_acted();
                gate.pass().await;
                outcome
            }
        };
        let response = outcome.unwrap_or_else(|error| self.api.error(error));
        Some(match *self.microversions.lock() {
            Some(range) => range.stamp(response, version),
            None => response,
        })
    }

    fn parse(&self, head: Parts) -> Request {
        let segments = head.uri.path().split('/').filter(|segment| !segment.is_empty());
        let segments = segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy());
        let mut segments = segments.map(String::from).peekable();
        let version = segments.next_if(|segment| Some(&**segment) == self.api.version());
        let takes_project = matches!(self.api, Api::Nova | Api::Cinder);
        let project = segments.next_if(|segment| takes_project && is_project_id(segment));
        let root = [Some(self.url.clone()), version, project];
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        Request {
            method: head.method.to_string(),
            path: segments.collect(),
            query: query.into_owned().collect(),
            headers: head.headers,
            body: Value::Null,
            caller: Caller::default(),
            version: 0,
            root: root.into_iter().flatten().collect::<Vec<_>>().join("/"),
        }
    }

    /// Fills in the request's body, caller and microversion.
    fn admit(&self, request: &mut Request, path: &str, body: &[u8]) -> Result<()> {
        if !body.is_empty() {
            request.body = serde_json::from_slice(body)
                .map_err(|_| Error::bad_request("Malformed JSON in request body."))?;
        }
        let is_login = request.method == "POST" && request.path == ["auth", "tokens"];
        if !request.path.is_empty() && !is_login {
            let caller = self.keystone.lock().caller(request, path);
            request.caller = caller.ok_or_else(Error::unauthorized)?;
            let last = request.root.rsplit('/').next().unwrap_or_default();
            if is_project_id(last) && last != request.caller.project_id {
                return Err(Error::bad_request("The URL's project is not the token's."));
            }
        }
        if let Some(range) = *self.microversions.lock() {
            request.version = range.negotiate(request)?;
        }
        Ok(())
    }

    fn act(&self, request: &Request) -> Result {
        let versioned = request.root != self.url;
        if request.path.is_empty() {
            Ok(self.api.discovery(&self.url, *self.microversions.lock(), versioned))
        } else if versioned || self.api.version().is_none() {
            (self.handler)(request)
        } else {
            Err(request.not_simulated())
        }
    }
}

fn is_project_id(segment: &str) -> bool {
    segment.len() == 32 && segment.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn logged(request: &Request) -> Call {
    Call {
        method: request.method.clone(),
        path: format!("/{}", request.path.join("/")),
        query: request.query.clone(),
        body: request.body.clone(),
        user: request.caller.user_name.clone(),
        has_service_token: request.caller.has_service_token,
        request_id: request.header("x-openstack-request-id").map(String::from),
    }
}

fn encode(Response { status, headers, body }: Response, is_kept: bool) -> axum::response::Response {
    // Ordinarily no connection outlives its call, so that all that an outage does is refuse.
    let mut response = axum::response::Response::builder()
        .status(status)
        .header("connection", if is_kept { "keep-alive" } else { "close" })
        .header("x-openstack-request-id", format!("req-{}", new_id()));
    let is_data = headers.iter().any(|(name, _)| *name == "content-type");
    for (name, value) in headers {
        response = response.header(name, value);
    }
    let response = match body {
        Value::Null => response.body(Body::empty()),
        Value::String(data) if is_data => response.body(data.into()),
        body => response.header("content-type", "application/json").body(body.to_string().into()),
    };
    response.expect("statuses and headers are the simulator's own")
}

fn broken_connection() -> axum::response::Response {
    let failure = [Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionAborted))];
    axum::response::Response::new(Body::from_stream(futures::stream::iter(failure)))
}
