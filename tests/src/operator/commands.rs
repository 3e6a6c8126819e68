//! Pods, gateways, bindings and networks.

use std::time::Duration;

use serde_json::json;
use trefoil_l2gw::agent::SimulatedAgent;

use super::{Shell, as_saved, has};
use crate::harness::{AGENT_CREDENTIAL, Federation, id};
use crate::programs::squeezed;

/// The id of `demo`'s network with a server in each of two pods.
async fn stretched(top: &Federation, name: &str) -> String {
    let network = top.demo().network("10.0.0.0/24").await;
    top.demo().update("networks", &network, json!({ "name": name })).await;
    for zone in ["az1", "az2"] {
        let server = json!({"availability_zone": zone, "networks": [{"uuid": network}]});
        top.demo().nova().boot(server).await;
    }
    top.settle().await;
    network
}

#[tokio::test]
async fn a_pod_is_added_changed_drained_and_removed_by_name() {
    let top = Federation::start(1).await;
    let shell = Shell::at(&top).await;
    has(&shell.run("pods list").await, "\nPod1 az1 up no ");

    let (said, warned) = shell.ends("pods add Far --vni-ranges 1:9,20:29", 0).await;
    has(&said, "Registered pod Far with its own zones");
    has(&warned, "no Neutron in region Far");
    has(&shell.run("pods show far").await, "vni_ranges 1:9, 20:29\n");
    let changed = shell.json("pods set Far --zone az9 --vni-ranges= --capacity-threshold 50").await;
    assert_eq!(
        json!([changed["az_name"], changed["vni_ranges"], changed["capacity_threshold"]]),
        json!(["az9", [], 50])
    );
    let far = changed["pod_id"].as_str().unwrap();
    assert_eq!(shell.json(&format!("pods drain {far}")).await["maintenance"], true);
    has(&shell.run("pods abandon Far --yes").await, "servers -\n");
    assert_eq!(shell.json("pods set Far --maintenance no").await["maintenance"], false);

    shell.run("pods remove Far").await;
    assert_eq!(shell.json("pods list").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_pod_keeps_its_zones_unless_they_are_named() {
    let top = Federation::start(1).await;
    let shell = Shell::at(&top).await;
    top.sim.pod("Pod1").set_zones(["a", "b"]);
    for (options, place) in [
        ("--zone east", "zone east"),
        ("--pod-zone b", "zone b"),
        ("--own-zones no", "zone Pod1"),
        ("--own-zones yes --zone east --pod-zone a", "zones east, b"),
        ("", "zones a, b"),
    ] {
        shell.run("pods remove Pod1").await;
        let said = shell.run(format!("pods add Pod1 {options}").trim()).await;
        has(&said, &format!("Registered pod Pod1 in {place}."));
    }
    has(&shell.run("pods list").await, "\nPod1 a, b up ");
    assert_eq!(shell.json("pods set Pod1 --zone az1").await["zones"]["server"], json!(["az1"]));
    let changed = shell.json("pods set Pod1 --own-zones yes").await;
    assert_eq!(changed["zones"], json!({"server": ["a", "b"], "volume": ["nova"]}));
}

#[tokio::test]
async fn each_kind_of_refusal_has_its_exit_status() {
    let top = Federation::start(2).await;
    let shell = Shell::at(&top).await;
    stretched(&top, "blue").await;
    top.alt().create("networks", json!({"name": "blue"})).await;
    for (line, status, cause) in [
        ("pods set Pod1", 2, "nothing to change"),
        ("pods set Pod1 --vni-ranges 1:150000", 2, "overlaps the top's range"),
        ("pods abandon Pod1", 2, "--yes"),
        (
            "gateways add Pod1 host --url http://127.0.0.1:1 --tunnel-ip 192.0.2.9",
            2,
            "--credential",
        ),
        ("jobs list --kind nonsense", 2, "nonsense"),
        ("jobs redo", 2, "<ID>"),
        ("network show blue", 2, "more than one network"),
        ("pods drain Pod9", 4, "there is no pod 'Pod9'"),
        ("network show green", 4, "there is no network 'green'"),
        ("bindings add nobody Pod1", 4, "there is no project 'nobody'"),
        ("jobs show 00000000-0000-4000-8000-000000000000", 4, "does not exist"),
        ("pods add Pod1", 5, "already exists"),
        ("pods remove Pod1", 5, "1 server"),
        ("gateways drain pod1-host1", 5, "no other L2 gateway"),
        ("gateways remove Pod1/pod1-host1", 5, "--force"),
    ] {
        shell.fails(line, status, cause).await;
    }
    assert_eq!(shell.json("network show blue --project alt").await["pods"], json!([]));
}

#[tokio::test]
async fn links_are_listed_made_clear_and_given_a_new_key() {
    let top = Federation::start(2).await;
    let shell = Shell::at(&top).await;
    stretched(&top, "blue").await;
    for (choice, shown) in [("clear", "clear"), ("encrypt", "still_clear")] {
        shell.run(&format!("links {choice} Pod2 Pod1")).await;
        shell.run("jobs wait --timeout 90").await;
        let row = format!("Pod1/pod1-host1 Pod2/pod2-host1 {shown}");
        has(&squeezed(&shell.run("links list").await), &row);
    }

    let before = shell.json("gateways set pod1-host1 --public-endpoint 203.0.113.7:4000").await;
    assert_eq!(before["endpoint"], "203.0.113.7:4000");
    let after = shell.json("gateways rotate-key pod1-host1").await;
    assert!(after["public_key"].is_string() && after["public_key"] != before["public_key"]);
    let refused = shell.ends("gateways add Pod1 --join trefoil1.eyJ1", 2).await.1;
    has(&refused, "cut short");
    has(&shell.ends("gateways add Pod1 --join-file /dev/null", 2).await.1, "a join token starts");
}

#[tokio::test]
async fn a_gateway_is_replaced_by_another() {
    let top = Federation::start(2).await;
    let shell = Shell::at(&top).await;
    stretched(&top, "blue").await;
    let agent = SimulatedAgent::start(AGENT_CREDENTIAL).await.unwrap();
    shell.write("wrong", "not-the-credential");
    shell.write("right", &as_saved(&format!("{AGENT_CREDENTIAL}\n"))[1]);

    let settings = format!("--url {} --tunnel-ip 192.0.2.11 --credential-file wrong", agent.url());
    shell.run(&format!("gateways add Pod1 pod1-host2 {settings}")).await;
    let status = shell.json("gateways show pod1-host2").await["status"].take();
    assert!(status["observed"].is_null() && status["error"].is_string(), "{status}");
    // Until its job has failed, the network is only syncing.
    let failed = async { while shell.json("jobs list --status fail").await == json!([]) {} };
    tokio::time::timeout(Duration::from_secs(90), failed).await.unwrap();
    let network = squeezed(&shell.ends("network show blue", 3).await.0);
    has(&network, "Pod1/pod1-host2 192.0.2.11 - - no ");

    shell.run("gateways set Pod1/pod1-host2 --credential-file right").await;
    shell.run("jobs wait --timeout 90").await;
    let drained = shell.json("gateways drain pod1-host1").await;
    assert_eq!(drained["status"]["observed"]["active"], 0);
    shell.run("gateways remove pod1-host1").await;
    shell.run("jobs wait --timeout 90").await;
    let listed = shell.run("gateways list --pod Pod1").await;
    assert_eq!(
        Vec::from_iter(listed.lines().skip(1)),
        ["Pod1/pod1-host2 linux 192.0.2.11 no 1 1 ok"]
    );
}

#[tokio::test]
async fn bindings_go_by_the_names_of_projects_and_pods() {
    let top = Federation::start(2).await;
    let shell = Shell::at(&top).await;
    assert_eq!(shell.json("bindings add alt Pod2").await["tenant_id"], top.alt().project_id);
    shell.run(&format!("bindings add {} Pod1", top.demo().project_id)).await;
    has(&shell.run("bindings list --pod Pod1").await, "\ndemo Pod1 yes ");

    shell.run("bindings remove alt Pod2").await;
    assert_eq!(shell.json("bindings list --project alt").await, json!([]));
    shell.fails("bindings remove alt Pod2", 4, "is not bound").await;
}

#[tokio::test]
async fn a_network_is_shown_across_its_pods() {
    let top = Federation::start(2).await;
    let shell = Shell::at(&top).await;
    let blue = stretched(&top, "blue").await;
    let shown = shell.run("network show blue").await;
    for piece in [
        "\nblue demo mixed_vlan_vxlan ",
        &format!(" 1390 Pod1, Pod2 in_sync {blue}\n"),
        "\nPod2 az2 1 in_sync ",
        " Pod2 vlan physnet1 ",
        "\n10.0.0.0/24 - all ",
        "\nPod1/pod1-host1 192.0.2.1 active up yes 1 -\n",
        "\nPod1 - Pod2 ",
    ] {
        has(&shown, piece);
    }

    // Naming a network after another's id does not catch the operator who asks for that id.
    let decoy = top.alt().create("networks", json!({ "name": blue })).await;
    assert_eq!(id(&shell.json(&format!("network show {blue}")).await), blue);
    assert_eq!(id(&shell.json("network list --project alt").await[0]), id(&decoy));
    assert_eq!(shell.json("network list --pod Pod2").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_tenants_names_cannot_steer_the_terminal() {
    let top = Federation::start(2).await;
    let shell = Shell::at(&top).await;
    let name = "网\u{1b}[2J\u{9b}1m\u{202e}\r\nforged";
    let network = stretched(&top, name).await;
    for line in ["network list", &format!("network show {network}"), "jobs list --all"] {
        for (output, _) in
            [shell.ends(line, 0).await, shell.ends(&format!("{line} --json"), 0).await]
        {
            assert!(!output.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']), "{line}: {output:?}");
            assert!(!output.contains("\nforged"), "{line}: {output:?}");
        }
    }
    assert_eq!(shell.json("network list").await[0]["name"], name);

    let (table, _) = shell.ends("network list", 0).await;
    let (header, row) = table.split_once('\n').unwrap();
    has(row, r"网\u{1b}[2J\u{9b}1m\u{202e}\r\nforged");
    // The first letter takes three bytes and two columns.
    assert_eq!(header.find("PROJECT").map(|column| column + 1), row.find("demo"));
}
