//! What came of asking one pod for the servers of a boot.

use axum::http::Method;
use axum::http::header::LOCATION;
use serde_json::{Value, json};
use trefoil_plugin::compute::server;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Boot, Change};

use super::request::BootRequest;
use crate::error::Fault;
use crate::relay::{Answer, Call, afterwards};

#[derive(Default)]
pub(super) struct Attempt {
    pub(super) made: Vec<Made>,
    /// The rest, and why the pod has not made them.
    pub(super) unmade: Vec<Boot>,
    pub(super) failure: Option<Fault>,
    /// Whether another pod could take the request.
    pub(super) has_alternative: bool,
}

/// A server that a pod has accepted.
pub(super) struct Made {
    pub(super) boot: Boot,
    pub(super) pod: Pod,
    pub(super) answer: Answer,
}

impl Made {
    pub(super) fn id(&self) -> &str {
        self.answer.body["server"]["id"].as_str().unwrap_or_default()
    }

    pub(super) fn password(&self) -> Option<&Value> {
        self.answer.body["server"].get("adminPass")
    }

    /// Its job gives the ports and the quota back.
    pub(super) async fn delete(&self, call: &Call) -> Result<(), Fault> {
        let (plugin, id) = (&call.app.plugin, self.id());
        let deleted = call.request(&self.pod, Method::DELETE, &["servers", id]).send().await;
        match &deleted {
            Ok(_) => {
                let term = call.app.config.compute.hold;
                afterwards(server::hold(plugin, &self.boot, Change::Delete, term)).await;
            }
            Err(error) => tracing::warn!(id, cause = error.detail(), "cannot undo a boot"),
        }
        afterwards(server::refresh(plugin, &self.boot)).await;
        Ok(deleted.map(drop)?)
    }

    pub(super) fn into_answer(self, call: &Call, request: &BootRequest) -> Answer {
        let mut answer = self.answer;
        if request.wants_reservation_id {
            answer.headers.remove(LOCATION);
            answer.body = json!({ "reservation_id": self.boot.reservation_id });
        } else {
            let requested = call.body["server"].get("security_groups").cloned();
            answer.body["server"]["security_groups"] =
                requested.unwrap_or(json!([{ "name": "default" }]));
        }
        answer
    }
}
