//! Gateways and floating IPs, with the external network in `Pod1`.

use serde_json::{Value, json};

use super::address;
use crate::harness::{Federation, User, eventually, id, merged, on};

fn flat(attributes: Value) -> Value {
    let network = json!({
        "router:external": true,
        "provider:network_type": "flat",
        "provider:physical_network": "public",
    });
    merged(&network, &attributes)
}

async fn public_network(admin: &User, attributes: Value) -> String {
    let network = admin.create("networks", flat(attributes)).await;
    let subnet = json!({
        "network_id": id(&network), "cidr": "203.0.113.0/24", "ip_version": 4, "enable_dhcp": false,
    });
    admin.create("subnets", subnet).await;
    id(&network).into()
}

impl Federation {
    pub(crate) async fn public(&self) -> String {
        public_network(&self.admin(), json!({"availability_zone_hints": ["Pod1"]})).await
    }

    pub(crate) async fn set_gateway(&self, router: &str, network: Option<&str>) -> Value {
        let info = network.map(|network| json!({"network_id": network}));
        self.demo().update("routers", router, json!({"external_gateway_info": info})).await
    }

    pub(super) async fn float(&self, public: &str, port: &Value) -> Value {
        let new = json!({"floating_network_id": public, "port_id": id(port)});
        self.demo().create("floatingips", new).await
    }

    /// The port in the hub that a floating IP leads to.
    pub(super) fn target(&self, floating: &Value) -> Value {
        let copy = self.copy("Pod1", "floatingips", id(floating));
        assert_eq!(copy["floating_ip_address"], floating["floating_ip_address"]);
        self.sim.pod("Pod1").get("ports", copy["port_id"].as_str().unwrap()).unwrap()
    }
}

#[tokio::test]
async fn a_floating_ip_follows_its_port_into_the_hub_and_out_again() {
    let top = Federation::start(2).await;
    let (public, net) = (top.public().await, top.net("10.0.1.0/24", &[]).await);
    let router = top.router(&[&net]).await;
    top.set_gateway(&router, Some(&public)).await;
    top.settle().await;
    assert_eq!(top.part("Pod1", &router), [""; 0], "a router without servers is in no pod");
    let port = top.port_in(2, &net.id, json!({"name": "real"})).await;
    let floating = top.float(&public, &port).await;

    for (host, name) in [
        ("pod2-host1", "trefoil-placeholder"),
        ("pod1-host1", "real"),
        ("pod2-host1", "trefoil-placeholder"),
    ] {
        top.bind(&port, host).await;
        top.settle().await;
        let target = top.target(&floating);
        assert_eq!((target["name"].as_str(), address(&target)), (Some(name), address(&port)));
        assert_eq!(top.demo().show("floatingips", id(&floating)).await["status"], "ACTIVE");
    }
    assert_eq!(top.part("Pod2", &router), [""; 0]);
    assert_eq!(top.demo().list("ports?name=trefoil-placeholder").await.len(), 0);

    top.demo().remove("ports", id(&port)).await;
    top.settle().await;
    assert_eq!(top.copy("Pod1", "floatingips", id(&floating))["port_id"], Value::Null);
    top.dismantle().await;
}

#[tokio::test]
async fn a_server_shows_its_floating_ip_from_another_pod() {
    let top = Federation::start(2).await;
    let (public, net) = (top.public().await, top.net("10.0.1.0/24", &[]).await);
    top.set_gateway(&top.router(&[&net]).await, Some(&public)).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let server = nova.boot(on(&net.id, "az2")).await;
    let port = demo.list(&format!("ports?device_id={server}")).await.remove(0);
    let shown = async || {
        let addresses = nova.server(&server).await["addresses"].take();
        let entries = addresses.as_object().unwrap().values().flat_map(|it| it.as_array().unwrap());
        entries.map(|entry| json!([entry["OS-EXT-IPS:type"], entry["addr"]])).collect::<Value>()
    };
    let fixed = json!(["fixed", address(&port)]);

    let floating = top.float(&public, &port).await;
    assert_eq!(shown().await, json!([fixed, ["floating", floating["floating_ip_address"]]]));

    demo.update("floatingips", id(&floating), json!({"port_id": null})).await;
    assert_eq!(shown().await, json!([fixed]));
}

