//! Keystone: logins and tokens.

mod catalog;
mod directory;
mod limits;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use catalog::Catalog;
use chrono::{DateTime, SecondsFormat, Utc};
pub(crate) use directory::Caller;
use directory::{Directory, User};
pub(crate) use limits::Limits;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::http::{Error, Request, Response, Result};
use crate::table::Row;

/// Every user's password.
pub const PASSWORD: &str = "trefoil-demo";

pub(crate) struct Keystone {
    pub(crate) directory: Directory,
    pub(crate) catalog: Catalog,
    /// Shared with the pods that obey them.
    pub(crate) limits: Arc<Mutex<Limits>>,
    pub(crate) token_lifetime: Duration,
    tokens: HashMap<String, Token>,
}

struct Token {
    user: User,
    /// Whether it is scoped to the user's project.
    scoped: bool,
    issued_at: DateTime<Utc>,
    expires_at: DateTime<Utc>,
}

impl Keystone {
    pub(crate) fn new() -> Self {
        Self {
            directory: Directory::new(),
            catalog: Catalog::default(),
            limits: Arc::default(),
            token_lifetime: Duration::from_secs(3600),
            tokens: HashMap::new(),
        }
    }

    pub(crate) fn handle(&mut self, request: &Request) -> Result {
        match (&*request.method, &*request.segments()) {
            ("POST", ["auth", "tokens"]) => self.log_in(request),
            ("GET" | "HEAD", ["auth", "tokens"]) => self.describe(self.subject(request)?, request),
            ("DELETE", ["auth", "tokens"]) => {
                self.tokens.remove(self.subject(request)?);
                Ok(Response::empty(204))
            }
            ("GET", ["auth", "catalog"]) => {
                Ok(Response::ok(json!({"catalog": self.catalog.view(&request.caller.project_id)})))
            }
            (_, ["regions" | "services" | "endpoints", ..]) => self.catalog.handle(request),
            (_, ["limits" | "registered_limits", ..]) => self.limits.lock().handle(request),
            _ => self.directory.handle(request),
        }
    }

    /// Whom a token stands for, if it is valid and scoped to a project.
    pub(crate) fn caller(&self, token: &str) -> Option<Caller> {
        self.valid(token).filter(|token| token.scoped).map(|token| token.user.caller())
    }

    pub(crate) fn token_for(&mut self, name: &str) -> Option<String> {
        let user = self.directory.user(name)?.clone();
        Some(self.issue(user, true))
    }

    pub(crate) fn revoke_tokens(&mut self, name: &str) {
        self.tokens.retain(|_, token| token.user.name != name);
    }

    fn valid(&self, token: &str) -> Option<&Token> {
        let has_role = |user: &User| {
            self.directory.user(&user.name).is_some_and(|own| own.project_id == user.project_id)
                || self.directory.visitor(user, &user.project_id).is_some()
        };
        self.tokens.get(token).filter(|it| it.expires_at > Utc::now() && has_role(&it.user))
    }

    fn issue(&mut self, user: User, scoped: bool) -> String {
        let (text, issued_at) = (format!("sim-{}", new_hex_id()), Utc::now());
        let expires_at = issued_at + self.token_lifetime;
        self.tokens.retain(|_, token| token.expires_at > issued_at);
        self.tokens.insert(text.clone(), Token { user, scoped, issued_at, expires_at });
        text
    }

    fn log_in(&mut self, request: &Request) -> Result {
        let auth = request.open("auth")?;
        let user = self.authenticate(&auth["identity"]).ok_or_else(Error::unauthorized)?;
        let project = &auth["scope"]["project"];
        let scoped = auth["scope"].is_object();
        let user = match scoped && !refers_to(project, &user.project_id, &user.project_name) {
            true => self.directory.visitor(user, project.id()).ok_or_else(Error::unauthorized)?,
            false => user.clone(),
        };
        let token = self.issue(user, scoped);
        Ok(Response { status: 201, ..self.describe(&token, request)? })
    }

    fn authenticate(&self, identity: &Value) -> Option<&User> {
        if identity["methods"] == json!(["token"]) {
            return self.valid(identity["token"].id()).map(|token| &token.user);
        }
        let claimed = &identity["password"]["user"];
        let mut users = self.directory.users().filter(|_| claimed["password"] == PASSWORD);
        users.find(|user| refers_to(claimed, &user.id, &user.name))
    }

    /// The token that the request asks about.
    fn subject<'a>(&self, request: &'a Request) -> Result<&'a str> {
        let subject = request.header("x-subject-token").unwrap_or_default();
        let token = self.valid(subject).ok_or_else(|| Error::not_found("Could not find token."))?;
        if token.user.id != request.caller.user_id && !request.caller.has_role("service") {
            request.caller.require_admin("identity:validate_token")?;
        }
        Ok(subject)
    }

    fn describe(&self, text: &str, request: &Request) -> Result {
        let Token { user, scoped, issued_at, expires_at } = &self.tokens[text];
        let domain = json!({"id": "default", "name": "Default"});
        let mut token = json!({
            "methods": ["password"],
            "user": {"id": user.id, "name": user.name, "domain": domain},
            "audit_ids": [],
            "issued_at": issued_at.to_rfc3339_opts(SecondsFormat::Micros, true),
            "expires_at": expires_at.to_rfc3339_opts(SecondsFormat::Micros, true),
        });
        if *scoped {
            token["project"] =
                json!({"id": user.project_id, "name": user.project_name, "domain": domain});
            token["roles"] = user.roles.iter().map(|it| json!({"id": it, "name": it})).collect();
            if request.param("nocatalog").is_none() {
                token["catalog"] = self.catalog.view(&user.project_id);
            }
        }
        Ok(Response::ok(json!({"token": token})).with_header("x-subject-token", text))
    }
}

/// A name counts only together with its domain.
fn refers_to(reference: &Value, id: &str, name: &str) -> bool {
    let domain = &reference["domain"];
    let in_default =
        domain["id"] == "default" || domain.text("name").eq_ignore_ascii_case("default");
    reference["id"] == id || reference["name"] == name && in_default
}

fn new_hex_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Keystone's lists ignore filters on fields that they do not have.
fn list<'a>(request: &Request, name: &str, rows: impl Iterator<Item = &'a Value>) -> Response {
    let matches = |row: &&Value| {
        let mut filters = request.query.iter();
        filters.all(|(key, text)| row.get(key).is_none_or(|it| crate::table::is_spelled(it, text)))
    };
    let rows: Vec<_> = rows.filter(matches).collect();
    Response::ok(json!({name: rows, "links": {"next": null, "previous": null}}))
}
