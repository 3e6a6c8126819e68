use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::listing::Listing;
use trefoil_plugin::network::security_group::{GroupChange, NewGroup};
use trefoil_plugin::network::view::SecurityGroup;

use super::rule;
use crate::error::neutron::Result;
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project, standard};
use crate::network::wire::{Attributes, Call, Created, Shown, Updated};

impl Shown for SecurityGroup {
    const PATH: &str = "security-groups";
    const ENVELOPE: &str = "security_group";
    const FIXED: &[&str] = &["security_group_rules", "shared"];

    fn view(&self, _: &Caller) -> Value {
        let row = &self.row;
        let own = json!({
            "name": row.name,
            "stateful": row.stateful,
            "shared": self.shared,
            "security_group_rules": self.rules.iter().map(rule::view).collect::<Value>(),
            "tags": self.tags,
        });
        merged([own, standard!(row), project(&row.project_id)])
    }

    async fn prepare_list(call: &Call, listing: &mut Listing) -> Result<()> {
        let mut filters = listing.filters.iter();
        let asked = filters.find(|(name, _)| matches!(name.as_str(), "project_id" | "tenant_id"));
        let project_id = asked.and_then(|(_, ids)| ids.first()).unwrap_or(&call.caller.project_id);
        if text(&json!(project_id)).and_then(not_blank).is_ok() {
            call.app.plugin.ensure_default_group(&call.caller, project_id).await?;
        }
        Ok(())
    }
}

impl Created for SecurityGroup {
    fn read_new(body: &mut Attributes) -> Result<NewGroup> {
        Ok(NewGroup { project_id: body.project()?, attributes: Self::read_change(body)? })
    }

    async fn complete_new(call: &Call, new: &mut NewGroup) -> Result<()> {
        Self::complete_change(call, &mut new.attributes).await
    }
}

impl Updated for SecurityGroup {
    fn read_change(body: &mut Attributes) -> Result<GroupChange> {
        Ok(GroupChange {
            name: body.get("name", text)?,
            description: body.get("description", text)?,
            stateful: body.get("stateful", boolean)?,
        })
    }

    async fn complete_change(call: &Call, change: &mut GroupChange) -> Result<()> {
        if change.stateful == Some(false) { call.await_extensions().await } else { Ok(()) }
    }
}
