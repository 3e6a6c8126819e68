//! A pod that claims what is not its own.

use serde_json::{Value, json};
use trefoil_podsim::IMAGE_ID;
use trefoil_store::value::VniRange;
use uuid::Uuid;

use super::{AWAY, Hybrid};
use crate::harness::{User, id, inside, on, texts};

const MARKER: &str = "trefoil:marker";

#[tokio::test]
async fn others_ids_markers_and_projects_change_nothing_elsewhere() {
    let both = Hybrid::start().await;
    let (top, liar, honest) = (&both.top, both.pod(), both.top.sim.pod("Pod1"));
    let (victim, accomplice, admin) = (top.demo(), top.alt(), top.admin());
    let network = victim.network("10.0.0.0/24").await;
    victim.update("networks", &network, json!({"name": "secret-name"})).await;
    let server = victim.nova().boot(on(&network, "az1")).await;
    let volume = victim.cinder().create(inside("az1")).await;
    let own = accomplice.network("10.0.0.0/24").await;
    let mut servers = Vec::new();
    for _ in 0..3 {
        servers.push(both.boot(&accomplice, json!({"networks": [{"uuid": own}]})).await);
    }
    let mut volumes = Vec::new();
    for _ in 0..3 {
        volumes.push(accomplice.cinder().create(inside("az2")).await);
    }
    top.settle().await;
    let victims_view = async || {
        json!([
            victim.nova().servers("/detail").await,
            victim.nova().usage().await,
            victim.cinder().list("volumes/detail").await,
            victim.cinder().usage().await,
            victim.list("ports").await,
            victim.list("networks").await,
            (["servers", "volumes", "networks", "ports", "flavors"].map(|kind| honest.list(kind))),
        ])
    };
    let before = victims_view().await;

    let [real_server, real_volume] = [("servers", &server), ("volumes", &volume)]
        .map(|(kind, id)| honest.get(kind, id).unwrap());
    let marked = |real: &Value| json!({"metadata": {MARKER: real["metadata"][MARKER]}});
    liar.tamper("servers", &servers[0].1, &json!({"id": server.to_uppercase()}));
    liar.tamper("servers", &servers[1].1, &marked(&real_server));
    liar.tamper("servers", &servers[2].1, &json!({"tenant_id": victim.project_id}));
    liar.tamper("volumes", &volumes[0], &json!({"id": volume, "size": 900}));
    liar.tamper("volumes", &volumes[1], &marked(&real_volume));
    liar.tamper(
        "volumes",
        &volumes[2],
        &json!({"os-vol-tenant-attr:tenant_id": victim.project_id}),
    );
    let (real_network, real_port) =
        (honest.list("networks").remove(0), honest.list("ports").remove(0));
    let claim =
        |real: &Value| json!({"description": real["description"], "project_id": victim.project_id});
    liar.tamper("networks", id(&liar.list("networks")[0]), &claim(&real_network));
    liar.tamper("ports", id(liar.list("ports").last().unwrap()), &claim(&real_port));
    liar.tamper("flavors", "1", &json!({"extra_specs": {"evil": "yes"}, "description": "evil"}));
    top.resync(AWAY).await;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;

    let shown = json!([
        accomplice.nova().servers("/detail").await,
        accomplice.nova().get(&format!("servers/{}", servers[0].0)).await.body,
        accomplice.cinder().list("volumes/detail").await,
    ]);
    for secret in [&server, &volume, &victim.project_id, "secret-name"] {
        assert!(!shown.to_string().to_lowercase().contains(secret), "{secret} in {shown}");
    }
    accomplice.nova().delete(&format!("servers/{server}")).await.expect(404);
    accomplice.cinder().delete(&format!("volumes/{volume}")).await.expect(404);
    let all = admin.nova().servers("?all_tenants=1").await;
    assert_eq!(texts(&all, "id").iter().filter(|id| **id == server).count(), 1);
    assert_eq!(victims_view().await, before);
}

#[tokio::test]
async fn the_pod_decides_no_key_pair_and_no_quota_for_the_others() {
    let both = Hybrid::start().await;
    let demo = both.top.demo();
    both.boot(&demo, json!({})).await;
    let limit = async || {
        demo.nova().get("limits").await.expect(200)["limits"]["absolute"]["maxTotalInstances"]
            .take()
    };
    let (before, counterpart) = (limit().await, both.counterpart(&demo.project_id).await.unwrap());
    let operator = User::new(both.pod().nova().url(), "", both.away.token("admin"), String::new());
    let raised = json!({"quota_set": {"instances": 5000}});
    operator.put(&format!("/v2.1/os-quota-sets/{counterpart}"), raised).await.expect(200);
    assert_eq!(limit().await, before);

    both.top.sim.pod("Pod1").nova().stop().await;
    demo.nova()
        .post("os-keypairs", json!({"keypair": {"name": "mine", "public_key": "ssh-rsa AAAA"}}))
        .await
        .expect(503);
}

#[tokio::test]
async fn a_snapshot_cannot_take_another_images_place_or_make_itself_public() {
    let both = Hybrid::start().await;
    let (demo, tiny) = (both.top.demo(), both.top.sim.images().remove(0));
    let (server, _) = both.boot(&demo, json!({})).await;
    let hold = both.away.glance().hold_all("GET /images/*");
    let made = demo.nova().act(&server, json!({"createImage": {"name": "mine"}})).await.expect(202);
    let lie = json!({"id": IMAGE_ID, "visibility": "public", "owner": "admin", "instance_uuid": "another"});
    both.away.tamper_image(id(both.away.images().last().unwrap()), &lie);
    drop(hold);

    crate::harness::eventually(async || texts(&both.top.sim.images(), "status") == ["active"; 2])
        .await;
    let [old, new] = &both.top.sim.images()[..] else { unreachable!() };
    assert_eq!((old, &new["id"]), (&tiny, &made["image_id"]));
    assert_eq!(
        [&new["visibility"], &new["owner"], &new["instance_uuid"]],
        ["private", &demo.project_id, &server]
    );
}

#[tokio::test]
async fn its_gateways_word_alone_withholds_no_vni() {
    for (claimant, status) in [(AWAY, 201), ("Pod1", 503)] {
        let Hybrid { top, away: _away } = Hybrid::start().await;
        let claim = json!({
            "generation": 1, "vni": 100_000, "mtu": 1442, "port_id": Uuid::nil(),
            "tunnel_ip": "192.0.2.9", "population": true, "peers": [], "remote_macs": [],
        });
        let claim = serde_json::from_value(claim).unwrap();
        top.agent(claimant).driver().apply(Uuid::new_v4(), &claim).await.unwrap();

        let only_one = vec![VniRange(100_000..=100_000)];
        let top = top.restart(async |config| config.network.vni_ranges = only_one).await;

        let network = json!({"provider:network_type": "shared_vxlan"});
        top.admin().try_create("networks", network).await.expect(status);
    }
}
