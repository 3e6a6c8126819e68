//! Pods with a Keystone and a Glance of their own.

mod accounts;
mod catalog;
mod images;
mod lies;
mod moves;
mod registration;

use std::time::Duration;

use serde_json::{Value, json};
use trefoil_gateway::Config;
use trefoil_podsim::{Call, IMAGE_ID, PASSWORD, Pod, Sim};

use crate::harness::{Federation, eventually, id, merged};

const AWAY: &str = "Away";
const PODS: &str = "/admin/v1.0/pods";

/// `Pod1` in zone `az1`, and in `az2` another cloud that also calls its region `Pod1`.
pub(crate) struct Hybrid {
    pub(crate) top: Federation,
    pub(crate) away: Sim,
}

impl Hybrid {
    pub(crate) async fn start() -> Self {
        Self::start_with(json!({}), |_| ()).await
    }

    async fn start_with(fields: Value, adjust: impl FnOnce(&mut Config)) -> Self {
        let Self { mut top, away } = Self::apart(adjust).await;
        top.admit(merged(&json!({"region_name": AWAY, "keystone": login(&away)}), &fields)).await;
        top.settle().await;
        Self { top, away }
    }

    /// The other cloud is no pod yet.
    pub(crate) async fn apart(adjust: impl FnOnce(&mut Config)) -> Self {
        let top = Federation::start_with(1, |config| {
            config.jobs.tick = Duration::from_millis(50);
            config.network.copy_grace = Duration::from_secs(1);
            adjust(config);
        });
        let (top, away) = (top.await, Sim::start(2).await.unwrap());
        away.remove_image(IMAGE_ID);
        top.settle().await;
        Self { top, away }
    }

    fn pod(&self) -> &Pod {
        self.away.pod("Pod1")
    }

    fn path(&self) -> String {
        format!("{PODS}/{}", self.top.pod_id(AWAY))
    }

    /// Returns once the pod has it, with its id there.
    async fn boot(&self, user: &crate::harness::User, fields: Value) -> (String, String) {
        let known = self.pod().list("servers");
        let server = user.nova().boot(merged(&json!({"availability_zone": "az2"}), &fields)).await;
        eventually(async || user.nova().server(&server).await["status"] == "ACTIVE").await;
        let all = self.pod().list("servers");
        let new = all.iter().find(|it| known.iter().all(|old| old["id"] != it["id"])).unwrap();
        (server, id(new).into())
    }

    /// The pod's id for a project, if it has one.
    async fn counterpart(&self, project_id: &str) -> Option<String> {
        let path = format!("/admin/v1.0/counterparts?project_id={project_id}");
        let listed = self.top.admin().get(&path).await.expect(200);
        listed["counterparts"][0]["pod_project_id"].as_str().map(String::from)
    }

    fn calls(&self) -> Vec<Call> {
        let pod = self.pod();
        let services =
            [pod.neutron(), pod.nova(), pod.cinder(), pod.placement(), self.away.glance()];
        services.iter().flat_map(|service| service.calls("*")).collect()
    }
}

pub(crate) fn login(away: &Sim) -> Value {
    let domain = json!({"id": "default"});
    let user = json!({"name": "admin", "domain": domain, "password": PASSWORD});
    let auth = json!({
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"name": "admin", "domain": domain}},
    });
    json!({"auth_url": away.auth_url(), "auth": auth, "region_name": "Pod1"})
}
