//! The jobs that keep pods and their L2 gateways equal to the top.
//!
//! A job names a resource and a pod and carries no data. Its reconciler reads what is wanted now,
//! observes the pod, and removes the difference, so a first run, a retry and the recovery from a
//! crash are the same code. A request that cannot wait for the queue runs that code too, through
//! [`Jobs::finish`].
//!
//! Invariants:
//!
//! - One run per job at a time, in all processes. A run that has lost its lease writes nothing.
//! - A create call is recorded as uncertain before it goes out, and a copy carries a signed marker,
//!   so a lost reply creates nothing twice.
//! - A failed job is tried again for ever, and keeps its error where operators can read it.

pub mod flows;

mod audit;
mod clients;
mod create_once;
mod error;
mod glance;
mod kinds;
mod lines;
mod marker;
mod runner;
mod start;
mod vault;

use std::sync::Arc;
use std::time::Duration;

pub use audit::Difference;
pub use clients::Clients;
pub use create_once::Failure;
pub use error::JobError;
pub use kinds::gateway::{Inspection, Inspector, MacEntry, Remote};
pub use kinds::neutron::group::SeenRule;
use kinds::neutron::group_memory::GroupMemory;
pub use kinds::pod_quota::PodLimits;
pub use marker::Markers;
use runner::claiming::Claims;
use runner::gathering::Crowded;
use runner::{metrics, run};
use tokio::sync::broadcast;
use tokio_util::task::TaskTracker;
use trefoil_plugin::Plugin;
use trefoil_plugin::compute::quota::Amounts;
use trefoil_plugin::volume::reservation::Terms;
use trefoil_pods::foreign::CredentialKey;
use trefoil_pods::{Cloud, PodClient};
use trefoil_store::job::Job;
use trefoil_store::table::Pod;
pub use vault::Vault;

/// Whoever has missed more ends of runs than this looks at the table again.
const ENDS_KEPT: usize = 256;

#[derive(Clone, Debug)]
pub struct Settings {
    /// How many jobs this process takes from the queue at a time.
    pub workers: usize,
    /// How long a dead worker keeps others from its job.
    pub lease: Duration,
    /// How often everything in a pod is looked at again.
    pub resync: Duration,
    /// How soon a delayed job, or one from another process, is noticed. The pauses between a job's
    /// runs are multiples of this.
    pub tick: Duration,
    /// How long an unused copy that the top knows nothing of stays in its pod.
    pub orphan_grace: Duration,
    /// Whether to raise a project's quotas in a pod when its copies need that.
    pub raise_quotas: bool,
    /// The one under which the catalog lists the top, and its Glance.
    pub region: String,
    /// Foreign pods need it.
    pub credential_key: Option<CredentialKey>,
}

#[derive(Clone, Debug)]
pub struct ComputeSettings {
    /// How long a read waits for a pod before it does without.
    pub read_deadline: Duration,
    /// How long ports and quota are held for a request whose outcome is unknown.
    pub hold: Duration,
    /// How long a server that another pod could take waits for its pod's scheduler.
    pub reschedule: Duration,
    /// The limits of a project that has none of its own.
    pub quotas: Amounts,
}

#[derive(Clone, Debug)]
pub struct VolumeSettings {
    /// How long a read waits for a pod before it does without.
    pub read_deadline: Duration,
    /// How long a volume that another pod could take waits for its pod's scheduler.
    pub reschedule: Duration,
    pub terms: Terms,
}

/// Clones are cheap.
#[derive(Clone)]
pub struct Jobs {
    plugin: Plugin,
    clients: Clients,
    lines: lines::Lines,
    groups: GroupMemory,
    hosts: flows::hosts::KnownHosts,
    markers: Markers,
    metrics: metrics::RunMetrics,
    settings: Arc<Settings>,
    compute: Arc<ComputeSettings>,
    volume: Arc<VolumeSettings>,
    reconcile: run::Reconciler,
    claims: Claims,
    crowded: Crowded,
    runs: TaskTracker,
    /// Names each job whose run in this process has ended, with the requests that it has completed.
    run_ended: broadcast::Sender<(Job, Option<i64>)>,
}

impl Jobs {
    /// Starts nothing: see [`Self::run`].
    pub fn new(
        plugin: Plugin,
        cloud: Cloud,
        settings: Settings,
        compute: ComputeSettings,
        volume: VolumeSettings,
    ) -> Self {
        Self {
            clients: Clients::new(cloud, plugin.store().clone(), settings.credential_key.clone()),
            markers: Markers::new(plugin.store().deployment()),
            lines: lines::Lines::new(Vault(settings.credential_key.clone())),
            groups: GroupMemory::new(),
            hosts: flows::hosts::KnownHosts::new(),
            metrics: metrics::RunMetrics::new(),
            settings: Arc::new(settings),
            compute: Arc::new(compute),
            volume: Arc::new(volume),
            reconcile: kinds::reconcile,
            claims: Claims::default(),
            crowded: Crowded::new(),
            runs: TaskTracker::new(),
            run_ended: broadcast::Sender::new(ENDS_KEPT),
            plugin,
        }
    }

    pub fn vault(&self) -> &Vault {
        &self.lines.vault
    }

    pub fn client(&self, pod: &Pod) -> PodClient {
        self.clients.of(pod)
    }

    pub fn clients(&self) -> &Clients {
        &self.clients
    }

    fn cloud(&self) -> &Cloud {
        &self.clients.cloud
    }

    pub fn inspector(&self) -> Inspector {
        Inspector { plugin: self.plugin.clone(), lines: self.lines.clone(), deadline: None }
    }

    pub fn markers(&self) -> &Markers {
        &self.markers
    }
}
