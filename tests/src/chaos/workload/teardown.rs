//! Deleting everything, as users would. No fault is injected by now, so nothing may be refused.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::path;
use crate::chaos::snapshot::list;
use crate::chaos::world::{TENANTS, World};
use crate::harness::id;

pub(in crate::chaos) async fn delete_everything(world: &World) {
    let admin = world.admin();
    let projects = TENANTS.map(|name| world.sim.project_id(name));
    let is_tenants = |it: &Value| projects.iter().any(|own| it["project_id"] == *own);
    let delete_all = async |collection: &str, is_wanted: &dyn Fn(&Value) -> bool| {
        for item in list(world, collection).await.iter().filter(|item| is_wanted(item)) {
            let path = format!("{}/{}", path(collection), id(item));
            admin.insist(Method::DELETE, &path, Value::Null).await;
        }
    };
    delete_all("servers", &|_| true).await;
    delete_all("floatingips", &|_| true).await;
    for port in list(world, "ports").await {
        if port["device_owner"] == "network:router_interface" && is_tenants(&port) {
            let router = port["device_id"].as_str().unwrap();
            let path = format!("{}/{router}/remove_router_interface", path("routers"));
            admin.insist(Method::PUT, &path, json!({"port_id": id(&port)})).await;
        }
    }
    delete_all("routers", &|_| true).await;
    delete_all("volumes", &|_| true).await;
    // A server's deletion is answered before its ports are given back.
    let has_server = |port: &Value| port["device_owner"].as_str().unwrap().starts_with("compute:");
    for _ in 0..600 {
        if !list(world, "ports").await.iter().any(has_server) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    for trunk in list(world, "trunks").await {
        let parent = format!("{}/{}", path("ports"), trunk["port_id"].as_str().unwrap());
        admin.insist(Method::PUT, &parent, json!({"port": {"binding:host_id": ""}})).await;
    }
    delete_all("trunks", &|_| true).await;
    delete_all("ports", &|port| port["device_owner"] == "" && is_tenants(port)).await;
    delete_all("security-groups", &|group| group["name"] != "default").await;
    delete_all("networks", &|it| is_tenants(it) || it["router:external"] == true).await;
    delete_all("qos/policies", &|_| true).await;
}
