//! What differs between pods' releases and back ends. `Pod1` is current with OVN, `Pod2` is Zed with
//! OVN, and `Pod3` is current with ML2/OVS.

use std::time::Duration;

use serde_json::{Value, json};
use trefoil_podsim::{Backend, Mishap, Routers};
use trefoil_xjob::flows::hosts;

use super::address;
use super::routers::Net;
use crate::harness::{Federation, eventually, id, texts};

impl Federation {
    async fn with_agents(routers: Routers) -> Self {
        let top = Self::start(1).await;
        top.sim.pod("Pod1").set_backend(Backend::OpenVswitch);
        top.sim.pod("Pod1").set_routers(routers);
        top
    }

    /// A router with a gateway, and a floating IP for a port behind it.
    async fn way_out(&self) -> (Net, String, Value) {
        let (public, net) = (self.public().await, self.net("10.0.1.0/24", &[]).await);
        let router = self.router(&[&net]).await;
        self.set_gateway(&router, Some(&public)).await;
        let floating = self.float(&public, &self.port_in(1, &net.id, json!({})).await).await;
        self.settle().await;
        (net, router, floating)
    }

    /// The addresses of a pod's ports with this owner.
    fn addresses_of(&self, region: &str, owner: &str) -> Vec<String> {
        let ports = self.sim.pod(region).find("ports", "device_owner", owner);
        let fixed_ips = ports.iter().flat_map(|port| port["fixed_ips"].as_array().unwrap());
        let mut all: Vec<_> =
            fixed_ips.map(|ip| ip["ip_address"].as_str().unwrap().to_owned()).collect();
        all.sort();
        all
    }
}

#[tokio::test]
async fn a_router_has_only_its_own_addresses_on_a_slaac_network_in_each_kind_of_pod() {
    let top = Federation::start(3).await;
    for number in 1..=3 {
        let (region, six) = (format!("Pod{number}"), top.net("fd00:1::/64", &[]).await);
        let subnet = json!({"network_id": six.id, "cidr": "10.0.1.0/24", "ip_version": 4});
        let subnet = id(&top.demo().create("subnets", subnet).await).into();
        let router = top.router(&[&six, &Net { id: six.id.clone(), subnet }]).await;
        top.port_in(number, &six.id, json!({})).await;

        assert_eq!(top.part(&region, &router), ["10.0.1.1", "fd00:1::"]);
        assert_eq!(top.addresses_of(&region, "network:router_interface"), ["10.0.1.1", "fd00:1::"]);
    }
    top.dismantle().await;
}

#[tokio::test]
async fn an_interface_is_attached_whichever_step_goes_wrong() {
    let late = Mishap::ActLate(Duration::from_millis(1500));
    for step in ["POST /ports", "PUT /ports/*", "PUT /routers/*/add_router_interface"] {
        for mishap in [Mishap::Drop, Mishap::LoseReply, Mishap::FailAfterActing, late] {
            let top = Federation::start(1).await;
            let (net, pod) = (top.net("fd00:1::/64", &[]).await, top.sim.pod("Pod1"));
            top.port_in(1, &net.id, json!({})).await;
            let mut mishap = Some(mishap);
            pod.neutron().set_fate(move |call| mishap.take_if(|_| call.matches(step)));

            let router = top.router(&[&net]).await;
            top.settle().await;

            // Only a router that really has an interface refuses to be deleted.
            let copy = top.copy("Pod1", "routers", &router);
            top.pod_neutron("Pod1")
                .try_remove("routers", id(&copy))
                .await
                .refused(409, "RouterInUse");
            assert_eq!(top.part("Pod1", &router), ["fd00:1::"], "{step}");
            top.dismantle().await;
        }
    }
}

#[tokio::test]
async fn a_late_release_leaves_the_interface_attached() {
    let top = Federation::start_with(1, |it| it.clients.timeout = Duration::from_secs(8)).await;
    let (net, pod) = (top.net("fd00:1::/64", &[]).await, top.sim.pod("Pod1"));
    top.port_in(1, &net.id, json!({})).await;
    let release = pod.neutron().hold_next("PUT /ports/*");

    let router = top.router(&[&net]).await;
    top.settle().await;
    release.release().await;

    assert_eq!(top.part("Pod1", &router), ["fd00:1::"]);
    top.dismantle().await;
}

#[tokio::test]
async fn a_port_that_was_never_released_goes_while_its_router_stays() {
    let top = Federation::start(1).await;
    let (four, six) = (top.net("10.0.1.0/24", &[]).await, top.net("fd00:1::/64", &[]).await);
    top.port_in(1, &four.id, json!({})).await;
    top.port_in(1, &six.id, json!({})).await;
    let (router, neutron) = (top.router(&[&four]).await, top.sim.pod("Pod1").neutron());
    neutron.refuse_all("PUT /ports/*", 503, "Unavailable");
    top.interface(&router, "add", &six).await;
    eventually(async || top.part("Pod1", &router).len() == 2).await;

    top.interface(&router, "remove", &six).await;
    neutron.heal();
    top.settle().await;

    assert_eq!(top.part("Pod1", &router), ["10.0.1.1"]);
    top.dismantle().await;
}

