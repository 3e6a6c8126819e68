//! Trunks. The third pod, with ML2/OVS, changes one only while its parent is unbound.

use serde_json::{Value, json};

use crate::harness::{Federation, eventually, id, on};

pub(crate) struct Trunked {
    pub(crate) trunk: Value,
    pub(crate) parent: Value,
    pub(crate) subport: Value,
}

fn vlan(port: &Value, tag: u32) -> Value {
    json!({"port_id": id(port), "segmentation_type": "vlan", "segmentation_id": tag})
}

impl Federation {
    /// A trunk in no pod, with a subport as VLAN 7 on a network of its own.
    pub(crate) async fn trunked(&self) -> Trunked {
        let demo = self.demo();
        let port = async |cidr, name| {
            demo.create("ports", json!({"network_id": demo.network(cidr).await, "name": name}))
                .await
        };
        let (parent, subport) =
            (port("10.0.0.0/24", "parent").await, port("10.0.7.0/24", "first").await);
        let new = json!({"port_id": id(&parent), "sub_ports": [vlan(&subport, 7)]});
        Trunked { trunk: demo.create("trunks", new).await, parent, subport }
    }

    /// Each pod's trunks, as the names of their ports with the VLANs.
    pub(crate) fn trunks(&self) -> Vec<String> {
        let mut all = Vec::new();
        for pod in self.sim.pods() {
            let name = |it: &Value| {
                pod.get("ports", it["port_id"].as_str().unwrap()).unwrap()["name"].take()
            };
            for trunk in pod.list("trunks") {
                let subports = trunk["sub_ports"].as_array().unwrap().iter();
                let subports =
                    subports.map(|it| format!(" {}={}", name(it), it["segmentation_id"]));
                let line =
                    format!("{} {}{}", pod.region(), name(&trunk), String::from_iter(subports));
                all.push(line.replace('"', ""));
            }
        }
        all
    }

    async fn subports(&self, trunk: &Value, verb: &str, subport: Value) {
        let path = self.demo().neutron(&format!("trunks/{}/{verb}_subports", id(trunk)));
        self.demo().put(&path, json!({"sub_ports": [subport]})).await.expect(200);
        self.settle().await;
    }
}

#[tokio::test]
async fn a_server_has_its_trunk_from_the_start_in_every_kind_of_pod() {
    let top = Federation::start(3).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let Trunked { trunk, parent, subport } = top.trunked().await;
    let second = json!({"network_id": subport["network_id"], "name": "second"});
    let second = demo.create("ports", second).await;
    assert_eq!(top.trunks(), [""; 0]);

    for number in 1..=3 {
        let region = format!("Pod{number}");
        top.sim.pod(&region).neutron().lose_next_reply("POST /trunks");
        let boot = json!({"networks": [{"port": id(&parent)}], "availability_zone": format!("az{number}")});
        let server = nova.boot(boot).await;
        assert_eq!(top.trunks(), [format!("{region} parent first=7")]);
        eventually(async || demo.show("ports", id(&subport)).await["status"] == "ACTIVE").await;
        eventually(async || demo.show("trunks", id(&trunk)).await["status"] == "ACTIVE").await;

        top.subports(&trunk, "add", vlan(&second, 8)).await;
        assert_eq!(top.trunks(), [format!("{region} parent first=7 second=8")]);
        top.subports(&trunk, "remove", json!({"port_id": id(&second)})).await;
        assert_eq!(top.trunks(), [format!("{region} parent first=7")]);
        assert!(top.copies(&region, "ports", id(&second)).is_empty());

        nova.destroy(&server).await;
        top.settle().await;
        assert_eq!(top.trunks(), [""; 0]);
        assert_eq!(demo.show("trunks", id(&trunk)).await["status"], "DOWN");
    }
    let details = demo.show("ports", id(&parent)).await["trunk_details"].take();
    assert_eq!(details["sub_ports"][0]["mac_address"], subport["mac_address"]);
    demo.remove("trunks", id(&trunk)).await;
    top.dismantle().await;
}

#[tokio::test]
async fn a_trunk_follows_a_parent_that_an_admin_binds() {
    let top = Federation::start(3).await;
    let Trunked { parent, .. } = top.trunked().await;
    for number in [3, 1, 3] {
        top.bind(&parent, &format!("pod{number}-host1")).await;
        top.settle().await;
        let region = format!("Pod{number}");
        assert_eq!(top.trunks(), [format!("{region} parent first=7")]);
        assert_eq!(
            top.copy(&region, "ports", id(&parent))["binding:host_id"],
            format!("pod{number}-host1")
        );
    }
}

#[tokio::test]
async fn only_ovn_trunks_a_port_that_a_server_has() {
    let top = Federation::start(3).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let network = demo.network("10.0.0.0/24").await;
    for (zone, status) in [("az1", 201), ("az3", 409)] {
        let server = nova.boot(on(&network, zone)).await;
        let port = async || demo.list(&format!("ports?device_id={server}")).await.remove(0);
        eventually(async || port().await["status"] == "ACTIVE").await;
        demo.try_create("trunks", json!({"port_id": id(&port().await)})).await.expect(status);
        assert_eq!(top.trunks().len(), 1);
    }
}

#[tokio::test]
async fn a_subport_steers_the_server_of_its_parent() {
    let top = Federation::start(3).await;
    top.without("Pod1", "trunk").await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let Trunked { trunk, parent, .. } = top.trunked().await;
    let port_in = async |zones| {
        demo.create("ports", json!({"network_id": top.net("10.0.8.0/24", zones).await.id})).await
    };
    top.subports(&trunk, "add", vlan(&port_in(&["az1", "az3"]).await, 8)).await;

    let server = nova.boot(json!({"networks": [{"port": id(&parent)}]})).await;

    assert!(top.sim.pod("Pod3").get("servers", &server).is_some());
    let path = demo.neutron(&format!("trunks/{}/add_subports", id(&trunk)));
    let far = json!({"sub_ports": [vlan(&port_in(&["az2"]).await, 9)]});
    demo.put(&path, far).await.refused(400, "NetworkOutOfReach");
}

#[tokio::test]
async fn a_move_carries_the_trunk_and_so_does_its_revert() {
    let top = Federation::for_moves(3).await;
    let Trunked { parent, subport, .. } = top.trunked().await;
    let nova = top.demo().nova();
    let server =
        nova.boot(json!({"networks": [{"port": id(&parent)}], "availability_zone": "az1"})).await;

    for (verdict, status, region, other) in
        [("revertResize", 202, "Pod1", "Pod3"), ("confirmResize", 204, "Pod3", "Pod1")]
    {
        top.try_move(json!({"server_id": server}), "Pod3").await.expect(200);
        assert_eq!(top.await_moves().await["state"], "verifying");
        top.settle().await;
        assert_eq!(top.trunks(), ["Pod3 parent first=7"]);

        nova.act(&server, json!({ verdict: null })).await.expect(status);
        top.await_moves().await;
        top.settle().await;
        assert_eq!(top.trunks(), [format!("{region} parent first=7")]);
        assert!(top.copies(other, "ports", id(&subport)).is_empty());
    }
}
