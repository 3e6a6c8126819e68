//! Moves of servers and volumes between simulated pods.

mod faults;
mod refusals;
mod servers;
mod tenants;

use std::time::Duration;

use serde_json::{Value, json};
use trefoil_podsim::IMAGE_ID;

use crate::harness::{Federation, Reply, eventually, id, merged, texts};

const MOVES: &str = "/admin/v1.0/moves";

/// A project's server in the first pod, with all that a move has to carry.
pub(crate) struct Web {
    pub(crate) id: String,
    pub(crate) volumes: [String; 2],
}

impl Federation {
    /// With short pauses between a job's looks, and a short wait for a lost request.
    pub(crate) async fn for_moves(pods: usize) -> Self {
        Self::start_with(pods, |config| {
            config.jobs.tick = Duration::from_millis(20);
            config.compute.hold = Duration::from_secs(3);
        })
        .await
    }

    pub(crate) async fn web(&self, fields: Value) -> Web {
        let (demo, nova, pod) = (self.demo(), self.demo().nova(), self.sim.pod("Pod1"));
        let (front, back) = (demo.network("10.0.0.0/24").await, demo.network("10.0.1.0/24").await);
        demo.update("networks", &back, json!({"name": "back"})).await;
        let own = demo.create("ports", json!({"network_id": back})).await;
        let key = json!({"keypair": {"name": "mine", "public_key": "ssh-rsa AAAA"}});
        nova.post("os-keypairs", key).await;
        let base = json!({
            "name": "web",
            "availability_zone": "az1",
            "networks": [{"uuid": front}, {"port": id(&own)}],
            "key_name": "mine",
            "hostname": "www",
            "description": "The shop",
            "metadata": {"tier": "front"},
            "tags": ["blue"],
            "user_data": "ZWNobyBoaQ==",
            "config_drive": true,
        });
        let server = nova.boot(merged(&base, &fields)).await;
        pod.tamper("servers", &server, &json!({"_data": "root"}));
        let mut volumes = [const { String::new() }; 2];
        for (volume, name) in volumes.iter_mut().zip(["logs", "data"]) {
            let fields = json!({"name": name, "availability_zone": "az1", "metadata": {"a": name}});
            *volume = demo.cinder().create(fields).await;
            pod.tamper("volumes", volume, &json!({"_data": name}));
            let wanted =
                json!({"volumeId": volume, "tag": name, "delete_on_termination": name == "logs"});
            let path = format!("servers/{server}/os-volume_attachments");
            nova.post(&path, json!({"volumeAttachment": wanted})).await.expect(200);
        }
        self.settle().await;
        Web { id: server, volumes }
    }

    pub(crate) async fn try_move(&self, fields: Value, region: &str) -> Reply {
        let order = merged(&fields, &json!({"target_pod_id": self.pod_id(region)}));
        self.admin().post(MOVES, json!({"move": order})).await
    }

    /// Returns the move once it has ended or waits to be confirmed.
    pub(crate) async fn carry(&self, fields: Value, region: &str) -> Value {
        self.try_move(fields, region).await.expect(200);
        self.await_moves().await
    }

    /// Returns the latest.
    pub(crate) async fn await_moves(&self) -> Value {
        let mut moves = Vec::new();
        eventually(async || {
            moves = self.moves().await;
            moves.iter().all(|it| it["is_busy"] == false)
        })
        .await;
        self.settle().await;
        moves.remove(0)
    }

    async fn moves(&self) -> Vec<Value> {
        serde_json::from_value(self.admin().get(MOVES).await.expect(200)["moves"].take()).unwrap()
    }

    /// The pods whose servers run.
    fn running(&self) -> Vec<&str> {
        let pods = self.sim.pods().iter();
        pods.flat_map(|pod| vec![pod.region(); pod.find("servers", "status", "ACTIVE").len()])
            .collect()
    }

    /// What all servers' and volumes' disks hold, with their pods.
    fn disks(&self) -> Vec<String> {
        let mut disks = Vec::new();
        for (pod, kind) in
            self.sim.pods().iter().flat_map(|pod| [(pod, "servers"), (pod, "volumes")])
        {
            let data = pod.list(kind).into_iter().map(|it| pod.data(kind, id(&it)));
            disks.extend(data.filter_map(|it| Some(format!("{} {}", pod.region(), it.as_str()?))));
        }
        disks.sort();
        disks
    }

    /// No image, role or key pair that a move has made is left.
    #[track_caller]
    pub(crate) fn assert_no_scaffolding(&self) {
        let images = self.sim.images();
        assert_eq!(Vec::from_iter(images.iter().map(id)), [IMAGE_ID]);
        assert_eq!(self.sim.granted_roles(), []);
        let keys = self.sim.pods().iter().flat_map(|pod| pod.list("os-keypairs"));
        assert_eq!(Vec::from_iter(keys.filter(|key| key["name"] != "mine")), Vec::<Value>::new());
    }
}

impl Web {
    pub(crate) fn order(&self) -> Value {
        json!({"server_id": self.id, "confirm": true})
    }

    /// All that its owner sees of it, but for what names its place or the time of a change.
    pub(crate) async fn as_seen(&self, top: &Federation) -> Value {
        let (demo, nova) = (top.demo(), top.demo().nova());
        let attachments = nova.get(&format!("servers/{}/os-volume_attachments", self.id)).await;
        let cinder = demo.cinder();
        let hours = nova.get(&format!("os-simple-tenant-usage/{}", demo.project_id)).await;
        let billed = hours.expect(200)["tenant_usage"]["server_usages"].take();
        let mut seen = json!({
            "counted": [
                cinder.get("volumes/summary").await.expect(200)["volume-summary"]["total_size"],
                cinder.get("volumes?with_count=true&status=in-use").await.expect(200)["count"],
                cinder.list("attachments").await.len(),
                texts(billed.as_array().unwrap(), "instance_id"),
            ],
            "server": nova.server(&self.id).await,
            "servers": nova.servers("/detail").await,
            "attachments": attachments.expect(200),
            "volumes": [demo.cinder().volume(&self.volumes[0]).await, demo.cinder().volume(&self.volumes[1]).await],
            "listed": demo.cinder().list("volumes?sort=name").await,
            "ports": demo.list(&format!("ports?device_id={}", self.id)).await,
            "usage": [nova.usage().await, demo.cinder().usage().await],
        });
        forget_place(&mut seen);
        // Links name the port, which changes with a restart.
        serde_json::from_str(&seen.to_string().replace(top.url(), "")).unwrap()
    }
}

fn forget_place(value: &mut Value) {
    const OF_THE_PLACE: [&str; 8] = [
        "OS-EXT-AZ:availability_zone",
        "OS-SRV-USG:launched_at",
        "availability_zone",
        "device_owner",
        "hostId",
        "revision_number",
        "updated",
        "updated_at",
    ];
    match value {
        Value::Array(items) => items.iter_mut().for_each(forget_place),
        Value::Object(fields) => {
            fields.retain(|name, _| !OF_THE_PLACE.contains(&name.as_str()));
            fields.values_mut().for_each(forget_place);
        }
        _ => {}
    }
}

fn all_in(region: &str) -> [String; 3] {
    ["data", "logs", "root"].map(|data| format!("{region} {data}"))
}
