//! Routed networks, over pods whose first host reaches `rack1` and whose second `rack2`.

mod boots;
mod inventory;
mod ports;
mod routers;
mod segments;
mod subnets;

use serde_json::{Value, json};

use crate::harness::{Federation, id, merged};

/// A shared network of the admin's.
struct Routed<'a> {
    top: &'a Federation,
    id: String,
}

/// A segment with its first subnet.
struct Rack {
    segment: String,
    subnet: String,
}

impl<'a> Routed<'a> {
    async fn new(top: &'a Federation) -> Self {
        let network = top.admin().create("networks", json!({"shared": true})).await;
        Self { top, id: id(&network).into() }
    }

    /// The request for a segment on `rack<rack>` of `Pod<pod>`.
    fn segment_on(&self, pod: usize, rack: usize) -> Value {
        let physnet = format!("rack{rack}#{}", self.top.pod_id(&format!("Pod{pod}")));
        json!({"network_id": self.id, "network_type": "vlan", "physical_network": physnet})
    }

    async fn segment(&self, pod: usize, rack: usize) -> String {
        id(&self.top.admin().create("segments", self.segment_on(pod, rack)).await).into()
    }

    fn subnet_on(&self, segment: &str, cidr: &str) -> Value {
        let version = if cidr.contains(':') { 6 } else { 4 };
        json!({"network_id": self.id, "segment_id": segment, "cidr": cidr, "ip_version": version})
    }

    async fn subnet(&self, segment: &str, cidr: &str, more: Value) -> String {
        let subnet = merged(&self.subnet_on(segment, cidr), &more);
        id(&self.top.admin().create("subnets", subnet).await).into()
    }

    /// With the subnet `10.<pod>.<rack>.0/<length>`. A /29 has four addresses for ports.
    async fn rack(&self, pod: usize, rack: usize, length: u8) -> Rack {
        let segment = self.segment(pod, rack).await;
        let subnet = self.subnet(&segment, &format!("10.{pod}.{rack}.0/{length}"), json!({})).await;
        Rack { segment, subnet }
    }

    /// The request for a port of `demo`'s.
    fn port_with(&self, more: Value) -> Value {
        merged(&json!({"network_id": self.id, "project_id": self.top.demo().project_id}), &more)
    }

    async fn port(&self, more: Value) -> Value {
        self.top.admin().create("ports", self.port_with(more)).await
    }

    /// Gives `count` of a rack's addresses to ports.
    async fn fill(&self, rack: &Rack, count: usize) {
        for _ in 0..count {
            self.port(json!({"fixed_ips": [{"subnet_id": rack.subnet}]})).await;
        }
    }

    fn nic(&self) -> Value {
        json!({"networks": [{"uuid": self.id}]})
    }
}

fn at(address: &str) -> Value {
    json!({"fixed_ips": [{"ip_address": address}]})
}

fn bound_to(host: &str) -> Value {
    json!({"binding:host_id": host})
}

fn addresses(port: &Value) -> Vec<&str> {
    let fixed_ips = port["fixed_ips"].as_array().unwrap();
    fixed_ips.iter().map(|ip| ip["ip_address"].as_str().unwrap()).collect()
}

/// A server's host and ports, once it is active.
async fn landing(top: &Federation, server: &str) -> (String, Vec<Value>) {
    let shown = top.admin().nova().server(server).await;
    assert_eq!(shown["status"], "ACTIVE", "{shown}");
    let ports = top.admin().list(&format!("ports?device_id={server}")).await;
    (shown["OS-EXT-SRV-ATTR:host"].as_str().unwrap().into(), ports)
}
