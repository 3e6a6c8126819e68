//! What trefoil relies on in Cinder.

use serde_json::{Value, json};
use trefoil_pods::Service;

use super::subject::{Account, eventually};
use super::{Subject, assert_has, check};
use crate::harness::{Cinder, NOBODY, User, id, texts};

contracts![
    volumes_and_snapshots_are_checked_and_listed,
    a_private_type_has_specs_and_an_access_list,
    a_request_over_quota_is_413,
    a_transfer_is_shown_to_admins_and_takes_the_snapshots_along,
];

async fn cinder(it: &Subject, account: &Account) -> Cinder {
    let url = it
        .cloud
        .region("Pod1")
        .endpoint(Service::Volume)
        .await
        .unwrap()
        .origin()
        .ascii_serialization();
    let user = User::new(&url, "", account.nova.token.clone(), account.project_id.clone());
    Cinder::new(user, format!("/v3/{}", account.project_id))
}

/// Waits for the volume or snapshot at `path` to be available.
async fn ready(cinder: &Cinder, path: &str) -> Value {
    eventually(async || {
        let body = cinder.get(path).await.expect(200);
        body.as_object()?.values().next().cloned().filter(|it| it["status"] == "available")
    })
    .await
}

async fn remove(cinder: &Cinder, volume: &str) {
    let path = format!("volumes/{volume}");
    cinder.delete(&format!("{path}?cascade=true")).await.expect(202);
    eventually(async || (cinder.get(&path).await.kind() == "itemNotFound").then_some(())).await;
}

async fn volumes_and_snapshots_are_checked_and_listed(it: &Subject) {
    let (owner, admin) = (&cinder(it, &it.owner).await, cinder(it, &it.admin).await.at(0));
    let wanted =
        json!({"size": 2, "availability_zone": null, "metadata": {"trefoil:marker": "a:b"}});
    let volume = owner.create(wanted.clone()).await;
    let shown = ready(owner, &format!("volumes/{volume}")).await;
    assert_has(
        &shown,
        json!({"availability_zone": "nova", "volume_type": "__DEFAULT__", "metadata": wanted["metadata"]}),
    );
    let snapshot = owner.snapshot(&volume).await;
    ready(owner, &format!("snapshots/{snapshot}")).await;

    let cases = vec![
        (json!({"size": 0}), 400, "badRequest"),
        (json!({"size": null}), 400, "badRequest"),
        (json!({"novelty": 1}), 400, "badRequest"),
        (json!({"metadata": {"a": 1}}), 400, "badRequest"),
        (json!({"availability_zone": "az1"}), 400, "badRequest"),
        (json!({"source_volid": volume}), 400, "badRequest"),
        (json!({"snapshot_id": snapshot}), 400, "badRequest"),
        (json!({"snapshot_id": NOBODY}), 404, "itemNotFound"),
        (json!({"volume_type": NOBODY}), 404, "itemNotFound"),
    ];
    check(cases, |fields| owner.try_create(fields.clone())).await;
    owner.act(&volume, json!({"os-extend": {"new_size": 2}})).await.refused(400, "badRequest");
    owner.delete(&format!("volumes/{volume}")).await.refused(400, "badRequest");
    cinder(it, &it.other)
        .await
        .get(&format!("volumes/{volume}"))
        .await
        .refused(404, "itemNotFound");

    for (collection, own, project) in [
        ("volumes", &volume, "os-vol-tenant-attr:tenant_id"),
        ("snapshots", &snapshot, "os-extended-snapshot-attributes:project_id"),
    ] {
        let query = format!("{collection}/detail?all_tenants=1&project_id={}", it.owner.project_id);
        let listed = admin.list(&query).await;
        assert_eq!(texts(&listed, "id"), [own]);
        assert_has(&listed[0], json!({project: it.owner.project_id, "size": 2}));
        let page = owner.get(&format!("{collection}?limit=1&with_count=true")).await.expect(200);
        assert!(page[format!("{collection}_links")].is_array() && page["count"] == 1, "{page}");
        owner.get(&format!("{collection}?marker={NOBODY}")).await.refused(404, "itemNotFound");
        owner.get(&format!("{collection}?sort=colour")).await.refused(400, "badRequest");
    }
    remove(owner, &volume).await;
}

