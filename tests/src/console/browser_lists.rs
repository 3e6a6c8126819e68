//! Long lists, narrow screens and readers.

use serde_json::{Value, json};
use trefoil_podsim::{PASSWORD, Scope};

use super::browser::sign_in;
use super::webdriver::Browser;
use crate::harness::{Federation, eventually, id, on};

const ROWS: &str = "[...document.querySelectorAll('tr[data-key]')].map((it) => it.dataset.key)";

/// The lowest contrast, by WCAG's formula, of a badge's text with its tint over a card or the page.
const CONTRAST: &str = "(() => {
    const pen = new OffscreenCanvas(1, 1).getContext('2d');
    const light = (...colours) => {
        for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
        const linear = (it) => (it <= 10 ? it / 3294 : ((it / 255 + 0.055) / 1.055) ** 2.4);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(linear);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const badge = document.body.appendChild(document.createElement('span'));
    return Math.min(...['good', 'busy', 'warn', 'bad', 'quiet'].flatMap((tone) => ['--card', '--page'].map((ground) => {
        badge.className = `badge ${tone}`;
        const style = getComputedStyle(badge);
        const ratio = light(style.color) / light(style.getPropertyValue(ground), style.backgroundColor);
        return Math.max(ratio, 1 / ratio);
    })));
})()";

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn pages_of_networks_have_a_total_and_outlast_a_deletion() {
    let (top, browser) = tokio::join!(Federation::start(0), Browser::start());
    let demo = top.demo();
    let names = (0..100)
        .map(|n| json!({"name": if n == 0 { " \u{200b}".into() } else { format!("n{n:03}") }}));
    let made = demo.post(&demo.neutron("networks"), json!({"networks": Value::from_iter(names)}));
    let made = made.await.expect(201)["networks"].take();
    browser.open(&format!("{}/ui#/networks", top.url())).await;
    sign_in(&browser, "admin", PASSWORD).await;
    browser.sees(".pager", "1–50 of 100").await;
    browser.sees("td a", "no name").await;
    browser.sees("td bdi", "demo").await;
    assert_eq!(browser.read("document.title").await, "Networks · Trefoil");

    browser.click(".pager a").await;
    browser.sees(".pager", "51–100 of 100").await;
    assert_eq!(
        browser
            .read("[scrollY, ...[...document.querySelectorAll('.pager a')].map((it) => it.text)]")
            .await,
        json!([0, "Previous"])
    );

    for network in &made.as_array().unwrap()[49..] {
        demo.remove("networks", id(network)).await;
    }
    browser.sees(".pager", "1–49 of 49").await;
    assert_eq!(browser.errors().await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn failing_jobs_keep_their_pages_and_can_be_redone_on_a_phone() {
    let (top, browser) = tokio::join!(Federation::start(1), Browser::start());
    let (demo, neutron) = (top.demo(), top.sim.pod("Pod1").neutron());
    let network = demo.network("10.0.0.0/24").await;
    let port = json!({"network_id": network, "binding:host_id": "pod1-host1", "device_owner": "compute:az1"});
    demo.nova().boot(on(&network, "az1")).await;
    neutron.refuse_all("POST /ports", 409, "NotToday");
    let bulk = top.admin().post(&demo.neutron("ports"), json!({"ports": vec![port; 60]}));
    bulk.await.expect(201);
    top.demo()
        .update("networks", &network, json!({"name": "a-long-name-that-must-stay-whole"}))
        .await;

    browser
        .emulate(
            "setDeviceMetricsOverride",
            json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
        )
        .await;
    browser.open(&format!("{}/ui#/jobs", top.url())).await;
    sign_in(&browser, "admin", PASSWORD).await;
    browser.sees(".pager", "1–50 of 60").await;
    let (first, tried) = (browser.read(ROWS).await, neutron.count("POST /ports"));
    eventually(async || neutron.count("POST /ports") > tried).await;
    browser.click(".pager a").await;
    browser.sees(".pager", "51–60 of 60").await;
    let second = browser.read(ROWS).await;
    assert!(second.as_array().unwrap().iter().all(|job| !first.as_array().unwrap().contains(job)));
    browser.click(".pager a").await;
    browser.sees(".pager", "1–50 of 60").await;
    assert_eq!(browser.read(ROWS).await, first);

    let fits = "document.querySelector('td button').getBoundingClientRect().right < innerWidth && document.body.scrollWidth <= innerWidth";
    assert_eq!(browser.read(fits).await, true);
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn a_reader_of_the_system_gets_legible_pages_without_actions() {
    let (top, browser) = tokio::join!(Federation::start(1), Browser::start());
    browser.open(&format!("{}/ui", top.url())).await;
    browser.fill("token", &top.scoped("reader", Scope::System).token).await;
    let hold = top.sim.keystone().hold_all("GET /auth/tokens");
    browser.click(".alternative button").await;
    browser.sees("button:disabled", "Signing in…").await;
    drop(hold);

    browser.sees(".user", "read only").await;
    browser.sees(".line .badge.good", "up").await;
    browser.sees(".bar:has(.threshold)", "").await;
    browser.click("nav a[href='#/adoptions']").await;
    browser.sees(".empty", "No project is adopted").await;
    assert_eq!(browser.read("document.querySelector('main form').checkVisibility()").await, false);

    for theme in ["light", "dark"] {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": theme}]});
        browser.emulate("setEmulatedMedia", features).await;
        let contrast = browser.read(CONTRAST).await.as_f64().unwrap();
        assert!(contrast >= 4.5, "{theme}: {contrast}");
    }
}
