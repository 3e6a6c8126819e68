//! Asking a pod for one server.

use futures::future::join_all;
use serde_json::{Map, Value, json};
use trefoil_plugin::Translation;
use trefoil_plugin::compute::{Nic, server};
use trefoil_pods::Method;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Change, Server};
use trefoil_store::value::PortId;

use super::attempt::Made;
use super::{interface, pod_quota};
use crate::create_once::Creation;
use crate::flows::flow::id_in;
use crate::flows::{Flow, afterwards};
use crate::{Failure, JobError};

pub(super) struct NewServer<'a> {
    pub(super) flow: &'a Flow,
    pub(super) pod: &'a Pod,
    pub(super) record: &'a Server,
    pub(super) ports: &'a [PortId],
    /// What was asked for each port, and its fields that are the pod's business.
    pub(super) nics: (&'a [Nic], &'a [Map<String, Value>]),
    pub(super) body: Value,
}

impl NewServer<'_> {
    async fn networks(&self) -> Result<Value, JobError> {
        let Self { flow, pod, ports, nics: (nics, nic_fields), .. } = self;
        if ports.is_empty() {
            return Ok(json!("none"));
        }
        let realise = |(at, &port)| interface::realise(&flow.jobs, pod, port, nics.get(at));
        let ids = join_all(Vec::from_iter(ports.iter().enumerate().map(realise))).await;
        let entry = |(id, fields): (Result<String, JobError>, _)| {
            let mut entry = Value::Object(Clone::clone(fields));
            entry["port"] = id?.into();
            Ok(entry)
        };
        ids.into_iter().zip(*nic_fields).map(entry).collect()
    }
}

impl Creation for NewServer<'_> {
    type Made = Made;

    async fn reserve(&mut self) -> Result<(), JobError> {
        let (flow, networks) = (self.flow, self.networks().await);
        // If the boot has been called off, that is also why its ports are missing.
        server::hold(flow.plugin(), self.record, Change::Create, flow.jobs.compute.hold).await?;
        let server = &mut self.body["server"];
        (server["name"], server["networks"]) = (json!(self.record.name), networks?);
        flow.jobs.markers.add_to(server, self.record.id);
        Ok(())
    }

    async fn send(&self) -> Result<Made, Failure> {
        let Self { flow, pod, .. } = *self;
        // Before 2.37 there is no way to say "none", and the pod would pick a network of its own.
        // 2.42 is the first version since then that takes all that the earlier ones do.
        let minor = if self.ports.is_empty() && flow.version.1 < 37 { 42 } else { flow.version.1 };
        let create = || flow.request_at(minor, pod, Method::POST, &["servers"]).body(&self.body);
        let reply = match pod_quota::send(flow, pod, flow.project_id(), &create).await {
            Err(Failure::Refused(mut refusal)) => {
                let ids = Translation::of_text(flow.db(), pod.id, &refusal.message).await?;
                refusal.message = ids.apply(refusal.message);
                return Err(Failure::Refused(refusal));
            }
            reply => reply?,
        };
        let id = id_in(&reply, "server")?;
        Ok(Made {
            id,
            record: self.record.clone(),
            pod: pod.clone(),
            reply: Some(reply),
            given_password: None,
        })
    }

    async fn confirm(&self, Made { id, record, pod, .. }: &Made) -> Result<(), JobError> {
        self.flow.note(async |op| server::created(&op, record, pod, *id).await).await;
        Ok(())
    }

    /// The job looks for the marker.
    async fn recover(&self) -> Option<Made> {
        let (Self { flow, pod, .. }, record) = (self, self.record.clone());
        flow.deliver(afterwards(server::refresh(flow.plugin(), &record)).await).await;
        let id = *afterwards(server::get(flow.db(), record.id)).await??.server_id?;
        Some(Made { id, record, pod: (*pod).clone(), reply: None, given_password: None })
    }
}
