//! The audit trail: a CADF event for each change, each refusal and each call of the Admin API.
//!
//! An event is made of ids, names and the path alone. It never holds a header, a query or any other
//! value from a request's body, since those may be secrets.

mod event;

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
pub(crate) use event::{Subject, without_secret};
use trefoil_pods::Identity;

#[derive(Clone)]
pub(crate) struct Trail {
    /// Without one, events go to the log.
    file: Option<Arc<PathBuf>>,
}

impl Trail {
    pub(crate) fn new(file: Option<PathBuf>) -> Self {
        Self { file: file.map(Arc::new) }
    }

    pub(crate) fn check(&self) -> io::Result<()> {
        self.file.as_deref().map_or(Ok(()), |path| open(path).map(drop))
    }

    /// Has the request answered, and records that.
    pub(crate) async fn follow(
        &self,
        mut subject: Subject,
        request: Request,
        next: Next,
    ) -> Response {
        let (head, mut body) = request.into_parts();
        if subject.is_told_by_body() {
            let content = whole(body).await;
            subject.read(&content);
            body = content.into();
        }
        let (head, mut body) = next.run(Request::from_parts(head, body)).await.into_parts();
        // A sign-in says whose it was.
        if let Some(identity) = head.extensions.get::<Arc<Identity>>() {
            subject.identity = Some(identity.clone());
        }
        let mut created = Vec::new();
        if head.status.is_success() && subject.is_creation() {
            let content = whole(body).await;
            (created, body) = (event::ids_in(&content), content.into());
        }
        self.record(&subject, head.status, &created);
        Response::from_parts(head, body)
    }

    /// Each resource that has been `created` gets an event of its own.
    pub(crate) fn record(&self, subject: &Subject, status: StatusCode, created: &[String]) {
        if !subject.is_audited(status) {
            return;
        }
        let ids = created.iter().map(|id| Some(&**id)).chain(created.is_empty().then_some(None));
        let events = Vec::from_iter(ids.map(|id| subject.event(status, id).to_string()));
        if let Some(path) = &self.file {
            let lines = events.join("\n") + "\n";
            match open(path).and_then(|mut file| file.write_all(lines.as_bytes())) {
                Ok(()) => return,
                Err(error) => tracing::error!(%error, "cannot write to audit.file"),
            }
        }
        events.iter().for_each(|event| tracing::info!(target: trefoil_telemetry::AUDIT, "{event}"));
    }
}

/// Opened for each write, so that a rotation needs no signal.
fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o640).open(path)
}

async fn whole(body: Body) -> Bytes {
    to_bytes(body, usize::MAX).await.expect("bodies are whole in memory")
}
