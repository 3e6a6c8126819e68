//! Reads which of the extensions that matter to the top a pod's Neutron has and honours.

use std::collections::BTreeSet;

use serde_json::Value;
use trefoil_plugin::pod::extension;
use trefoil_pods::agents::Agent;
use trefoil_store::value::Extension;

use super::dns;
use crate::error::Result;
use crate::runner::run::{Next, Run};

pub(crate) async fn read(run: &Run) -> Result<Next> {
    let listed: Vec<Value> = run.neutron().list("extensions", &[]).await?;
    let aliases = listed.iter().filter_map(|it| it["alias"].as_str()?.parse().ok());
    let mut seen = BTreeSet::from_iter(aliases);
    // Only a pod with agents shares address groups, so OVN is spared the question.
    if seen.contains(&Extension::SharedAddressGroups)
        && run.neutron().agents(&[]).await?.iter().any(Agent::ignores_statelessness)
    {
        seen.remove(&Extension::StatelessGroups);
    }
    if seen.contains(&Extension::Dns) && dns::drops_names(run).await? {
        seen.remove(&Extension::Dns);
    }
    let seen = &seen;
    if run.pod.extensions.as_deref() != Some(seen) {
        run.write(async |op| extension::record(&op, &run.pod, seen).await).await?;
    }
    Ok(Next::Rest)
}
