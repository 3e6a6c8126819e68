//! `trefoil demo --keep`

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use trefoil_pods::{Account, Cloud, Credentials, Login, Options, Service};

use super::{assert_in_order, demo, is_refused, succeed};

/// A demo that has told its story and goes on serving.
struct Kept {
    process: Child,
    clouds: PathBuf,
}

impl Kept {
    async fn in_directory(dir: &Path) -> Self {
        let mut demo = demo(&["--keep", "--port", "0", "--dir"]);
        let mut process = demo.arg(dir).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        while !lines.next_line().await.unwrap().expect("the demo ended").starts_with("Serving") {}
        Self { process, clouds: dir.join("clouds.yaml") }
    }

    /// Logs in as `clouds.yaml` says, and finds the service in the catalog.
    async fn list(&self, user: &str, service: Service, collection: &str) -> Vec<Value> {
        let clouds = fs::read_to_string(&self.clouds).unwrap();
        let (_, cloud) = clouds.split_once(&format!("\n  {user}:\n")).unwrap();
        let setting = |key: &str| {
            let value = cloud.lines().find_map(|line| line.trim().strip_prefix(key));
            value.unwrap().trim_start_matches(": ").to_owned()
        };
        let login = Login::Password(Account {
            username: setting("username"),
            password: setting("password").into(),
            project_name: setting("project_name"),
            user_domain_name: setting("user_domain_name"),
            project_domain_name: setting("project_domain_name"),
        });
        let credentials = Credentials { auth_url: setting("auth_url").parse().unwrap(), login };
        let cloud = Cloud::new(credentials, Options::default()).unwrap();
        let client = cloud.region(&setting("region_name")).service(service);
        client.get(&[collection]).send().await.unwrap().open(collection).unwrap()
    }

    async fn openstack(&self, user: &str, words: &str) -> String {
        let mut command = Command::new("openstack");
        command.env_clear().env("OS_CLIENT_CONFIG_FILE", &self.clouds).env("OS_CLOUD", user);
        succeed(command.args(words.split(' '))).await
    }

    async fn stop(mut self, signal: Signal) {
        kill(Pid::from_raw(self.process.id().unwrap() as i32), signal).unwrap();
        assert_eq!(self.process.wait().await.unwrap().success(), signal != Signal::SIGKILL);
    }
}

#[tokio::test]
async fn the_story_stays_in_place_however_the_last_demo_there_ended() {
    let scratch = TempDir::new().unwrap();
    let dir = scratch.path().join("it's \"50%20\" new?#");

    for signal in [Signal::SIGKILL, Signal::SIGINT, Signal::SIGTERM] {
        let kept = Kept::in_directory(&dir).await;

        is_refused(demo(&["--dir"]).arg(&dir), "another demo is running there").await;
        let networks = kept.list("demo", Service::Network, "networks").await;
        assert_eq!(Value::from_iter(networks.iter().map(|it| it["name"].clone())), json!(["blue"]));
        assert_eq!(kept.list("demo", Service::Compute, "servers").await.len(), 2);
        assert_eq!(kept.list("alt", Service::Compute, "servers").await.len(), 0);
        assert_eq!(kept.list("admin", Service::Network, "segments").await.len(), 2);

        kept.stop(signal).await;
    }
}

#[tokio::test]
#[ignore = "needs the `openstack` command, which the lab installs"]
async fn the_labs_openstack_command_works_against_it() {
    let dir = TempDir::new().unwrap();
    let kept = Kept::in_directory(dir.path()).await;

    let boot = "server create --flavor 1 --image tiny --network blue --availability-zone az2";
    kept.openstack("demo", &format!("{boot} --wait another")).await;

    let servers = kept.openstack("demo", "server list --sort-column Name").await;
    assert_in_order(&servers, &["another | ACTIVE | blue=10.0.0.", "vm-az1", "vm-az2"]);
    let segments = kept.openstack("admin", "network segment list --long").await;
    assert!(segments.contains("geneve") && segments.contains("physnet1#"), "{segments}");

    kept.openstack("demo", "server delete --wait another vm-az1 vm-az2").await;
    kept.openstack("demo", "network delete blue").await;
    assert_eq!(kept.openstack("demo", "network list").await.trim(), "");
    kept.stop(Signal::SIGTERM).await;
}
