//! An address group's copy, in the pods that honour one. The others get its prefixes as rules.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::json;
use trefoil_plugin::intent::{self, Addresses};
use trefoil_plugin::ledger::Key;
use trefoil_store::value::{AddressGroupId, JobKind, ResourceType};

use super::copy::InPod;
use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

/// Every pod offers address groups, but older OVN drivers ignore them and so admit everybody. Only
/// agents' drivers offer the first of these extensions, and only later OVN drivers the second.
const SIGNS_OF_SUPPORT: [&str; 2] = ["rbac-address-group", "security-groups-default-statefulness"];

#[derive(Serialize, Deserialize)]
struct Attributes {
    name: String,
}

#[derive(Deserialize)]
struct Contents {
    addresses: BTreeSet<IpNet>,
}

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let (id, pod): (AddressGroupId, _) = (run.resource(), run.pod.id);
    let Some(copy) = &Key::new(ResourceType::AddressGroup, id, pod).find(run.db()).await? else {
        return Ok(Next::Rest);
    };
    let Some(row) = intent::wanted_address_group(run.db(), id, pod).await? else {
        run.delete_when_free(&[JobKind::SecurityGroup], copy).await?;
        run.write(|op| async move { intent::address_group_removed(&op, id, copy).await }).await?;
        return Ok(Next::Rest);
    };
    let (attributes, wanted) = (Attributes { name: row.name }, &row.addresses.0);
    let seen = InPod::new(run, copy).converge(&attributes, json!({"addresses": wanted})).await?;
    let Contents { addresses } = seen.read()?;
    // Whoever has left is shut out even if adding fails.
    let steps = [("remove_addresses", &addresses - wanted), ("add_addresses", wanted - &addresses)];
    for (action, addresses) in steps.into_iter().filter(|(_, it)| !it.is_empty()) {
        let request = run.neutron().client().put(&["address-groups", &seen.id, action]);
        request.body(&json!({"addresses": addresses})).send().await?;
    }
    Ok(Next::Rest)
}

/// Makes the copies that the rules of a security group of `project_id` can name.
pub(super) async fn realise(
    run: &Run,
    project_id: &str,
    ids: BTreeSet<AddressGroupId>,
) -> Result<BTreeMap<AddressGroupId, Addresses>> {
    let is_honoured = !ids.is_empty() && run.offers_any(&SIGNS_OF_SUPPORT).await?;
    let mut realised = BTreeMap::new();
    for id in ids {
        let Some(row) = intent::address_group(run.db(), id).await? else { continue };
        // A pod looks for the address group in the rule's own project.
        if !is_honoured || row.project_id != project_id {
            realised.insert(id, Addresses::Prefixes(row.addresses.0));
            continue;
        }
        run.write(async |op| intent::want_address_group(&op, &row, run.pod.id).await).await?;
        run.require(JobKind::AddressGroup, id).await?;
        let copy = run.needed(ResourceType::AddressGroup, id).await?;
        let unreadable = |_| JobError::Failed(format!("the pod's id {copy} is no UUID"));
        realised.insert(id, Addresses::Copy(copy.parse().map_err(unreadable)?));
    }
    Ok(realised)
}
