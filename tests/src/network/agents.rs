//! The pods' agents, as the top lists them.

use std::collections::BTreeSet;

use crate::harness::{Federation, id, texts};

#[tokio::test]
async fn an_admin_sees_the_agents_of_all_pods_or_an_error() {
    let top = Federation::start(2).await;
    let (admin, demo) = (top.admin(), top.demo());

    let all = admin.list("agents").await;
    let hosts = Vec::from_iter(BTreeSet::from_iter(texts(&all, "host")));
    assert_eq!(hosts, ["pod1-host1", "pod1-host2", "pod2-host1", "pod2-host2"]);
    let far = admin.list("agents?host=pod2-host2").await.remove(0);
    assert_eq!(far["host"], "pod2-host2");
    assert_eq!(admin.show("agents", id(&far)).await, far);
    admin.get(&admin.neutron("agents?limit=1")).await.expect(400);
    assert!(demo.list("agents").await.is_empty());
    demo.get(&demo.neutron(&format!("agents/{}", id(&far)))).await.expect(404);

    top.sim.pod("Pod1").stop().await;
    admin.get(&admin.neutron("agents")).await.expect(503);
}
