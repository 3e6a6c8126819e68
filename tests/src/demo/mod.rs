//! `trefoil demo`, as the real program.

mod keep;

use std::fs;
use std::process::{Output, Stdio};

use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::process::Command;

use crate::programs::{program, squeezed};

/// With an empty environment: the demo needs nothing installed.
fn demo(arguments: &[&str]) -> Command {
    let mut command = Command::new(program("trefoil"));
    command.arg("demo").args(arguments).env_clear().kill_on_drop(true);
    // A warning fails a test, and libraries' warnings include those about a busy machine.
    command.env("RUST_LOG", "trefoil=warn");
    command
}

/// Returns the output with single spaces between words.
async fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().await.unwrap();
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8_lossy(&stderr));
    assert!(status.success() && stderr.is_empty(), "{status}\n{stdout}\n{stderr}");
    squeezed(&stdout)
}

async fn is_refused(command: &mut Command, cause: &str) {
    let Output { status, stdout, stderr } = command.output().await.unwrap();
    let complaint = String::from_utf8_lossy(&stderr);
    assert!(matches!(status.code(), Some(1 | 2)) && stdout.is_empty(), "{cause}: {complaint}");
    assert!(complaint.contains(cause), "{cause}: {complaint}");
}

#[track_caller]
fn assert_in_order(text: &str, pieces: &[&str]) {
    pieces.iter().fold(text, |rest, piece| {
        rest.split_once(piece).unwrap_or_else(|| panic!("{piece:?} is missing from:\n{text}")).1
    });
}

#[tokio::test]
async fn the_story_is_told_and_leaves_no_file() {
    let scratch = TempDir::new().unwrap();
    let mut demo = demo(&[]);
    demo.current_dir(&scratch).env("TMPDIR", scratch.path());
    demo.env("TREFOIL_DATABASE__URL", "sqlite://production.db");

    let told = succeed(&mut demo).await;

    assert_in_order(
        &told,
        &[
            "SIMULATED",
            "vm-az2 az2 ACTIVE 10.0.0.",
            "Pod1 geneve",
            "Pod2 vlan",
            "physnet1#",
            "L2 gateway of Pod1",
            "192.0.2.2 (Pod2) 10.0.0.",
            "L2 gateway of Pod2",
            "192.0.2.1 (Pod1) 10.0.0.",
            "ok the pods hold no server",
            "ok the gateways hold no network",
            "is back in its pool",
            "under its old id, and has written nothing to the pod",
            "vm-az2 az2 ACTIVE 10.1.0.",
            "ok the adoption has ended",
        ],
    );
    assert!(!told.contains('\x1b'), "styles are for terminals");
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
}

#[tokio::test]
async fn the_other_gateways_forget_a_pod_that_leaves() {
    let told = succeed(&mut demo(&["--pods", "4"])).await;

    let (before, after) = told.split_once("The server in az4 is deleted").unwrap();
    assert_in_order(before, &["Pod3 vxlan", "broadcast 192.0.2.4 (Pod4)", "and 1 more"]);
    assert!(after.contains("broadcast 192.0.2.3 (Pod3)") && !after.contains("Pod4"), "{after}");
}

#[tokio::test]
async fn a_reader_who_leaves_does_not_upset_it() {
    let mut running = demo(&[]).stdout(Stdio::piped()).spawn().unwrap();

    drop(running.stdout.take());

    assert!(running.wait().await.unwrap().success());
}

#[tokio::test]
async fn bad_arguments_are_named_and_touch_nothing() {
    let dir = TempDir::new().unwrap();
    let clouds = dir.path().join("clouds.yaml");
    fs::write(&clouds, "clouds: {precious: {}}").unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = taken.local_addr().unwrap().port().to_string();

    for (arguments, cause) in [
        (&["--pods", "1"][..], "1 is not in 2..=8"),
        (&["--pods", "9"], "9 is not in 2..=8"),
        (&["--pods", "many"], "invalid value 'many' for '--pods"),
        (&["--pod", "3"], "unexpected argument '--pod'"),
        (&["--dir", ""], "a value is required for '--dir"),
        (&["--dir", "clouds.yaml"], "cannot use clouds.yaml: it is not a directory"),
        (&["--dir", "clouds.yaml/below"], "cannot use clouds.yaml/below"),
        (&["--dir", "."], "its clouds.yaml was not written by the demo"),
        (&["--dir", "new", "--port", &port], &format!("cannot listen on 127.0.0.1:{port}")),
    ] {
        is_refused(demo(arguments).current_dir(&dir), cause).await;
    }

    assert_eq!(fs::read_to_string(clouds).unwrap(), "clouds: {precious: {}}");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
}
