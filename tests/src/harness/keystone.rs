//! Accounts in a Keystone: the lab's, or a simulated one.

use reqwest::Method;
use serde_json::json;

use super::{Reply, User, id};

pub(crate) const LAB_AUTH_URL: &str = "http://127.0.0.1:20500/v3";
pub(crate) const LAB_PASSWORD: &str = "trefoil-lab";

/// Asks for an unscoped token if `project` is empty.
pub(crate) async fn log_in(keystone: &User, user: &str, project: &str, password: &str) -> Reply {
    let user = json!({"name": user, "domain": {"id": "default"}, "password": password});
    let mut auth = json!({"identity": {"methods": ["password"], "password": {"user": user}}});
    if !project.is_empty() {
        auth["scope"] = json!({"project": {"name": project, "domain": {"id": "default"}}});
    }
    keystone.post("/auth/tokens?nocatalog", json!({"auth": auth})).await
}

pub(crate) fn subject_token(login: &Reply) -> String {
    login.headers["x-subject-token"].to_str().unwrap().into()
}

/// Makes a project and a user of this name, and returns their ids in that order.
pub(crate) async fn add_user(
    keystone: &User,
    name: &str,
    password: &str,
    role: &str,
) -> (String, String) {
    let project = keystone.post("/projects", json!({"project": {"name": name}})).await.expect(201);
    let user = json!({"user": {"name": name, "password": password}});
    let user = keystone.post("/users", user).await.expect(201);
    let roles = keystone.get(&format!("/roles?name={role}")).await.expect(200);
    let (project, user, role) =
        (id(&project["project"]), id(&user["user"]), id(&roles["roles"][0]));
    let grant = format!("/projects/{project}/users/{user}/roles/{role}");
    keystone.request(Method::PUT, &grant).await.expect(204);
    (project.into(), user.into())
}
