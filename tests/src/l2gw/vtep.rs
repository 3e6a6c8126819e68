//! The `vtep` driver against Open vSwitch's database server.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use trefoil_l2gw_drivers::{Driver, Drivers, Error, Switch};
use trefoil_l2gw_protocol::Wanted;
use uuid::Uuid;

use crate::harness::switch::{SwitchDatabase, TUNNEL_IP};

const BLUE: Uuid = Uuid::from_u128(1);
const RED: Uuid = Uuid::from_u128(2);
/// Its flood list and its MAC use a locator that trefoil needs too.
const FOREIGN: &str = "add-ls theirs -- set logical_switch theirs tunnel_key=77 \
    -- bind-ls border p0 7 theirs -- add-ucast-remote theirs 02:00:00:00:00:01 192.0.2.1 \
    -- add-mcast-remote theirs unknown-dst 192.0.2.1";

fn driver_of(url: &str, name: &str, ports: &[&str], vlan: u16) -> Arc<dyn Driver> {
    let ports = ports.iter().map(ToString::to_string).collect();
    let switch = Switch { name: name.into(), ports, vlan: Some(vlan) };
    Drivers::new(Duration::ZERO).of_kind("vtep", url, &"".into(), None, switch).unwrap()
}

fn driver(database: &SwitchDatabase, vlan: u16) -> Arc<dyn Driver> {
    driver_of(&database.url(), "border", &["p0", "p1"], vlan)
}

/// Each of `macs` is a port's number and that of its pod.
fn wanted(generation: u64, peers: &[u8], macs: &[(u8, u8)]) -> Wanted {
    let peer = |pod: &u8| format!("192.0.2.{pod}");
    let entry = |(port, pod): &(u8, u8)| {
        let (mac, ip) = (format!("02:00:00:00:00:{port:02x}"), format!("10.0.0.{port}"));
        json!({"mac": mac, "ips": [ip], "peer": peer(pod)})
    };
    let wanted = json!({
        "generation": generation, "vni": 5000, "mtu": 1442, "port_id": Uuid::nil(),
        "tunnel_ip": TUNNEL_IP, "udp_port": 4789, "population": true,
        "peers": Vec::from_iter(peers.iter().map(peer)),
        "remote_macs": Vec::from_iter(macs.iter().map(entry)),
    });
    serde_json::from_value(wanted).unwrap()
}

async fn converge(driver: &dyn Driver, wanted: &Wanted) {
    let seen = driver.apply(BLUE, wanted).await.unwrap();
    assert_eq!((&seen.peers, &seen.remote_macs), (&wanted.peers, &wanted.remote_macs));
    assert_eq!((seen.vni, seen.pending), (wanted.vni, vec![]));
}

#[tokio::test]
#[ignore = "needs Open vSwitch"]
async fn a_network_comes_changes_and_goes_without_touching_other_rows() {
    let database = SwitchDatabase::start().await;
    database.control(FOREIGN);
    let (untouched, driver, name) =
        (database.dump(), driver(&database, 100), format!("trefoil-{BLUE}"));

    converge(&*driver, &wanted(1, &[1, 2], &[(1, 1), (2, 2)])).await;
    assert_eq!(database.control("list-bindings border p0"), format!("0007 theirs 0100 {name}"));
    assert_eq!(database.control("list-bindings border p1"), format!("0100 {name}"));
    assert_eq!(database.control(&format!("get-replication-mode {name}")), "source_node");
    let rows = database.dump();
    converge(&*driver, &wanted(1, &[1, 2], &[(1, 1), (2, 2)])).await;
    assert_eq!(database.dump(), rows);

    converge(&*driver, &wanted(2, &[1, 3], &[(2, 3), (3, 1)])).await;
    let listed = database.control(&format!("list-remote-macs {name}"));
    assert_eq!(
        listed.replace(" -> vxlan_over_ipv4/192.0.2.", "@").replace("02:00:00:00:00:", ""),
        "ucast-mac-remote 02@3 03@1 mcast-mac-remote unknown-dst@1 unknown-dst@3"
    );
    converge(&*driver, &wanted(3, &[], &[])).await;
    assert_eq!(driver.networks().await.unwrap().len(), 1);

    // What the switch has learnt refers to the logical switch, and must go with it.
    database.control(&format!("add-ucast-local {name} 02:00:00:00:00:09 {TUNNEL_IP}"));
    for _ in 0..2 {
        driver.withdraw(BLUE, 4).await.unwrap();
        assert_eq!(database.dump_without_withdrawals(), untouched);
    }
    assert_eq!(driver.observe(BLUE).await.unwrap(), None);
}

