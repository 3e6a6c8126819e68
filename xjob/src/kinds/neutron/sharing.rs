//! The RBAC policies of a copy, from which the pod derives `shared` and `router:external`.
//! A pod's Nova acts with the user's token, so it must see what the user sees.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use trefoil_plugin::intent;
use trefoil_plugin::network::view::EVERYONE;
use trefoil_store::value::{Extension, Grant, SharedObject};
use uuid::Uuid;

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

/// The copy of the job's resource.
pub(super) struct Shared<'a> {
    pub(super) kind: SharedObject,
    pub(super) owner: &'a str,
    pub(super) id: &'a str,
    pub(super) is_new: bool,
}

impl Shared<'_> {
    /// Where a pod cannot share the kind, the service user's ports and rules work all the same.
    pub(super) async fn reconcile(&self, run: &Run) -> Result<()> {
        let is_possible = match self.kind {
            SharedObject::SecurityGroup => run.pod.offers(Extension::SharedGroups),
            SharedObject::AddressGroup => run.pod.offers(Extension::SharedAddressGroups),
            _ => true,
        };
        if is_possible {
            self.set(run, intent::grants(run.db(), run.resource::<Uuid>()).await?).await?;
        }
        Ok(())
    }

    pub(super) async fn set(&self, run: &Run, mut grants: BTreeSet<(Grant, String)>) -> Result<()> {
        let neutron = run.neutron();
        let mut policies: Vec<Policy> = match self.is_new {
            true => Vec::new(),
            false => neutron.list(POLICIES, &[("object_id", self.id)]).await?,
        };
        policies.retain(|policy| policy.object_id == self.id);
        let grant = |policy: &Policy| (policy.action, policy.target_tenant.clone());

        // A pod does not stop sharing a network with everybody while the gateway's port, which is the
        // service project's, depends on that. So that project gets a policy of its own, and keeps it.
        if self.kind == SharedObject::Network {
            let everyone = (Grant::Shared, EVERYONE.to_owned());
            let service =
                (Grant::Shared, run.jobs.cloud().service_identity().await?.project_id.clone());
            let mut seen = policies.iter().map(grant);
            if seen.any(|seen| seen == service || seen == everyone && !grants.contains(&everyone)) {
                grants.insert(service);
            }
        }

        let owner = self.owner;
        for (action, target) in grants.iter().filter(|&g| !policies.iter().any(|p| grant(p) == *g))
        {
            let policy = json!({
                "project_id": owner,
                "object_type": self.kind,
                "object_id": self.id,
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
}
