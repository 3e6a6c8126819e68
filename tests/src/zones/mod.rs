//! Pods that offer their own zones, and the names by which guests know a zone.

mod choice;
mod names;
mod volumes;

use serde_json::{Value, json};

use crate::harness::{Federation, Reply, inside};

const ZONE: &str = "OS-EXT-AZ:availability_zone";

impl Federation {
    /// Each pod has its two hosts in the given zones, and offers those.
    async fn with_zones(zones: &[[&str; 2]]) -> Self {
        let top = Self::start(zones.len()).await;
        for (pod, zones) in top.sim.pods().iter().zip(zones) {
            pod.set_zones(*zones);
            top.set_pod(pod.region(), json!({"own_zones": true, "az_name": ""})).await.expect(200);
        }
        top.settle().await;
        top
    }

    async fn set_pod(&self, region: &str, change: Value) -> Reply {
        let path = format!("/admin/v1.0/pods/{}", self.pod_id(region));
        self.admin().put(&path, json!({ "pod": change })).await
    }

    /// Where a server or volume really is: its region, and the pod's name for its zone.
    fn place_of(&self, id: &str) -> String {
        let place = self.sim.pods().iter().find_map(|pod| {
            let server = pod.get("servers", id).map(|it| it[ZONE].clone());
            let zone =
                server.or_else(|| Some(pod.get("volumes", id)?["availability_zone"].clone()))?;
            Some(format!("{} {}", pod.region(), zone.as_str()?))
        });
        place.expect("no pod has it")
    }

    async fn place_of_boot_in(&self, zone: &str) -> String {
        self.place_of(&self.demo().nova().boot(inside(zone)).await)
    }
}

/// The names in a list of Nova's or Cinder's, with `!` after those that are not available.
fn listed(reply: Reply) -> Vec<String> {
    let name = |zone: &Value| {
        let mark = if zone["zoneState"]["available"] == true { "" } else { "!" };
        format!("{}{mark}", zone["zoneName"].as_str().unwrap())
    };
    reply.expect(200)["availabilityZoneInfo"].as_array().unwrap().iter().map(name).collect()
}