#[tokio::test]
async fn a_tenants_port_may_claim_to_be_a_routers() {
    let top = Federation::start(1).await;
    let network = top.demo().network("10.0.0.0/24").await;
    let port = top.port_in(1, &network, json!({"device_owner": "network:router_interface"})).await;

    assert_eq!(address(&top.copy("Pod1", "ports", id(&port))), address(&port));
    top.remove_all(&[&port], &network).await;
    top.assert_clean().await;
}

#[tokio::test]
async fn a_binding_profile_is_sent_only_if_there_is_one() {
    let top = Federation::start(1).await;
    let (network, profile) = (top.demo().network("10.0.0.0/24").await, json!({"a": "b"}));
    let plain = top.port_in(1, &network, json!({})).await;
    top.bind(&plain, "pod1-host1").await;
    let special = top.port_in(1, &network, json!({"binding:profile": profile})).await;
    top.admin().update("ports", id(&special), json!({"binding:profile": {}})).await;
    top.settle().await;

    let calls = top.sim.pod("Pod1").neutron().calls("*");
    let sent = calls.iter().filter_map(|call| call.body["port"].get("binding:profile"));
    assert_eq!(Vec::from_iter(sent), [&profile, &json!({})]);
}

#[tokio::test]
async fn an_ha_router_loses_its_interfaces_and_goes() {
    let top = Federation::with_agents(Routers::Ha).await;
    let (_, router, _) = top.way_out().await;
    let second = top.net("10.0.2.0/24", &[]).await;
    top.port_in(1, &second.id, json!({})).await;
    let interfaces = || top.addresses_of("Pod1", "network:ha_router_replicated_interface");

    top.interface(&router, "add", &second).await;
    top.settle().await;
    assert_eq!(interfaces(), ["10.0.1.1", "10.0.2.1"]);

    top.interface(&router, "remove", &second).await;
    top.settle().await;
    assert_eq!(interfaces(), ["10.0.1.1"]);
    top.dismantle().await;
}

#[tokio::test]
async fn a_forgotten_ha_router_is_collected() {
    let top = Federation::start_with(1, |config| config.jobs.orphan_grace = Duration::ZERO).await;
    let pod = top.sim.pod("Pod1");
    pod.set_backend(Backend::OpenVswitch);
    let marker = top.app().jobs.markers().sign(crate::harness::NOBODY);
    top.pod_neutron("Pod1").create("routers", json!({"ha": true, "description": marker})).await;

    top.resync_and_settle("Pod1").await;

    assert_eq!(pod.leftovers(), [""; 0]);
}

#[tokio::test]
async fn a_pod_that_distributes_routers_is_asked_for_a_centralised_one() {
    let top = Federation::with_agents(Routers::Distributed).await;
    let (_, router, floating) = top.way_out().await;

    assert_eq!(top.copy("Pod1", "routers", &router)["distributed"], false);
    assert_eq!(top.demo().show("floatingips", id(&floating)).await["status"], "ACTIVE");
    let changes = top.sim.pod("Pod1").neutron().calls("PUT /routers/*");
    assert!(changes.iter().all(|call| call.body["router"].get("distributed").is_none()));
    top.dismantle().await;
}

#[tokio::test]
async fn a_router_that_is_distributed_already_is_centralised() {
    let top = Federation::with_agents(Routers::Ha).await;
    let net = top.net("10.0.1.0/24", &[]).await;
    let router = top.router(&[&net]).await;
    top.port_in(1, &net.id, json!({})).await;
    let (pod, copy) = (top.pod_neutron("Pod1"), top.copy("Pod1", "routers", &router));
    for (name, value) in
        [("admin_state_up", false), ("distributed", true), ("admin_state_up", true)]
    {
        pod.update("routers", id(&copy), json!({name: value})).await;
    }
    assert_eq!(top.addresses_of("Pod1", "network:router_interface_distributed"), ["10.0.1.1"]);

    top.set_gateway(&router, Some(&top.public().await)).await;
    top.settle().await;

    let now = top.copy("Pod1", "routers", &router);
    assert_eq!(
        (id(&now), &now["distributed"], &now["admin_state_up"]),
        (id(&copy), &json!(false), &json!(true))
    );
    assert_eq!(top.addresses_of("Pod1", "network:ha_router_replicated_interface"), ["10.0.1.1"]);
    top.dismantle().await;
}

