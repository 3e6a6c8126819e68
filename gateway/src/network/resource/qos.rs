use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::network::qos::{NewQosPolicy, QosPolicyChange};
use trefoil_plugin::network::view::QosPolicy;

use crate::error::neutron::Result;
use crate::network::wire::convert::*;
use crate::network::wire::view::{merged, project, standard};
use crate::network::wire::{Attributes, Call, Created, Shown, Updated};

impl Shown for QosPolicy {
    const PATH: &str = "qos/policies";
    const ENVELOPE: &str = "policy";
    const FIXED: &[&str] = &["rules"];

    fn view(&self, _: &Caller) -> Value {
        let row = &self.row;
        let rules =
            row.rules.iter().map(|it| merged([json!(it), json!({"qos_policy_id": row.id})]));
        let own = json!({
            "name": row.name,
            "shared": self.shared,
            "is_default": row.is_default,
            "rules": rules.collect::<Value>(),
            "tags": self.tags,
        });
        merged([own, standard!(row), project(&row.project_id)])
    }
}

impl Created for QosPolicy {
    fn read_new(body: &mut Attributes) -> Result<NewQosPolicy> {
        Ok(NewQosPolicy { project_id: body.project()?, attributes: Self::read_change(body)? })
    }

    async fn complete_new(call: &Call, _: &mut NewQosPolicy) -> Result<()> {
        call.await_extensions().await
    }
}

impl Updated for QosPolicy {
    fn read_change(body: &mut Attributes) -> Result<QosPolicyChange> {
        Ok(QosPolicyChange {
            name: body.get("name", text)?,
            description: body.get("description", text)?,
            shared: body.get("shared", boolean)?,
            is_default: body.get("is_default", boolean)?,
            rule: None,
        })
    }
}