#[tokio::test]
async fn a_network_that_cannot_reach_the_hub_has_a_stand_in_there() {
    let top = Federation::start(2).await;
    let (public, net) = (top.public().await, top.net("10.0.1.0/24", &["az2"]).await);
    let router = top.router(&[&net]).await;
    let port = top.port_in(2, &net.id, json!({})).await;
    let shown = top.set_gateway(&router, Some(&public)).await;
    let floating = top.float(&public, &port).await;
    top.settle().await;

    let (hub, spoke) = (top.part("Pod1", &router), top.part("Pod2", &router));
    let outside = &shown["external_gateway_info"]["external_fixed_ips"][0]["ip_address"];
    assert_eq!((hub[0].as_str(), &json!(hub[2])), ("10.0.1.1", outside));
    assert_eq!(hub[3..], ["0/25", "128/25"].map(|half| format!("10.0.1.{half} via {}", spoke[1])));
    assert_eq!(spoke[2..], [format!("0.0.0.0/0 via {}", hub[1])]);
    assert_eq!(address(&top.target(&floating)), address(&port));

    top.demo().remove("floatingips", id(&floating)).await;
    top.set_gateway(&router, None).await;
    top.settle().await;
    assert_eq!(top.part("Pod2", &router), ["10.0.1.1"]);
    assert_eq!(top.sim.pod("Pod1").list("networks").len(), 1);
    top.dismantle().await;
}

#[tokio::test]
async fn no_subnet_has_a_way_out_while_the_hub_does_not_translate_for_it() {
    let top = Federation::start(2).await;
    let public = top.public().await;
    let (old, new) =
        (top.net("10.0.1.0/24", &["az2"]).await, top.net("10.0.2.0/24", &["az2"]).await);
    top.port_in(2, &old.id, json!({})).await;
    top.port_in(2, &new.id, json!({})).await;
    let router = top.router(&[&old]).await;
    let (hub, spoke) = (top.sim.pod("Pod1").neutron(), top.sim.pod("Pod2").neutron());
    let has = |region, start: &str| top.part(region, &router).iter().any(|l| l.starts_with(start));
    let add = "PUT /routers/*/add_router_interface";
    let refused_thrice = async |service: &trefoil_podsim::Service, call| {
        let before = service.count(call);
        eventually(async || service.count(call) >= before + 3).await;
    };

    hub.refuse_all(add, 409, "Conflict");
    top.set_gateway(&router, Some(&public)).await;
    refused_thrice(hub, add).await;
    eventually(async || has("Pod2", "100.64.")).await;
    assert!(!has("Pod2", "0.0.0.0/0"));
    hub.heal();
    top.settle().await;
    assert!(has("Pod2", "0.0.0.0/0"));

    hub.refuse_all(add, 409, "Conflict");
    top.interface(&router, "add", &new).await;
    refused_thrice(hub, add).await;
    assert!(has("Pod2", "0.0.0.0/0") && !has("Pod2", "10.0.2.1"));
    hub.heal();
    top.settle().await;
    assert!(has("Pod2", "10.0.2.1"));

    let remove = "PUT /routers/*/remove_router_interface";
    spoke.refuse_all(remove, 409, "Conflict");
    top.interface(&router, "remove", &new).await;
    refused_thrice(spoke, remove).await;
    assert!(top.part("Pod1", &router).contains(&"10.0.2.1".into()));
    spoke.heal();
    top.dismantle().await;
}

#[tokio::test]
async fn a_gateway_that_the_pod_refuses_can_be_unset() {
    let top = Federation::start(1).await;
    let (public, net) = (top.public().await, top.net("10.0.1.0/24", &[]).await);
    let router = top.router(&[&net]).await;
    top.port_in(1, &net.id, json!({})).await;
    top.sim.pod("Pod1").neutron().forget_calls();
    top.sim.pod("Pod1").neutron().refuse_all("PUT /routers/*", 409, "Conflict");
    top.set_gateway(&router, Some(&public)).await;
    eventually(async || top.sim.pod("Pod1").neutron().count("PUT /routers/*") > 0).await;

    top.set_gateway(&router, None).await;
    top.settle().await;

    assert_eq!(top.part("Pod1", &router), ["10.0.1.1"]);
    top.dismantle().await;
}

