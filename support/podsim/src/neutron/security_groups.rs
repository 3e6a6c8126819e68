//! Security groups, and the default one that a project gets as soon as it does anything.

use serde_json::{Value, json};

use super::{Kind, Neutron, new_row};
use crate::http::{Error, Result};
use crate::keystone::Caller;
use crate::table::Row;

impl Neutron {
    /// The id of the project's default group, which is made if need be.
    pub(crate) fn default_group(&mut self, project: &str) -> String {
        if let Some(group) = self[Kind::Group].with("project_id", project).find(|it| is_default(it))
        {
            return group.id().into();
        }
        let attributes = json!({"name": "default", "description": "Default security group"});
        let group = new_row(Kind::Group, project, &attributes);
        let id = group.id().to_owned();
        self.add_rules(&group, json!({"direction": "ingress", "remote_group_id": id}));
        self.add_group(group);
        id
    }

    pub(super) fn create_group(&mut self, mut row: Value, body: &Value) -> Result<()> {
        row["stateful"] = body["stateful"].as_bool().unwrap_or(self.is_stateful).into();
        refuse_default_name(&row)?;
        self.default_group(row.text("project_id"));
        self.check_quota(Kind::Rule, row.text("project_id"), 2)?;
        self.add_group(row);
        Ok(())
    }

    pub(super) fn update_group(&mut self, row: Value) -> Result<()> {
        let old = self.find(Kind::Group, row.id())?;
        if !is_default(old) {
            refuse_default_name(&row)?;
        } else if !is_default(&row) {
            let message = "Updating default security group not allowed.";
            return Err(Error::typed(409, "SecurityGroupCannotUpdateDefault", message));
        }
        if row["stateful"] != old["stateful"] {
            self.require_unused(row.id())?;
        }
        self[Kind::Group].put(row);
        Ok(())
    }

    /// Other groups' rules that refer to this one go with it.
    pub(super) fn release_group(&mut self, group: &Value, caller: &Caller) -> Result<()> {
        self.require_unused(group.id())?;
        if is_default(group) && !caller.is_admin() {
            let message = "Insufficient rights for removing default security group.";
            return Err(Error::typed(409, "SecurityGroupCannotRemoveDefault", message));
        }
        self[Kind::Rule].remove_with("security_group_id", group.id());
        self[Kind::Rule].remove_with("remote_group_id", group.id());
        Ok(())
    }

    fn require_unused(&self, id: &str) -> Result<()> {
        if self[Kind::Port].iter().any(|port| port.items("security_groups").contains(&id.into())) {
            return Err(Error::typed(
                409,
                "SecurityGroupInUse",
                format!("Security Group {id} in use."),
            ));
        }
        Ok(())
    }

    fn add_group(&mut self, group: Value) {
        self.add_rules(&group, json!({"direction": "egress"}));
        self[Kind::Group].put(group);
    }

    /// One for each address family.
    fn add_rules(&mut self, group: &Value, mut rule: Value) {
        for ethertype in ["IPv4", "IPv6"] {
            rule.merge(&json!({"security_group_id": group.id(), "ethertype": ethertype, "description": null}));
            self[Kind::Rule].put(new_row(Kind::Rule, group.text("project_id"), &rule));
        }
    }
}

fn is_default(group: &Value) -> bool {
    group.text("name").eq_ignore_ascii_case("default")
}

fn refuse_default_name(group: &Value) -> Result<()> {
    if is_default(group) {
        let message = "Default security group already exists.";
        return Err(Error::typed(409, "SecurityGroupDefaultAlreadyExists", message));
    }
    Ok(())
}
