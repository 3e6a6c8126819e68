//! What jobs read of a pod's resources when they want to know whose they are, and who needs them.

use serde::Deserialize;

use super::FixedIp;
use crate::run::Run;

/// What any of the collections may have.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Listed {
    pub(crate) id: String,
    pub(super) project_id: String,
    pub(super) description: Option<String>,
    status: Option<String>,
    pub(super) device_id: String,
    pub(super) device_owner: String,
    network_id: String,
    pub(super) port_id: Option<String>,
    pub(super) fixed_ips: Vec<FixedIp>,
    security_groups: Vec<String>,
}

impl Listed {
    /// The top id in its marker.
    pub(super) fn top_id(&self, run: &Run) -> Option<String> {
        run.jobs.markers.read(self.description.as_ref()?).map(Into::into)
    }

    pub(super) fn is_a_servers(&self) -> bool {
        self.device_owner.starts_with("compute:") && !self.device_id.is_empty()
    }

    /// Of a port. A pod's own DHCP and metadata ports go with their network.
    pub(super) fn is_in_use(&self) -> bool {
        let is_the_pods = ["network:dhcp", "network:distributed"].contains(&&*self.device_owner);
        !is_the_pods && (!self.device_id.is_empty() || self.status.as_deref() == Some("ACTIVE"))
    }

    /// The ids of a port and of all that it needs.
    pub(super) fn holds(&self) -> impl Iterator<Item = String> {
        let subnets = self.fixed_ips.iter().map(|ip| &ip.subnet_id);
        let direct = [&self.id, &self.device_id, &self.network_id].into_iter();
        direct.chain(subnets).chain(&self.security_groups).cloned()
    }
}
