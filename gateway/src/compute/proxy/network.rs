//! Nova's old, read-only view of networks, which clients still use to find one by name.

use serde_json::{Value, json};
use trefoil_plugin::Resource;
use trefoil_plugin::listing::Listing;
use trefoil_plugin::network::view::Network;

use crate::error::Fault;
use crate::relay::{Answer, Call, Outcome};

pub(super) async fn serve(call: &Call, path: &[&str]) -> Outcome {
    let (plugin, caller) = (&call.app.plugin, &call.user.caller);
    let view = |Network { row, .. }| json!({ "id": row.id, "label": row.name, "cidr": null });
    match path {
        [] => {
            let all = plugin.list(caller, &Listing::default()).await?.items;
            Ok(Answer::ok(json!({ "networks": all.into_iter().map(view).collect::<Value>() })))
        }
        [id] => {
            let id = id.parse().map_err(|_| Network::missing(id))?;
            Ok(Answer::ok(json!({ "network": view(plugin.show(caller, id).await?) })))
        }
        _ => Err(Fault::no_such_resource()),
    }
}
