//! `trefoil init`

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use tokio::net::TcpListener;
use tokio::process::Command;
use trefoil_gateway::{Config, Server};
use trefoil_podsim::Sim;

use super::{Shell, has};
use crate::programs::program;

/// The pods that a trefoil has, once it has been started with the file and has done their jobs.
async fn pods_served(shell: &Shell, file: &str) -> String {
    let config = Config::parse(&fs::read_to_string(shell.path(file)).unwrap(), []).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = Server::start(config, listener).await.unwrap();
    let common = format!("--config {file} --endpoint {}", server.app().public_url);
    shell.run(&format!("jobs wait {common}")).await;
    let pods = shell.run(&format!("pods list {common}")).await;
    server.stop().await;
    pods
}

fn mode(shell: &Shell, file: &str) -> u32 {
    fs::metadata(shell.path(file)).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn the_file_works_and_the_chosen_regions_are_pods() {
    let sim = Sim::start(3).await.unwrap();
    let shell = Shell::of_admin(&sim).with("OS_USER_ID", &sim.user_id("admin"));
    let said = shell.run("init --config etc/my.toml --pod pod1=az1 --pod Pod3").await;
    has(&said, "Registered pod Pod1 in zone az1.");
    has(&said, "`: Pod2.\n");
    for file in ["etc/my.toml", "etc/trefoil.db"] {
        assert_eq!(mode(&shell, file), 0o600);
    }
    let pods = pods_served(&shell, "etc/my.toml").await;
    assert_eq!(pods.lines().count(), 3, "{pods}");
    has(&pods, "\nPod1 az1 up ");
    has(&pods, "\nPod3 nova up ");
}

#[tokio::test]
async fn a_file_is_replaced_only_by_force() {
    let sim = Sim::start(2).await.unwrap();
    let shell = Shell::of_admin(&sim);
    shell.write("trefoil.toml", "mine");
    shell.fails("init", 5, "trefoil.toml exists; --force replaces it").await;
    assert_eq!(fs::read_to_string(shell.path("trefoil.toml")).unwrap(), "mine");

    shell.run("init --force --database sqlite://trefoil.db --pod Pod1=az1").await;
    assert_eq!(mode(&shell, "trefoil.db"), 0o600);
    let again = shell.run("init --force --all-pods").await;
    has(
        &again,
        "Pod Pod1 is registered already, in zone az1.\nRegistered pod Pod2 with its own zones.",
    );
    assert_eq!(mode(&shell, "trefoil.toml"), 0o600);
}

#[tokio::test]
async fn a_run_that_fails_leaves_no_configuration() {
    let sim = Sim::start(2).await.unwrap();
    let shell = Shell::of_admin(&sim);
    for (line, status, cause) in [
        ("init --pod Pod9", 4, "Pod1, Pod2"),
        ("init --pod Pod1=a:b", 2, "cannot contain ':'"),
        ("init --pod Pod1 --all-pods", 2, "cannot be used with"),
        ("init --region Pod1", 5, "region Pod1 is a cloud already"),
        ("init --listen 0.0.0.0:19999", 2, "give --public-url"),
        ("init --database oracle://db", 2, "database.url: the URL must start"),
        ("init --database sqlite://absent/trefoil.db", 1, "cannot open the database"),
    ] {
        shell.fails(line, status, cause).await;
    }
    let shell = shell.with("OS_AUTH_TYPE", "token").with("OS_TOKEN", &sim.token("admin"));
    shell.fails("init", 2, "the service user needs a password").await;
    let left = fs::read_dir(shell.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    let left =
        Vec::from_iter(left.filter(|name| !name.to_string_lossy().starts_with("trefoil.db")));
    assert!(left.is_empty(), "{left:?}");
}

#[tokio::test]
async fn on_a_terminal_each_region_is_offered() {
    let sim = Sim::start(3).await.unwrap();
    let shell = Shell::of_admin(&sim);
    shell.write("typed", "\neast\nperhaps\nN\ny\n\n");
    // util-linux's `script` gives its command a terminal.
    let mut script = shell.prepare(Command::new("script"));
    script.args(["-qec", "\"$TREFOIL\" init", "/dev/null"]).env("TREFOIL", program("trefoil"));
    let output = script.stdin(File::open(shell.path("typed")).unwrap()).output().await.unwrap();
    let screen = String::from_utf8(output.stdout).unwrap().replace('\r', "");
    has(&screen, "Register region Pod2 as a pod? [yes] Answer yes or no.");
    has(
        &screen,
        "Registered pod Pod1 in zone east.\nRegistered pod Pod3 with its own zones.\nWrote ",
    );
}
