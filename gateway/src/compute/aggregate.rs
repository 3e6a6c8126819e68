//! `/os-aggregates`, read-only: the compute hosts of each segment of a routed network.

use serde_json::{Value, json};
use trefoil_plugin::segment::ResourceProvider;
use uuid::Uuid;

use crate::relay::{Answer, Call, Fault, Outcome, time};

pub(super) async fn serve(call: &Call, id: Option<&str>) -> Outcome {
    let providers = call.app.plugin.resource_providers(&call.user.caller(), None).await?;
    let mut aggregates = providers.iter().map(|provider| view(call, provider));
    let Some(id) = id else {
        return Ok(Answer::ok(json!({ "aggregates": aggregates.collect::<Value>() })));
    };
    let number = id.parse::<i64>();
    let number = number.map_err(|_| Fault::bad_request("An aggregate's id is an integer."))?;
    let found = aggregates.find(|aggregate| aggregate["id"] == number);
    let found =
        found.ok_or_else(|| Fault::not_found(format!("Aggregate {id} could not be found.")));
    Ok(Answer::ok(json!({ "aggregate": found? })))
}

/// Its UUID is the segment's, and its number the first 48 bits of that.
fn view(call: &Call, provider: &ResourceProvider) -> Value {
    let (row, hosts) = (&provider.segment.row, provider.segment.hosts.iter());
    let mut view = json!({
        "id": Uuid::from(row.id).as_u64_pair().0 >> 16,
        "name": provider.name(),
        "availability_zone": null,
        "hosts": hosts.filter(|it| it.runs_servers).map(|it| &*it.host).collect::<Value>(),
        "metadata": {},
        "created_at": time(row.created_at),
        "updated_at": null,
        "deleted_at": null,
        "deleted": false,
    });
    if call.since(41) {
        view["uuid"] = json!(row.id);
    }
    view
}
