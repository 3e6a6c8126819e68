//! `servers move`, `volumes move`, `moves` and `pods evacuate`.

use serde_json::json;

use super::{Shell, has};
use crate::harness::{Federation, id, inside, on};

#[tokio::test]
async fn a_server_is_moved_taken_back_and_moved_for_good() {
    let top = Federation::for_moves(2).await;
    let (shell, web) = (Shell::at(&top).await, top.web(json!({})).await);

    has(&shell.run("servers move web --to Pod2 --dry-run").await, "from Pod1 to Pod2, with 3 GiB");
    has(&shell.run("servers move web --to Pod2").await, &format!("moves confirm {}", web.id));
    shell.fails("servers move web --to Pod1", 5, "being moved").await;
    has(&shell.run("moves list").await, "demo Pod1 Pod2 verifying");
    has(&shell.run("moves revert web").await, "has not left Pod1");
    shell.fails("moves confirm web", 4, "no open move").await;
    has(&shell.run("servers move web --confirm").await, "has moved from Pod1 to Pod2. It was down");
    shell.fails("volumes move data --to Pod1", 2, "moves with its server").await;
}

#[tokio::test]
async fn an_evacuation_ends_with_a_pod_that_can_be_removed_or_with_what_holds_it() {
    let top = Federation::for_moves(2).await;
    let top =
        top.restart(async |it| it.network.copy_grace = std::time::Duration::from_secs(300)).await;
    let (shell, demo, nova) = (Shell::at(&top).await, top.demo(), top.demo().nova());
    let (network, router) =
        (demo.network("10.9.0.0/24").await, demo.create("routers", json!({})).await);
    let attach = demo.neutron(&format!("routers/{}/add_router_interface", id(&router)));
    demo.put(&attach, json!({"subnet_id": id(&demo.list("subnets").await[0])})).await.expect(200);
    top.web(json!({})).await;
    let paused = nova.boot(on(&network, "az1")).await;
    nova.act(&paused, json!({"pause": null})).await.expect(202);
    demo.cinder().create(inside("az1")).await;
    top.settle().await;

    let changes = top.calls_that_change();
    let (plan, _) = shell.ends("pods evacuate Pod1 --dry-run", 3).await;
    has(&plan, "The server web can be moved from Pod1 to Pod2");
    has(&plan, "it is PAUSED");
    assert_eq!(top.calls_that_change(), changes);

    has(&shell.ends("pods evacuate Pod1", 3).await.0, "Pod Pod1 still holds 1 server, 2 ports");
    nova.act(&paused, json!({"unpause": null})).await.expect(202);
    has(&shell.run("pods evacuate Pod1 --at-once 1").await, "Pod Pod1 is empty");
    shell.run("pods remove Pod1").await;

    let pod = top.sim.pod("Pod2");
    assert_eq!(["servers", "volumes", "routers"].map(|it| pod.list(it).len()), [2, 3, 1]);
    assert_eq!(nova.servers("").await.len(), 2);
}
