//! Room for copies. The top's quotas are the real ones, so a pod's are raised as needed.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use trefoil_pods::Error;

use crate::run::Run;

const COPIED: &[&str] = &[
    "network",
    "subnet",
    "port",
    "security_group",
    "security_group_rule",
    "rbac_policy",
    "router",
    "router_route",
    "floatingip",
];
/// Room for what a pod adds by itself, such as a new group's first rules.
const MARGIN: i64 = 8;
/// Concurrent jobs can use up each other's new room.
const RAISES: usize = 3;

#[derive(Deserialize)]
struct Details {
    quota: BTreeMap<String, Usage>,
}

#[derive(Deserialize)]
struct Usage {
    limit: i64,
    used: i64,
    reserved: i64,
}

impl Run {
    /// Makes a call that creates `count` resources, again if it fails only for lack of quota.
    pub(super) async fn with_quota<T, F>(
        &self,
        project_id: &str,
        count: usize,
        create: impl Fn() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        for _ in 0..if self.jobs.settings.raise_quotas { RAISES } else { 0 } {
            match create().await {
                Err(error) if error.is_kind("OverQuota") => {
                    self.raise_quotas(project_id, count as i64, &error.to_string()).await?;
                }
                outcome => return outcome,
            }
        }
        create().await
    }

    /// Raises the limits that `refusal` names, with room to grow.
    async fn raise_quotas(&self, project_id: &str, count: i64, refusal: &str) -> Result<(), Error> {
        let neutron = self.neutron();
        let details = neutron.client().get(&["quotas", project_id, "details"]);
        let Details { quota } = details.json().await?;
        let words: Vec<_> = refusal.split(|c: char| !c.is_alphabetic() && c != '_').collect();
        let raised = quota.into_iter().filter_map(|(resource, Usage { limit, used, reserved })| {
            let is_named =
                COPIED.contains(&resource.as_str()) && words.contains(&resource.as_str());
            let wanted = (used + reserved + count) * 3 / 2 + MARGIN;
            (is_named && (0..wanted).contains(&limit)).then_some((resource, wanted))
        });
        let raised: BTreeMap<_, _> = raised.collect();
        if !raised.is_empty() {
            tracing::info!(project_id, ?raised, "raising quotas in the pod");
            neutron.update::<Value>("quotas", project_id, &raised).await?;
        }
        Ok(())
    }
}
