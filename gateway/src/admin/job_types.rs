//! Trefoil's kinds of job under Tricircle's names, since its client can show no others.

use std::collections::BTreeMap;

use trefoil_plugin::admin::JobOrder;
use trefoil_store::table::JobRecord;
use trefoil_store::value::{JobKind, ResourceType};

use crate::error::Fault;

/// As a `pod_id`: every pod that has the resource.
const EVERY_POD: &str = "not_specified_pod";

/// Tricircle's types for resources that the top does not have.
const IDLE_TYPES: [&str; 2] = ["trunk_sync", "sfc_sync"];

#[derive(Clone, Copy)]
pub(super) struct JobType {
    pub(super) name: &'static str,
    /// Those of its `resource`.
    pub(super) keys: &'static [&'static str],
}

const NETWORK: JobType = JobType { name: "update_network", keys: &["pod_id", "network_id"] };
const SUBNET: JobType = JobType { name: "subnet_update", keys: &["pod_id", "subnet_id"] };
const GATEWAY: JobType = JobType { name: "shadow_port_setup", keys: &["pod_id", "network_id"] };
const PORT: JobType = JobType { name: "port_delete", keys: &["pod_id", "port_id"] };
const ROUTER: JobType = JobType { name: "configure_route", keys: &["router_id"] };
const INTERFACE: JobType =
    JobType { name: "router_setup", keys: &["pod_id", "router_id", "network_id"] };
const GROUPS: JobType = JobType { name: "seg_rule_setup", keys: &["project_id"] };
const OTHER: JobType = JobType { name: "resource_recycle", keys: &["project_id"] };

impl JobType {
    pub(super) const ALL: [Self; 8] =
        [NETWORK, SUBNET, GATEWAY, PORT, ROUTER, INTERFACE, GROUPS, OTHER];

    pub(super) fn of(kind: JobKind) -> Self {
        match kind {
            JobKind::Network => NETWORK,
            JobKind::Gateway => GATEWAY,
            JobKind::Port => PORT,
            JobKind::Router => ROUTER,
            JobKind::SecurityGroup => GROUPS,
            _ => OTHER,
        }
    }

    pub(super) fn named(name: &str) -> Result<Self, Fault> {
        Self::ALL.into_iter().find(|known| known.name == name).ok_or_else(|| {
            let known = Self::ALL.map(|known| known.name).join(", ");
            Fault::bad_request(format!("There is no job type '{name}'. There are: {known}."))
        })
    }

    /// The kinds that are shown as type `name`.
    pub(super) fn kinds(name: &str) -> Result<Vec<JobKind>, Fault> {
        if !IDLE_TYPES.contains(&name) {
            Self::named(name)?;
        }
        Ok(JobKind::ALL.iter().copied().filter(|&kind| Self::of(kind).name == name).collect())
    }

    pub(super) fn resource(self, job: &JobRecord) -> BTreeMap<String, String> {
        let value = |key| match key {
            "pod_id" => job.pod_id.to_string(),
            "project_id" => job.project_id.to_string(),
            _ => job.resource_id.to_string(),
        };
        self.keys.iter().map(|&key| (key.into(), value(key))).collect()
    }

    /// One for each thing that `resource` names.
    pub(super) fn orders(
        self,
        project_id: &str,
        resource: &BTreeMap<String, Option<String>>,
    ) -> Result<Vec<JobOrder>, Fault> {
        let value = |key: &str| resource.get(key).cloned().flatten();
        let values: Option<Vec<_>> =
            self.keys.iter().map(|&key| Some((key, value(key)?))).collect();
        let values = values.filter(|values| values.len() == resource.len()).ok_or_else(|| {
            let (name, keys) = (self.name, self.keys.join(" and "));
            Fault::bad_request(format!("The resource of a {name} job has exactly {keys}."))
        })?;
        if value("project_id").is_some_and(|named| named != project_id) {
            return Err(Fault::bad_request("The resource's project_id differs from the job's."));
        }

        let pod_id = value("pod_id").filter(|pod| pod != EVERY_POD);
        let order = |(key, top_id)| {
            let (kind, of) = match key {
                "project_id" if self.name == GROUPS.name => return Some(JobOrder::SecurityGroups),
                "project_id" => return Some(JobOrder::Resync),
                "network_id" if self.name == GATEWAY.name => {
                    (JobKind::Gateway, ResourceType::Network)
                }
                "network_id" => (JobKind::Network, ResourceType::Network),
                "subnet_id" => (JobKind::Network, ResourceType::Subnet),
                "port_id" => (JobKind::Port, ResourceType::Port),
                "router_id" => (JobKind::Router, ResourceType::Router),
                _ => return None,
            };
            Some(JobOrder::Copy { kind, of, top_id, pod_id: pod_id.clone() })
        };
        Ok(values.into_iter().filter_map(order).collect())
    }
}
