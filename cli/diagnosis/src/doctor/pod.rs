//! One pod's endpoints and versions, and the checks that depend on them.

use futures::future::join_all;
use serde_json::Value;
use trefoil_pods::{Cloud, Error, Microversion, Service};
use trefoil_store::table::Pod;

use super::checked_pod::{CheckedPod, unusable};
use super::database::Records;
use super::{
    Setup, credential, extensions, flavors, images, keystone, metadata, quotas, ranges, zones,
};
use crate::finding::{Check, listed};
use crate::{Finding, Status};

/// A service, a list that needs both a token and its database, and what the pod lacks without it.
const SERVICES: [(Service, &str, Option<&str>); 4] = [
    (Service::Network, "networks", None),
    (Service::Compute, "flavors", None),
    (Service::Volume, "types", Some("gets no volumes")),
    (Service::Placement, "resource_providers", Some("never counts as full")),
];

/// The microversions that the jobs ask for.
const OLDEST: [(Service, Microversion); 3] = [
    (Service::Compute, Microversion(2, 61)),
    (Service::Volume, Microversion(3, 0)),
    (Service::Placement, Microversion(1, 29)),
];

/// The newest microversion of Nova 2024.1.
const CARACAL: Microversion = Microversion(2, 96);

pub(super) async fn check(
    setup: &Setup,
    cloud: Option<&Cloud>,
    records: &Records,
    pod: &Pod,
) -> Vec<Finding> {
    let mut findings = match cloud {
        Some(cloud) => {
            let pod_client = records.clients(setup, cloud).of(pod);
            CheckedPod { setup, cloud, pod_client, records, pod, alive: Vec::new() }.examine().await
        }
        None => vec![Check::new("endpoints", &pod.region_name).unchecked("they need Keystone")],
    };
    findings.extend(ranges::judge(&setup.network, pod, &records.mesh.gateways));

    let failing: Vec<_> = records.failing.iter().filter(|job| job.pod_id == pod.id).collect();
    if let Some(worst) = failing.iter().max_by_key(|job| job.failures) {
        let finding = format!("{} failing; `trefoil jobs list` shows all", failing.len());
        findings.push(Check::new("jobs", &pod.region_name).warning(finding, "").because_of(worst));
    }
    findings
}

impl CheckedPod<'_> {
    async fn examine(mut self) -> Vec<Finding> {
        let ((mut endpoints, alive), images, credential) =
            tokio::join!(self.endpoints(), images::check(&self), credential::check(&self));
        if alive.is_empty() && credential.as_ref().is_some_and(|it| it.status == Status::Failed) {
            endpoints = vec![self.check("endpoints").unchecked("they need the pod's Keystone")];
        }
        self.alive = alive;
        let (versions, extensions, quotas, flavors, zones, metadata) = tokio::join!(
            self.versions(),
            extensions::check(&self),
            quotas::check(&self),
            flavors::check(&self),
            zones::check(&self),
            metadata::check(&self),
        );
        [
            Vec::from_iter(credential),
            endpoints,
            versions,
            extensions,
            quotas,
            flavors,
            zones,
            metadata,
            vec![images],
        ]
        .concat()
    }

    /// Also returns the services that have answered.
    async fn endpoints(&self) -> (Vec<Finding>, Vec<Service>) {
        let (check, own) = (self.check("endpoints"), self.pod.foreign_cloud.as_ref());
        let (region, interface) = match own.map(|it| &it.keystone) {
            Some(own) => (&own.region, &own.interface),
            None => (&self.pod.region_name, &self.setup.clients.interface),
        };
        let calls = SERVICES.map(|(service, collection, _)| {
            // Placement's lists take no limit.
            let filter = if service == Service::Placement { ("name", "-") } else { ("limit", "1") };
            self.pod_client.service(service).get(&[collection]).query(&[filter]).send()
        });
        let (mut findings, mut alive) = (Vec::new(), Vec::new());
        for ((service, _, loss), outcome) in SERVICES.into_iter().zip(join_all(calls).await) {
            let add = format!(
                "Add its {interface} endpoint with `openstack endpoint create --region {region}`."
            );
            let missing = format!("the catalog has no {interface} endpoint of {service}");
            match (outcome, loss) {
                (Ok(_), _) => alive.push(service),
                (Err(Error::NoEndpoint { .. }), Some(loss)) => {
                    findings.push(check.warning(format!("{missing}, so the pod {loss}"), add));
                }
                (Err(Error::NoEndpoint { .. }), None) => {
                    findings
                        .push(check.failed(missing, format!("{add} Or correct the pod's region.")));
                }
                (Err(error), _) => findings.push(unusable(&check, service, &error)),
            }
        }
        if !alive.is_empty() {
            findings.insert(0, check.ok(format!("{} answer", listed(&alive))));
        }
        (findings, alive)
    }

    async fn versions(&self) -> Vec<Finding> {
        let calls = OLDEST.into_iter().filter_map(|(service, oldest)| {
            let request = self.client(service)?.version_document();
            Some(async move { (service, oldest, request.json::<Value>().await) })
        });
        let (check, mut findings, mut fit) = (self.check("versions"), Vec::new(), Vec::new());
        for (service, oldest, document) in join_all(calls).await {
            match document.as_ref().map(Microversion::newest_in) {
                Ok(Some(newest)) if newest >= oldest => {
                    fit.push(format!("{service} {newest}"));
                    if service == Service::Compute {
                        findings.extend(self.missing_role(newest).await);
                    }
                }
                Ok(Some(newest)) => findings.push(check.failed(
                    format!("{service} has microversion {newest}, and trefoil needs {oldest}"),
                    format!("Upgrade the pod's {service}."),
                )),
                Ok(None) => findings.push(check.failed(
                    format!("{service} names no microversion"),
                    "Have its endpoint name today's API: /v2.1 for Nova, /v3 for Cinder.",
                )),
                Err(error) => findings.push(check.unchecked(error.detail())),
            }
        }
        if !fit.is_empty() {
            findings.insert(0, check.ok(listed(fit)));
        } else if findings.is_empty() {
            findings.push(check.unchecked("no service has answered"));
        }
        findings
    }

    /// Neutron does not tell its release, so Nova's stands for it.
    async fn missing_role(&self, nova: Microversion) -> Option<Finding> {
        let identity = self.cloud.service_identity().await.ok()?;
        (nova >= CARACAL && !self.pod.is_foreign() && !identity.has_role("service")).then(|| {
            self.check("roles").failed(
                "is of 2024.1 or later, and refuses a port's binding:profile without the service role",
                keystone::grant(self.setup, "service"),
            )
        })
    }
}
