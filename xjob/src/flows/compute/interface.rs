//! Making a server's port ready in its pod, and attaching one to a running server.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Map, Value, json};
use trefoil_plugin::compute::{Nic, nic, server};
use trefoil_plugin::ledger::Key;
use trefoil_plugin::{Error, Translation};
use trefoil_pods::{Method, Reply};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Change, Server};
use trefoil_store::value::{PortId, ResourceType};

use crate::create_once::{Creation, create_once};
use crate::flows::flow::send;
use crate::flows::{Flow, afterwards, renewing};
use crate::{Failure, JobError, Jobs};

pub const ENVELOPE: &str = "interfaceAttachment";
/// A server can start without its routers, so their failures and delays are their own.
const ROUTERS_WAIT: Duration = Duration::from_secs(20);

/// Makes a placed port's copy, with all that it needs, and returns its id.
pub(crate) async fn realise(
    jobs: &Jobs,
    pod: &Pod,
    port: PortId,
    nic: Option<&Nic>,
) -> Result<String, JobError> {
    let nic::Companions { trunk, routers } =
        nic::companions(jobs.plugin.db(), port, pod.id).await?;
    // The trunk's job goes first, since it may have to free an earlier copy of the port.
    for job in trunk.into_iter().chain([server::port_job(port, pod.id)]) {
        jobs.finish(job).await?;
    }
    let routing = Vec::from_iter(routers.into_iter().map(|job| jobs.finish(job)));
    _ = tokio::time::timeout(ROUTERS_WAIT, join_all(routing)).await;
    let id = Key::new(ResourceType::Port, port, pod.id).bottom_id(jobs.plugin.db()).await?;
    let deleted = || Error::conflict("Deleted", format!("Port {port} has just been deleted."));
    let id = id.ok_or_else(deleted)?;
    nic::check_address(&jobs.plugin, port, nic).await?;
    Ok(id)
}

/// Gives a running server a port at the top, which [`attach`] must then take to its pod.
pub async fn plug(flow: &Flow, pod: &Pod, record: &Server, nic: Nic) -> Result<PortId, Error> {
    // Which segments the server reaches depends on the host that it has now.
    flow.deliver(Some(server::refresh(flow.plugin(), record).await?)).await;
    nic::attach(flow.plugin(), &flow.caller, record, pod, nic, flow.jobs.compute.hold).await
}

/// `fields` are the user's. The pod's answer comes with what it takes to translate it.
pub async fn attach(
    flow: &Flow,
    (pod, record): (&Pod, &Server),
    (port, nic): (PortId, Nic),
    mut fields: Map<String, Value>,
) -> (Result<Reply, Failure>, Translation) {
    fields.retain(|key, _| !["net_id", "fixed_ips"].contains(&key.as_str()));
    let (mut ids, term, records) = (Translation::default(), flow.jobs.compute.hold, [record]);
    let new = NewInterface { flow, pod, record, port, nic, fields, ids: &mut ids };
    let renew = || server::renew(flow.plugin(), &records, Change::Attach(port), term);
    let outcome = renewing(term, renew, create_once(new)).await;
    if !outcome.as_ref().is_err_and(Failure::is_unknown) {
        let ending = nic::end_attach(flow.plugin(), record, port, outcome.is_ok());
        flow.deliver(afterwards(ending).await).await;
    }
    (outcome, ids)
}

struct NewInterface<'a> {
    flow: &'a Flow,
    pod: &'a Pod,
    record: &'a Server,
    port: PortId,
    nic: Nic,
    fields: Map<String, Value>,
    ids: &'a mut Translation,
}

impl NewInterface<'_> {
    fn request(&self, method: Method, below: &[&str]) -> trefoil_pods::Request {
        let id = self.record.server_id.map(|id| id.to_string()).unwrap_or_default();
        self.flow.request(self.pod, method, &[&["servers", &id, "os-interface"], below].concat())
    }
}

impl Creation for NewInterface<'_> {
    type Made = Reply;

    async fn reserve(&mut self) -> Result<(), JobError> {
        let Self { flow, pod, record, port, nic, .. } = *self;
        let id = realise(&flow.jobs, pod, port, Some(&nic)).await;
        // If the attachment has been called off, that is also why its port is missing.
        nic::renew_attach(flow.plugin(), record, port, flow.jobs.compute.hold).await?;
        self.fields.insert("port_id".into(), id?.into());
        *self.ids = Translation::of_port(flow.db(), pod.id, port).await?;
        Ok(())
    }

    async fn send(&self) -> Result<Reply, Failure> {
        send(self.request(Method::POST, &[]).body(&json!({ ENVELOPE: self.fields }))).await
    }

    /// The port keeps its id, and [`attach`] ends the hold on it either way.
    async fn confirm(&self, _: &Reply) -> Result<(), JobError> {
        Ok(())
    }

    /// Nova may yet give up on an interface that is not active.
    async fn recover(&self) -> Option<Reply> {
        let shown =
            send(self.request(Method::GET, &[self.fields["port_id"].as_str()?])).await.ok()?;
        (shown.open::<Value>(ENVELOPE).ok()?["port_state"] == "ACTIVE").then_some(shown)
    }
}
