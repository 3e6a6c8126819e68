//! Whom a flow works for, and how it calls the pods for them.

use serde_json::Value;
use trefoil_plugin::{Caller, Operation, Plugin};
use trefoil_pods::{Actor, Method, Microversion, Reply, Request, Service, StatusCode};
use trefoil_store::table::Pod;
use trefoil_store::{Db, Written};

use super::afterwards;
use crate::{Failure, Jobs};

/// A user's request to Nova or Cinder. Calls to the pods carry their token, which is never stored.
pub struct Flow {
    pub jobs: Jobs,
    pub caller: Caller,
    pub actor: Actor,
    pub service: Service,
    pub version: Microversion,
}

impl Flow {
    /// A request at the user's microversion. A `GET` has the short deadline.
    pub fn request(&self, pod: &Pod, method: Method, path: &[&str]) -> Request {
        self.request_at(self.version.1, pod, method, path)
    }

    /// At this minor version, whatever the user's is.
    pub fn request_at(&self, minor: u32, pod: &Pod, method: Method, path: &[&str]) -> Request {
        let (name, deadline) = match self.service {
            Service::Volume => ("volume", self.jobs.volume.read_deadline),
            _ => ("compute", self.jobs.compute.read_deadline),
        };
        let client = self.jobs.client(pod).acting(self.service, self.actor.clone());
        let (is_read, version) = (method == Method::GET, Microversion(self.version.0, minor));
        let request = client.request(method, path);
        let request = request.header("OpenStack-API-Version", &format!("{name} {version}"));
        if is_read { request.deadline(deadline) } else { request }
    }

    pub(super) fn project_id(&self) -> &str {
        &self.caller.project_id
    }

    pub(super) fn plugin(&self) -> &Plugin {
        &self.jobs.plugin
    }

    pub(super) fn db(&self) -> &Db {
        self.plugin().db()
    }

    /// A transaction whose failure a job makes up for.
    pub(super) async fn note<F>(&self, work: impl Fn(Operation) -> F) -> Option<Written<()>>
    where
        F: Future<Output = trefoil_plugin::Result<()>>,
    {
        afterwards(self.plugin().write(&Caller::system(), work)).await
    }

    /// Gives the jobs of a change a moment to finish, if the change was made.
    pub(super) async fn deliver(&self, written: Option<Written<()>>) {
        self.jobs.run_now(&written.map(|it| it.jobs).unwrap_or_default()).await;
    }
}

/// A proxy's page must not pass for an answer.
pub(super) async fn send(request: Request) -> Result<Reply, Failure> {
    let reply = request.send().await?;
    if reply.status == StatusCode::OK && !reply.body.is_empty() {
        reply.json::<Value>()?;
    }
    Ok(reply)
}

/// The id in the reply to a create call.
pub(super) fn id_in(reply: &Reply, envelope: &str) -> Result<uuid::Uuid, Failure> {
    #[derive(serde::Deserialize)]
    struct Identified {
        id: uuid::Uuid,
    }
    Ok(reply.open::<Identified>(envelope)?.id)
}
