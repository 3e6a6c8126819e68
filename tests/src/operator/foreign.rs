//! The commands for a pod with a Keystone of its own.

use serde_json::json;
use trefoil_podsim::{PASSWORD, Sim};

use super::{Shell, has};
use crate::foreign::Hybrid;

fn cloud(sim: &Sim, password: Option<&str>) -> serde_json::Value {
    let auth = json!({"auth_url": sim.auth_url(), "username": "admin", "password": password, "project_name": "admin"});
    json!({"auth": auth, "region_name": "Pod1"})
}

#[tokio::test]
async fn a_cloud_becomes_a_pod_gets_a_new_login_and_goes() {
    let Hybrid { top, away } = Hybrid::apart(|_| ()).await;
    let shell = Shell::at(&top).await.with("OS_REGION_NAME", "Central");
    away.add_application_credential("admin", "next");
    let auth = json!({"auth_url": away.auth_url(), "application_credential_id": "next", "application_credential_secret": PASSWORD});
    let clouds = json!({"clouds": {
        "partner": cloud(&away, Some(PASSWORD)),
        "next": {"auth": auth},
        "bare": cloud(&away, None),
        "home": cloud(&top.sim, Some(PASSWORD)),
    }});
    shell.write("clouds.yaml", clouds.to_string());

    // The variables' password is for the top.
    shell.fails("pods add Partner --os-cloud bare", 2, "has no password").await;
    assert_eq!(away.keystone().count("*"), 0);
    has(
        &shell.run("pods add Partner --os-cloud partner --zone far").await,
        "Registered pod Partner in zone far.",
    );
    assert!(
        shell.json("pods set Pod1 --os-cloud home --data-center east").await["keystone"].is_null()
    );
    let pod = shell
        .json("pods set Partner --os-cloud next --map-flavor m1.tiny=m1.small --fixed-catalog yes")
        .await;
    assert_eq!(
        [&pod["keystone"]["region_name"], &pod["flavor_map"]["m1.tiny"]],
        ["Pod1", "m1.small"]
    );
    shell.fails("pods set Pod1 --map-flavor a=b", 2, "Keystone of its own").await;

    let refusal = top.command(&["catalog", "take-over", "Partner"]).output().await.unwrap();
    has(&String::from_utf8_lossy(&refusal.stderr), "has a Keystone of its own");

    shell.run("projects map demo Partner alt").await;
    has(
        &shell.run("projects list --pod Partner").await,
        &format!("demo Partner {} yes", away.project_id("alt")),
    );
    // It leaves out the projects that are not mapped.
    shell.run("adopt Partner --all-projects --dry-run").await;
    shell.run("projects unmap demo Partner").await;
    top.settle().await;

    let doctor = async || {
        let output = top.command(&["doctor", "--json"]).output().await.unwrap();
        let findings: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
        Vec::from_iter(
            findings
                .into_iter()
                .filter(|it| it["subject"] == "Partner" && it["status"] == "failed")
                .map(|it| it["check"].clone()),
        )
    };
    assert!(!doctor().await.iter().any(|check| check != "gateways"));
    away.remove_application_credential("next");
    assert!(doctor().await.contains(&json!("credential")));

    shell.run("pods set Partner --os-cloud partner").await;
    shell.run("pods remove Partner").await;
    assert_eq!(away.accounts("domains").len(), 0);
}
