//! The networks, ports and groups of a server that the top did not boot, which remain its pod's.

use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::compute::Nic;
use trefoil_plugin::ledger;
use trefoil_pods::{Neutron, Service};

use super::Addressed;
use crate::error::Fault;

/// A port or a group in the pod.
#[derive(Deserialize)]
struct Listed {
    id: String,
    name: String,
    #[serde(default)]
    security_groups: Vec<String>,
    port_security_enabled: Option<bool>,
}

/// Whether it is for the pod to attach `nic`, which the top does not know. The pod's id of a copy
/// must not get past the top, which gives out that network's addresses.
pub(super) async fn may_attach(server: &Addressed<'_>, nic: Nic) -> Result<bool, Fault> {
    let id = match nic {
        Nic::Network { id, .. } => id.to_string(),
        Nic::Port(id) => id.to_string(),
    };
    let copies = ledger::by_bottom_ids(server.call.app.plugin.db(), server.pod.id, &[id]).await?;
    Ok(server.record.reservation_id.is_none() && copies.is_empty())
}

/// Adds one of the pod's own groups to the pod's own ports, or takes it from them. Nova's action
/// would change the copies of the top's ports too.
pub(super) struct GroupChange {
    neutron: Neutron,
    /// Each port's id, with the groups that it is to have.
    ports: Vec<(String, Vec<String>)>,
}

impl GroupChange {
    pub(super) async fn plan(
        server: &Addressed<'_>,
        name: &str,
        is_member: bool,
    ) -> Result<Self, Fault> {
        let Addressed { call, pod, record, id } = server;
        let neutron = Neutron::new(call.user.client(&call.app.jobs.client(pod), Service::Network));
        let mut change = Self { neutron, ports: Vec::new() };
        if record.reservation_id.is_some() {
            return Ok(change);
        }
        let ports = change.own(server, "ports", ("device_id", id)).await?;
        let mut groups =
            change.own(server, "security-groups", ("project_id", &record.project_id)).await?;
        groups.retain(|group| !ports.is_empty() && (group.name == name || group.id == name));
        let group = match &groups[..] {
            [] => return Ok(change),
            [group] => &group.id,
            _ => {
                return Err(Fault::conflict(format!(
                    "Several security groups are named '{name}'. Use an id."
                )));
            }
        };
        for Listed { id, mut security_groups, port_security_enabled, .. } in ports {
            if is_member && port_security_enabled == Some(false) {
                return Err(Fault::bad_request(format!(
                    "Security groups need port security on port {id}."
                )));
            }
            if is_member || security_groups.contains(group) {
                security_groups.retain(|other| other != group);
                security_groups.extend(is_member.then(|| group.clone()));
                change.ports.push((id, security_groups));
            }
        }
        Ok(change)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ports.is_empty()
    }

    /// Other ports may have been changed by the time one fails, so no failure promises otherwise.
    pub(super) async fn apply(self) -> Result<(), Fault> {
        for (id, groups) in &self.ports {
            let changes = json!({ "security_groups": groups });
            let updated = self.neutron.update::<Value>("ports", id, &changes).await;
            updated.map_err(|error| Fault::from(error).after_sending())?;
        }
        Ok(())
    }

    /// What the user sees of `collection` in the pod, without the top's copies.
    async fn own(
        &self,
        server: &Addressed<'_>,
        collection: &str,
        filter: (&str, &str),
    ) -> Result<Vec<Listed>, Fault> {
        let listed = self.neutron.list::<Listed>(collection, &[filter]).await;
        let mut listed = listed.map_err(|error| Fault::from(error).before_sending())?;
        let ids: Vec<_> = listed.iter().map(|it| it.id.clone()).collect();
        let copies =
            ledger::by_bottom_ids(server.call.app.plugin.db(), server.pod.id, &ids).await?;
        listed.retain(|it| copies.iter().all(|copy| copy.bottom_id.as_ref() != Some(&it.id)));
        Ok(listed)
    }
}
