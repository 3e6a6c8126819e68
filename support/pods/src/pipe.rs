//! Streaming an image's data from one Glance into another, a few chunks at a time.

use std::time::Duration;

use futures::SinkExt;
use futures::channel::mpsc::{Sender, channel};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Body, Response, StatusCode};
use ring::digest::{Context, SHA256, SHA384, SHA512};
use tokio::time::timeout;

use crate::transport::{Broken, Peer};
use crate::{Error, Request};

const CHUNKS_IN_FLIGHT: usize = 4;
/// After the last byte a Glance may still have to write all of them to its store.
const STORING: Duration = Duration::from_secs(1800);
const DATA: HeaderValue = HeaderValue::from_static("application/octet-stream");

/// What a Glance says of an image's data.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
pub struct Content {
    pub size: Option<u64>,
    /// MD5, which is all that an image from before Rocky has.
    checksum: Option<String>,
    os_hash_algo: Option<String>,
    os_hash_value: Option<String>,
}

impl Content {
    /// Whether the sizes are the same, and so is each hash that both have.
    pub fn matches(&self, other: &Self) -> bool {
        let agree = |a: &Option<String>, b: &Option<String>| a.is_none() || b.is_none() || a == b;
        self.size == other.size
            && agree(&self.checksum, &other.checksum)
            && (self.os_hash_algo != other.os_hash_algo
                || agree(&self.os_hash_value, &other.os_hash_value))
    }

    fn hashing(&self) -> Option<Context> {
        self.os_hash_value.as_ref()?;
        Some(Context::new(match self.os_hash_algo.as_deref()? {
            "sha256" => &SHA256,
            "sha384" => &SHA384,
            "sha512" => &SHA512,
            _ => return None,
        }))
    }

    fn is_hashed_as(&self, hashing: Option<Context>) -> bool {
        hashing.is_none_or(|it| self.os_hash_value == Some(hex::encode(it.finish())))
    }
}

impl Request {
    /// Sends the answer to this request as the body of `upload`, both as the service user. Data
    /// that is not the `promised` one never gets there whole.
    pub async fn pipe(self, upload: Request, promised: &Content) -> Result<(), Error> {
        let [source, sink] = [&self, &upload].map(|it| it.client.pod.peer(it.client.service));
        let (patience, size) = (self.deadline, promised.size.unwrap_or(0));
        let download = source.request(&self.signed().await?);
        let download = download.headers(HeaderMap::from_iter([(ACCEPT, DATA)])).send();
        let download = within(&source, patience, download).await?;
        if ![StatusCode::OK, StatusCode::NO_CONTENT].contains(&download.status()) {
            let reply = within(&source, patience, source.read(download)).await?.checked()?;
            return Err(reply.unreadable("it has no data"));
        }

        let (chunks, body) = channel(CHUNKS_IN_FLIGHT);
        let upload = sink.request(&upload.signed().await?).header(CONTENT_TYPE, DATA);
        let upload = upload.header(CONTENT_LENGTH, size).body(Body::wrap(StreamBody::new(body)));
        let storing = async {
            let response = upload.send().await.map_err(|error| sink.sort(&error.into()))?;
            within(&sink, patience, sink.read(response)).await?.checked().map(drop)
        };
        let pumping = async {
            Pump { source: &source, sink: &sink, patience }.run(download, chunks, promised).await?;
            tokio::time::sleep(STORING).await;
            Err(sink.unavailable("it has not stored the image in time"))
        };
        tokio::select! {
            biased;
            failure = pumping => failure,
            outcome = storing => outcome,
        }
    }
}

struct Pump<'a> {
    source: &'a Peer,
    sink: &'a Peer,
    /// For each chunk.
    patience: Duration,
}

impl Pump<'_> {
    async fn run(
        self,
        mut download: Response,
        mut chunks: Sender<Result<Frame<Bytes>, Broken>>,
        promised: &Content,
    ) -> Result<(), Error> {
        let corrupt = || Error::bad_request("The image's data does not have its size or its hash.");
        let (mut left, mut hashing) = (promised.size.unwrap_or(0), promised.hashing());
        while left > 0 {
            let chunk = within(self.source, self.patience, download.chunk()).await?;
            let chunk = chunk.ok_or_else(corrupt)?;
            left = left.checked_sub(chunk.len() as u64).ok_or_else(corrupt)?;
            hashing.iter_mut().for_each(|it| it.update(&chunk));
            if left == 0 && !promised.is_hashed_as(hashing.take()) {
                return Err(corrupt());
            }
            match timeout(self.patience, chunks.send(Ok(Frame::data(chunk)))).await {
                Ok(Ok(())) => {}
                // Its answer says why it has stopped reading.
                Ok(Err(_)) => break,
                Err(_) => return Err(self.sink.unavailable("it has stopped taking the image")),
            }
        }
        Ok(())
    }
}

async fn within<T>(
    peer: &Peer,
    patience: Duration,
    step: impl Future<Output = Result<T, impl Into<Broken>>>,
) -> Result<T, Error> {
    let outcome = timeout(patience, step).await;
    let outcome = outcome.map_err(|_| peer.unavailable("it did not answer in time"))?;
    outcome.map_err(|error| peer.sort(&error.into()))
}
