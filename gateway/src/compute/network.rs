//! Nova's old, read-only view of networks, which clients still use to find one by name.

use serde_json::{Value, json};
use trefoil_plugin::compute::nic;
use trefoil_store::table::NetworkRow;

use crate::error::Fault;
use crate::relay::{Answer, Call, Outcome};

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    call.user.caller().require_reader()?;
    let networks = nic::usable_networks(call.app.plugin.db(), call.project_id()).await?;
    let view =
        |network: &NetworkRow| json!({ "id": network.id, "label": network.name, "cidr": null });
    match path {
        [] => Ok(Answer::ok(json!({ "networks": networks.iter().map(view).collect::<Value>() }))),
        [id] => match networks.iter().find(|network| network.id.to_string() == *id) {
            Some(network) => Ok(Answer::ok(json!({ "network": view(network) }))),
            None => Err(Fault::not_found(format!("Network {id} could not be found."))),
        },
        _ => Err(Fault::no_such_resource()),
    }
}
