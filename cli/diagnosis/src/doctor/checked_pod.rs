//! What each check of a pod is given.

use trefoil_pods::{Client, Cloud, Error, PodClient, Service};
use trefoil_store::table::Pod;

use super::Setup;
use super::database::Records;
use crate::Finding;
use crate::finding::Check;

pub(super) const REACH: &str = "This host must reach it, and trust its certificate (pods.ca_file).";

/// A pod whose services have been tried.
pub(super) struct CheckedPod<'a> {
    pub(super) setup: &'a Setup,
    pub(super) cloud: &'a Cloud,
    pub(super) pod_client: PodClient,
    pub(super) records: &'a Records,
    pub(super) pod: &'a Pod,
    pub(super) alive: Vec<Service>,
}

impl CheckedPod<'_> {
    /// `None` unless the service has answered, so that no check waits for it again.
    pub(super) fn client(&self, service: Service) -> Option<Client> {
        self.alive.contains(&service).then(|| self.pod_client.service(service))
    }

    pub(super) fn check(&self, name: &'static str) -> Check {
        Check::new(name, &self.pod.region_name)
    }
}

/// For a service that the catalog has.
pub(super) fn unusable(check: &Check, service: Service, error: &Error) -> Finding {
    let remedy = match error.status().map(|status| status.as_u16()) {
        Some(403) => format!("Have the policy of {service} accept the service user as an admin."),
        Some(_) => format!("Correct the URL of {service} in the catalog."),
        None if error.is_service_user_refused() => {
            format!("Have {service} validate tokens with the same Keystone as trefoil.")
        }
        None => format!("See that {service} runs at the catalog's URL. {REACH}"),
    };
    check.failed(error.detail(), remedy)
}
