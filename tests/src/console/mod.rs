//! The console: its files and its sign-in here, and its pages in [`browser`].

mod browser;
mod browser_lists;
mod browser_outages;
mod webdriver;

use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_podsim::PASSWORD;

use crate::harness::{Federation, Reply, User};

const SESSION: &str = "/ui/session";

fn account(user: &str, password: &str) -> Value {
    json!({
        "username": user,
        "password": password,
        "project_name": user,
        "user_domain_name": "Default",
        "project_domain_name": "Default",
    })
}

fn holder(top: &Federation, token: &str) -> User {
    User::new(top.url(), "/network", token.into(), String::new())
}

async fn sign_in(top: &Federation, user: &str, password: &str) -> Reply {
    holder(top, "").post(SESSION, account(user, password)).await
}

#[tokio::test]
async fn the_page_needs_only_files_that_are_served_with_it() {
    let top = Federation::start(0).await;
    let nobody = holder(&top, "");
    let (mut wanted, mut next) = (vec![String::from("/ui/")], 0);
    while let Some(path) = wanted.get(next) {
        let reply = nobody.get(path).await;
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"), "{path}");
        for quoted in reply.expect(200).as_str().unwrap().split('"') {
            let file = quoted.strip_prefix("./").or(quoted.strip_prefix("ui/"));
            let path = file.filter(|file| file.contains('.')).map(|file| format!("/ui/{file}"));
            wanted.extend(path.filter(|path| !wanted.contains(path)));
        }
        next += 1;
    }
    assert!(wanted.contains(&"/ui/diagram.js".into()), "{wanted:?}");
}

#[tokio::test]
async fn an_admin_gets_a_token_that_signing_out_revokes() {
    let top = Federation::start(0).await;
    let reply = sign_in(&top, "admin", PASSWORD).await;
    assert_eq!(reply.headers["cache-control"], "no-store");
    let admin = holder(&top, reply.expect(200)["session"]["token"].as_str().unwrap());

    admin.get("/admin/v1.0/pods").await.expect(200);
    assert_eq!(admin.get(SESSION).await.expect(200)["session"]["user_name"], "admin");

    admin.delete(SESSION).await.expect(204);
    admin.get("/admin/v1.0/pods").await.expect(401);
}

#[tokio::test]
async fn others_are_told_why_they_get_none() {
    let top = Federation::start(0).await;
    assert!(sign_in(&top, "demo", PASSWORD).await.refused(403, "forbidden").contains("admin role"));
    top.demo().get(SESSION).await.refused(403, "forbidden");
    let wrong_password = sign_in(&top, "admin", "guess").await.refused(401, "unauthorized");
    assert_eq!(sign_in(&top, "nobody", "guess").await.refused(401, "unauthorized"), wrong_password);
    for bad in
        [json!([]), json!({"username": "admin"}), account("", "a"), account(&"a".repeat(256), "a")]
    {
        holder(&top, "").post(SESSION, bad).await.refused(400, "badRequest");
    }

    top.sim.keystone().stop().await;
    let status = sign_in(&top, "admin", PASSWORD).await.status;
    assert!([502, 503].contains(&status), "{status}");
}

#[tokio::test]
async fn guesses_at_one_users_password_are_bounded() {
    let top = Federation::start(0).await;
    let guesses = ["admin", "ADMIN", "Admin "].repeat(4).into_iter();
    let replies = join_all(guesses.map(|user| sign_in(&top, user, "guess"))).await;

    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!((count(401), count(429)), (5, 7));
    sign_in(&top, "admin", PASSWORD).await.refused(429, "overLimit");
    sign_in(&top, "demo", PASSWORD).await.expect(403);
    top.admin().get(SESSION).await.expect(200);
}

#[tokio::test]
async fn a_sign_in_does_not_wipe_out_earlier_guesses() {
    let top = Federation::start(0).await;
    for _ in 0..4 {
        sign_in(&top, "admin", "guess").await.expect(401);
    }
    sign_in(&top, "admin", PASSWORD).await.expect(200);

    sign_in(&top, "admin", "guess").await.expect(401);
    sign_in(&top, "admin", "guess").await.expect(429);
}

#[tokio::test]
async fn it_can_be_turned_off() {
    let top = Federation::start_with(0, |config| config.observability.console = false).await;
    top.admin().get("/ui").await.expect(404);
    sign_in(&top, "admin", PASSWORD).await.expect(404);
}
