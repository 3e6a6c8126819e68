//! The `linux` driver: a client of the agent's HTTP API.

use std::net::IpAddr;

use async_trait::async_trait;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use trefoil_l2gw_protocol::{
    Amendment, Held, Observed, ObservedLinks, ProbeFrame, ProbePort, ProbeReport, Reason, Refusal,
    Wanted, WantedLinks, validate_credential,
};
use url::{Host, Url};
use uuid::Uuid;

use super::{Driver, Error, PathMtu};

pub(super) struct AgentClient {
    http: reqwest::Client,
    url: String,
    credential: SecretString,
}

#[async_trait]
impl Driver for AgentClient {
    async fn apply(&self, network: Uuid, wanted: &Wanted) -> Result<Observed, Error> {
        let request = self.request(Method::PUT, &format!("networks/{network}")).json(wanted);
        self.ask(request).await
    }

    async fn amend(&self, network: Uuid, amendment: &Amendment) -> Result<bool, Error> {
        let request = self.request(Method::PATCH, &format!("networks/{network}")).json(amendment);
        match self.send(request).await? {
            Ok(_) => Ok(true),
            Err(Refusal { reason: Reason::Diverged, .. }) => Ok(false),
            Err(refusal) => Err(self.refused(refusal)),
        }
    }

    async fn withdraw(&self, network: Uuid, generation: u64) -> Result<(), Error> {
        let request =
            self.request(Method::DELETE, &format!("networks/{network}?generation={generation}"));
        self.send(request).await?.map(drop).map_err(|refusal| self.refused(refusal))
    }

    async fn observe(&self, network: Uuid) -> Result<Option<Observed>, Error> {
        match self.send(self.request(Method::GET, &format!("networks/{network}"))).await? {
            Ok(response) => self.read(response).await.map(Some),
            Err(Refusal { reason: Reason::NotHeld, .. }) => Ok(None),
            Err(refusal) => Err(self.refused(refusal)),
        }
    }

    async fn networks(&self) -> Result<Vec<Held>, Error> {
        let request = self.request(Method::GET, "networks");
        self.ask(request).await
    }

    async fn set_links(&self, wanted: &WantedLinks) -> Result<ObservedLinks, Error> {
        self.ask(self.request(Method::PUT, "links").json(wanted)).await
    }

    async fn links(&self) -> Result<ObservedLinks, Error> {
        self.ask(self.request(Method::GET, "links")).await
    }

    async fn rotate_key(&self) -> Result<ObservedLinks, Error> {
        self.ask(self.request(Method::POST, "key")).await
    }

    async fn path_mtu(&self, from: IpAddr, to: IpAddr) -> Result<PathMtu, Error> {
        #[derive(Deserialize)]
        struct Measured {
            mtu: Option<u32>,
        }

        match self.send(self.request(Method::GET, &format!("path-mtu?from={from}&to={to}"))).await?
        {
            Ok(response) => {
                let Measured { mtu } = self.read(response).await?;
                Ok(mtu.map_or(PathMtu::Silent, PathMtu::Bytes))
            }
            // A simulated agent sends no packets.
            Err(Refusal { reason: Reason::NoSuchCall, .. }) => Ok(PathMtu::NotMeasured),
            Err(refusal) => Err(self.refused(refusal)),
        }
    }

    async fn plug_probe(&self, network: Uuid, port: ProbePort) -> Result<bool, Error> {
        let request = self.request(Method::PUT, &format!("networks/{network}/probe")).json(&port);
        match self.send(request).await? {
            Ok(_) => Ok(true),
            Err(Refusal { reason: Reason::NoSuchCall, .. }) => Ok(false),
            Err(refusal) => Err(self.refused(refusal)),
        }
    }

    async fn probe(&self, network: Uuid, frames: &[ProbeFrame]) -> Result<ProbeReport, Error> {
        let request = self.request(Method::POST, &format!("networks/{network}/probe")).json(frames);
        self.ask(request).await
    }
}

impl AgentClient {
    pub(super) fn new(
        http: reqwest::Client,
        url: &str,
        credential: &SecretString,
    ) -> Result<Self, Error> {
        validate_credential(credential).map_err(Error::Permanent)?;
        // The URL is not quoted: a wrong one may hold a password.
        let invalid = |why: &str| Error::Permanent(format!("the gateway's url {why}"));
        let url = Url::parse(url).map_err(|error| invalid(&format!("is invalid: {error}")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("must start with http:// or https://"));
        }
        let has_login = !url.username().is_empty() || url.password().is_some();
        if has_login || url.query().is_some() || url.fragment().is_some() {
            return Err(invalid("must not have a user, password, query or fragment"));
        }
        if url.scheme() == "http" && !is_loopback(&url) {
            return Err(invalid(
                "must be https unless it is on loopback, as the one in the agent's join token is",
            ));
        }
        let url = url.as_str().trim_end_matches('/').to_owned();
        Ok(Self { http, url, credential: credential.clone() })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}/v1/{path}", self.url);
        self.http.request(method, url).bearer_auth(self.credential.expose_secret())
    }

    async fn ask<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        self.read(self.send(request).await?.map_err(|refusal| self.refused(refusal))?).await
    }

    /// The outer error is a failure to hear from the agent, and the inner one is its own refusal.
    async fn send(&self, request: RequestBuilder) -> Result<Result<Response, Refusal>, Error> {
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(Ok(response));
        }
        let body = response.bytes().await.map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&body).map(Err).map_err(|_| {
            let message = format!("gateway {} answered {status}", self.url);
            let busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS];
            if status.is_server_error() || busy.contains(&status) {
                Error::Transient(message)
            } else {
                Error::Permanent(message)
            }
        })
    }

    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T, Error> {
        let body = response.bytes().await.map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&body).map_err(|_| {
            Error::Permanent(format!("{} does not answer like a gateway agent", self.url))
        })
    }

    fn refused(&self, Refusal { reason, message }: Refusal) -> Error {
        let message = format!("gateway {}: {message}", self.url);
        match reason {
            Reason::Stale { generation } => Error::Stale { generation },
            Reason::VniInUse { network } => Error::VniInUse { network },
            Reason::Unavailable | Reason::Diverged => Error::Transient(message),
            Reason::Invalid | Reason::Unauthorized | Reason::NoSuchCall | Reason::NotHeld => {
                Error::Permanent(message)
            }
        }
    }

    fn unreachable(&self, error: &reqwest::Error) -> Error {
        let mut cause: &dyn std::error::Error = error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        Error::Transient(format!("gateway {} did not answer: {cause}", self.url))
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        other => other == Some(Host::Domain("localhost")),
    }
}
