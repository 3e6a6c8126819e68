//! Giving a pod the flavor, key pair and server group that a request needs.

use serde_json::{Value, json};
use trefoil_plugin::Error;
use trefoil_plugin::compute::{boot, copy, flavor};
use trefoil_plugin::ledger::Key;
use trefoil_plugin::pod::zone;
use trefoil_pods::{Method, Reply, StatusCode};
use trefoil_store::table::compute::{Flavor, KeyPair, ServerGroup};
use trefoil_store::table::{Pod, PodCopy};
use trefoil_store::value::Timestamp;

use super::pod_quota;
use crate::create_once::{Creation, create_once};
use crate::flows::Flow;
use crate::flows::flow::{id_in, send};
use crate::{Failure, JobError};

const KEY_PAIRS: &str = "os-keypairs";
const GROUPS: &str = "os-server-groups";

/// Makes sure that the pod has the flavor as the catalog does.
pub(crate) async fn flavor(flow: &Flow, pod: &Pod, wanted: &Flavor) -> Result<(), Failure> {
    flow.jobs.finish(flavor::job(pod.id)).await?;
    let now = flavor::show(flow.db(), &flow.caller, &wanted.id).await?;
    let Some(reason) = now.copies.get(&pod.id).and_then(|copy| copy.obstacle.as_ref()) else {
        return Ok(());
    };
    let message = format!("In zone {}, {}.", zone::label(pod), boot::barred(wanted, reason));
    Err(Error::conflict("FlavorNotAvailable", message).into())
}

/// Makes sure that the pod's key pair of this name is `key`. A pod has only one of each name, so
/// asking twice does no harm.
pub async fn key_pair(flow: &Flow, pod: &Pod, key: &KeyPair) -> Result<(), Failure> {
    let leftovers = copy::leftovers(flow.db(), pod.id).await?;
    if leftovers.iter().any(|old| old.name.eq_ignore_ascii_case(&key.name)) {
        flow.jobs.finish(copy::job(pod.id)).await?;
    }
    if has(flow, pod, key).await? {
        return Ok(());
    }
    let entry = copy::of_key_pair(key, pod.id);
    copy::record(flow.plugin(), &entry, None).await?;
    let body =
        json!({"keypair": {"name": key.name, "type": key.kind, "public_key": key.public_key}});
    let minor = if key.name.contains(['.', '@']) { 92 } else { 2 };
    let import = || flow.request_at(minor, pod, Method::POST, &[KEY_PAIRS]).body(&body);
    match pod_quota::send(flow, pod, flow.project_id(), &import).await {
        // Another boot may have been quicker.
        Err(failure) if !has(flow, pod, key).await? => Err(failure.before_sending()),
        _ => Ok(copy::record(flow.plugin(), &entry, Some(&key.name)).await.map(drop)?),
    }
}

async fn has(flow: &Flow, pod: &Pod, key: &KeyPair) -> Result<bool, Failure> {
    let shown = match send(flow.request(pod, Method::GET, &[KEY_PAIRS, &key.name])).await {
        Err(Failure::Refused(it)) if it.status == StatusCode::NOT_FOUND => return Ok(false),
        shown => shown.map_err(Failure::before_sending)?,
    };
    if shown.open::<Value>("keypair").is_ok_and(|it| it["public_key"] == key.public_key) {
        return Ok(true);
    }
    let (name, zone) = (&key.name, zone::label(pod));
    let message = format!(
        "You have another key pair named '{name}' from before zone {zone} joined. Use a new name."
    );
    Err(Error::conflict("KeyPairExists", message).into())
}

/// Has a pod check or generate a key under a scratch name, so that the top accepts exactly the
/// keys that pods do.
pub async fn examine_key(
    flow: &Flow,
    pod: &Pod,
    user_id: &str,
    mut body: Value,
) -> Result<Reply, Failure> {
    let due = Timestamp::now() + flow.jobs.compute.hold;
    let scratch = copy::record_scratch(flow.plugin(), user_id, pod.id, due).await?;
    body["keypair"]["name"] = json!(scratch.name);
    let create = || flow.request(pod, Method::POST, &[KEY_PAIRS]).body(&body);
    let outcome = pod_quota::send(flow, pod, flow.project_id(), &create).await;
    let is_gone = match &outcome {
        Ok(_) => {
            let removal = flow.request_at(10, pod, Method::DELETE, &[KEY_PAIRS, &scratch.name]);
            removal.query(&[("user_id", user_id)]).send().await.is_ok()
        }
        Err(failure) => !failure.is_unknown(),
    };
    if is_gone {
        copy::forget(flow.plugin(), &scratch).await?;
    }
    outcome
}

/// Returns the id of the group's copy in `pod`, which it makes if need be.
pub(crate) async fn group(flow: &Flow, pod: &Pod, group: &ServerGroup) -> Result<String, Failure> {
    let entry = &copy::of_group(group, pod.id);
    let recorded = async || Key::from(entry).bottom_id(flow.db()).await;
    if let Some(id) = recorded().await? {
        return Ok(id);
    }
    let made = create_once(NewGroup { flow, pod, group, entry }).await;
    // Of several first boots, all use the copy that was recorded first.
    recorded().await?.map_or(made.map_err(Failure::before_sending), Ok)
}

struct NewGroup<'a> {
    flow: &'a Flow,
    pod: &'a Pod,
    group: &'a ServerGroup,
    entry: &'a PodCopy,
}

impl Creation for NewGroup<'_> {
    type Made = String;

    async fn reserve(&mut self) -> Result<(), JobError> {
        Ok(copy::record(self.flow.plugin(), self.entry, None).await.map(drop)?)
    }

    async fn send(&self) -> Result<String, Failure> {
        let Self { flow, pod, group, entry: PodCopy { name, .. } } = self;
        let (minor, body) = match group.max_server_per_host {
            Some(most) => {
                let rules = json!({"max_server_per_host": most});
                (64, json!({"name": name, "policy": group.policy, "rules": rules}))
            }
            None => (15, json!({"name": name, "policies": [group.policy]})),
        };
        let body = json!({"server_group": body});
        let create = || flow.request_at(minor, pod, Method::POST, &[GROUPS]).body(&body);
        let reply = pod_quota::send(flow, pod, flow.project_id(), &create).await?;
        Ok(id_in(&reply, "server_group")?.to_string())
    }

    async fn confirm(&self, id: &String) -> Result<(), JobError> {
        if copy::record(self.flow.plugin(), self.entry, Some(id)).await?.as_ref() != Some(id) {
            // If this fails, the spare goes with the group.
            _ = self.flow.request(self.pod, Method::DELETE, &[GROUPS, id]).send().await;
        }
        Ok(())
    }
}
