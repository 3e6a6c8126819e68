//! Glance, as images are copied into it and shared.

use reqwest::Method;
use serde_json::{Value, json};
use trefoil_pods::Service;
use uuid::Uuid;

use super::subject::Account;
use super::{Subject, assert_has, column};
use crate::harness::{Reply, User, id};

contracts![
    an_image_takes_its_id_and_its_data_once,
    a_shared_image_is_its_members_to_read_and_in_none_of_their_lists,
    a_protected_image_stays,
];

const DATA: &str = "\"a disk\"";

async fn glance(it: &Subject, account: &Account) -> User {
    let mut client = it.as_admin(it.region, Service::Image).await;
    client.token.clone_from(&account.nova.token);
    client
}

async fn create(glance: &User, fields: Value) -> String {
    format!("/images/{}", id(&glance.post("/images", fields).await.expect(201)))
}

async fn upload(glance: &User, image: &str) -> Reply {
    let request = glance.request(Method::PUT, &format!("{image}/file"));
    request.typed("application/octet-stream", DATA.into()).await
}

async fn patch(glance: &User, image: &str, op: &str, field: &str, value: Value) -> Reply {
    let change = json!([{"op": op, "path": format!("/{field}"), "value": value}]);
    let request = glance.request(Method::PATCH, image);
    request.typed("application/openstack-images-v2.1-json-patch", change.to_string()).await
}

async fn an_image_takes_its_id_and_its_data_once(it: &Subject) {
    let (glance, chosen) = (&glance(it, &it.owner).await, json!({"id": Uuid::new_v4()}));
    let image = &create(glance, chosen.clone()).await;
    upload(glance, image).await.expect(400);
    for (field, value) in [("disk_format", "raw"), ("container_format", "bare")] {
        patch(glance, image, "replace", field, value.into()).await.expect(200);
    }
    upload(glance, image).await.expect(204);

    let shown = glance.get(image).await.expect(200);
    assert_has(&shown, json!({"status": "active", "size": DATA.len(), "os_hash_algo": "sha512"}));
    upload(glance, image).await.expect(409);
    patch(glance, image, "replace", "disk_format", "qcow2".into()).await.expect(403);
    patch(glance, image, "replace", "absent", "a".into()).await.expect(409);
    glance.delete(image).await.expect(204);
    glance.post("/images", chosen).await.expect(409);
}

async fn a_shared_image_is_its_members_to_read_and_in_none_of_their_lists(it: &Subject) {
    let (owner, other) = (&glance(it, &it.owner).await, &glance(it, &it.other).await);
    owner.post("/images", json!({"visibility": "public"})).await.expect(403);
    let image = &create(owner, json!({"name": it.name, "visibility": "private"})).await;
    let share = || owner.post(&format!("{image}/members"), json!({"member": it.other.project_id}));
    share().await.expect(403);
    patch(owner, image, "replace", "visibility", "shared".into()).await.expect(200);
    other.get(image).await.expect(404);

    share().await.expect(200);
    share().await.expect(409);
    other.get(image).await.expect(200);
    other.delete(image).await.expect(403);
    for (user, count) in [(owner, 1), (other, 0)] {
        let listed = user.get(&format!("/images?name={}", it.name)).await.expect(200);
        assert_eq!(column(&listed["images"], "id").len(), count);
    }
    owner.delete(image).await.expect(204);
}

async fn a_protected_image_stays(it: &Subject) {
    let (owner, admin) = (&glance(it, &it.owner).await, glance(it, &it.admin).await);
    let image = &create(owner, json!({"protected": true})).await;
    admin.delete(image).await.expect(403);
    patch(owner, image, "replace", "protected", false.into()).await.expect(200);
    admin.delete(image).await.expect(204);
}
