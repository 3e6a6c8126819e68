//! Copies in the pods' Neutron.

pub(crate) mod address_group;
pub(crate) mod adoption;
pub(crate) mod aggregate;
pub(crate) mod extensions;
pub(crate) mod fingerprint;
pub(crate) mod floating_ip;
pub(crate) mod forwarding;
pub(crate) mod group;
pub(crate) mod group_memory;
pub(crate) mod members;
pub(crate) mod network;
pub(crate) mod orphans;
pub(crate) mod port;
pub(crate) mod qos;
pub(crate) mod router;
pub(crate) mod trunk;

mod copy;
mod dhcp;
mod dns;
mod forgotten;
mod listed;
mod mirror;
mod owner;
mod quota;
mod registry;
mod segment;
mod segmentation;
mod sharing;
mod staging;
mod subnet;
mod unknown_uses;

use std::fmt::Display;
use std::net::IpAddr;

pub(crate) use copy::InPod;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trefoil_plugin::ledger::{Key, is_changing};
use trefoil_pods::{Neutron, StatusCode};
use trefoil_store::job::Job;
use trefoil_store::table::PodCopy;
use trefoil_store::value::{JobKind, NetworkId, ResourceType, TopId};
use uuid::Uuid;

use crate::JobError;
use crate::error::Result;
use crate::runner::run::Run;

/// The name of a port that stands for a floating IP's port in another pod.
const PLACEHOLDER: &str = "trefoil-placeholder";

/// The jobs that make ports, and so hold on to networks, subnets, policies and groups.
const PORT_MAKERS: &[JobKind] =
    &[JobKind::Port, JobKind::Router, JobKind::FloatingIp, JobKind::ForwardingTarget];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct FixedIp {
    subnet_id: String,
    /// `None` leaves it to the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    ip_address: Option<IpAddr>,
}

impl Run {
    pub(crate) fn neutron(&self) -> Neutron {
        self.client().neutron()
    }

    async fn offers_any(&self, extensions: &[&str]) -> Result<bool> {
        let offered: Vec<Value> = self.neutron().list("extensions", &[]).await?;
        Ok(offered.iter().any(|it| extensions.iter().any(|&alias| it["alias"] == alias)))
    }

    /// OVN offers the agents' scheduler and HA routers too, but not this rule of their plugin.
    async fn has_l3_agents(&self) -> Result<bool> {
        self.offers_any(&["l3-port-ip-change-not-allowed"]).await
    }

    /// `attributes` if the pod has the extension, and otherwise none, since it would refuse them.
    async fn if_offered(&self, extension: &str, attributes: Value) -> Result<Value> {
        Ok(if self.offers_any(&[extension]).await? { attributes } else { json!({}) })
    }

    async fn bottom_id(&self, kind: ResourceType, id: impl Into<TopId>) -> Result<Option<String>> {
        Ok(Key::new(kind, id, self.pod.id).bottom_id(self.db()).await?)
    }

    /// The id of a copy that must be there.
    async fn needed(
        &self,
        kind: ResourceType,
        id: impl Into<TopId> + Display + Copy,
    ) -> Result<String> {
        self.bottom_id(kind, id).await?.ok_or_else(|| no_copy(kind, id))
    }

    /// The id of a network's copy, once its job has had its turn.
    async fn ready_network(&self, id: NetworkId) -> Result<String> {
        let ready = self.require(JobKind::Network, id).await;
        self.needed(ResourceType::Network, id).await.map_err(|error| ready.err().unwrap_or(error))
    }

    /// Deletes a copy that others can hold on to. Its parent is known to, so the pod is spared
    /// the question while the parent's job is under way.
    async fn delete_when_free(&self, holders: &[JobKind], copy: &PodCopy) -> Result<()> {
        let parent = copy.parent_id.as_ref().and_then(|id| id.parse::<Uuid>().ok());
        for job in holders.iter().filter_map(|&kind| Some(Job::new(kind, parent?, self.pod.id))) {
            if job.record(self.db()).await?.is_some_and(|record| record.is_under_way()) {
                return Err(JobError::Waiting);
            }
        }
        self.when_free(holders, InPod::new(self, copy).delete()).await
    }

    /// Removes something that others can hold on to. That they do is no failure while jobs of
    /// the `holders`' kinds are under way.
    async fn when_free(
        &self,
        holders: &[JobKind],
        removing: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let may_get_free = is_changing(self.db(), self.pod.id, holders).await?;
        let outcome = removing.await;
        if may_get_free && is_conflict(&outcome) { Err(JobError::Waiting) } else { outcome }
    }
}

fn is_conflict<T>(outcome: &Result<T>) -> bool {
    let refusal = outcome.as_ref().err().and_then(JobError::refusal);
    refusal.is_some_and(|refusal| refusal.status == StatusCode::CONFLICT)
}

fn uuid(id: &str) -> Result<Uuid> {
    id.parse().map_err(|_| JobError::Failed(format!("the pod's id {id} is no UUID")))
}

fn no_copy(kind: ResourceType, id: impl Display) -> JobError {
    JobError::Failed(format!("the pod has no copy of {kind} {id} yet"))
}
