//! RBAC policies, and who sees what because of them.

use serde_json::{Value, json};

use super::{Kind, Neutron, authorize, invalid_input, new_row};
use crate::http::{Error, Result};
use crate::keystone::Caller;
use crate::table::Row;

pub(super) const SHARED: &str = "access_as_shared";
pub(super) const EXTERNAL: &str = "access_as_external";

impl Neutron {
    pub(crate) fn is_visible(&self, kind: Kind, row: &Value, caller: &Caller) -> bool {
        let project = &caller.project_id;
        caller.controls(row.text("project_id"))
            || match kind {
                Kind::Network => self.grants(row.id(), project).next().is_some(),
                Kind::Group | Kind::AddressGroup | Kind::QosPolicy => {
                    self.is_shared(row.id(), project)
                }
                Kind::Subnet => self.grants(row.text("network_id"), project).next().is_some(),
                Kind::Port => self.owns_network(row, caller),
                Kind::Rule => {
                    self.owned(Kind::Group, row.text("security_group_id"), caller).is_ok()
                }
                Kind::Trunk
                | Kind::Forwarding
                | Kind::Segment
                | Kind::Policy
                | Kind::Router
                | Kind::FloatingIp => false,
            }
    }

    /// Whether the caller owns the network of this port or subnet.
    pub(super) fn owns_network(&self, row: &Value, caller: &Caller) -> bool {
        let network = self[Kind::Network].get(row.text("network_id"));
        network.is_some_and(|network| caller.controls(network.text("project_id")))
    }

    pub(crate) fn is_shared(&self, object: &str, project: &str) -> bool {
        self.grants(object, project).any(|policy| policy["action"] == SHARED)
    }

    pub(crate) fn is_external(&self, network: &str) -> bool {
        self[Kind::Policy].with("object_id", network).any(|policy| policy["action"] == EXTERNAL)
    }

    fn grants(&self, object: &str, project: &str) -> impl Iterator<Item = &Value> {
        let policies = self[Kind::Policy].with("object_id", object);
        policies.filter(move |policy| ["*", project].contains(&policy.text("target_tenant")))
    }

    pub(super) fn grant_to_all(
        &mut self,
        object: &Value,
        action: &str,
        granted: bool,
    ) -> Result<()> {
        let existing = self.grants(object.id(), "*").find(|it| it["action"] == action).cloned();
        match (existing, granted) {
            (None, true) => {
                let policy = json!({
                    "object_type": if object["rules"].is_array() { "qos_policy" } else { "network" },
                    "object_id": object.id(),
                    "action": action,
                    "target_tenant": "*",
                });
                self[Kind::Policy].put(new_row(Kind::Policy, object.text("project_id"), &policy));
            }
            (Some(policy), false) => {
                let error = |it: Error| Error::typed(409, "InvalidSharedSetting", it.message);
                self.release_policy(&policy).map_err(error)?;
                self[Kind::Policy].remove(policy.id());
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn create_policy(&mut self, row: Value, caller: &Caller) -> Result<()> {
        let (kind, action) = (shared_kind(&row), row.text("action"));
        if action != SHARED && (kind, action) != (Kind::Network, EXTERNAL) {
            return Err(invalid_input(format!("invalid action '{action}'")));
        }
        if kind == Kind::AddressGroup && self.backend.is_ovn() {
            return Err(invalid_input("address groups cannot be shared"));
        }
        if row.text("target_tenant").is_empty() {
            return Err(Error::bad_request("Required attribute 'target_tenant' not specified"));
        }
        authorize(caller.is_admin() || row["target_tenant"] != "*", "target_tenant")?;
        self.owned(kind, row.text("object_id"), caller)?;
        let is_same = |other: &Value| {
            other.id() != row.id()
                && ["action", "target_tenant"].iter().all(|it| other[it] == row[it])
        };
        if self[Kind::Policy].with("object_id", row.text("object_id")).any(is_same) {
            let message = "An RBAC policy already exists with those values.";
            return Err(Error::typed(409, "DuplicateRbacPolicy", message));
        }
        self[Kind::Policy].put(row);
        Ok(())
    }

    pub(super) fn update_policy(&mut self, row: Value, caller: &Caller) -> Result<()> {
        let old = self.find(Kind::Policy, row.id())?;
        if row["target_tenant"] != "*" && row["target_tenant"] != old["target_tenant"] {
            self.release_policy(old)?;
        }
        self.create_policy(row, caller)
    }

    /// A policy must stay while a project's ports have nothing else to rely on.
    pub(super) fn release_policy(&self, policy: &Value) -> Result<()> {
        let id = policy.text("object_id");
        let owner = self.find(shared_kind(policy), id)?.text("project_id");
        let relies_on_it = |port: &Value| {
            let project = port.text("project_id");
            let uses = port["network_id"] == id
                || port["qos_policy_id"] == id
                || port.items("security_groups").contains(&id.into());
            let grants = self.grants(id, project).filter(|grant| grant["action"] == SHARED);
            uses && project != owner && grants.map(Row::id).eq([policy.id()])
        };
        let leads_out_by_it = |router: &Value| {
            let grants = self.grants(id, router.text("project_id"));
            router["external_gateway_info"]["network_id"] == id
                && grants.filter(|grant| grant["action"] == EXTERNAL).map(Row::id).eq([policy.id()])
        };
        if self[Kind::Port].iter().any(relies_on_it)
            || self[Kind::Router].iter().any(leads_out_by_it)
        {
            let message = format!("RBAC policy on object {id} is in use by other projects.");
            return Err(Error::typed(409, "RbacPolicyInUse", message));
        }
        Ok(())
    }
}

pub(super) fn object_kind(name: &Value) -> Option<Kind> {
    match name.as_str()? {
        "network" => Some(Kind::Network),
        "security_group" => Some(Kind::Group),
        "address_group" => Some(Kind::AddressGroup),
        "qos_policy" => Some(Kind::QosPolicy),
        _ => None,
    }
}

fn shared_kind(policy: &Value) -> Kind {
    object_kind(&policy["object_type"]).expect("a policy's attributes have been checked")
}
