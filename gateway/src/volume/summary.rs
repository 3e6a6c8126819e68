//! `GET /volumes/summary`.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use trefoil_store::table::Pod;
use trefoil_store::table::volume::Kind;

use super::list;
use crate::error::Fault;
use crate::relay::{Answer, Call, Outcome, marker};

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
    for part in try_join_all(call.pods().await?.iter().map(|pod| of_pod(call, pod))).await? {
        sum.total_count += part.total_count;
        sum.total_size += part.total_size;
        let items = part.metadata.into_iter().flatten().filter(|(key, _)| !marker::is_key(key));
        for (key, values) in items {
            sum.metadata.get_or_insert_default().entry(key).or_default().extend(values);
        }
    }
    Ok(Answer::ok(json!({ ENVELOPE: sum })))
}

async fn of_pod(call: &Call, pod: &Pod) -> Result<Summary, Fault> {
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
        answer => Summary::deserialize(&answer?.body[ENVELOPE]).map_err(Fault::internal),
    }
}
