use std::time::Duration;

use serde_json::json;

use crate::harness::{Federation, User, id, on};

const PAUSE: Duration = Duration::from_millis(20);
const LISTS: [&str; 9] = [
    "/network/v2.0/floatingips",
    "/network/v2.0/networks",
    "/network/v2.0/ports",
    "/network/v2.0/rbac-policies",
    "/network/v2.0/routers",
    "/network/v2.0/security-group-rules",
    "/network/v2.0/security-groups",
    "/network/v2.0/subnets",
    "/compute/v2.1/servers/detail",
];

async fn furnish(user: &User, outside: &str, count: usize) {
    for number in 0..count {
        let network = user.network(&format!("10.0.{number}.0/24")).await;
        user.nova().boot(on(&network, "az1")).await;
        user.create("security-groups", json!({})).await;
        user.create("routers", json!({})).await;
        user.create("floatingips", json!({"floating_network_id": outside})).await;
        let policy = json!({
            "object_type": "network",
            "object_id": network,
            "action": "access_as_shared",
            "target_tenant": "others",
        });
        user.create("rbac-policies", policy).await;
    }
}

/// Counts between two pauses without any query, since the queue may still be making its last.
async fn queries(top: &Federation, user: &User, path: &str) -> u64 {
    let (reads, mut fewest) = (|| top.app().store.reads(), u64::MAX);
    let mut undisturbed = 0;
    while undisturbed < 4 {
        let start = reads();
        tokio::time::sleep(PAUSE).await;
        let before = reads();
        user.get(path).await.expect(200);
        let after = reads();
        tokio::time::sleep(PAUSE).await;
        fewest = fewest.min(after - before);
        undisturbed += u8::from(start == before && reads() == after);
    }
    fewest
}

#[tokio::test]
async fn a_longer_list_takes_no_more_queries() {
    let top = Federation::start(1).await;
    let outside = json!({"router:external": true, "availability_zone_hints": ["Pod1"]});
    let outside = top.admin().create("networks", outside).await;
    let subnet = json!({"network_id": id(&outside), "ip_version": 4, "cidr": "203.0.113.0/24"});
    top.admin().create("subnets", subnet).await;
    furnish(&top.alt(), id(&outside), 1).await;
    furnish(&top.demo(), id(&outside), 4).await;
    top.settle().await;
    let top = top.restart(async |config| config.jobs.tick = Duration::from_secs(3600)).await;
    // A start checks the pods, and that reads the database too. A change waits until it has.
    top.admin().create("security-groups", json!({})).await;

    for path in LISTS {
        let short = queries(&top, &top.alt(), path).await;
        assert_eq!(queries(&top, &top.demo(), path).await, short, "{path}");
        assert!(short > 0, "{path} was not counted");
    }
    let port = format!("/network/v2.0/ports/{}", id(&top.demo().list("ports").await[0]));
    assert_eq!(queries(&top, &top.demo(), &port).await, 1);
    assert_eq!(queries(&top, &top.demo(), "/network/v2.0/ports").await, 1);
}
