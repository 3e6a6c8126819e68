//! What a typical project has made in a pod before the top came.

use serde_json::{Value, json};

use crate::harness::{Cinder, Federation, User, id, request};

pub(crate) struct Stack {
    pub(crate) network: String,
    pub(super) subnet: String,
    pub(super) external: String,
    pub(super) router: String,
    pub(super) floating_ip: String,
    /// It admits its own members, and those of `db`.
    pub(super) web: String,
    pub(super) db: String,
    /// In `db`, and no server's.
    pub(super) port: String,
    pub(super) server: String,
    pub(super) server_group: String,
    pub(super) volume: String,
}

impl Stack {
    pub(crate) async fn build(top: &Federation, user: &User, region: &str) -> Self {
        let (neutron, external) = (top.direct(user, region), external_network(top, region).await);
        let network = json!({"name": "old", "description": "From before", "mtu": 1400});
        let network = id(&neutron.create("networks", network).await).to_owned();
        let tags = neutron.neutron(&format!("networks/{network}/tags"));
        neutron.put(&tags, json!({"tags": ["blue"]})).await.expect(200);
        let subnet = json!({"network_id": network, "cidr": "10.0.0.0/24", "ip_version": 4, "dns_nameservers": ["192.0.2.53"]});
        let subnet = id(&neutron.create("subnets", subnet).await).to_owned();

        let router = json!({"name": "edge", "external_gateway_info": {"network_id": external}});
        let router = id(&neutron.create("routers", router).await).to_owned();
        attach(&neutron, &router, &subnet).await;
        let routes = json!({"routes": [{"destination": "172.16.0.0/24", "nexthop": "10.0.0.200"}]});
        neutron.update("routers", &router, routes).await;

        let web = id(&neutron.create("security-groups", json!({"name": "web"})).await).to_owned();
        let db = id(&neutron.create("security-groups", json!({"name": "db"})).await).to_owned();
        for (remote, protocol) in [(&web, "icmp"), (&db, "tcp")] {
            let rule = json!({"security_group_id": web, "direction": "ingress", "protocol": protocol, "remote_group_id": remote});
            neutron.create("security-group-rules", rule).await;
        }
        let port = json!({"network_id": network, "name": "spare", "security_groups": [db]});
        let port = id(&neutron.create("ports", port).await).to_owned();

        let pair = json!({"keypair": {"name": "old", "public_key": "ssh-ed25519 AAAAold"}});
        nova(top, user, region, "os-keypairs", pair).await;
        let group = json!({"server_group": {"name": "apart", "policies": ["anti-affinity"]}});
        let server_group =
            id(&nova(top, user, region, "os-server-groups", group).await["server_group"])
                .to_owned();
        let mut boot =
            request(json!({"networks": [{"uuid": network}], "security_groups": [{"name": "web"}]}));
        boot["os:scheduler_hints"] = json!({"group": server_group});
        let server = id(&nova(top, user, region, "servers", boot).await["server"]).to_owned();

        let own = neutron.list(&format!("ports?device_id={server}")).await.remove(0);
        let floating_ip = json!({"floating_network_id": external, "port_id": id(&own)});
        let floating_ip = id(&neutron.create("floatingips", floating_ip).await).to_owned();
        let volume = Cinder::in_pod(top, user, region).create(json!({})).await;
        Self {
            network,
            subnet,
            external,
            router,
            floating_ip,
            web,
            db,
            port,
            server,
            server_group,
            volume,
        }
    }
}

pub(super) async fn external_network(top: &Federation, region: &str) -> String {
    let admin = top.pod_neutron(region);
    if let Some(known) = admin.list("networks?name=public").await.first() {
        return id(known).into();
    }
    let network =
        admin.create("networks", json!({"name": "public", "router:external": true})).await;
    let subnet = json!({"network_id": id(&network), "cidr": "203.0.113.0/24", "ip_version": 4, "enable_dhcp": false});
    admin.create("subnets", subnet).await;
    id(&network).into()
}

pub(super) async fn attach(neutron: &User, router: &str, subnet: &str) -> Value {
    let path = neutron.neutron(&format!("routers/{router}/add_router_interface"));
    neutron.put(&path, json!({"subnet_id": subnet})).await.expect(200)
}

/// Creates something in a pod's Nova.
pub(super) async fn nova(
    top: &Federation,
    user: &User,
    region: &str,
    path: &str,
    body: Value,
) -> Value {
    let reply =
        user.at(top.sim.pod(region).nova().url()).post(&format!("/v2.1/{path}"), body).await;
    assert!(reply.status < 300, "{}", reply.body);
    reply.body
}
