//! What came of asking one pod for the servers of a boot.

use serde_json::Value;
use trefoil_plugin::compute::server;
use trefoil_pods::{Method, Reply};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Change, Server};
use uuid::Uuid;

use crate::Failure;
use crate::flows::{Flow, afterwards};

#[derive(Default)]
pub(super) struct Attempt {
    pub(super) made: Vec<Made>,
    /// The rest, and why the pod has not made them.
    pub(super) unmade: Vec<Server>,
    pub(super) failure: Option<Failure>,
    /// Whether another pod could take the request.
    pub(super) has_alternative: bool,
}

/// A server that a pod has accepted.
pub struct Made {
    pub id: Uuid,
    pub record: Server,
    pub pod: Pod,
    /// `None` if it was lost, and a generated password with it.
    pub reply: Option<Reply>,
    /// The one that the top has chosen for a server that [waits](super::waiting) for its image.
    pub given_password: Option<Value>,
}

impl Made {
    pub(super) fn is_waiting(&self) -> bool {
        self.given_password.is_some()
    }

    pub(super) fn password(&self) -> Option<Value> {
        self.reply.as_ref()?.open::<Value>("server").ok()?.get("adminPass").cloned()
    }

    /// Its job gives the ports and the quota back.
    pub(super) async fn delete(&self, flow: &Flow) -> Result<(), Failure> {
        let (plugin, id) = (flow.plugin(), &self.id.to_string());
        let deleted = flow.request(&self.pod, Method::DELETE, &["servers", id]).send().await;
        match &deleted {
            Ok(_) => {
                let term = flow.jobs.compute.hold;
                afterwards(server::hold(plugin, &self.record, Change::Delete, term)).await;
            }
            Err(error) => tracing::warn!(id, cause = error.detail(), "cannot undo a boot"),
        }
        afterwards(server::refresh(plugin, &self.record)).await;
        Ok(deleted.map(drop)?)
    }
}
