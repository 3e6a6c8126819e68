//! What address scopes do to routers, with the external network in `Pod1`.

use serde_json::{Value, json};

use super::routers::Net;
use crate::harness::{Federation, id};

struct Setting {
    top: Federation,
    scope: String,
    pool: String,
    public: String,
}

impl Setting {
    /// The external network's subnet is from a shared pool in a scope.
    async fn new() -> Self {
        let top = Federation::start(2).await;
        let admin = top.admin();
        let scope = admin.create("address-scopes", json!({"ip_version": 4, "shared": true})).await;
        let pool = json!({
            "name": "routable", "prefixes": ["198.51.100.0/24"], "default_prefixlen": 26,
            "shared": true, "address_scope_id": id(&scope),
        });
        let pool = admin.create("subnetpools", pool).await;
        let public = json!({"router:external": true, "availability_zone_hints": ["Pod1"]});
        let public = admin.create("networks", public).await;
        let subnet =
            json!({"network_id": id(&public), "ip_version": 4, "subnetpool_id": id(&pool)});
        admin.create("subnets", subnet).await;
        Self { top, scope: id(&scope).into(), pool: id(&pool).into(), public: id(&public).into() }
    }

    /// A network with a port in `Pod2`.
    async fn net_from(&self, pool: &str) -> Net {
        let demo = self.top.demo();
        let network = demo.create("networks", json!({"availability_zone_hints": ["Pod2"]})).await;
        let subnet = json!({"network_id": id(&network), "ip_version": 4, "subnetpool_id": pool});
        let subnet = demo.create("subnets", subnet).await;
        self.top.port_in(2, id(&network), json!({})).await;
        Net { id: id(&network).into(), subnet: id(&subnet).into() }
    }

    async fn own_pool(&self) -> String {
        let pool = json!({"name": "own", "prefixes": ["10.8.0.0/16"], "default_prefixlen": 24});
        id(&self.top.demo().create("subnetpools", pool).await).into()
    }

    async fn snat_in_hub(&self, router: &str) -> Value {
        self.top.settle().await;
        self.top.copy("Pod1", "routers", router)["external_gateway_info"]["enable_snat"].take()
    }
}

#[tokio::test]
async fn the_hub_translates_only_for_subnets_outside_its_own_scope() {
    let it = Setting::new().await;
    let (top, pool) = (&it.top, it.own_pool().await);
    let router = top.router(&[&it.net_from(&pool).await]).await;
    top.set_gateway(&router, Some(&it.public)).await;
    assert_eq!(it.snat_in_hub(&router).await, true);

    for (scope, translates) in [(json!(it.scope), false), (Value::Null, true)] {
        top.admin().update("subnetpools", &pool, json!({"address_scope_id": scope})).await;
        assert_eq!(it.snat_in_hub(&router).await, translates);
        let shown = top.demo().show("routers", &router).await;
        assert_eq!(shown["external_gateway_info"]["enable_snat"], true);
    }
}

#[tokio::test]
async fn no_router_joins_two_scopes() {
    let it = Setting::new().await;
    let (top, demo, pool) = (&it.top, it.top.demo(), it.own_pool().await);
    let (scoped, other) = (it.net_from(&it.pool).await, it.net_from(&pool).await);
    let router = top.router(&[&scoped]).await;
    let add = demo.neutron(&format!("routers/{router}/add_router_interface"));
    let adding = demo.put(&add, json!({"subnet_id": other.subnet})).await;
    assert!(adding.refused(409, "RouterAddressScopeMismatch").contains(&other.subnet));

    demo.update("subnetpools", &pool, json!({"address_scope_id": it.scope})).await;
    top.interface(&router, "add", &other).await;
    let leaving =
        top.admin().try_update("subnetpools", &pool, json!({"address_scope_id": null})).await;
    leaving.refused(409, "RouterAddressScopeMismatch");
    assert_eq!(demo.show("networks", &other.id).await["ipv4_address_scope"], *it.scope);
}
