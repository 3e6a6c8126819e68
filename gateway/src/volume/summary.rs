//! `GET /volumes/summary`.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trefoil_plugin::moves::UnderWay;
use trefoil_store::table::Pod;
use trefoil_store::table::volume::Kind;

use super::{list, sorting};
use crate::error::Fault;
use crate::relay::{Answer, Call, Merge, Outcome, marker};

const ENVELOPE: &str = "volume-summary";

#[derive(Default, Deserialize, Serialize)]
struct Summary {
    total_count: i64,
    total_size: i64,
    /// The values that each key has.
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<BTreeMap<String, BTreeSet<String>>>,
}

pub(super) async fn summary(call: &Call) -> Outcome {
    let mut sum = Summary { metadata: call.since(36).then(BTreeMap::new), ..Summary::default() };
    let moves = &UnderWay::read(call.app.plugin.db(), list::project(call)?).await?;
    for part in try_join_all(call.pods().await?.iter().map(|pod| of_pod(call, moves, pod))).await? {
        sum.total_count += part.total_count;
        sum.total_size = sum.total_size.saturating_add(part.total_size);
        let items = part.metadata.into_iter().flatten().filter(|(key, _)| !marker::is_key(key));
        for (key, values) in items {
            sum.metadata.get_or_insert_default().entry(key).or_default().extend(values);
        }
    }
    Ok(Answer::ok(json!({ ENVELOPE: sum })))
}

async fn of_pod(call: &Call, moves: &UnderWay, pod: &Pod) -> Result<Summary, Fault> {
    match call.relay(pod).await {
        Err(fault) if fault.is_outage() => {
            let records = list::stand_ins(call, Kind::Volume, pod, |_| true).await?;
            // The records have no metadata.
            if call.since(36) && !records.is_empty() {
                return Err(Fault::incomplete("volumes with metadata", pod));
            }
            let total_size = records.iter().map(|record| record.size).sum();
            Ok(Summary { total_count: records.len() as i64, total_size, metadata: None })
        }
        Ok(_) if moves.touch(pod.id) || pod.is_foreign() => of_listed(call, moves, pod).await,
        answer => Summary::deserialize(&answer?.body[ENVELOPE]).map_err(Fault::internal),
    }
}

/// The pod's own sum would have the side of a move that users do not see, or a foreign pod's own volumes.
async fn of_listed(call: &Call, moves: &UnderWay, pod: &Pod) -> Result<Summary, Fault> {
    let adapt = &|_: &Pod, item: &mut Value| !marker::is_concealed(call, moves, item);
    let (order, paging) = (sorting::order(&call.query)?, &sorting::paging(call)?);
    let (path, envelope) = (&["volumes", "detail"], "volumes");
    let add = |mut sum: Summary, volume: Value| {
        sum.total_count += 1;
        sum.total_size = sum.total_size.saturating_add(volume["size"].as_i64().unwrap_or(0));
        for (key, value) in
            volume["metadata"].as_object().into_iter().flatten().filter(|_| call.since(36))
        {
            let values = sum.metadata.get_or_insert_default().entry(key.clone()).or_default();
            values.extend(value.as_str().map(String::from));
        }
        sum
    };
    let merge = Merge { call, path, envelope, order, paging, adapt };
    merge.fold((pod.clone(), call.query.clone()), Summary::default(), add).await
}
