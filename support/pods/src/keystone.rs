//! The service user's session with Keystone, whose token renews itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use parking_lot::RwLock;
use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::Url;

use crate::identity::TokenBody;
use crate::transport::{Message, Peer};
use crate::{Account, Credentials, Error, Identity, Login, Options, Reply, Standing, urls};

/// The share of a token's life after which it is renewed.
const RENEW_AFTER: f64 = 0.75;
/// How long a token that is due for renewal stays in use after a failed attempt.
const RENEWAL_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct Keystone {
    peer: Arc<Peer>,
    url: Url,
    /// What Keystone takes under `auth`.
    own: Value,
    account: Option<Account>,
    timeout: Duration,
    session: RwLock<Option<Arc<Session>>>,
    /// Held while logging in. It keeps the last failure for those who waited meanwhile.
    login: Mutex<Option<(Instant, Error)>>,
}

pub(crate) struct Session {
    pub(crate) token: SecretString,
    pub(crate) identity: Arc<Identity>,
    started: Instant,
    lifetime: Duration,
}

impl Keystone {
    pub(crate) fn new(credentials: Credentials, peer: Peer, options: &Options) -> Self {
        let Credentials { auth_url, login } = credentials;
        let keystone = Self::at(&auth_url, login.request(), peer.into(), options.timeout);
        match login {
            Login::Password(account) => Self { account: Some(account), ..keystone },
            Login::ApplicationCredential { .. } => keystone,
        }
    }

    pub(crate) fn at(url: &Url, own: Value, peer: Arc<Peer>, timeout: Duration) -> Self {
        let (url, session, login) =
            (urls::versioned(url, "v3"), RwLock::default(), Mutex::default());
        Self { peer, url, own, account: None, timeout, session, login }
    }

    /// Another user's session with the same Keystone.
    pub(crate) fn beside(&self, own: Value) -> Self {
        Self::at(&self.url, own, self.peer.clone(), self.timeout)
    }

    pub(crate) fn standing(&self) -> Option<Standing> {
        self.peer.standing()
    }

    /// A message for Keystone's own API.
    pub(crate) fn message(&self, method: Method, path: &[&str]) -> Result<Message, Error> {
        Ok(Message::new(method, urls::join(&self.url, path)?))
    }

    /// Calls Keystone as the service user.
    pub(crate) async fn call(&self, message: Message) -> Result<Reply, Error> {
        self.call_peer(&self.peer, message, self.timeout).await
    }

