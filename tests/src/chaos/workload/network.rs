//! The steps that go to Neutron's API.

use ipnet::IpNet;
use rand::Rng;
use rand::seq::IndexedRandom;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Tenant, Thing, is_routed, nothing_else};
use crate::chaos::client::Verdict;
use crate::chaos::journal::Change;

impl Tenant<'_> {
    /// With a subnet. Only an admin may name a type, or share it.
    pub(super) async fn create_network(&mut self) -> Option<Verdict> {
        if self.rng.random_bool(0.2) {
            return self.create_routed_network().await;
        }
        let mut body = json!({"project_id": self.world.sim.project_id(self.project.name)});
        if self.rng.random_bool(0.3) {
            body["availability_zone_hints"] = json!([format!("az{}", self.pod_number())]);
        }
        let kind = *["vlan", "shared_vxlan", "local"].choose(&mut self.rng).unwrap();
        let (is_typed, is_shared) = (self.rng.random_bool(0.4), self.rng.random_bool(0.25));
        if is_typed {
            body["provider:network_type"] = json!(kind);
        }
        if is_shared {
            body["shared"] = json!(true);
        }
        let own = (is_typed || is_shared)
            .then(|| std::mem::replace(&mut self.client, self.world.admin()));
        let (verdict, network) = self.create("networks", body, &[], nothing_else).await;
        if let Some(own) = own {
            self.client = own;
        }
        let Some(network) = network else { return Some(verdict) };
        let verdict = self.create_subnet(&network, false).await;
        self.project.shared.borrow_mut().extend(is_shared.then_some(network));
        verdict
    }

    /// An admin shares a network with all projects, or stops that.
    pub(super) async fn share(&mut self) -> Option<Verdict> {
        let network = self.pick("networks")?;
        let mut shared = self.project.shared.borrow().iter().any(|it| it.id == network.id);
        shared ^= self.rng.random_bool(0.8);
        let (sent, body) = (self.world.journal.tick(), json!({"network": {"shared": shared}}));
        let verdict = self.world.admin().send(Method::PUT, &network.path(), &body).await.verdict();
        self.world.journal.record(
            sent,
            verdict,
            vec![Change::new(&network.label, "shared", shared)],
        );
        self.project.shared.borrow_mut().extend(shared.then_some(network));
        Some(verdict)
    }

    pub(super) async fn add_subnet(&mut self) -> Option<Verdict> {
        let network = self.pick_if(|it| it.collection == "networks" && !is_routed(&it.body))?;
        let is_ipv6 = self.rng.random_bool(0.4);
        self.create_subnet(&network, is_ipv6).await
    }

    async fn create_subnet(&mut self, network: &Thing, is_ipv6: bool) -> Option<Verdict> {
        let number = self.rng.random_range(0..16);
        let mut body = match is_ipv6 {
            false => json!({"ip_version": 4, "cidr": format!("10.0.{number}.0/28")}),
            true => json!({
                "ip_version": 6,
                "cidr": format!("fd00:0:0:{:x}::/64", number + 1),
                "ipv6_ra_mode": "dhcpv6-stateful",
                "ipv6_address_mode": "dhcpv6-stateful",
            }),
        };
        body["network_id"] = json!(network.id);
        Some(self.create("subnets", body, &[network], nothing_else).await.0)
    }

    pub(super) async fn change_subnet(&mut self) -> Option<Verdict> {
        let subnet = self.pick("subnets")?;
        let servers = json!([format!("198.51.100.{}", self.rng.random_range(1..250))]);
        let change = Change::new(&subnet.label, "dns_nameservers", servers.clone());
        self.update(&subnet, json!({"dns_nameservers": servers}), change).await
    }

    pub(super) async fn create_port(&mut self) -> Option<Verdict> {
        let mut body = json!({"network_id": self.network_with_subnet()?.id});
        if let Some(group) = self.maybe(0.5, "security-groups") {
            body["security_groups"] = json!([group.id]);
        }
        Some(self.create("ports", body, &[], nothing_else).await.0)
    }

    pub(super) async fn change_groups(&mut self) -> Option<Verdict> {
        let (port, group) = (self.pick("ports")?, self.maybe(0.8, "security-groups"));
        let ids = json!(Vec::from_iter(group.map(|group| group.id)));
        let change = Change::new(&port.label, "security_groups", ids.clone());
        self.update(&port, json!({"security_groups": ids}), change).await
    }

    /// To one that is often another port's, or has just been. A refusal must spare the name too.
    pub(super) async fn change_address(&mut self) -> Option<Verdict> {
        let port = self.pick("ports")?;
        let network = &port.body["network_id"];
        let subnet =
            self.pick_if(|it| it.collection == "subnets" && it.body["network_id"] == *network)?;
        let prefix: IpNet = subnet.body["cidr"].as_str()?.parse().ok()?;
        let address = prefix.hosts().nth(self.rng.random_range(2..8))?.to_string();
        let mut changes = vec![Change::new(&port.label, "addresses", json!([address]))];
        let mut body = json!({"fixed_ips": [{"ip_address": address}]});
        if port.body["name"] == port.label {
            body["name"] = json!(format!("{}-{}", port.label, self.world.journal.tick()));
            changes.push(Change::new(&port.label, "name", body["name"].clone()));
        }
        Some(self.ask(Method::PUT, &port.path(), json!({"port": body}), changes).await.verdict())
    }

    /// An admin puts a port into a pod, moves it or takes it out. A boot may move it again.
    pub(super) async fn bind(&mut self) -> Option<Verdict> {
        let (port, pod) = (self.pick("ports")?, self.pod_number());
        let host = if self.rng.random_bool(0.8) { format!("pod{pod}-host2") } else { "".into() };
        let body = json!({"port": {"binding:host_id": host}});
        Some(self.world.admin().send(Method::PUT, &port.path(), &body).await.verdict())
    }

    pub(super) async fn create_group(&mut self) -> Option<Verdict> {
        let body = json!({"stateful": self.rng.random_bool(0.8)});
        Some(self.create("security-groups", body, &[], nothing_else).await.0)
    }

    pub(super) async fn create_rule(&mut self) -> Option<Verdict> {
        let (group, remote) = (self.pick("security-groups")?, self.maybe(0.6, "security-groups"));
        let port = self.rng.random_range(20..26);
        let mut body = json!({
            "security_group_id": group.id,
            "direction": "ingress",
            "protocol": "tcp",
            "port_range_min": port,
            "port_range_max": port,
        });
        match &remote {
            Some(remote) => body["remote_group_id"] = json!(remote.id),
            None => body["remote_ip_prefix"] = json!("172.16.0.0/16"),
        }
        let parents = [&group, remote.as_ref().unwrap_or(&group)];
        Some(self.create("security-group-rules", body, &parents, nothing_else).await.0)
    }

    pub(super) async fn create_router(&mut self) -> Option<Verdict> {
        let gateway = self.gateway(0.8);
        let (body, has_gateway) = (json!({"external_gateway_info": gateway}), flag(&gateway));
        let also = |label: &str| vec![Change::new(label, "gateway", has_gateway)];
        Some(self.create("routers", body, &[], also).await.0)
    }

    pub(super) async fn set_gateway(&mut self) -> Option<Verdict> {
        let (router, gateway) = (self.pick("routers")?, self.gateway(0.6));
        let change = Change::new(&router.label, "gateway", flag(&gateway));
        self.update(&router, json!({"external_gateway_info": gateway}), change).await
    }

    fn gateway(&mut self, odds: f64) -> Value {
        json!(self.rng.random_bool(odds).then(|| json!({"network_id": self.project.public})))
    }

    pub(super) async fn route(&mut self, is_wanted: bool) -> Option<Verdict> {
        let subnet = self.pick("subnets")?;
        if is_wanted && self.pick("routers").is_none() {
            self.create_router().await;
        }
        let router = self.pick("routers")?;
        let verb = if is_wanted { "add" } else { "remove" };
        let path = format!("{}/{verb}_router_interface", router.path());
        let attribute = format!("interface {}", subnet.id);
        let change = Change::new(&router.label, &attribute, is_wanted.then_some(true));
        let body = json!({"subnet_id": subnet.id});
        Some(self.ask(Method::PUT, &path, body, vec![change]).await.verdict())
    }

    pub(super) async fn create_floating_ip(&mut self) -> Option<Verdict> {
        let port = self.maybe(0.7, "ports");
        let body = json!({
            "floating_network_id": self.project.public,
            "port_id": port.as_ref().map(|port| &port.id),
        });
        let also = |label: &str| vec![association(label, port.as_ref())];
        Some(self.create("floatingips", body, &[], also).await.0)
    }

    pub(super) async fn associate(&mut self) -> Option<Verdict> {
        let (floating, port) = (self.pick("floatingips")?, self.maybe(0.85, "ports"));
        let body = json!({"port_id": port.as_ref().map(|port| &port.id)});
        self.update(&floating, body, association(&floating.label, port.as_ref())).await
    }
}

/// It ends when the port gives up the address.
fn association(floating: &str, port: Option<&Thing>) -> Change {
    match port {
        Some(port) => {
            Change::new(floating, "port_id", port.id.as_str()).resting_on(&port.label, "addresses")
        }
        None => Change::new(floating, "port_id", Value::Null),
    }
}

fn flag(value: &Value) -> Option<bool> {
    (!value.is_null()).then_some(true)
}
