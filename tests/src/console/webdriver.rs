//! Headless Chromium, through the `chromedriver` on the `PATH`.

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::harness::User;

/// The key of an element's id in the WebDriver protocol.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
const QUIET: [&str; 7] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub(super) struct Browser {
    session: User,
    driver: Child,
    _profile: TempDir,
}

impl Browser {
    pub(super) async fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let (driver, url) = start_driver(&profile).await;
        let client = |url: &str| User::new(url, "", String::new(), String::new());
        let mut browser = Self { session: client(&url), driver, _profile: profile };

        // Chromium refuses to use its sandbox as root.
        let arguments = QUIET.into_iter().chain(geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({
            "goog:chromeOptions": {"args": Vec::from_iter(arguments)},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        });
        let session = browser.send("", json!({"capabilities": {"alwaysMatch": options}})).await;
        browser.session = client(&format!("{url}/{}", session["sessionId"].as_str().unwrap()));
        browser
    }

    pub(super) async fn open(&self, url: &str) {
        self.send("/url", json!({"url": url})).await;
    }

    /// As on a phone, or with a dark theme. These are commands of the DevTools protocol.
    pub(super) async fn emulate(&self, what: &str, parameters: Value) {
        let command = json!({"cmd": format!("Emulation.{what}"), "params": parameters});
        self.send("/goog/cdp/execute", command).await;
    }

    /// The value of a JavaScript expression.
    pub(super) async fn read(&self, expression: &str) -> Value {
        self.send("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .await
    }

    /// Waits until something that `selector` matches is shown with `text` in it.
    pub(super) async fn sees(&self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        let is_there = format!(
            "[...document.querySelectorAll({selector})]
                .some((it) => it.checkVisibility() && it.textContent.includes({text}))"
        );
        for _ in 0..600 {
            if self.read(&is_there).await == true {
                return;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let page = self.read("document.body.innerText").await;
        panic!("no {selector} with {text} in {page}; {:?}", self.errors().await);
    }

    pub(super) async fn click(&self, selector: &str) {
        self.send(&format!("{}/click", self.find(selector).await), json!({})).await;
    }

    pub(super) async fn fill(&self, field: &str, text: &str) {
        let element = self.find(&format!("input[name={field}]")).await;
        self.send(&format!("{element}/clear"), json!({})).await;
        self.send(&format!("{element}/value"), json!({"text": text})).await;
    }

    /// Exceptions and breaches of the page's policy. Refusals by the server are left out.
    pub(super) async fn errors(&self) -> Vec<Value> {
        let log = self.send("/se/log", json!({"type": "browser"})).await;
        log.as_array().unwrap().iter().filter(|it| it["source"] != "network").cloned().collect()
    }

    async fn find(&self, selector: &str) -> String {
        self.sees(selector, "").await;
        let found =
            self.send("/element", json!({"using": "css selector", "value": selector})).await;
        format!("/element/{}", found[ELEMENT].as_str().unwrap())
    }

    async fn send(&self, path: &str, body: Value) -> Value {
        self.session.post(path, body).await.expect(200)["value"].take()
    }
}

/// The driver picks a port that is free for IPv6, and ends if it is in use for IPv4.
async fn start_driver(profile: &TempDir) -> (Child, String) {
    for _ in 0..20 {
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", profile.path()).process_group(0);
        let mut driver = command.stdout(Stdio::piped()).spawn().expect("chromedriver is needed");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        while let Some(line) = lines.next_line().await.unwrap() {
            if let Some((_, port)) = line.split_once("successfully on port ") {
                let url = format!("http://127.0.0.1:{}/session", port.trim_end_matches('.'));
                return (driver, url);
            }
        }
        driver.wait().await.unwrap();
    }
    panic!("chromedriver ends whenever it is started");
}

impl Drop for Browser {
    /// Chromium's processes are in the driver's group.
    fn drop(&mut self) {
        if let Some(group) = self.driver.id() {
            _ = killpg(Pid::from_raw(group as i32), Signal::SIGKILL);
        }
    }
}