#[tokio::test]
async fn an_adopted_network_gets_its_addresses_from_the_pod_and_stays_there() {
    let top = Federation::start(1).await;
    let (admin, pod) = (top.admin(), top.sim.pod("Pod1"));
    let local = top.pod_neutron("Pod1");
    let own = public_network(&local, json!({"name": "the pod's"})).await;
    let taken = local.create("floatingips", json!({"floating_network_id": own})).await;
    let before = (pod.list("networks"), pod.list("subnets"));

    let public = admin.create("networks", flat(json!({"availability_zone_hints": ["Pod1"]}))).await;
    let subnet = admin.show("subnets", public["subnets"][0].as_str().unwrap()).await;
    assert_eq!(subnet["cidr"], "203.0.113.0/24");
    let net = top.net("10.0.1.0/24", &[]).await;
    let router = top.router(&[&net]).await;
    let shown = top.set_gateway(&router, Some(id(&public))).await;
    let port = top.port_in(1, &net.id, json!({})).await;
    let floating = top.float(id(&public), &port).await;
    top.settle().await;

    let outside = &shown["external_gateway_info"]["external_fixed_ips"][0]["ip_address"];
    assert_eq!(json!(top.part("Pod1", &router)[1]), *outside);
    assert_eq!(address(&top.target(&floating)), address(&port));
    let address = &taken["floating_ip_address"];
    let twin =
        json!({"floatingip": {"floating_network_id": id(&public), "floating_ip_address": address}});
    assert_eq!(admin.post(&admin.neutron("floatingips"), twin).await.status, 409);
    assert_eq!(admin.list("floatingips").await.len(), 1);

    top.clear_away().await;
    assert_eq!((pod.list("networks"), pod.list("subnets")), before);
    local.remove("floatingips", id(&taken)).await;
    local.remove("networks", &own).await;
    top.assert_clean().await;
}

#[tokio::test]
async fn the_pod_of_an_adopted_network_addresses_its_ports() {
    let top = Federation::start(2).await;
    let (admin, demo, nova) = (top.admin(), top.demo(), top.demo().nova());
    let local = top.pod_neutron("Pod1");
    let own = public_network(&local, json!({})).await;
    let rival = local.create("ports", json!({"network_id": own})).await;
    let shared = flat(json!({"availability_zone_hints": ["Pod1"], "shared": true}));
    let refusal = admin.post(&admin.neutron("networks"), json!({"network": shared})).await;
    assert!(refusal.refused(400, "InvalidInput").contains("does not share"));
    top.settle().await;
    local.update("networks", &own, json!({"shared": true})).await;
    let public = admin.create("networks", shared).await;
    let asking = |ip: Value| json!({"network_id": id(&public), "fixed_ips": [ip]});

    let open = demo.create("ports", json!({"network_id": id(&public)})).await;
    let by_subnet = demo.create("ports", asking(json!({"subnet_id": public["subnets"][0]}))).await;
    let named = admin.create("ports", asking(json!({"ip_address": "203.0.113.77"}))).await;
    let server = nova.boot(json!({"networks": [{"uuid": id(&public)}]})).await;
    let booted = demo.list(&format!("ports?device_id={server}")).await.remove(0);
    for port in [&open, &by_subnet, &named, &booted] {
        assert_eq!(address(&top.copy("Pod1", "ports", id(port))), address(port));
    }
    let taken = asking(json!({"ip_address": address(&rival)}));
    assert_eq!(admin.post(&admin.neutron("ports"), json!({"port": taken})).await.status, 409);
    assert_eq!(admin.list("ports").await.len(), 4);

    admin.update("ports", id(&open), json!({"fixed_ips": open["fixed_ips"]})).await;
    let other = json!({"port": {"fixed_ips": [{"ip_address": "203.0.113.78"}]}});
    let path = admin.neutron(&format!("ports/{}", id(&open)));
    admin.put(&path, other).await.refused(409, "NetworkIsAdopted");

    nova.destroy(&server).await;
    nova.destroy(&nova.boot(json!({"networks": [{"port": id(&open)}]})).await).await;
    top.settle().await;
    assert_eq!(address(&top.copy("Pod1", "ports", id(&open))), address(&open));

    for port in [&open, &by_subnet, &named] {
        admin.remove("ports", id(port)).await;
    }
    admin.remove("networks", id(&public)).await;
    top.settle().await;
    local.remove("ports", id(&rival)).await;
    local.remove("networks", &own).await;
    top.assert_clean().await;
}

