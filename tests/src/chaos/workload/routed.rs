//! Routed networks, which an admin makes for a project.

use serde_json::{Value, json};

use super::{Tenant, nothing_else, path};
use crate::chaos::client::Verdict;
use crate::harness::id;

const DESCRIPTION: &str = "routed";

pub(in crate::chaos) fn is_routed(network: &Value) -> bool {
    network["description"] == DESCRIPTION
}

impl Tenant<'_> {
    pub(super) async fn create_routed_network(&mut self) -> Option<Verdict> {
        let own = std::mem::replace(&mut self.client, self.world.admin());
        let verdict = self.lay_out_racks().await;
        self.client = own;
        Some(verdict)
    }

    /// A segment in each of two pods, on the rack of their second hosts. The subnet in `PodN` is
    /// within `10.N.0.0/16`.
    async fn lay_out_racks(&self) -> Verdict {
        let (project_id, pods) =
            (self.world.sim.project_id(self.project.name), &self.world.pod_ids[..2]);
        let physnets = Vec::from_iter(pods.iter().map(|pod| format!("rack2#{pod}")));
        let segments = physnets.iter().map(|physnet| {
            json!({"provider:network_type": "vlan", "provider:physical_network": physnet})
        });
        let body = json!({
            "project_id": project_id, "description": DESCRIPTION, "segments": Vec::from_iter(segments),
        });
        let (mut verdict, network) = self.create("networks", body, &[], nothing_else).await;
        let Some(network) = network else { return verdict };
        let segments =
            self.client.get(&format!("{}?network_id={}", path("segments"), network.id)).await;
        for segment in segments.body["segments"].as_array().into_iter().flatten() {
            let pod =
                1 + physnets.iter().position(|it| segment["physical_network"] == *it).unwrap();
            let body = json!({
                "project_id": project_id,
                "network_id": network.id,
                "segment_id": id(segment),
                "ip_version": 4,
                "cidr": format!("10.{pod}.0.0/28"),
            });
            verdict = self.create("subnets", body, &[&network], nothing_else).await.0;
        }
        if verdict == Verdict::Acknowledged {
            self.world.log.count("routed network");
        }
        verdict
    }
}
