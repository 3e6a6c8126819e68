//! Nova's proxies for fixed and floating IPs, volumes and snapshots.

use serde_json::{Value, json};

use crate::harness::{Federation, NOBODY, id};

#[tokio::test]
async fn a_floating_ip_is_neutrons_and_leads_only_to_its_own_projects_server() {
    let top = Federation::start(2).await;
    let (demo, nova, alt) = (top.demo(), top.demo().nova().at(35), top.alt().nova().at(35));
    nova.post("os-floating-ips", json!({})).await.expect(404);
    let (public, net) = (top.public().await, top.net("10.0.1.0/24", &["Pod2"]).await);
    let server = nova.boot(json!({"networks": [{"uuid": net.id}]})).await;

    let pool =
        nova.get("os-floating-ip-pools").await.expect(200)["floating_ip_pools"][0]["name"].take();
    nova.post("os-floating-ips", json!({"pool": "other"})).await.expect(404);
    let made =
        nova.post("os-floating-ips", json!({"pool": pool})).await.expect(200)["floating_ip"].take();
    let (path, address) =
        (format!("os-floating-ips/{}", id(&made)), json!({"address": made["ip"]}));
    let (add, remove) = (json!({"addFloatingIp": address}), json!({"removeFloatingIp": address}));
    assert_eq!([&made["pool"], &made["instance_id"]], [&pool, &Value::Null]);
    assert!(nova.act(&server, add.clone()).await.expect(400).to_string().contains("No router"));
    nova.act(&server, remove.clone()).await.expect(409);

    top.set_gateway(&top.router(&[&net]).await, Some(&public)).await;
    nova.at(44).act(&server, add.clone()).await.expect(400);
    nova.act(&server, json!({"addFloatingIp": {"address": "192.0.2.9"}})).await.expect(404);
    nova.act(&server, add).await.expect(202);
    let listed = nova.get("os-floating-ips").await.expect(200)["floating_ips"].take();
    let fixed = demo.show("floatingips", id(&made)).await["fixed_ip_address"].take();
    assert!(fixed.is_string());
    assert_eq!([&listed[0]["instance_id"], &listed[0]["fixed_ip"]], [&json!(server), &fixed]);

    alt.get(&path).await.expect(404);
    alt.delete(&path).await.expect(404);
    alt.act(&server, remove.clone()).await.expect(404);
    nova.at(36).get(&path).await.expect(404);
    nova.act(&server, remove).await.expect(202);
    assert_eq!(nova.get(&path).await.expect(200)["floating_ip"], made);
    nova.delete(&path).await.expect(202);
    assert!(demo.list("floatingips").await.is_empty());
}

#[tokio::test]
async fn volumes_and_snapshots_are_cinders() {
    let top = Federation::start(2).await;
    let (nova, alt) = (top.demo().nova().at(35), top.alt().nova().at(35));
    let new = json!({"size": 1, "display_name": "data", "availability_zone": "az2", "metadata": {"a": "b"}});
    let volume = nova.post("os-volumes", json!({"volume": new})).await.expect(200)["volume"].take();
    let path = format!("os-volumes/{}", id(&volume));
    top.settle().await;
    assert!(top.sim.pod("Pod2").get("volumes", id(&volume)).is_some());
    let shown = nova.get(&path).await.expect(200)["volume"].take();
    assert_eq!(
        [
            &shown["displayName"],
            &shown["availabilityZone"],
            &shown["metadata"],
            &shown["attachments"]
        ],
        [&json!("data"), &json!("az2"), &json!({"a": "b"}), &json!([{}])]
    );
    assert_eq!(nova.get("os-volumes/detail").await.expect(200)["volumes"], json!([shown]));
    assert_eq!(nova.get("os-volumes?offset=1").await.expect(200)["volumes"], json!([]));
    nova.get("os-volumes/").await.refused(404, "itemNotFound");

    let of = |volume| json!({"snapshot": {"volume_id": volume, "display_name": "before"}});
    let snapshot = nova.post("os-snapshots", of(id(&volume))).await.expect(200)["snapshot"].take();
    assert_eq!(snapshot["volumeId"], volume["id"]);
    nova.post("os-snapshots", of(NOBODY)).await.expect(404);
    nova.post("os-volumes", json!({"volume": {"size": 1, "imageRef": NOBODY}})).await.expect(400);
    alt.get(&path).await.expect(404);
    alt.delete(&path).await.expect(404);
    nova.at(36).get(&path).await.expect(404);

    nova.delete(&path).await.expect(400);
    nova.delete(&format!("os-snapshots/{}", id(&snapshot))).await.expect(202);
    top.settle().await;
    nova.delete(&path).await.expect(202);
}

#[tokio::test]
async fn a_server_gains_and_loses_a_fixed_ip_in_its_pod_too() {
    let top = Federation::start(1).await;
    let nova = top.demo().nova().at(43);
    let (net, other) = (top.net("10.0.1.0/24", &[]).await, top.net("10.0.2.0/24", &[]).await);
    let server = nova.boot(json!({"networks": [{"uuid": net.id, "fixed_ip": "10.0.1.9"}]})).await;
    let add = |network| json!({"addFixedIp": {"networkId": network}});
    let remove = json!({"removeFixedIp": {"address": "10.0.1.9"}});
    let in_pod = async || {
        top.settle().await;
        let ports = top.sim.pod("Pod1").list("ports");
        let own = ports.iter().find(|port| port["device_id"] == server).unwrap();
        let mut all = Vec::from_iter(
            own["fixed_ips"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["ip_address"].as_str().unwrap().to_owned()),
        );
        all.sort();
        all
    };
    nova.act(&server, add(&other.id)).await.expect(400);
    nova.at(44).act(&server, add(&net.id)).await.expect(400);
    top.alt().nova().at(43).act(&server, add(&net.id)).await.expect(404);

    nova.act(&server, add(&net.id)).await.expect(202);
    assert_eq!(in_pod().await, ["10.0.1.2", "10.0.1.9"]);

    nova.act(&server, remove.clone()).await.expect(202);
    assert_eq!(in_pod().await, ["10.0.1.2"]);
    nova.act(&server, remove).await.expect(400);
}
