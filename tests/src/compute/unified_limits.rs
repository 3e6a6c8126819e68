//! A pod whose Nova takes its quotas from Keystone. Its defaults are 10 servers and 20 cores.

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Map, Value, json};

use crate::harness::{Federation, User, id};

struct Unified {
    top: Federation,
    keystone: User,
}

impl Unified {
    async fn start(raise_quotas: bool) -> Self {
        let top = Federation::start_with(1, |config| config.jobs.raise_quotas = raise_quotas).await;
        top.sim.use_unified_limits("Pod1");
        let unified = Self { keystone: top.admin().at(&top.sim.auth_url()), top };
        unified.set_at_the_top(json!({"instances": 12})).await;
        unified
    }

    async fn set_at_the_top(&self, quotas: Value) {
        let path = format!("os-quota-sets/{}", self.top.demo().project_id);
        self.top.admin().nova().put(&path, json!({"quota_set": quotas})).await.expect(200);
    }

    async fn limits(&self) -> Vec<Value> {
        serde_json::from_value(self.keystone.get("/limits").await.expect(200)["limits"].take())
            .unwrap()
    }

    /// As `resource=limit`.
    async fn summary(&self) -> Vec<String> {
        let line = |it: &Value| {
            format!("{}={}", it["resource_name"].as_str().unwrap(), it["resource_limit"])
        };
        self.limits().await.iter().map(line).collect()
    }

    async fn refusal(&self, fields: Value) -> String {
        self.top.demo().nova().try_boot(fields).await.refused(403, "forbidden")
    }
}

#[tokio::test]
async fn the_limit_that_is_in_the_way_follows_the_tops_quota() {
    let pod = Unified::start(true).await;
    let nova = pod.top.demo().nova();
    nova.boot(json!({"min_count": 10})).await;
    assert!(pod.summary().await.is_empty());

    join_all([nova.boot(json!({})), nova.boot(json!({}))]).await;
    assert_eq!(pod.summary().await, ["servers=12"]);
    assert!(!pod.refusal(json!({})).await.contains("zone"), "it is the top's quota");

    pod.set_at_the_top(json!({"instances": -1, "cores": 30})).await;
    nova.boot(json!({"min_count": 9})).await;
    assert_eq!(pod.summary().await, ["servers=-1", "class:VCPU=30"]);
    assert_eq!(pod.top.sim.pod("Pod1").list("servers").len(), 21);
}

#[tokio::test]
async fn a_limit_that_the_pods_operator_gave_the_project_is_a_cap() {
    let pod = Unified::start(true).await;
    let cap = json!({
        "service_id": "nova",
        "region_id": "Pod1",
        "project_id": pod.top.demo().project_id,
        "resource_name": "servers",
        "resource_limit": 0,
    });
    pod.keystone.post("/limits", json!({"limits": [cap]})).await.expect(201);

    let refusal = pod.refusal(json!({})).await;

    assert!(
        refusal.contains("instances in zone az1: its operator limits this project to 0"),
        "{refusal}"
    );
    assert_eq!(pod.summary().await, ["servers=0"]);
    assert_eq!(pod.top.demo().nova().usage().await, [0, 0, 0]);
}

#[tokio::test]
async fn a_limit_of_trefoils_becomes_the_operators_once_that_changes_it() {
    let pod = Unified::start(true).await;
    pod.top.demo().nova().boot(json!({"min_count": 11})).await;
    let path = format!("/limits/{}", id(&pod.limits().await[0]));
    let change = json!({"limit": {"resource_limit": 11}}).to_string();
    pod.keystone.request(Method::PATCH, &path).text(change).await.expect(200);

    assert!(pod.refusal(json!({})).await.contains("its operator limits this project to 11"));
    assert_eq!(pod.summary().await, ["servers=11"]);
}

#[tokio::test]
async fn what_cannot_be_raised_is_refused_with_its_cause() {
    let pod = Unified::start(true).await;
    pod.set_at_the_top(json!({"metadata_items": 200})).await;
    let items: Map<_, _> = (0..150).map(|n: u32| (n.to_string(), json!(""))).collect();
    let refusal = pod.refusal(json!({"metadata": items})).await;
    assert!(
        refusal.contains("metadata_items in zone az1: the zone has a limit of its own, of 128"),
        "{refusal}"
    );

    pod.top.sim.keystone().refuse_all("POST /limits", 403, "");
    assert!(pod.refusal(json!({"min_count": 11})).await.contains("Keystone has refused"));
    assert!(pod.summary().await.is_empty());
}

#[tokio::test]
async fn no_limit_is_set_where_trefoil_may_not_raise_quotas() {
    let pod = Unified::start(false).await;
    assert!(pod.refusal(json!({"min_count": 11})).await.contains("a limit of its own, of 10"));
    assert!(pod.summary().await.is_empty());
}
