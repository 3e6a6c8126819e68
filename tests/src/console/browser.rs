//! The pages, as an operator uses them. No test reloads one, so each change that it sees was live.

use std::time::Duration;

use serde_json::json;
use trefoil_podsim::PASSWORD;

use super::webdriver::Browser;
use crate::harness::{Federation, eventually, id, on};

const HOSTILE: &str = r#"</a><img id="planted" src="x" onerror="document.title=1">&amp;"#;

pub(super) async fn sign_in(browser: &Browser, user: &str, password: &str) {
    for (field, text) in [("username", user), ("password", password), ("project_name", user)] {
        browser.fill(field, text).await;
    }
    browser.click("button.primary").await;
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn an_operator_watches_a_network_grow_and_redoes_its_failed_job() {
    let (top, browser) = tokio::join!(Federation::start(2), Browser::start());
    let (demo, neutron) = (top.demo(), top.sim.pod("Pod2").neutron());
    let network = demo.network("10.0.0.0/24").await;
    demo.update("networks", &network, json!({"name": HOSTILE})).await;
    demo.nova().boot(on(&network, "az1")).await;

    browser.open(&format!("{}/ui/", top.url())).await;
    sign_in(&browser, "admin", PASSWORD).await;
    browser.sees(".pod .badge.good", "Neutron up").await;
    browser.sees(".pod .meter", "vCPUs").await;

    browser.click("nav a[href='#/networks']").await;
    browser.fill("search", "nothing").await;
    browser.sees(".empty", "No network matches").await;
    browser.fill("search", "<IMG").await;
    browser.sees("td a", HOSTILE).await;
    browser.click("td a").await;
    browser.sees("h1", HOSTILE).await;
    browser.sees(".diagram .pod", "Pod1").await;

    demo.nova().boot(on(&network, "az2")).await;
    browser.sees(".diagram .tunnel", "tunnel up").await;
    browser.sees(".diagram .gateway.good", "pod2-host1").await;
    browser.sees(".diagram .segment", "2 addresses").await;
    browser.sees(".subnet", "4 of 253 used").await;

    neutron.refuse_all("PUT /networks/*", 409, HOSTILE);
    demo.update("networks", &network, json!({"name": "renamed"})).await;
    browser.sees(".title .badge", "failing").await;
    browser.click("nav a[href='#/jobs']").await;
    browser.sees("main[data-key=jobs] .error", HOSTILE).await;
    assert_eq!(browser.read("document.getElementById('planted') === null").await, true);

    let failed = "/admin/v1.0/jobs?all_projects=true&pending=true&kind=network";
    let job = async || top.admin().get(failed).await.expect(200)["jobs"][0].take();
    let before = job().await;
    browser.fill("request_id", before["request_id"].as_str().unwrap()).await;
    browser.sees("td a", "renamed").await;
    // The queue retries by itself too, and a job that is running cannot be redone.
    eventually(async || {
        browser.click(&format!("button[data-job='{}']", id(&before))).await;
        browser.read("toast.textContent").await == "The job runs again now."
    })
    .await;
    assert_eq!(job().await["request_id"], before["request_id"]);
    browser.click("nav a[href='#/jobs']").await;
    neutron.heal();
    browser.sees(".empty", "No job is unfinished").await;

    assert_eq!(browser.errors().await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn only_an_admin_gets_in_and_only_while_the_token_lasts() {
    let uncached = |config: &mut trefoil_gateway::Config| {
        config.clients.token_cache_time = Duration::ZERO;
    };
    let (top, browser) = tokio::join!(Federation::start_with(1, uncached), Browser::start());
    let page = format!("{}/ui#/jobs", top.url());
    browser.open(&page).await;

    sign_in(&browser, "demo", PASSWORD).await;
    browser.sees(".alert", "needs the admin role").await;
    sign_in(&browser, "admin", "guess").await;
    browser.sees(".alert", "Keystone refused").await;
    assert_eq!(browser.read("sessionStorage.length").await, 0);

    sign_in(&browser, "admin", PASSWORD).await;
    browser.sees("h1", "Jobs").await;
    assert_eq!(browser.read("location.href").await, page);
    top.sim.revoke_tokens("admin");
    browser.sees(".alert", "session has ended").await;

    let admin = top.admin();
    browser.fill("token", &admin.token).await;
    browser.click(".alternative button").await;
    browser.click("button[data-action=sign-out]").await;
    browser.sees("h1", "Sign in").await;
    assert_eq!(browser.read("sessionStorage.length").await, 0);
    admin.get("/admin/v1.0/pods").await.expect(200);

    browser.fill("token", &admin.token).await;
    browser.click(".alternative button").await;
    browser.sees("h1", "Jobs").await;
    let _moved = top.restart(async |_| ()).await;
    browser.sees(".stale .alert", "does not answer").await;

    assert_eq!(browser.errors().await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn an_operator_plans_an_adoption_starts_it_and_releases_the_project() {
    let (top, browser) = tokio::join!(Federation::start(1), Browser::start());
    let (demo, pod) = (top.demo(), top.sim.pod("Pod1"));
    let network = top.direct(&demo, "Pod1").network("10.0.0.0/24").await;
    pod.tamper("networks", &network, &json!({"vlan_transparent": true}));

    browser.open(&format!("{}/ui#/adoptions", top.url())).await;
    sign_in(&browser, "admin", PASSWORD).await;
    browser.sees(".empty", "No project is adopted").await;
    browser.fill("project_id", "nobody").await;
    browser.click("form.filters button").await;
    browser.sees("#toast", "Keystone has no project").await;
    browser.fill("project_id", &demo.project_id).await;
    browser.click("form.filters button").await;
    browser.sees(".answer .error", "has vlan_transparent").await;

    pod.tamper("networks", &network, &json!({"vlan_transparent": false}));
    browser.click("form.filters button").await;
    browser.sees(".answer button", "Adopt").await;
    browser.click(".answer button").await;
    browser.sees(".badge.good", "adopted").await;
    assert_eq!(demo.list("networks").await.len(), 1);

    browser.read("(window.confirm = () => true) && null").await;
    browser.sees("button[data-action=release]:enabled", "Release").await;
    browser.click("button[data-action=release]").await;
    browser.sees(".empty", "No project is adopted").await;
    assert_eq!(demo.list("networks").await.len(), 0);
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn an_operator_follows_a_move_and_confirms_it() {
    let (top, browser) = tokio::join!(Federation::for_moves(2), Browser::start());
    let web = top.web(json!({})).await;
    browser.open(&format!("{}/ui#/moves", top.url())).await;
    sign_in(&browser, "admin", PASSWORD).await;
    browser.sees(".empty", "Nothing has moved").await;

    top.try_move(json!({"server_id": web.id}), "Pod2").await.expect(200);
    browser.sees("button[data-action=confirm]", "Confirm").await;
    browser.sees("tbody", "3 of 3 GiB").await;
    browser.read("(window.confirm = () => true) && null").await;
    browser.click("button[data-action=confirm]").await;

    browser.sees(".badge.good", "moved").await;
    assert_eq!(browser.errors().await, [""; 0]);
}
