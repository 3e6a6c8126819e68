//! A QoS policy's copy with its rules, and giving that to the copies of its users.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trefoil_plugin::intent;
use trefoil_plugin::ledger::{self, Key};
use trefoil_store::table::qos_policy::{QosEffect, QosRule};
use trefoil_store::value::{JobKind, QosPolicyId, ResourceType, SharedObject};

use super::copy::{InPod, Seen};
use super::sharing::Shared;
use crate::error::Result;
use crate::runner::run::{Next, Run};

/// The jobs whose copies hold on to a policy.
const USERS: &[JobKind] = &[JobKind::Network, JobKind::Port, JobKind::FloatingIp, JobKind::Gateway];

#[derive(Serialize, Deserialize)]
struct Attributes {
    name: String,
    #[serde(default)]
    is_default: bool,
}

#[derive(Deserialize)]
struct Contents {
    rules: Vec<SeenRule>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum SeenRule {
    Known(QosRule),
    /// Of a type that trefoil would never make.
    Other {
        id: String,
        #[serde(rename = "type")]
        kind: String,
    },
}

#[derive(Deserialize)]
struct User {
    qos_policy_id: Option<String>,
}

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let id: QosPolicyId = run.resource();
    let Some(copy) = &Key::new(ResourceType::QosPolicy, id, run.pod.id).find(run.db()).await?
    else {
        return Ok(Next::Rest);
    };
    let Some(wanted) = intent::wanted_qos_policy(run.db(), id, copy).await? else {
        run.delete_when_free(USERS, copy).await?;
        run.write(async |op| intent::qos_policy_removed(&op, id, copy).await).await?;
        return Ok(Next::Rest);
    };
    let attributes = Attributes { name: wanted.name, is_default: wanted.is_default };
    let seen = InPod::new(run, copy).converge(&attributes, json!({})).await?;
    let effects = wanted.rules.iter().map(|rule| rule.effect).collect();
    set_rules(run, &seen.id, effects, seen.read::<Contents>()?.rules).await?;
    let shared = Shared {
        kind: SharedObject::QosPolicy,
        owner: &copy.project_id,
        id: &seen.id,
        is_new: seen.is_new,
    };
    shared.reconcile(run).await.map(|()| Next::Rest)
}

/// A rule is changed in place, so that its ports are never without their limit.
async fn set_rules(
    run: &Run,
    policy: &str,
    mut missing: Vec<QosEffect>,
    seen: Vec<SeenRule>,
) -> Result<()> {
    let (neutron, rules) =
        (run.neutron(), |kind: &str| format!("qos/policies/{policy}/{kind}_rules"));
    for rule in seen {
        match rule {
            SeenRule::Known(QosRule { id, effect }) => {
                let (rules, id) = (rules(effect.kind()), id.to_string());
                match missing.extract_if(.., |it| it.conflicts_with(&effect)).next() {
                    Some(wanted) if wanted == effect => {}
                    Some(wanted) => {
                        drop(neutron.update::<Value>(&rules, &id, &body(wanted)).await?)
                    }
                    None => neutron.delete(&rules, &id).await?,
                }
            }
            SeenRule::Other { id, kind } => neutron.delete(&rules(&kind), &id).await?,
        }
    }
    for effect in missing {
        neutron.create::<Value>(&rules(effect.kind()), &body(effect)).await?;
    }
    Ok(())
}

fn body(effect: QosEffect) -> Value {
    let mut body = json!(effect);
    body.as_object_mut().map(|attributes| attributes.remove("type"));
    body
}

/// Gives a copy the `wanted` policy. With none, it keeps one that the pod's operator has given it.
pub(crate) async fn attach(
    run: &Run,
    in_pod: &InPod<'_>,
    wanted: Option<QosPolicyId>,
    seen: Seen,
) -> Result<Seen> {
    let held = seen.read::<User>()?.qos_policy_id;
    let wanted = match (wanted, &held) {
        (Some(id), _) => Some(realise(run, id).await?),
        (None, Some(held)) if ledger::knows(run.db(), run.pod.id, held).await? => None,
        (None, _) => return Ok(seen),
    };
    if wanted == held { Ok(seen) } else { in_pod.set(json!({"qos_policy_id": wanted}), seen).await }
}

/// The id of a policy's copy, once that has its rules.
async fn realise(run: &Run, id: QosPolicyId) -> Result<String> {
    if run.bottom_id(ResourceType::QosPolicy, id).await?.is_none() {
        let service = &run.jobs.cloud().service_identity().await?.project_id;
        run.write(async |op| intent::want_qos_policy(&op, id, run.pod.id, service).await).await?;
    }
    run.require(JobKind::QosPolicy, id).await?;
    run.needed(ResourceType::QosPolicy, id).await
}