#[tokio::test]
async fn a_device_that_a_tenant_has_named_can_be_cleared() {
    let top = Federation::start(1).await;
    let (admin, demo) = (top.admin(), top.demo());
    let shared = json!({"shared": true});
    public_network(&top.pod_neutron("Pod1"), shared).await;
    let public = flat(json!({"availability_zone_hints": ["Pod1"], "shared": true}));
    let public = admin.create("networks", public).await;
    let port = demo.create("ports", json!({"network_id": id(&public)})).await;
    let server = demo.nova().boot(json!({})).await;

    for device in [server.as_str(), ""] {
        let change = json!({"device_id": device, "device_owner": "compute:az1"});
        demo.update("ports", id(&port), change).await;
        top.settle().await;
        assert_eq!(demo.show("ports", id(&port)).await["device_id"], device);
        assert_eq!(top.copy("Pod1", "ports", id(&port))["device_id"], device);
    }
}

#[tokio::test]
async fn a_gateway_change_that_the_pod_refuses_leaves_the_router_as_it_was() {
    let top = Federation::start(2).await;
    let admin = top.admin();
    let local = top.pod_neutron("Pod1");
    let own = public_network(&local, json!({})).await;
    let taken = local.create("floatingips", json!({"floating_network_id": own})).await;
    let adopted =
        admin.create("networks", flat(json!({"availability_zone_hints": ["Pod1"]}))).await;
    let on_vlan = |pod| {
        json!({
            "provider:network_type": "vlan",
            "provider:physical_network": "physnet1",
            "availability_zone_hints": [pod],
        })
    };
    let near = public_network(&admin, on_vlan("Pod1")).await;
    let far = public_network(&admin, on_vlan("Pod2")).await;
    let net = top.net("10.0.1.0/24", &[]).await;
    let router = top.router(&[&net]).await;
    top.port_in(1, &net.id, json!({})).await;
    let path = admin.neutron(&format!("routers/{router}"));
    let addresses = json!([{"ip_address": taken["floating_ip_address"]}]);
    let refused = json!({"network_id": id(&adopted), "external_fixed_ips": addresses});

    for former in [None, Some(id(&adopted)), Some(&near), Some(&far)] {
        let info = former.map(|network| json!({"network_id": network, "enable_snat": false}));
        admin.update("routers", &router, json!({"external_gateway_info": info})).await;
        let state = async || {
            top.settle().await;
            let mut shown = admin.show("routers", &router).await;
            let parts = ["Pod1", "Pod2"].map(|pod| top.part(pod, &router));
            (shown["name"].take(), shown["external_gateway_info"].take(), parts)
        };
        let before = state().await;

        let change = json!({"router": {"name": "new", "external_gateway_info": refused}});
        assert_eq!(admin.put(&path, change).await.status, 409);

        assert_eq!(state().await, before, "from {former:?}");
    }
}

#[tokio::test]
async fn a_full_network_is_bridged_to_the_hub_instead_of_expanded() {
    let top = Federation::start(2).await;
    let (public, net) = (top.public().await, top.net("10.0.1.0/29", &[]).await);
    let router = top.router(&[&net]).await;
    for _ in 0..4 {
        top.port_in(2, &net.id, json!({})).await;
    }

    top.set_gateway(&router, Some(&public)).await;
    top.settle().await;

    assert!(top.part("Pod2", &router)[2].starts_with("0.0.0.0/0 via 100.64."));
    top.dismantle().await;
}

