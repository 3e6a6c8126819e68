//! `/os-services` and `/scheduler-stats/get_pools`, over all pods.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use crate::relay::{Answer, Call, Gathered, Outcome, services};

/// These have no ids, and clouds that one tool has set up often name them alike. So a name that
/// several pods have is shown with its region.
pub(super) async fn list(call: &Call, envelope: &str, key: &str) -> Outcome {
    call.user.caller.require_admin(&format!("list the {envelope}"))?;
    let Gathered(mut items) = call.gather(envelope, &call.query, usize::MAX).await?;
    let mut holders = HashMap::<_, HashSet<_>>::new();
    for (pod, item) in &items {
        holders.entry(item[key].to_string()).or_default().insert(pod.id);
    }
    for (pod, item) in &mut items {
        services::rename_zone(pod, item);
        if let Some(name) = item[key].as_str().filter(|_| holders[&item[key].to_string()].len() > 1)
        {
            item[key] = services::qualified(pod, name).into();
        }
    }
    Ok(Answer::ok(json!({ envelope: Gathered(items).into_items() })))
}