#[tokio::test]
#[ignore = "needs Open vSwitch"]
async fn changes_by_hand_are_undone_and_a_new_vlan_replaces_the_old() {
    let database = SwitchDatabase::start().await;
    let (wanted, name) = (wanted(1, &[1], &[(1, 1)]), format!("trefoil-{BLUE}"));
    converge(&*driver(&database, 100), &wanted).await;

    database.control(&format!(
        "unbind-ls border p0 100 -- set logical_switch {name} tunnel_key=9 \
         -- clear-remote-macs {name} -- add-ucast-remote {name} 02:00:00:00:00:09 192.0.2.9"
    ));
    let seen = driver(&database, 100).observe(BLUE).await.unwrap().unwrap();
    assert_eq!((seen.vni, seen.ready, seen.peers.len()), (9, false, 0));
    converge(&*driver(&database, 100), &wanted).await;

    converge(&*driver_of(&database.url(), "border", &["p1"], 200), &wanted).await;
    assert_eq!(database.control("list-bindings border p0"), "");
    assert_eq!(database.control("list-bindings border p1"), format!("0200 {name}"));

    database.control("set physical_port p1 port_fault_status=invalid_vlan_map");
    let seen = driver(&database, 200).apply(BLUE, &wanted).await.unwrap();
    assert_eq!(seen.pending, ["recover from invalid_vlan_map"]);
}

#[tokio::test]
#[ignore = "needs Open vSwitch"]
async fn calls_that_race_leave_each_row_once() {
    let database = SwitchDatabase::start().await;
    let driver = driver(&database, 100);
    for generation in [1, 10] {
        let port = generation as u8;
        let all = Vec::from_iter((0..5).map(|more| wanted(generation + more, &[1], &[(port, 1)])));
        futures::future::join_all(all.iter().map(|wanted| driver.apply(BLUE, wanted))).await;
        assert_eq!(driver.observe(BLUE).await.unwrap().unwrap().remote_macs, all[0].remote_macs);
    }
}

#[tokio::test]
#[ignore = "needs Open vSwitch"]
async fn a_late_call_does_not_bring_a_withdrawn_network_back() {
    let database = SwitchDatabase::start().await;
    let (driver, old) = (driver(&database, 100), format!("trefoil-withdrawn-{RED}-1"));
    database.control(&format!("set global . other_config:theirs=1 other_config:{old}=1"));
    converge(&*driver, &wanted(1, &[1], &[])).await;

    driver.withdraw(BLUE, 4).await.unwrap();
    let late = driver.apply(BLUE, &wanted(4, &[1], &[])).await;
    assert_eq!(late, Err(Error::Stale { generation: 4 }));
    let notes = database.control("get global . other_config");
    assert!(notes.contains("theirs") && !notes.contains(&old), "{notes}");

    // Whichever step of the late call the withdrawal comes before.
    for pause in 0..20 {
        let late = wanted(10 + 2 * pause, &[1], &[]);
        let withdraw = async {
            tokio::time::sleep(Duration::from_micros(200 * pause)).await;
            while driver.withdraw(BLUE, late.generation + 1).await.is_err() {}
        };
        let _ = tokio::join!(driver.apply(BLUE, &late), withdraw);
        assert_eq!(driver.networks().await.unwrap(), []);
    }
    converge(&*driver, &wanted(100, &[1], &[])).await;
}

#[tokio::test]
#[ignore = "needs Open vSwitch"]
async fn what_cannot_be_done_is_refused_and_changes_nothing() {
    let database = SwitchDatabase::start().await;
    let (url, good, green) = (database.url(), wanted(5, &[1], &[]), Uuid::from_u128(3));
    database.control(&format!("{FOREIGN} -- add-ls trefoil-{green}"));
    converge(&*driver(&database, 100), &good).await;
    let rows = database.dump();

    let free = Wanted { vni: 5001, ..good.clone() };
    let usual = || driver(&database, 200);
    for (driver, network, wanted, cause) in [
        (driver(&database, 7), RED, free.clone(), "VLAN 7 of p0 belongs to another"),
        (driver_of(&url, "other", &["p0"], 200), RED, free.clone(), "no such physical switch"),
        (driver_of(&url, "border", &["p9"], 200), RED, free.clone(), "no port p9"),
        (usual(), green, free.clone(), "is not trefoil's"),
        (usual(), RED, Wanted { vni: 77, ..free.clone() }, "belongs to logical switch theirs"),
        (usual(), RED, Wanted { vni: 0, ..free.clone() }, "vni"),
        (usual(), RED, Wanted { udp_port: None, ..free.clone() }, "4789"),
        (usual(), RED, Wanted { tunnel_ip: [192, 0, 2, 9].into(), ..free }, "tunnel_ips"),
    ] {
        let error = driver.apply(network, &wanted).await.unwrap_err();
        assert!(matches!(&error, Error::Permanent(text) if text.contains(cause)), "{error:?}");
    }
    assert_eq!(usual().apply(RED, &good).await, Err(Error::VniInUse { network: BLUE }));
    let stale = Error::Stale { generation: 5 };
    assert_eq!(usual().apply(BLUE, &wanted(4, &[], &[])).await, Err(stale.clone()));
    assert_eq!(usual().withdraw(BLUE, 4).await, Err(stale));
    usual().withdraw(green, 9).await.unwrap();
    assert_eq!(database.dump(), rows);
}

#[tokio::test]
async fn a_switch_that_is_down_is_worth_trying_again() {
    let dir = tempfile::TempDir::new().unwrap();
    let driver = driver_of(&format!("unix:{}/db.sock", dir.path().display()), "border", &["p0"], 1);
    let outcome = driver.apply(BLUE, &wanted(1, &[1], &[])).await;
    assert!(matches!(outcome, Err(Error::Transient(_))), "{outcome:?}");
}
