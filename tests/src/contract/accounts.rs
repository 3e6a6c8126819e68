//! Keystone, as it holds the accounts of a foreign pod.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Subject, column};
use crate::harness::{id, merged};

contracts![a_domain_has_each_name_once_and_takes_its_accounts_with_it];

async fn a_domain_has_each_name_once_and_takes_its_accounts_with_it(it: &Subject) {
    let keystone = &it.keystone;
    let create =
        |kind: &str, fields: &Value| keystone.post(&format!("/{kind}s"), json!({ kind: fields }));
    let patch =
        |path: &str, body: Value| keystone.request(Method::PATCH, path).text(body.to_string());
    let domain = create("domain", &json!({"name": it.name})).await.expect(201)["domain"].take();
    let (within, mut paths) = (json!({"name": "twin", "domain_id": domain["id"]}), Vec::new());
    for (kind, more) in [("project", json!({})), ("user", json!({"password": "first"}))] {
        let made = create(kind, &merged(&within, &more)).await.expect(201)[kind].take();
        create(kind, &within).await.expect(409);
        let by_name = format!("/{kind}s?name=twin&domain_id={}", id(&domain));
        let found = keystone.get(&by_name).await.expect(200);
        assert_eq!(column(&found[format!("{kind}s")], "id"), [id(&made)]);
        paths.push((format!("/{kind}s/{}", id(&made)), made));
    }

    let [(project_path, project), (user_path, user)] = &paths[..] else { unreachable!() };
    let log_in = |password: &str| {
        let user = json!({"id": user["id"], "password": password});
        let identity = json!({"methods": ["password"], "password": {"user": user}});
        let auth = json!({"identity": identity, "scope": {"project": {"id": project["id"]}}});
        keystone.post("/auth/tokens", json!({ "auth": auth }))
    };
    log_in("first").await.expect(401);
    let roles = keystone.get("/roles?name=member").await.expect(200);
    let grant = format!("{project_path}{user_path}/roles/{}", id(&roles["roles"][0]));
    keystone.request(Method::PUT, &grant).await.expect(204);
    log_in("first").await.expect(201);
    patch(user_path, json!({"user": {"password": "second"}})).await.expect(200);
    log_in("first").await.expect(401);
    log_in("second").await.expect(201);

    let path = &format!("/domains/{}", id(&domain));
    keystone.delete(path).await.expect(403);
    patch(path, json!({"domain": {"enabled": false}})).await.expect(200);
    keystone.delete(path).await.expect(204);
    for gone in [path, project_path, user_path] {
        keystone.get(gone).await.expect(404);
    }
}
