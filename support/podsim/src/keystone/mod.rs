//! Keystone: logins and tokens.

mod accounts;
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

const EXPIRED_ARE_KNOWN: Duration = Duration::from_secs(600);

pub(crate) struct Keystone {
    pub(crate) directory: Directory,
    pub(crate) catalog: Catalog,
    /// Shared with the pods that obey them.
    pub(crate) limits: Arc<Mutex<Limits>>,
    pub(crate) token_lifetime: Duration,
    tokens: HashMap<String, Token>,
    /// The users' names, by the ids. The secret of each is [`PASSWORD`].
    pub(crate) credentials: HashMap<String, String>,
}

struct Token {
    user: User,
    scope: Scope,
    issued_at: DateTime<Utc>,
    expires_at: DateTime<Utc>,
}

#[derive(Clone)]
pub enum Scope {
    Unscoped,
    /// The user's.
    Project,
    Domain,
    System,
    /// The user's project, by a credential with this id and these access rules, which may be null.
    Credential(String, Value),
}

impl Keystone {
    pub(crate) fn new() -> Self {
        Self {
            directory: Directory::new(),
            catalog: Catalog::default(),
            limits: Arc::default(),
            token_lifetime: Duration::from_secs(3600),
            tokens: HashMap::new(),
            credentials: HashMap::new(),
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

    /// Whom a request's tokens stand for, as keystonemiddleware sees it. It lets access rules pass
    /// only if they name the very path, and has no wildcards.
    pub(crate) fn caller(&self, request: &Request, path: &str) -> Option<Caller> {
        let service = request.header("x-service-token").map(|token| self.valid(token, false));
        if service.is_some_and(|it| it.is_none_or(|it| !it.user.caller().has_role("service"))) {
            return None;
        }
        let token = self.valid(request.header("x-auth-token")?, service.is_some())?;
        let mut caller = token.user.caller();
        caller.has_service_token = service.is_some();
        match &token.scope {
            Scope::Unscoped => return None,
            Scope::Domain | Scope::System => caller.project_id.clear(),
            Scope::Credential(_, Value::Array(rules)) if service.is_none() => {
                rules.iter().find(|it| it["method"] == request.method && it["path"] == path)?;
            }
            _ => {}
        }
        Some(caller)
    }

    pub(crate) fn token_for(&mut self, name: &str, scope: Scope) -> Option<String> {
        let user = self.directory.user(name)?.clone();
        Some(self.issue(user, scope))
    }

    pub(crate) fn expire(&mut self, token: &str) {
        self.tokens.get_mut(token).expect("no such token").expires_at = Utc::now();
    }

    pub(crate) fn revoke_tokens(&mut self, name: &str) {
        self.tokens.retain(|_, token| token.user.name != name);
    }

    pub(crate) fn revoke_credential(&mut self, id: &str) {
        self.credentials.remove(id);
        self.tokens
            .retain(|_, token| !matches!(&token.scope, Scope::Credential(own, _) if own == id));
    }

    fn valid(&self, token: &str, allow_expired: bool) -> Option<&Token> {
        let has_role = |user: &User| {
            self.directory.user(&user.name).is_some_and(|own| own.project_id == user.project_id)
                || self.directory.visitor(user, &user.project_id).is_some()
        };
        self.tokens
            .get(token)
            .filter(|it| (allow_expired || it.expires_at > Utc::now()) && has_role(&it.user))
    }

    fn issue(&mut self, user: User, scope: Scope) -> String {
        let (text, issued_at) = (format!("sim-{}", new_hex_id()), Utc::now());
        let expires_at = issued_at + self.token_lifetime;
        self.tokens.retain(|_, token| token.expires_at + EXPIRED_ARE_KNOWN > issued_at);
        self.tokens.insert(text.clone(), Token { user, scope, issued_at, expires_at });
        text
    }

    fn log_in(&mut self, request: &Request) -> Result {
        let auth = request.open("auth")?;
        let (user, scope) = self.authorize(auth).ok_or_else(Error::unauthorized)?;
        let token = self.issue(user, scope);
        Ok(Response { status: 201, ..self.describe(&token, request)? })
    }

    /// Users have on the system the roles that they have in their own project.
    fn authorize(&self, auth: &Value) -> Option<(User, Scope)> {
        let (identity, scope) = (&auth["identity"], &auth["scope"]);
        if let Some(credential) = identity.get("application_credential") {
            let name = self.credentials.get(credential.id())?;
            let user = self.directory.user(name)?.clone();
            let is_good = credential["secret"] == PASSWORD && scope.is_null();
            return is_good.then(|| (user, Scope::Credential(credential.id().into(), Value::Null)));
        }
        if let Some(made) = self.directory.made_user(&identity["password"]["user"]) {
            return Some((self.directory.visitor(&made, scope["project"].id())?, Scope::Project));
        }
        let (user, project) = (self.authenticate(identity)?, &scope["project"]);
        Some(match scope {
            Value::Null => (user.clone(), Scope::Unscoped),
            _ if scope["system"]["all"] == true => (user.clone(), Scope::System),
            _ if refers_to(project, &user.project_id, &user.project_name) => {
                (user.clone(), Scope::Project)
            }
            _ => (self.directory.visitor(user, project.id())?, Scope::Project),
        })
    }

    fn authenticate(&self, identity: &Value) -> Option<&User> {
        if identity["methods"] == json!(["token"]) {
            return self.valid(identity["token"].id(), false).map(|token| &token.user);
        }
        let claimed = &identity["password"]["user"];
        let mut users = self.directory.users().filter(|_| claimed["password"] == PASSWORD);
        users.find(|user| refers_to(claimed, &user.id, &user.name))
    }

    /// The token that the request asks about.
    fn subject<'a>(&self, request: &'a Request) -> Result<&'a str> {
        let subject = request.header("x-subject-token").unwrap_or_default();
        let knows_rules = request.header("openstack-identity-access-rules").is_some();
        let token = self.valid(subject, request.flag("allow_expired"));
        let token = token
            .filter(|it| knows_rules || !matches!(it.scope, Scope::Credential(_, Value::Array(_))));
        let token = token.ok_or_else(|| Error::not_found("Could not find token."))?;
        if token.user.id != request.caller.user_id && !request.caller.has_role("service") {
            request.caller.require_admin("identity:validate_token")?;
        }
        Ok(subject)
    }

    fn describe(&self, text: &str, request: &Request) -> Result {
        let Token { user, scope, issued_at, expires_at } = &self.tokens[text];
        let domain = json!({"id": "default", "name": "Default"});
        let mut token = json!({
            "methods": ["password"],
            "user": {"id": user.id, "name": user.name, "domain": domain},
            "audit_ids": [],
            "issued_at": issued_at.to_rfc3339_opts(SecondsFormat::Micros, true),
            "expires_at": expires_at.to_rfc3339_opts(SecondsFormat::Micros, true),
        });
        match scope {
            Scope::Unscoped => {}
            Scope::Domain => token["domain"] = domain,
            Scope::System => token["system"] = json!({"all": true}),
            Scope::Project | Scope::Credential(..) => {
                token["project"] =
                    json!({"id": user.project_id, "name": user.project_name, "domain": domain});
            }
        }
        if let Scope::Credential(id, rules) = scope {
            token["application_credential"] = json!({"id": id, "access_rules": rules});
        }
        if !matches!(scope, Scope::Unscoped) {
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
