//! The agent's rows in OVN's northbound database.

use nix::sys::signal::Signal;
use trefoil_l2gw_drivers::Error;
use trefoil_l2gw_protocol::Wanted;
use uuid::Uuid;

use super::{
    site::{MTU, PURGE, Site},
    wan::{NETWORK, VNI, Wan},
};

/// A cluster whose first member is dead.
const OVN_NB: &str = "--ovn-nb unix:dead.sock,tcp:127.0.0.1:6641";
const PORT: Uuid = Uuid::from_u128(1);
const OTHER_PORT: Uuid = Uuid::from_u128(99);
const GROUP: &str = "$(ovn-nbctl --bare --columns=name list port_group | grep _5000)";

/// The first site has a database with some of Neutron's rows, and its agent is told of it.
async fn exempting() -> Wan {
    let mut wan = Wan::with_sites(2).await;
    let site = &mut wan.sites[0];
    site.start_northbound().await;
    site.run(&format!(
        "ovn-nbctl ls-add net -- lsp-add net {PORT} -- lsp-add net {OTHER_PORT}
        ovn-nbctl pg-add neutrons {OTHER_PORT}
        ovn-nbctl acl-add neutrons to-lport 1001 ip drop"
    ));
    restart(site, OVN_NB).await;
    wan
}

async fn restart(site: &mut Site, options: &str) {
    site.stop_agent(Signal::SIGTERM);
    site.start_agent_with(options).await;
}

fn everything(site: &Site) -> String {
    site.run("for table in logical_switch port_group acl; do ovn-nbctl list $table | sort; done")
}

/// The exempt port and its rules.
fn exemption(site: &Site) -> String {
    site.run(&format!(
        "port=$(ovn-nbctl --bare --columns=ports list port_group {GROUP})
        ovn-nbctl --bare --columns=name list logical_switch_port $port
        ovn-nbctl acl-list {GROUP} | sed \"s/^ *//; s/{GROUP}/GROUP/\""
    ))
}

fn exemption_of(port: Uuid) -> String {
    format!(
        "{port}
from-lport  1002 (inport == @GROUP) allow-stateless
to-lport  1002 (outport == @GROUP) allow-stateless
"
    )
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_exemption_is_mended_and_follows_the_port() {
    let wan = exempting().await;
    let (site, wanted) = (&wan.sites[0], wan.wanted(&wan.sites[0]));
    assert!(site.gateway.apply(NETWORK, &wanted).await.unwrap().exempt);
    assert_eq!(exemption(site), exemption_of(PORT));

    for damage in [
        format!("ovn-nbctl pg-del {GROUP}"),
        format!("ovn-nbctl acl-del {GROUP} to-lport"),
        format!("ovn-nbctl acl-add {GROUP} to-lport 2000 ip drop"),
        format!("ovn-nbctl pg-set-ports {GROUP} {OTHER_PORT}"),
        format!("ovn-nbctl pg-set-ports {GROUP} {PORT} {OTHER_PORT}"),
        format!("ovn-nbctl set acl $(ovn-nbctl get port_group {GROUP} acls | cut -c2-37) match=ip"),
        format!("ovn-nbctl lsp-del {PORT}; ovn-nbctl lsp-add net {PORT}"),
    ] {
        site.run(&damage);
        let seen = site.gateway.observe(NETWORK).await.unwrap().unwrap();
        assert!(!seen.exempt && seen.pending.len() == 1, "unnoticed: {damage}");

        site.gateway.apply(NETWORK, &wanted).await.expect(&damage);

        assert_eq!(exemption(site), exemption_of(PORT), "after {damage}");
    }

    site.gateway.apply(NETWORK, &Wanted { port_id: OTHER_PORT, ..wanted.clone() }).await.unwrap();
    assert_eq!(exemption(site), exemption_of(OTHER_PORT));
    let unknown = Wanted { port_id: Uuid::new_v4(), ..wanted };
    let error = site.gateway.apply(NETWORK, &unknown).await.unwrap_err();
    assert!(error.to_string().contains("has no such port"), "{error}");
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_exemption_goes_with_the_network_the_option_or_the_agent() {
    let mut wan = exempting().await;
    let wanted = Wanted { generation: 2, ..wan.wanted(&wan.sites[0]) };
    let site = &mut wan.sites[0];
    // Another agent's, for the same VNI.
    site.run("ovn-nbctl create port_group name=trefoil_x_5000 external_ids:trefoil-l2gw=x");
    let before = everything(site);
    let exempt = async |site: &Site| site.gateway.apply(NETWORK, &wanted).await.unwrap().exempt;

    site.gateway.apply(NETWORK, &Wanted { generation: 1, ..wanted.clone() }).await.unwrap();
    site.gateway.withdraw(NETWORK, 1).await.unwrap();
    assert_eq!(everything(site), before);

    assert!(exempt(site).await);
    restart(site, "").await;
    assert!(!exempt(site).await);
    assert_eq!(everything(site), before);

    restart(site, OVN_NB).await;
    assert!(exempt(site).await);
    site.stop_agent(Signal::SIGTERM);
    site.run(&format!("nsenter --net=/run/netns/$HOST {PURGE}"));
    assert_eq!(everything(site), before);
}

#[tokio::test]
#[ignore = "needs root"]
async fn packets_do_not_wait_for_the_northbound_database() {
    let mut wan = exempting().await;
    wan.sites[0].stop_northbound();

    let mut outcomes = Vec::new();
    for site in &wan.sites {
        outcomes.push(site.gateway.apply(NETWORK, &wan.wanted(site)).await);
        site.wire(VNI).await;
    }

    let names_it = matches!(&outcomes[0], Err(Error::Transient(why)) if why.contains(":6641"));
    assert!(names_it, "{outcomes:?}");
    wan.all_reach_all(MTU).await;

    let site = &mut wan.sites[0];
    restart(site, OVN_NB).await;
    site.start_northbound().await;
    let exempt = async || site.gateway.observe(NETWORK).await.unwrap().unwrap().exempt;
    site.eventually("the port is exempt", exempt).await;
}
