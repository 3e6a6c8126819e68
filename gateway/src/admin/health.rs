//! Which pods are answering, as their circuit breakers see it.

use std::sync::Arc;

use trefoil_plugin::scheduling::{Health, Workload};
use trefoil_pods::Service;

use crate::App;

impl App {
    pub fn pod_health(&self) -> Health {
        let cloud = self.cloud.clone();
        Arc::new(move |pod, workload| {
            let needed: &[Service] = match workload {
                Workload::Server => &[Service::Compute, Service::Network],
                Workload::Volume => &[Service::Volume],
            };
            needed.iter().all(|&service| cloud.is_healthy(&pod.region_name, service))
        })
    }
}
