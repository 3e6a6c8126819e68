//! The RBAC policies of a network's copy, from which the pod derives `shared` and
//! `router:external`. A pod's Nova acts with the user's token, so it must see what the user sees.

use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::intent::WantedNetwork;
use trefoil_plugin::network::view::EVERYONE;
use trefoil_store::value::Grant;

use super::copy::Seen;
use super::{PORT_MAKERS, quota};
use crate::error::Result;
use crate::runner::run::Run;

const POLICIES: &str = "rbac-policies";

#[derive(Deserialize)]
struct Policy {
    id: String,
    object_id: String,
    action: Grant,
    target_tenant: String,
}

pub(super) async fn reconcile(run: &Run, wanted: &WantedNetwork, network: &Seen) -> Result<()> {
    let neutron = run.neutron();
    let mut policies: Vec<Policy> = match network.is_new {
        true => Vec::new(),
        false => neutron.list(POLICIES, &[("object_id", &network.id)]).await?,
    };
    policies.retain(|policy| policy.object_id == network.id);
    let grant = |policy: &Policy| (policy.action, policy.target_tenant.clone());

    // A pod does not stop sharing a network with everybody while the gateway's port, which is the
    // service project's, depends on that. So that project gets a policy of its own, and keeps it.
    let mut grants = wanted.grants.clone();
    let everyone = (Grant::Shared, EVERYONE.to_owned());
    let service = (Grant::Shared, run.jobs.cloud.service_identity().await?.project_id.clone());
    let mut seen = policies.iter().map(grant);
    if seen.any(|seen| seen == service || seen == everyone && !grants.contains(&everyone)) {
        grants.insert(service);
    }

    let owner = &wanted.network.project_id;
    for (action, target) in grants.iter().filter(|&g| !policies.iter().any(|p| grant(p) == *g)) {
        let policy = json!({
            "project_id": owner,
            "object_type": "network",
            "object_id": network.id,
            "action": action,
            "target_tenant": target,
        });
        run.forget_fingerprint().await?;
        quota::with_quota(run, owner, 1, || neutron.create::<Value>(POLICIES, &policy)).await?;
    }
    for policy in policies.iter().filter(|policy| !grants.contains(&grant(policy))) {
        run.when_free(PORT_MAKERS, async { Ok(neutron.delete(POLICIES, &policy.id).await?) })
            .await?;
    }
    Ok(())
}
