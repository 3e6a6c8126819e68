//! What the pages say while trefoil hangs.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use trefoil_podsim::PASSWORD;

use super::browser::sign_in;
use super::webdriver::Browser;
use crate::harness::Federation;

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn a_picture_is_stale_while_trefoil_hangs_and_live_when_it_returns() {
    let (top, browser) = tokio::join!(Federation::start(0), Browser::start());
    let mut process = top.command(&["serve"]).stderr(Stdio::piped()).spawn().unwrap();
    let (url, mut log) = crate::programs::address_in_log(&mut process).await;
    tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
    let signal = |signal| kill(Pid::from_raw(process.id().unwrap() as i32), signal).unwrap();
    browser.open(&format!("{url}/ui#/networks")).await;
    sign_in(&browser, "admin", PASSWORD).await;
    browser.sees(".pulse.good", "s old").await;

    signal(Signal::SIGSTOP);
    browser.sees(".stale .alert", "does not answer").await;
    browser.sees(".pulse.bad", "s old").await;
    browser.sees(".empty", "No network").await;

    top.demo().create("networks", json!({"name": "meanwhile"})).await;
    signal(Signal::SIGCONT);
    browser.sees("td a", "meanwhile").await;
    browser.sees(".pulse.good", "Live").await;
}
