//! Cinder's API, in front of simulated pods.

mod backups;
mod bad_input;
mod faults;
mod groups;
mod images;
mod lists;
mod quotas;
mod restores;
mod servers;
mod transfers;
mod type_settings;
mod types;
mod unrecorded;
mod volumes;

use crate::harness::Federation;

/// The regions that have the volume.
fn homes(top: &Federation, id: &str) -> Vec<String> {
    let pods = top.sim.pods().iter().filter(|pod| pod.get("volumes", id).is_some());
    pods.map(|pod| pod.region().into()).collect()
}