#[tokio::test]
async fn an_interface_changes_its_address_under_a_floating_ip_and_a_route() {
    for backend in [Backend::Ovn, Backend::OpenVswitch] {
        let top = Federation::start(1).await;
        top.sim.pod("Pod1").set_backend(backend);
        let (demo, (_, router, floating)) = (top.demo(), top.way_out().await);
        let routes = json!([{"destination": "10.9.0.0/16", "nexthop": "10.0.1.9"}]);
        demo.update("routers", &router, json!({"routes": routes})).await;
        let interface = demo.list(&format!("ports?device_id={router}")).await.remove(0);

        let fixed_ips = json!({"fixed_ips": [{"ip_address": "10.0.1.77"}]});
        demo.update("ports", id(&interface), fixed_ips).await;
        top.settle().await;

        assert_eq!(top.addresses_of("Pod1", "network:router_interface"), ["10.0.1.77"]);
        assert_eq!(
            top.copy("Pod1", "ports", id(&interface))["mac_address"],
            interface["mac_address"]
        );
        assert_eq!(top.copy("Pod1", "routers", &router)["routes"], routes);
        assert_eq!(json!(address(&top.target(&floating))), floating["fixed_ip_address"]);
        assert_eq!(demo.show("floatingips", id(&floating)).await["status"], "ACTIVE");
        top.dismantle().await;
    }
}

#[tokio::test]
async fn an_interface_has_the_status_that_its_pod_gives_it() {
    let top = Federation::with_agents(Routers::Legacy).await;
    let (pod, net) = (top.sim.pod("Pod1"), top.net("10.0.1.0/24", &[]).await);
    let router = top.router(&[&net]).await;
    top.port_in(1, &net.id, json!({})).await;
    let interface = async || top.demo().list(&format!("ports?device_id={router}")).await.remove(0);
    assert_eq!(interface().await["status"], "ACTIVE");
    let copy = top.copy("Pod1", "ports", id(&interface().await));

    pod.tamper("ports", id(&copy), &json!({"status": "DOWN"}));
    top.resync("Pod1").await;
    eventually(async || interface().await["status"] == "DOWN").await;

    // No resync this time: the job is watching.
    pod.tamper("ports", id(&copy), &json!({"status": "ACTIVE"}));
    eventually(async || interface().await["status"] == "ACTIVE").await;
    top.dismantle().await;
}

#[tokio::test]
async fn a_floating_ip_is_active_only_while_its_pod_says_so() {
    let top = Federation::with_agents(Routers::Legacy).await;
    let (pod, (_, _, floating)) = (top.sim.pod("Pod1"), top.way_out().await);
    let copy = top.copy("Pod1", "floatingips", id(&floating));
    let status = async || top.demo().show("floatingips", id(&floating)).await["status"].clone();

    for failed in ["ERROR", "DOWN"] {
        pod.tamper("floatingips", id(&copy), &json!({"status": failed}));
        top.resync("Pod1").await;
        eventually(async || status().await == failed).await;
    }

    // No resync this time: the job is watching.
    pod.tamper("floatingips", id(&copy), &json!({"status": "ACTIVE"}));
    eventually(async || status().await == "ACTIVE").await;
    top.dismantle().await;
}

#[tokio::test]
async fn each_dhcp_agent_gets_an_address_of_each_subnet() {
    let top = Federation::with_agents(Routers::Legacy).await;
    let (pod, taken) = (top.sim.pod("Pod1"), || top.addresses_of("Pod1", "network:dhcp"));
    let old = top.demo().network("10.0.0.0/24").await;
    top.port_in(1, &old, json!({})).await;
    assert_eq!(taken(), ["10.0.0.254"]);

    pod.set_dhcp_agents(2);
    let new = top.demo().network("10.0.1.0/24").await;
    top.port_in(1, &new, json!({})).await;
    let subnet = json!({"network_id": new, "cidr": "10.0.2.0/24", "ip_version": 4});
    top.demo().create("subnets", subnet).await;
    top.resync_and_settle("Pod1").await;

    let expected = ["0.253", "0.254", "1.253", "1.254", "2.253", "2.254"];
    assert_eq!(taken(), expected.map(|it| format!("10.0.{it}")));
    let stolen = json!({"network_id": old, "fixed_ips": [{"ip_address": "10.0.0.253"}]});
    top.demo().try_create("ports", stolen).await.refused(409, "IpAddressAlreadyAllocated");
    top.dismantle().await;
}

#[tokio::test]
async fn a_periodic_resync_notices_a_further_dhcp_agent() {
    let top = Federation::start_with(1, |config| config.jobs.resync = Duration::from_secs(1)).await;
    let pod = top.sim.pod("Pod1");
    pod.set_backend(Backend::OpenVswitch);
    top.start_port_in(1, &top.demo().network("10.0.0.0/24").await, json!({})).await;
    // By then the network has looked the same twice, and its job is passed over.
    let rounds = || pod.neutron().count("GET /agents/*/dhcp-networks");
    let before = rounds();
    eventually(async || rounds() >= before + 4).await;

    pod.set_dhcp_agents(2);

    eventually(async || top.addresses_of("Pod1", "network:dhcp").len() == 2).await;
}

