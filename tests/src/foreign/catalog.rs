//! Flavors and volume types, of which such a pod gives the top none.

use serde_json::{Value, json};

use super::{AWAY, Hybrid};
use crate::harness::{User, inside, merged, texts};

fn flavor(id: &str, ram: i64) -> Value {
    json!({"flavor": {"id": id, "name": format!("{id}-name"), "vcpus": 1, "ram": ram, "disk": 1}})
}

impl Hybrid {
    /// The pod's operator makes flavor `theirs` and type `theirs`.
    async fn stock(&self) {
        let (token, project) = (self.away.token("admin"), self.away.project_id("admin"));
        let at = |url| User::new(url, "", token.clone(), project.clone());
        at(self.pod().nova().url()).post("/v2.1/flavors", flavor("theirs", 128)).await.expect(200);
        let new = json!({"volume_type": {"name": "theirs"}});
        at(self.pod().cinder().url()).post(&format!("/v3/{project}/types"), new).await.expect(200);
        self.top.resync_and_settle(AWAY).await;
    }
}

#[tokio::test]
async fn the_pods_own_stay_out_of_the_catalog_and_are_never_changed() {
    let both = Hybrid::start().await;
    both.stock().await;
    let (admin, own) = (both.top.admin(), both.pod().list("flavors"));

    admin.nova().get("flavors/theirs").await.expect(404);
    assert_eq!(texts(&admin.cinder().list("types").await, "name"), ["__DEFAULT__"]);
    admin
        .nova()
        .post("flavors/1/os-extra_specs", json!({"extra_specs": {"a": "b"}}))
        .await
        .expect(200);
    admin.nova().delete("flavors/2").await.expect(202);
    both.top.settle().await;

    assert_eq!(both.pod().list("flavors"), own);
    let refusal = both.top.demo().nova().try_boot(inside("az2")).await;
    assert!(refusal.body.to_string().contains("not mapped"), "{refusal:?}");
}

#[tokio::test]
async fn a_fixed_catalog_serves_through_its_mappings() {
    let both = Hybrid::start_with(json!({"fixed_catalog": true}), |_| ()).await;
    both.stock().await;
    let (admin, demo) = (both.top.admin(), both.top.demo());
    let own = ["flavors", "types"].map(|kind| both.pod().list(kind));
    for (id, ram) in [("ours", 64), ("huge", 4096)] {
        admin.nova().post("flavors", flavor(id, ram)).await.expect(200);
    }
    admin.cinder().create_type(json!({"name": "ours"})).await;
    both.top.settle().await;
    let boot = |flavor: &str| merged(&inside("az2"), &json!({ "flavorRef": flavor }));
    let volume = merged(&inside("az2"), &json!({"volume_type": "ours"}));
    assert!(demo.nova().try_boot(boot("ours")).await.body.to_string().contains("not mapped"));
    assert!(demo.cinder().try_create(volume.clone()).await.body.to_string().contains("not mapped"));

    let map = |flavors: Value| {
        admin.put(
            &both.path(),
            json!({"pod": {"flavor_map": flavors, "volume_type_map": {"ours": "theirs"}}}),
        )
    };
    map(json!({"ours": "theirs", "huge": "theirs"})).await.expect(400);
    map(json!({"ours": "theirs", "ours-name": "1"})).await.expect(400);
    assert!(
        map(json!({"uors": "theirs"})).await.expect(400).to_string().contains("no flavor uors")
    );
    map(json!({"ours-name": "theirs", "huge": "1"})).await.expect(200);
    both.top.settle().await;
    assert!(demo.nova().try_boot(boot("huge")).await.body.to_string().contains("is smaller"));
    let (server, in_pod) = both.boot(&demo, boot("ours")).await;
    let volume = demo.cinder().create(volume).await;
    both.top.settle().await;

    assert_eq!(
        both.pod().get("servers", &in_pod).unwrap()["flavor"]["original_name"],
        "theirs-name"
    );
    let shown = demo.nova().server(&server).await["flavor"].take();
    assert_eq!([&shown["original_name"], &shown["ram"]], [&json!("ours-name"), &json!(64)]);
    assert_eq!(demo.nova().at(1).server(&server).await["flavor"]["id"], "ours");
    assert_eq!(demo.nova().usage().await, [1, 1, 64]);
    assert_eq!(demo.cinder().volume(&volume).await["volume_type"], "ours");
    assert_eq!(texts(&both.pod().list("flavors"), "id"), texts(&own[0], "id"));
    assert_eq!(both.pod().list("types"), own[1]);

    map(json!({"ours-name": ""})).await.expect(409);
    admin.put(&both.path(), json!({"pod": {"volume_type_map": {"ours": ""}}})).await.expect(409);
    map(json!({"huge": ""})).await.expect(200);
    let path = format!("os-simple-tenant-usage/{}", demo.project_id);
    let used = demo.nova().get(&path).await.expect(200)["tenant_usage"]["server_usages"][0].take();
    assert_eq!([&used["flavor"], &used["memory_mb"]], [&json!("ours-name"), &json!(64)]);
}

#[tokio::test]
async fn what_trefoil_has_made_leaves_the_pod_when_it_is_mapped() {
    let both = Hybrid::start().await;
    both.stock().await;
    let admin = both.top.admin();
    let counts = || ["flavors", "types"].map(|kind| both.pod().list(kind).len());
    let own = counts();
    admin.nova().post("flavors", flavor("ours", 64)).await.expect(200);
    admin.cinder().create_type(json!({"name": "ours"})).await;
    both.top.settle().await;
    assert_eq!(counts(), own.map(|count| count + 1));

    let map = json!({"ours": "theirs"});
    let change = json!({"pod": {"flavor_map": map, "volume_type_map": map}});
    admin.put(&both.path(), change).await.expect(200);
    both.top.settle().await;

    assert_eq!(counts(), own);
}

#[tokio::test]
async fn a_private_flavor_is_made_in_the_pod_for_its_projects_counterpart() {
    let both = Hybrid::start().await;
    let (nova, demo, mut private) =
        (both.top.admin().nova(), both.top.demo(), flavor("secret", 64));
    private["flavor"]["os-flavor-access:is_public"] = false.into();
    nova.post("flavors", private).await.expect(200);
    nova.post("flavors/secret/action", json!({"addTenantAccess": {"tenant": demo.project_id}}))
        .await
        .expect(200);

    both.boot(&demo, json!({"flavorRef": "secret"})).await;
}
