use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::rbac::{NewPolicy, PolicyChange};
use trefoil_plugin::network::view::RbacPolicy;
use trefoil_store::Written;
use trefoil_store::value::SharedObject;

use crate::error::neutron::Result;
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project};
use crate::network::wire::{Attributes, Call, Created, Shown, Updated};

impl Shown for RbacPolicy {
    const PATH: &str = "rbac-policies";
    const ENVELOPE: &str = "rbac_policy";
    const FIXED: &[&str] = &["action", "object_id", "object_type"];

    fn view(&self, _: &Caller) -> Value {
        let row = &self.row;
        let own = json!({
            "id": row.id,
            "object_type": row.object_type,
            "object_id": *row.object_id,
            "action": row.action,
            "target_tenant": row.target_tenant,
        });
        merged([own, project(&row.project_id)])
    }
}

impl Created for RbacPolicy {
    fn read_new(body: &mut Attributes) -> Result<NewPolicy> {
        Ok(NewPolicy {
            project_id: body.project()?,
            object_type: body.require("object_type", object_type)?,
            object_id: body.require("object_id", id)?,
            target_tenant: body.require("target_tenant", text)?,
            action: body.require("action", |action| {
                text(action)?
                    .parse()
                    .map_err(|why| Refusal::new(why).of_type("InvalidActionForType"))
            })?,
        })
    }

    async fn realise(call: &Call, new: Written<Vec<Self>>) -> Result<Vec<Self>> {
        call.deliver_within_quota(new, |it| it.row.id).await
    }
}

impl Updated for RbacPolicy {
    fn read_change(body: &mut Attributes) -> Result<PolicyChange> {
        Ok(PolicyChange { target_tenant: body.get("target_tenant", text)? })
    }
}

fn object_type(value: &Value) -> Read<SharedObject> {
    let name = plain(value).trim().to_lowercase();
    name.parse().map_err(|why| Refusal::new(why).of_type("InvalidInput"))
}