#[tokio::test]
async fn a_dead_pod_holds_up_neither_the_hubs_gateway_nor_its_own_interfaces() {
    let top = Federation::start(2).await;
    let admin = top.admin();
    public_network(&top.pod_neutron("Pod1"), json!({})).await;
    let public = admin.create("networks", flat(json!({"availability_zone_hints": ["Pod1"]}))).await;
    let (near, far) =
        (top.net("10.0.1.0/24", &["az1"]).await, top.net("10.0.2.0/24", &["az2"]).await);
    let router = top.router(&[&near, &far]).await;
    top.port_in(1, &near.id, json!({})).await;
    top.port_in(2, &far.id, json!({})).await;

    top.sim.pod("Pod2").stop().await;
    let shown = top.set_gateway(&router, Some(id(&public))).await;
    top.interface(&router, "remove", &near).await;

    assert_eq!(shown["external_gateway_info"]["external_fixed_ips"].as_array().unwrap().len(), 1);
    eventually(async || !top.part("Pod1", &router).contains(&"10.0.1.1".into())).await;
}

#[tokio::test]
async fn a_fixed_ip_has_one_floating_ip_from_a_pod() {
    let top = Federation::start(1).await;
    let (demo, net) = (top.demo(), top.net("10.0.1.0/24", &[]).await);
    let vlan = json!({"provider:network_type": "vlan", "provider:physical_network": "physnet1", "availability_zone_hints": ["Pod1"]});
    let (first, second) = (top.public().await, public_network(&top.admin(), vlan).await);
    top.set_gateway(&top.router(&[&net]).await, Some(&first)).await;
    let other = top.router(&[]).await;
    let interface = demo.create("ports", json!({"network_id": net.id})).await;
    let path = demo.neutron(&format!("routers/{other}/add_router_interface"));
    demo.put(&path, json!({"port_id": id(&interface)})).await.expect(200);
    top.set_gateway(&other, Some(&second)).await;
    let port = demo.create("ports", json!({"network_id": net.id})).await;
    top.float(&first, &port).await;

    let twin = json!({"floatingip": {"floating_network_id": second, "port_id": id(&port)}});
    let refusal = demo.post(&demo.neutron("floatingips"), twin).await;

    refusal.refused(409, "FloatingIPPortAlreadyAssociated");
}

#[tokio::test]
async fn the_placeholder_of_a_virtual_address_is_kept_out_of_ovn() {
    let top = Federation::start(2).await;
    let (public, net) = (top.public().await, top.net("10.0.1.0/24", &[]).await);
    top.set_gateway(&top.router(&[&net]).await, Some(&public)).await;
    let (demo, hub) = (top.demo(), top.pod_neutron("Pod1"));
    let server = top.port_in(1, &net.id, json!({})).await;

    for is_new_port in [false, true] {
        let reserving = demo.create("ports", json!({"network_id": net.id})).await;
        let floating = top.float(&public, &reserving).await;
        top.settle().await;
        let first = top.target(&floating);
        assert_eq!(first["device_owner"], "network:floatingip");

        // Earlier versions left it without an owner, which does no harm to an ordinary address.
        hub.update("ports", id(&first), json!({"device_owner": ""})).await;
        demo.update("floatingips", id(&floating), json!({"port_id": id(&reserving)})).await;
        top.settle().await;
        assert_eq!(top.target(&floating)["id"], first["id"]);

        let pairs = json!({"allowed_address_pairs": [{"ip_address": address(&reserving)}]});
        match is_new_port {
            true => top.port_in(1, &net.id, pairs).await,
            false => demo.update("ports", id(&server), pairs).await,
        };
        top.settle().await;
        let second = top.target(&floating);
        assert_eq!(second["device_owner"], "network:floatingip");
        assert_eq!(address(&second), address(&reserving));
    }
    top.dismantle().await;
}