#[tokio::test]
async fn a_dhcp_agent_without_an_address_is_reported_until_one_is_free() {
    let top = Federation::with_agents(Routers::Legacy).await;
    top.sim.pod("Pod1").set_dhcp_agents(2);
    let (demo, network) = (top.demo(), top.demo().network("10.0.0.0/29").await);
    let mut idle = Vec::new();
    for _ in 0..3 {
        idle.push(demo.create("ports", json!({"network_id": network})).await);
    }

    let port = top.start_port_in(1, &network, json!({})).await;
    top.await_complaint("DHCP service needs 2 addresses").await;
    eventually(async || !top.copies("Pod1", "ports", id(&port)).is_empty()).await;

    demo.remove("ports", id(&idle[0])).await;
    top.settle().await;
    assert_eq!(top.addresses_of("Pod1", "network:dhcp"), [address(&idle[0]), "10.0.0.6"]);
}

#[tokio::test]
async fn more_service_addresses_widen_the_copies_that_exist() {
    let top = Federation::start(1).await;
    let net = top.net("10.0.0.0/24", &[]).await;
    top.port_in(1, &net.id, json!({})).await;

    let path = format!("/admin/v1.0/pods/{}", top.pod_id("Pod1"));
    top.admin().put(&path, json!({"pod": {"service_addresses": 2}})).await.expect(200);
    top.settle().await;

    let pools = || top.copy("Pod1", "subnets", &net.subnet)["allocation_pools"].take();
    eventually(async || {
        texts(pools().as_array().unwrap(), "start") == ["10.0.0.253", "10.0.0.254"]
    })
    .await;
}

#[tokio::test]
async fn a_groups_copy_is_stateful_whatever_the_pod_prefers() {
    let top = Federation::start(1).await;
    let (pod, network) = (top.sim.pod("Pod1"), top.demo().network("10.0.0.0/24").await);
    pod.default_to_stateless();
    let port = top.port_in(1, &network, json!({})).await;
    let group = port["security_groups"][0].as_str().unwrap();
    let first = top.copy("Pod1", "security-groups", group);
    assert_eq!(first["stateful"], true);

    // As a copy is that was made without saying so.
    pod.tamper("security-groups", id(&first), &json!({"stateful": false}));
    top.resync_and_settle("Pod1").await;

    let joined = top.copy("Pod1", "ports", id(&port))["security_groups"].take();
    let second = pod.get("security-groups", joined[0].as_str().unwrap()).unwrap();
    assert_eq!((joined.as_array().unwrap().len(), &second["stateful"]), (1, &json!(true)));
    assert_eq!(second["security_group_rules"].as_array().unwrap().len(), 4);
    top.resync_and_settle("Pod1").await;
    assert_eq!(id(&top.copy("Pod1", "security-groups", group)), id(&second));
}

#[tokio::test]
async fn a_pod_without_the_extension_hears_nothing_of_statefulness() {
    let top = Federation::start(1).await;
    let pod = top.sim.pod("Pod1");
    pod.hide_extension("stateful-security-group");
    top.port_in(1, &top.demo().network("10.0.0.0/24").await, json!({})).await;

    assert_eq!(
        pod.neutron().calls("POST /security-groups")[0].body["security_group"].get("stateful"),
        None
    );
}

#[tokio::test]
async fn a_host_on_a_later_page_of_agents_is_found() {
    let top = Federation::start(1).await;
    let pod = top.sim.pod("Pod1");
    pod.set_page_size(1);

    let app = top.app();
    let found =
        hosts::pods_with_physnet(app.plugin.db(), app.jobs.clients(), "rack2").await.unwrap();

    assert_eq!(found.len(), 1);
}

#[tokio::test]
async fn operators_are_told_of_a_router_that_no_l3_agent_hosts() {
    let top = Federation::with_agents(Routers::Legacy).await;
    top.sim.pod("Pod1").set_hosts_internal_routers(false);
    let net = top.net("10.0.1.0/24", &[]).await;
    let router = top.router(&[&net]).await;
    top.start_port_in(1, &net.id, json!({})).await;

    top.await_complaint("no L3 agent hosts router").await;
    eventually(async || top.demo().show("routers", &router).await["status"] == "ERROR").await;

    top.sim.pod("Pod1").set_hosts_internal_routers(true);
    top.resync_and_settle("Pod1").await;
    assert_eq!(top.demo().show("routers", &router).await["status"], "ACTIVE");
    assert_eq!(top.part("Pod1", &router), ["10.0.1.1"]);
    top.dismantle().await;
}
