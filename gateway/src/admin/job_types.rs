//! Trefoil's kinds of job under Tricircle's names, since its client can show no others.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trefoil_plugin::admin::JobOrder;
use trefoil_store::table::JobRecord;
use trefoil_store::value::{JobKind, ResourceType};

use crate::relay::Fault;

/// As a `pod_id`: every pod that has the resource.
const EVERY_POD: &str = "not_specified_pod";

/// Tricircle's types for resources that the top does not have.
const IDLE_TYPES: [&str; 4] = ["configure_route", "router_setup", "trunk_sync", "sfc_sync"];

pub(super) struct JobType {
    pub(super) name: &'static str,
    subject: Subject,
}

enum Subject {
    /// One resource in a pod, whose id is under this key.
    Copy(&'static str, ResourceType, JobKind),
    SecurityGroups,
    Everything,
}

const NETWORK: JobType =
    JobType::copy("update_network", "network_id", ResourceType::Network, JobKind::Network);
const SUBNET: JobType =
    JobType::copy("subnet_update", "subnet_id", ResourceType::Subnet, JobKind::Network);
const GATEWAY: JobType =
    JobType::copy("shadow_port_setup", "network_id", ResourceType::Network, JobKind::Gateway);
const PORT: JobType = JobType::copy("port_delete", "port_id", ResourceType::Port, JobKind::Port);
const GROUPS: JobType = JobType { name: "seg_rule_setup", subject: Subject::SecurityGroups };
const OTHER: JobType = JobType { name: "resource_recycle", subject: Subject::Everything };

impl JobType {
    pub(super) const ALL: [Self; 6] = [NETWORK, SUBNET, GATEWAY, PORT, GROUPS, OTHER];

    const fn copy(name: &'static str, key: &'static str, of: ResourceType, kind: JobKind) -> Self {
        Self { name, subject: Subject::Copy(key, of, kind) }
    }

    pub(super) fn of(kind: JobKind) -> Self {
        match kind {
            JobKind::Network => NETWORK,
            JobKind::Gateway => GATEWAY,
            JobKind::Port => PORT,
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

    pub(super) fn keys(&self) -> Vec<&'static str> {
        match self.subject {
            Subject::Copy(key, ..) => vec!["pod_id", key],
            Subject::SecurityGroups | Subject::Everything => vec!["project_id"],
        }
    }

    pub(super) fn resource(&self, job: &JobRecord) -> Value {
        match self.subject {
            Subject::Copy(key, ..) => json!({ "pod_id": job.pod_id, key: *job.resource_id }),
            Subject::SecurityGroups | Subject::Everything => json!({"project_id": job.project_id}),
        }
    }

    pub(super) fn order(
        &self,
        project_id: &str,
        resource: &BTreeMap<String, Option<String>>,
    ) -> Result<JobOrder, Fault> {
        let keys = self.keys();
        let misfit = || {
            let (name, keys) = (self.name, keys.join(" and "));
            Fault::bad_request(format!("The resource of a {name} job has exactly {keys}."))
        };
        if resource.len() != keys.len() {
            return Err(misfit());
        }
        let value = |key| resource.get(key).cloned().flatten().ok_or_else(misfit);
        match self.subject {
            Subject::Copy(key, of, kind) => {
                let pod_id = Some(value("pod_id")?).filter(|pod| pod != EVERY_POD);
                Ok(JobOrder::Copy { kind, of, top_id: value(key)?, pod_id })
            }
            _ if value("project_id")? != project_id => {
                Err(Fault::bad_request("The resource's project_id differs from the job's."))
            }
            Subject::SecurityGroups => Ok(JobOrder::SecurityGroups),
            Subject::Everything => Ok(JobOrder::Resync),
        }
    }
}
