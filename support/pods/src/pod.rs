//! The one way to a pod's services.

use std::sync::Arc;

use url::Url;

use crate::catalog::Endpoint;
use crate::foreign::Border;
use crate::keystone::Keystone;
use crate::transport::Peer;
use crate::{Actor, Client, Cloud, Error, Neutron, Service, Standing, Versioned};

/// It acts as the service user, unless it is given a user's token.
#[derive(Clone)]
pub struct PodClient {
    pub(crate) cloud: Cloud,
    /// In the catalog that lists the pod.
    pub(crate) region: String,
    pub(crate) border: Option<Border>,
}

impl PodClient {
    pub(crate) fn new(cloud: Cloud, region: &str) -> Self {
        Self { cloud, region: region.into(), border: None }
    }

    pub fn is_foreign(&self) -> bool {
        self.border.is_some()
    }

    /// One that sends and shows a foreign pod's own ids, for looking after what trefoil has there.
    #[must_use]
    pub fn native(mut self) -> Self {
        self.border.iter_mut().for_each(|border| border.translates = false);
        self
    }

    pub fn neutron(&self) -> Neutron {
        Neutron::new(self.service(Service::Network))
    }

    /// From 2.61, servers show their size and flavors their extra specs. Pods have had it since Rocky.
    pub fn nova(&self) -> Versioned {
        self.nova_as(Actor::Service)
    }

    pub fn nova_as(&self, actor: Actor) -> Versioned {
        Versioned::new(self.acting(Service::Compute, actor), "compute 2.61")
    }

    pub fn cinder(&self) -> Versioned {
        Versioned::new(self.service(Service::Volume), "volume 3.0")
    }

    pub fn service(&self, service: Service) -> Client {
        self.acting(service, Actor::Service)
    }

    pub fn acting(&self, service: Service, actor: Actor) -> Client {
        Client { pod: self.clone(), service, actor }
    }

    /// The address that paths start from.
    pub async fn endpoint(&self, service: Service) -> Result<Url, Error> {
        self.find(service).await?.url(None)
    }

    /// Whether the catalog has no such service for the pod. One that cannot be read says nothing.
    pub async fn lacks(&self, service: Service) -> bool {
        matches!(self.find(service).await, Err(Error::NoEndpoint { .. }))
    }

    /// Calls nobody. `None` if this process has not called the service of late.
    pub fn standing(&self, service: Service) -> Option<Standing> {
        self.known_peer(service)?.standing()
    }

    /// Whether a call would be sent now. A failing service counts as healthy again whenever
    /// its breaker is ready for a probe, so callers that avoid it still notice its return.
    pub fn is_healthy(&self, service: Service) -> bool {
        self.known_peer(service).is_none_or(|peer| peer.is_healthy())
    }

    /// Whether the service is alive now. Only one that has not been heard from costs a wait.
    pub async fn is_answering(self, service: Service) -> bool {
        let (peer, asking) = (self.peer(service), self.service(service));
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

    pub(crate) async fn find(&self, service: Service) -> Result<Endpoint, Error> {
        match &self.border {
            Some(border) => Box::pin(border.find(service)).await,
            None => self.cloud.find(&self.region, service).await,
        }
    }

    /// The service user's session with whichever Keystone the pod has.
    pub(crate) async fn services_keystone(&self) -> Result<&Keystone, Error> {
        match &self.border {
            Some(border) => Ok(&Box::pin(border.service_user()).await?.keystone),
            None => Ok(self.cloud.keystone()),
        }
    }

    /// The pod's own id for a project, which a foreign pod makes if need be.
    pub async fn enter(&self, project_id: &str) -> Result<String, Error> {
        match &self.border {
            Some(border) => Ok(Box::pin(border.enter(project_id)).await?.1),
            None => Ok(project_id.into()),
        }
    }

    pub(crate) fn peer(&self, service: Service) -> Arc<Peer> {
        self.known_peer(service).unwrap_or_else(|| self.cloud.peer(&self.region, service))
    }

    fn known_peer(&self, service: Service) -> Option<Arc<Peer>> {
        match &self.border {
            Some(border) => Some(border.peer(service)),
            None => self.cloud.known_peer(&self.region, service),
        }
    }
}
