//! Calls to an API whose address and token the caller has found for itself.

use reqwest::Method;
use secrecy::SecretString;
use serde_json::Value;
use url::Url;

use crate::error::PeerName;
use crate::transport::{Http, Message, Peer};
use crate::{Error, Options, Reply, SetupError, urls};

/// One API, with the deadline, proxy rules and trusted authorities of any other call.
pub struct Direct {
    peer: Peer,
    root: Url,
    http: Http,
    options: Options,
}

impl Direct {
    /// `name` stands for the API in errors.
    pub fn new(name: &str, root: Url, options: Options) -> Result<Self, SetupError> {
        Ok(Self::over(Http::new(&options)?, name, root, options))
    }

    /// Another API, without loading the system's certificates again.
    pub fn beside(&self, name: &str, root: Url) -> Self {
        Self::over(self.http.clone(), name, root, self.options.clone())
    }

    fn over(http: Http, name: &str, root: Url, options: Options) -> Self {
        let peer = Peer::new(PeerName::new(name, None), http.clone(), &options);
        Self { peer, root, http, options }
    }

    /// Returns the reply whatever its status.
    pub async fn send(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        token: Option<&SecretString>,
        body: Option<Value>,
    ) -> Result<Reply, Error> {
        let mut message = Message::new(method, urls::join(&self.root, path)?);
        if !query.is_empty() {
            message.url.query_pairs_mut().extend_pairs(query);
        }
        if let Some(token) = token {
            message = message.with_token("x-auth-token", token)?;
        }
        message.json = body.map(|body| body.to_string().into());
        Box::pin(self.peer.send(&message, self.options.timeout)).await
    }
}
