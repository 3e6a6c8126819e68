//! An address group's copy, in the pods that honour one. The others get its prefixes as rules.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::json;
use trefoil_plugin::intent::{self, Addresses};
use trefoil_plugin::ledger::Key;
use trefoil_store::table::PodCopy;
use trefoil_store::value::{AddressGroupId, JobKind, Presence, ResourceType, SharedObject};
use uuid::Uuid;

use super::copy::InPod;
use super::sharing::Shared;
use super::uuid;
use crate::error::Result;
use crate::runner::run::{Next, Run};

/// Every pod offers address groups, but older OVN drivers ignore them and so admit everybody. Only
/// agents' drivers offer the first of these extensions, and only later OVN drivers the second.
pub(super) const SIGNS_OF_SUPPORT: [&str; 2] =
    ["rbac-address-group", "security-groups-default-statefulness"];
const ADDRESSES_PER_CALL: usize = 250;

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
    let (id, held) = observe(run, copy, row.name, &row.addresses).await?;
    change(run, &id, &held, &row.addresses).await?;
    let (kind, is_new) = (SharedObject::AddressGroup, copy.presence == Presence::Absent);
    Shared { kind, owner: &copy.project_id, id: &id, is_new }
        .reconcile(run)
        .await
        .map(|()| Next::Rest)
}

/// The id and the addresses of a copy, which is made if need be.
pub(super) async fn observe(
    run: &Run,
    copy: &PodCopy,
    name: String,
    wanted: &BTreeSet<IpNet>,
) -> Result<(String, BTreeSet<IpNet>)> {
    let first = json!({"addresses": Vec::from_iter(wanted.iter().take(ADDRESSES_PER_CALL))});
    let seen = InPod::new(run, copy).converge(&Attributes { name }, first).await?;
    let Contents { addresses } = seen.read()?;
    Ok((seen.id, addresses))
}

pub(super) async fn change(
    run: &Run,
    id: &str,
    held: &BTreeSet<IpNet>,
    wanted: &BTreeSet<IpNet>,
) -> Result<()> {
    let mut turn = run.turn();
    // Whoever has left is shut out even if adding fails.
    for (action, from, without) in
        [("remove_addresses", held, wanted), ("add_addresses", wanted, held)]
    {
        for addresses in Vec::from_iter(from.difference(without)).chunks(ADDRESSES_PER_CALL) {
            turn.go_on()?;
            let request = run.neutron().client().put(&["address-groups", id, action]);
            request.body(&json!({"addresses": addresses})).send().await?;
        }
    }
    Ok(())
}

/// Makes the copies that the rules of a security group of `project_id` can name.
pub(super) async fn realise(
    run: &Run,
    project_id: &str,
    ids: BTreeSet<AddressGroupId>,
) -> Result<BTreeMap<Uuid, Addresses>> {
    let mut realised = BTreeMap::new();
    for id in ids {
        let Some(row) = intent::address_group(run.db(), id).await? else { continue };
        // A pod looks for the address group in the rule's own project.
        let addresses = if row.project_id == project_id && are_honoured(run).await? {
            run.write(async |op| intent::want_address_group(&op, &row, run.pod.id).await).await?;
            run.require(JobKind::AddressGroup, id).await?;
            let copy = uuid(&run.needed(ResourceType::AddressGroup, id).await?)?;
            Addresses { copy: Some(copy), ..Addresses::default() }
        } else {
            Addresses { prefixes: row.addresses.0, ..Addresses::default() }
        };
        realised.insert(id.into(), addresses);
    }
    Ok(realised)
}

/// The pod's list of extensions is long, so a change relies on what an earlier run has found.
pub(super) async fn are_honoured(run: &Run) -> Result<bool> {
    let known = &run.jobs.groups.honouring;
    if let Some(is_honoured) = known.get(&run.pod.id).await.filter(|_| run.may_build_on_last()) {
        return Ok(is_honoured);
    }
    let is_honoured = run.offers_any(&SIGNS_OF_SUPPORT).await?;
    known.insert(run.pod.id, is_honoured).await;
    Ok(is_honoured)
}
