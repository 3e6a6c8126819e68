//! Nova's API, in front of simulated pods.

mod auto_allocated_topology;
mod bad_input;
mod boot;
mod faults;
mod flavors;
mod interfaces;
mod key_pairs;
mod lists;
mod outages;
mod pods_own;
mod proxies;
mod quotas;
mod rescheduling;
mod security_groups;
mod server_groups;
mod servers;
mod unified_limits;
mod versions;

use serde_json::Value;

use crate::harness::{Federation, User};

/// The ports that are not the pods' own reservations.
async fn ports(user: &User) -> Vec<Value> {
    let mut ports = user.list("ports").await;
    ports.retain(|port| port["device_owner"] != "network:dhcp");
    ports
}

/// The user's calls to a pod itself, behind the top's back.
fn in_pod(top: &Federation, user: &User, region: &str) -> User {
    user.at(top.sim.pod(region).nova().url())
}
