//! Neutron's API, as clients see it.

pub(crate) mod access;
mod addresses;
mod agents;
mod bad_input;
mod clients;
mod conventions;
pub(crate) mod generated;
mod lab;
mod networks;
mod policy_defaults;
mod projects;
mod routers;
mod script;

use serde_json::Value;

/// One attribute of each resource, in a list.
fn values(resources: &[Value], attribute: &str) -> Value {
    resources.iter().map(|resource| resource[attribute].clone()).collect()
}
