//! What jobs read of a pod's resources when they want to know whose they are, and who needs them.

use serde::Deserialize;

use super::{FixedIp, PLACEHOLDER, owner};
use crate::runner::run::Run;

/// What any of the collections may have.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Listed {
    pub(crate) id: String,
    pub(super) project_id: String,
    pub(super) description: Option<String>,
    name: Option<String>,
    pub(super) revision_number: Option<i64>,
    status: Option<String>,
    pub(super) device_id: String,
    pub(super) device_owner: String,
    pub(super) network_id: String,
    port_id: Option<String>,
    pub(super) fixed_ips: Vec<FixedIp>,
    pub(super) security_groups: Vec<String>,
    security_group_rules: Vec<ListedRule>,
    qos_policy_id: Option<String>,
    port_forwardings: Vec<ListedForwarding>,
}

#[derive(Clone, Deserialize)]
struct ListedForwarding {
    /// Older pods do not show it here.
    internal_port_id: Option<String>,
}

#[derive(Clone, Deserialize)]
struct ListedRule {
    remote_address_group_id: Option<String>,
}

impl Listed {
    /// The top id in its marker.
    pub(super) fn top_id(&self, run: &Run) -> Option<String> {
        run.jobs.markers.read(self.description.as_ref()?).map(Into::into)
    }

    pub(super) fn is_a_servers(&self) -> bool {
        self.device_owner.starts_with("compute:") && !self.device_id.is_empty()
    }

    /// Whether a router has the port, and not only in [name](super::staging).
    pub(super) fn is_interface(&self) -> bool {
        self.names_a_router() && !self.is_staged()
    }

    pub(super) fn is_placeholder(&self) -> bool {
        self.name.as_deref() == Some(PLACEHOLDER)
    }

    pub(super) fn is_staged(&self) -> bool {
        let is_marker = |name: &String| name.starts_with("trefoil:");
        self.names_a_router()
            && self.name == self.description
            && self.name.as_ref().is_some_and(is_marker)
    }

    fn names_a_router(&self) -> bool {
        owner::is_router_interface(&self.device_owner) && !self.device_id.is_empty()
    }

    /// Of a port or a trunk.
    pub(super) fn is_in_use(&self) -> bool {
        !owner::is_automatic(&self.device_owner)
            && !self.is_staged()
            && (!self.device_id.is_empty() || self.status.as_deref() == Some("ACTIVE"))
    }

    /// The ports that a floating IP leads to.
    pub(super) fn targets(&self) -> impl Iterator<Item = String> {
        let forwarded = self.port_forwardings.iter().filter_map(|it| it.internal_port_id.clone());
        forwarded.chain(self.port_id.clone())
    }

    /// Its QoS policy, and the address groups that its rules name.
    pub(super) fn named(&self) -> impl Iterator<Item = String> {
        let rules = self.security_group_rules.iter();
        let lists = rules.filter_map(|rule| rule.remote_address_group_id.clone());
        lists.chain(self.qos_policy_id.clone())
    }

    /// The ids of a port and of all that it needs.
    pub(super) fn holds(&self) -> impl Iterator<Item = String> {
        let subnets = self.fixed_ips.iter().map(|ip| &ip.subnet_id);
        let direct = [&self.id, &self.device_id, &self.network_id].into_iter();
        direct.chain(subnets).chain(&self.security_groups).cloned()
    }
}
