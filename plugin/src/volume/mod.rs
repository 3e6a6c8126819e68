//! The top's part in Cinder's API: where volumes live, their quotas, and the catalog of types.

pub mod catalog;
pub mod observation;
pub mod qos;
pub mod quota;
pub mod record;
pub mod reservation;
pub mod transfer;

use trefoil_store::job::Job;
use trefoil_store::value::{JobKind, PodId};

/// The job that compares all of a pod's volumes, snapshots and backups with the records.
pub fn survey_job(pod: PodId) -> Job {
    Job::new(JobKind::Volume, pod, pod)
}
