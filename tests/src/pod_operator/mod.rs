//! What a pod's operator sets in the pod, and trefoil must not undo.

mod flavors;
mod quotas;
mod upgrade;
mod volume_types;

use serde_json::{Value, json};

use crate::harness::{Cinder, Federation, User};

/// An admin's calls to one pod, behind the top's back.
struct Operator {
    neutron: User,
    nova: User,
    cinder: Cinder,
    /// `demo`'s.
    project_id: String,
}

impl Operator {
    fn of(top: &Federation, region: &str) -> Self {
        Self {
            neutron: top.pod_neutron(region),
            nova: top.admin().at(top.sim.pod(region).nova().url()),
            cinder: Cinder::in_pod(top, &top.admin(), region),
            project_id: top.demo().project_id,
        }
    }

    fn nova_quotas(&self) -> String {
        format!("/v2.1/os-quota-sets/{}", self.project_id)
    }

    async fn limit_nova(&self, limits: Value) {
        self.nova.put(&self.nova_quotas(), json!({"quota_set": limits})).await.expect(200);
    }

    async fn nova_limits(&self) -> Value {
        self.nova.get(&self.nova_quotas()).await.expect(200)["quota_set"].take()
    }

    async fn limit_cinder(&self, limits: Value) {
        self.cinder.set_quota(&self.project_id, limits).await.expect(200);
    }

    async fn cinder_limits(&self) -> Value {
        let path = format!("os-quota-sets/{}", self.project_id);
        self.cinder.get(&path).await.expect(200)["quota_set"].take()
    }

    async fn limit_neutron(&self, limits: Value) {
        self.neutron.update("quotas", &self.project_id, limits).await;
    }

    async fn neutron_limits(&self) -> Value {
        self.neutron.show("quotas", &self.project_id).await
    }

    async fn flavor_action(&self, flavor: &str, action: &str) {
        let path = format!("/v2.1/flavors/{flavor}/action");
        self.nova.post(&path, json!({action: {"tenant": self.project_id}})).await.expect(200);
    }
}

/// With the default quotas that OpenStack is shipped with.
async fn stock_pods(count: usize) -> Federation {
    let top = Federation::start(count).await;
    top.sim.pods().iter().for_each(|pod| pod.use_stock_quotas());
    top.settle().await;
    top
}

async fn top_limits(top: &Federation) -> Value {
    let path = format!("os-quota-sets/{}", top.demo().project_id);
    top.demo().nova().get(&path).await.expect(200)["quota_set"].take()
}

async fn limit_at_the_top(top: &Federation, limits: Value) {
    let path = format!("os-quota-sets/{}", top.demo().project_id);
    top.admin().nova().put(&path, json!({"quota_set": limits})).await.expect(200);
}
