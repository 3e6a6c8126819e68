//! The one way to a pod's services.

use url::Url;

use crate::{Actor, Client, Cloud, Error, Neutron, Service, Standing, Versioned};

/// It acts as the service user, unless it is given a user's token.
#[derive(Clone)]
pub struct PodClient {
    cloud: Cloud,
    region: String,
}

impl PodClient {
    pub(crate) fn new(cloud: Cloud, region: &str) -> Self {
        Self { cloud, region: region.into() }
    }

    pub fn neutron(&self) -> Neutron {
        Neutron::new(self.service(Service::Network))
    }

    /// From 2.61, servers show their size and flavors their extra specs. Pods have had it since Rocky.
    pub fn nova(&self) -> Versioned {
        Versioned::new(self.service(Service::Compute), "compute 2.61")
    }

    pub fn cinder(&self) -> Versioned {
        Versioned::new(self.service(Service::Volume), "volume 3.0")
    }

    pub fn service(&self, service: Service) -> Client {
        self.acting(service, Actor::Service)
    }

    pub fn acting(&self, service: Service, actor: Actor) -> Client {
        Client::new(self.cloud.clone(), &self.region, service, actor)
    }

    /// The address that paths start from.
    pub async fn endpoint(&self, service: Service) -> Result<Url, Error> {
        self.cloud.find(&self.region, service).await?.url(None)
    }

    /// Whether the catalog has no such service for the pod. One that cannot be read says nothing.
    pub async fn lacks(&self, service: Service) -> bool {
        matches!(self.cloud.find(&self.region, service).await, Err(Error::NoEndpoint { .. }))
    }

    /// Calls nobody. `None` if this process has not called the service of late.
    pub fn standing(&self, service: Service) -> Option<Standing> {
        self.cloud.known_peer(&self.region, service)?.standing()
    }

    /// Whether a call would be sent now. A failing service counts as healthy again whenever
    /// its breaker is ready for a probe, so callers that avoid it still notice its return.
    pub fn is_healthy(&self, service: Service) -> bool {
        self.cloud.known_peer(&self.region, service).is_none_or(|peer| peer.is_healthy())
    }

    /// Whether the service is alive now. Only one that has not been heard from costs a wait.
    pub async fn is_answering(self, service: Service) -> bool {
        let (peer, asking) = (self.cloud.peer(&self.region, service), self.service(service));
        // A service whose database hangs still tells its version, so a list is the better question.
        let probe = match service {
            Service::Network => asking.get(&["networks"]),
            Service::Compute => asking.get(&["flavors"]),
            Service::Volume => asking.get(&["types"]),
            Service::Placement | Service::Image => asking.version_document(),
        };
        let probe =
            probe.query(&[("limit", "1")]).deadline(self.cloud.options().probe_timeout).raw();
        match peer.is_answering() {
            Some(true) => true,
            Some(false) => {
                // So that a later caller learns of its return. The deadline ends the task.
                tokio::spawn(probe);
                false
            }
            None => probe.await.is_ok() || peer.is_answering() == Some(true),
        }
    }
}
