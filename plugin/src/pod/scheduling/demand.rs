//! What a new server or volume asks of its pod.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use trefoil_store::table::Pod;
use trefoil_store::table::scheduling::Workload;
use trefoil_store::value::{PodId, Timestamp};

/// Cinder refuses an unscoped key that its back ends do not report, so the first is the safe one.
const AFFINITY_KEYS: [&str; 2] = ["trefoil:resource_affinity_tag", "resource_affinity_tag"];

/// Tells, without calling it, whether a pod's services for a workload are answering.
pub type Health = Arc<dyn Fn(&Pod, Workload) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Demand {
    pub project_id: String,
    /// What is to be created, the main thing first.
    pub workloads: Vec<Workload>,
    /// As the request calls it.
    pub zone: Option<String>,
    /// The pod's name for the zone to take if the top has to choose among several.
    pub preferred_zone: Option<String>,
    /// An admin has chosen the host.
    pub names_host: bool,
    pub affinity_tag: Option<String>,
    pub constraints: Vec<Constraint>,
    /// The pods that had no room for the request, each with the time at which it was chosen.
    pub tried: BTreeMap<PodId, Timestamp>,
    pub health: Health,
}

impl Demand {
    pub fn new(workload: Workload, project_id: &str, health: Health) -> Self {
        Self {
            project_id: project_id.into(),
            workloads: vec![workload],
            zone: None,
            preferred_zone: None,
            names_host: false,
            affinity_tag: None,
            constraints: Vec::new(),
            tried: BTreeMap::new(),
            health,
        }
    }

    pub(super) fn main_workload(&self) -> Workload {
        self.workloads.first().copied().unwrap_or(Workload::Server)
    }

    /// Takes the affinity tag from a flavor's or volume type's extra specs, if they have one.
    pub(crate) fn match_extra_specs<'a>(
        &mut self,
        specs: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) {
        let tags = specs.into_iter().filter(|(_, tag)| !tag.is_empty()).filter_map(|(key, tag)| {
            Some((AFFINITY_KEYS.iter().position(|known| *known == key)?, tag))
        });
        if let Some((_, tag)) = tags.min() {
            self.affinity_tag = Some(tag.into());
        }
    }
}

/// A limit that a network, port, volume or server group puts on the choice.
#[derive(Clone, Debug)]
pub struct Constraint {
    rule: Rule,
    pub(super) reason: String,
}

#[derive(Clone, Debug)]
enum Rule {
    Only(BTreeSet<PodId>),
    Except(BTreeSet<PodId>),
    /// In this pod, only these zones.
    Within(PodId, Vec<String>),
}

impl Constraint {
    /// Tenants read `reason`, so it names no pod.
    pub fn only(pods: impl IntoIterator<Item = PodId>, reason: impl Into<String>) -> Self {
        Self { rule: Rule::Only(pods.into_iter().collect()), reason: reason.into() }
    }

    pub(crate) fn except(pods: impl IntoIterator<Item = PodId>, reason: impl Into<String>) -> Self {
        Self { rule: Rule::Except(pods.into_iter().collect()), reason: reason.into() }
    }

    /// For a pod that offers its own zones.
    pub fn within(pod: PodId, zones: Vec<String>, reason: impl Into<String>) -> Self {
        Self { rule: Rule::Within(pod, zones), reason: reason.into() }
    }

    pub(crate) fn allows(&self, pod: PodId) -> bool {
        match &self.rule {
            Rule::Only(pods) => pods.contains(&pod),
            Rule::Except(pods) => !pods.contains(&pod),
            Rule::Within(..) => true,
        }
    }

    pub(super) fn allows_zone(&self, pod: PodId, zone: &str) -> bool {
        match &self.rule {
            Rule::Within(own, zones) if *own == pod => zones.iter().any(|name| name == zone),
            _ => true,
        }
    }
}