async fn a_private_type_has_specs_and_an_access_list(it: &Subject) {
    let (owner, admin) = (cinder(it, &it.owner).await, cinder(it, &it.admin).await.at(0));
    let wanted = json!({"name": it.name, "description": null, "extra_specs": {"a:b": "c"}, "os-volume-type-access:is_public": false});
    owner.post("types", json!({"volume_type": wanted})).await.refused(403, "forbidden");
    let own = admin.create_type(wanted.clone()).await;
    let path = |rest: &str| format!("types/{own}{rest}");
    admin.post("types", json!({"volume_type": wanted})).await.refused(409, "conflictingRequest");
    assert_eq!(admin.get(&path("/encryption")).await.expect(200), json!({}));
    assert!(texts(&admin.list("types?is_public=none").await, "id").contains(&&*own));

    owner.try_create(json!({"volume_type": own})).await.refused(404, "itemNotFound");
    let grant = json!({"addProjectAccess": {"project": it.owner.project_id}});
    admin.post(&path("/action"), grant.clone()).await.expect(202);
    admin.post(&path("/action"), grant).await.refused(409, "conflictingRequest");
    let access = admin.get(&path("/os-volume-type-access")).await.expect(200);
    assert_eq!(access["volume_type_access"][0]["project_id"], it.owner.project_id);

    let volume = owner.create(json!({"volume_type": own})).await;
    let shown = ready(&owner, &format!("volumes/{volume}")).await;
    assert_has(&shown, json!({"volume_type": it.name, "volume_type_id": own}));
    admin.delete(&path("")).await.refused(400, "badRequest");
    admin.delete(&path("/extra_specs/a:b")).await.refused(400, "badRequest");
    remove(&owner, &volume).await;
    admin.delete(&path("")).await.expect(202);

    let default = admin.get("types/default").await.expect(200);
    admin
        .delete(&format!("types/{}", id(&default["volume_type"])))
        .await
        .refused(400, "badRequest");
}

async fn a_request_over_quota_is_413(it: &Subject) {
    let (owner, admin) = (cinder(it, &it.owner).await, cinder(it, &it.admin).await);
    owner.set_quota(&it.owner.project_id, json!({"gigabytes": 1})).await.refused(403, "forbidden");
    admin.set_quota(&it.owner.project_id, json!({"gigabytes": 1})).await.expect(200);
    owner.try_create(json!({"size": 2})).await.refused(413, "overLimit");
}

async fn a_transfer_is_shown_to_admins_and_takes_the_snapshots_along(it: &Subject) {
    let (owner, other) = (&cinder(it, &it.owner).await, &cinder(it, &it.other).await);
    let volume = owner.create(json!({})).await;
    ready(owner, &format!("volumes/{volume}")).await;
    let snapshot = format!("snapshots/{}", owner.snapshot(&volume).await);
    ready(owner, &snapshot).await;
    let offer = owner.offer(json!({"volume_id": volume})).await;
    let path = format!("os-volume-transfer/{}", id(&offer));

    let shown = cinder(it, &it.admin).await.at(55).get(&path).await.expect(200);
    assert_has(&shown["transfer"], json!({"volume_id": volume, "no_snapshots": false}));
    other.get(&path).await.refused(404, "itemNotFound");
    other.accept(&json!({"id": offer["id"], "auth_key": "x"})).await.refused(400, "badRequest");
    let upload = json!({"os-volume_upload_image": {"image_name": it.name}});
    owner.act(&volume, upload).await.refused(400, "badRequest");

    other.accept(&offer).await.expect(202);
    other.get(&snapshot).await.expect(200);
    owner.get(&snapshot).await.refused(404, "itemNotFound");
    other.accept(&offer).await.refused(404, "itemNotFound");
    remove(other, &volume).await;
}