    /// As [`Self::call`], where any status but a success is an error. A null `body` is none.
    pub(crate) async fn ask(
        &self,
        (method, path): (Method, &[&str]),
        query: &[(&str, &str)],
        body: Value,
    ) -> Result<Reply, Error> {
        let mut message = self.message(method, path)?;
        if !query.is_empty() {
            message.url.query_pairs_mut().extend_pairs(query);
        }
        message.json = (!body.is_null()).then(|| body.to_string().into());
        self.call(message).await?.checked()
    }

    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        collection: &str,
        filters: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        self.ask((Method::GET, &[collection]), filters, Value::Null).await?.open(collection)
    }

    pub(crate) async fn role_id(&self, name: &str) -> Result<Option<String>, Error> {
        let roles: Vec<Value> = self.list("roles", &[("name", name)]).await?;
        Ok(roles.first().and_then(|role| role["id"].as_str()).map(String::from))
    }

    /// Calls any service as the service user. A 401 means that the service did nothing, so the
    /// message goes once more with a new token. It never reaches the caller, who would take it
    /// for a verdict on a user's token.
    pub(crate) async fn call_peer(
        &self,
        peer: &Peer,
        mut message: Message,
        deadline: Duration,
    ) -> Result<Reply, Error> {
        for _ in 0..2 {
            let session = self.session().await?;
            message = message.with_token("x-auth-token", &session.token)?;
            let reply = peer.send(&message, deadline).await?;
            if reply.status != StatusCode::UNAUTHORIZED {
                return Ok(reply);
            }
            self.discard(&session);
        }
        Err(peer.rejecting_token())
    }

    /// The current session. While its token is still good, only one caller waits for a renewal.
    pub(crate) async fn session(&self) -> Result<Arc<Session>, Error> {
        let asked = Instant::now();
        let mut last_failure = match self.unexpired() {
            Some(session) if !session.is_due() => return Ok(session),
            Some(session) => match self.login.try_lock() {
                Ok(guard) => guard,
                Err(_) => return Ok(session),
            },
            None => self.login.lock().await,
        };
        match (self.unexpired(), &*last_failure) {
            (Some(session), _) if !session.is_due() => return Ok(session),
            (Some(session), Some((at, _))) if at.elapsed() < RENEWAL_PAUSE => return Ok(session),
            (None, Some((at, error))) if *at >= asked => return Err(error.clone()),
            _ => {}
        }
        match self.log_in_again().await {
            Ok(session) => {
                let mut current = self.session.write();
                Ok(current.insert(Arc::new(session)).clone())
            }
            Err(error) => {
                let error = error.before_sending("the service user cannot log in");
                *last_failure = Some((Instant::now(), error.clone()));
                self.unexpired().ok_or(error)
            }
        }
    }

    fn unexpired(&self) -> Option<Arc<Session>> {
        let current = self.session.read();
        current.clone().filter(|session| session.started.elapsed() < session.lifetime)
    }

    fn discard(&self, rejected: &Arc<Session>) {
        let mut current = self.session.write();
        current.take_if(|session| Arc::ptr_eq(session, rejected));
    }

    pub(crate) async fn log_in(&self, login: &Login) -> Result<Session, Error> {
        self.open(login.request()).await
    }

    /// A session beside the current one, which may have outlived its credential.
    pub(crate) async fn log_in_again(&self) -> Result<Session, Error> {
        self.open(self.own.clone()).await
    }

    /// The service user's, unless that is an application credential.
    pub(crate) fn account(&self) -> Option<&Account> {
        self.account.as_ref()
    }

    /// A session of the service user's in another project than its own.
    pub(crate) async fn visit(&self, project_id: &str) -> Result<Session, Error> {
        let refusal = || Error::bad_request("An application credential is for one project only.");
        let account = self.account().ok_or_else(refusal)?;
        self.open(by_password(account, json!({"project": {"id": project_id}}))).await
    }

    async fn open(&self, auth: Value) -> Result<Session, Error> {
        let mut message = self.message(Method::POST, &["auth", "tokens"])?;
        message.url.set_query(Some("nocatalog"));
        message.json = Some(json!({ "auth": auth }).to_string().into());

        let started = Instant::now();
        let reply = self.peer.send(&message, self.timeout).await?.checked()?;
        let token = reply.headers.get("x-subject-token");
        let token = token.and_then(|token| token.to_str().ok());
        let body: TokenBody = reply.json()?;
        // Measured on Keystone's clock alone, in case ours differs.
        let issued_at = body.issued_at().unwrap_or_else(Utc::now);
        let (Some(token), Some(identity)) = (token, body.into_identity()) else {
            return Err(reply.unreadable("it holds no scoped token"));
        };
        let lifetime = (identity.expires_at - issued_at).to_std();
        Ok(Session {
            token: token.into(),
            identity: Arc::new(identity),
            started,
            lifetime: lifetime.unwrap_or_default(),
        })
    }
}

impl Login {
    /// What Keystone takes under `auth`.
    pub fn request(&self) -> Value {
        match self {
            Self::Password(account) if account.project_name.is_empty() => {
                by_password(account, json!({"system": {"all": true}}))
            }
            Self::Password(account) => {
                let (name, domain) = (&account.project_name, &account.project_domain_name);
                by_password(account, json!({"project": {"name": name, "domain": {"name": domain}}}))
            }
            Self::ApplicationCredential { id, secret } => json!({"identity": {
                "methods": ["application_credential"],
                "application_credential": {"id": id, "secret": secret.expose_secret()},
            }}),
        }
    }
}

fn by_password(account: &Account, scope: Value) -> Value {
    let user = json!({
        "name": account.username,
        "domain": {"name": account.user_domain_name},
        "password": account.password.expose_secret(),
    });
    json!({"identity": {"methods": ["password"], "password": {"user": user}}, "scope": scope})
}

impl Session {
    fn is_due(&self) -> bool {
        self.started.elapsed() >= self.lifetime.mul_f64(RENEW_AFTER)
    }
}
