//! No body makes the gateway fail, whatever stands in place of any of its parts.

use reqwest::Method;
use serde_json::json;
use trefoil_podsim::IMAGE_ID;

use crate::harness::{Federation, mutations, on, request};

#[tokio::test]
async fn odd_values_are_never_a_server_error() {
    let top = Federation::start(1).await;
    let (admin, nova) = (top.admin(), top.admin().nova());
    let network = admin.network("10.0.0.0/24").await;
    let server = format!("servers/{}", nova.boot(on(&network, "az1")).await);
    let (action, quota) =
        (format!("{server}/action"), format!("os-quota-sets/{}", top.alt().project_id));
    let mut boot = request(json!({
        "networks": [{"uuid": network, "fixed_ip": "10.0.0.9"}],
        "availability_zone": "az1",
        "security_groups": [{"name": "default"}],
        "metadata": {"a": "b"},
        "max_count": 1,
        "block_device_mapping_v2": [],
    }));
    boot["os:scheduler_hints"] = json!({"same_host": []});
    let size = json!({"id": "9", "name": "n", "ram": 1, "vcpus": 1, "disk": 1, "rxtx_factor": 1});
    let group =
        json!({"name": "n", "policy": "anti-affinity", "rules": {"max_server_per_host": 1}});
    let nic = json!({"net_id": network, "fixed_ips": [{"ip_address": "10.0.0.8"}]});

    for (method, path, body) in [
        (Method::POST, "servers", boot),
        (
            Method::POST,
            &action,
            json!({"rebuild": {"imageRef": IMAGE_ID, "metadata": {}, "key_name": "k"}}),
        ),
        (Method::POST, &action, json!({"resize": {"flavorRef": "2"}})),
        (Method::POST, &action, json!({"unshelve": {"availability_zone": "az1"}})),
        (Method::POST, &action, json!({"addSecurityGroup": {"name": "default"}})),
        (Method::PUT, &format!("{server}/metadata"), json!({"metadata": {"a": "b"}})),
        (Method::PUT, &format!("{server}/metadata/a"), json!({"meta": {"a": "b"}})),
        (Method::POST, &format!("{server}/os-interface"), json!({"interfaceAttachment": nic})),
        (
            Method::POST,
            &format!("{server}/os-volume_attachments"),
            json!({"volumeAttachment": {"volumeId": "v"}}),
        ),
        (Method::POST, "flavors", json!({"flavor": size})),
        (Method::POST, "flavors/1/os-extra_specs", json!({"extra_specs": {"a": "b"}})),
        (Method::POST, "flavors/1/action", json!({"removeTenantAccess": {"tenant": "t"}})),
        (
            Method::POST,
            "os-keypairs",
            json!({"keypair": {"name": "k", "public_key": "k", "user_id": "u"}}),
        ),
        (Method::POST, "os-server-groups", json!({"server_group": group})),
        (Method::PUT, &quota, json!({"quota_set": {"cores": 1, "force": true}})),
    ] {
        for body in mutations(&body) {
            let reply = nova.send(method.clone(), path, body.clone()).await;
            assert!(reply.status < 500, "{path} {body}: {}", reply.body);
        }
    }
}
