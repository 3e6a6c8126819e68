//! A user behind a load balancer, for whom a request may end without an answer.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use super::world::World;

pub(super) const NEUTRON: &str = "/network/v2.0";
pub(super) const NOVA: &str = "/compute/v2.1";
pub(super) const CINDER: &str = "/volume/v3";
pub(super) const ADMIN: &str = "/admin/v1.0";

pub(super) struct Client<'a> {
    world: &'a World,
    user: &'static str,
    token: RefCell<String>,
    turn: Cell<usize>,
}

pub(super) struct Answer {
    /// `None` if the connection broke.
    pub(super) status: Option<u16>,
    pub(super) body: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Acknowledged,
    /// It must have had no effect.
    Refused,
    /// It may take effect, at any later time.
    Unknown,
}

impl<'a> Client<'a> {
    pub(super) fn new(world: &'a World, user: &'static str) -> Self {
        Self::with_token(world, user, world.sim.token(user))
    }

    pub(super) fn with_token(world: &'a World, user: &'static str, token: String) -> Self {
        Self { world, user, token: token.into(), turn: Cell::new(0) }
    }

    /// Goes to the replicas in turn, and past those that are down.
    pub(super) async fn send(&self, method: Method, path: &str, body: &Value) -> Answer {
        let is_change = !method.is_safe();
        if is_change {
            self.world.log.note(format!("{} > {method} {path} {body}", self.user));
        }
        let mut may_log_in = true;
        let answer = loop {
            match self.send_once(method.clone(), path, body).await {
                Ok(answer) if answer.status == Some(401) && std::mem::take(&mut may_log_in) => {
                    self.token.replace(self.world.sim.token(self.user));
                }
                Ok(answer) => break answer,
                Err(error) if error.is_connect() => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                Err(_) => break Answer { status: None, body: Value::Null },
            }
        };
        let line = format!("{} < {method} {path} {:?} {}", self.user, answer.status, answer.gist());
        if answer.status == Some(500) {
            self.world.journal.internal_error(&line);
        }
        if is_change {
            self.world.log.note(line);
        }
        answer
    }

    async fn send_once(&self, method: Method, path: &str, body: &Value) -> reqwest::Result<Answer> {
        let urls = &self.world.urls;
        let url = &urls[self.turn.replace(self.turn.get() + 1) % urls.len()];
        let version = if path.starts_with(CINDER) { "volume 3.70" } else { "compute 2.93" };
        let mut request = (self.world.http.request(method, format!("{url}{path}")))
            .header("X-Auth-Token", self.token.borrow().as_str())
            .header("OpenStack-API-Version", version);
        if !body.is_null() {
            request = request.json(body);
        }
        let response = request.send().await?;
        let status = Some(response.status().as_u16());
        let body = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
        Ok(Answer { status, body })
    }

    pub(super) async fn get(&self, path: &str) -> Answer {
        self.send(Method::GET, path, &Value::Null).await
    }

    /// For what must work, since no fault is being injected. A breaker may still be open.
    pub(super) async fn insist(&self, method: Method, path: &str, body: Value) -> Value {
        for earlier_tries in 0..100 {
            let answer = self.send(method.clone(), path, &body).await;
            match answer.status {
                Some(200..300) => return answer.body,
                // A machine that is short of CPU has made an answer late.
                Some(404) if method == Method::DELETE && earlier_tries > 0 => return answer.body,
                None | Some(401 | 502..=504) => {}
                Some(status) => panic!("{method} {path} answered {status}: {}", answer.body),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("{method} {path} keeps failing");
    }

    pub(super) async fn read(&self, path: &str) -> Value {
        self.insist(Method::GET, path, Value::Null).await
    }
}

impl Answer {
    pub(super) fn verdict(&self) -> Verdict {
        match self.status {
            Some(200..300) => Verdict::Acknowledged,
            Some(400..500 | 503) => Verdict::Refused,
            _ => Verdict::Unknown,
        }
    }

    /// What is inside the envelope.
    pub(super) fn content(&self) -> &Value {
        self.body.as_object().and_then(|body| body.values().next()).unwrap_or(&Value::Null)
    }

    fn gist(&self) -> &str {
        let fields = ["message", "id", "port_id"].into_iter();
        fields.filter_map(|field| self.content()[field].as_str()).next().unwrap_or_default()
    }
}
