//! `adopt`, `release` and the catalog's `take-over` and `hand-back`.

use serde_json::{Value, json};

use super::{Shell, has};
use crate::adoption::Stack;
use crate::harness::{Federation, id, on};
use crate::programs::squeezed;

#[tokio::test]
async fn a_region_is_adopted_in_the_order_that_sharing_needs() {
    let top = Federation::start(1).await;
    let (shell, users) = (Shell::at(&top).await, [top.demo(), top.alt()]);
    // Each uses a network of the other's.
    for (owner, guest) in [(&users[0], &users[1]), (&users[1], &users[0])] {
        let pod = top.direct(owner, "Pod1");
        let network = pod.network("10.0.0.0/24").await;
        let policy = json!({"object_type": "network", "object_id": network, "action": "access_as_shared", "target_tenant": guest.project_id});
        pod.create("rbac-policies", policy).await;
        top.direct(guest, "Pod1").create("ports", json!({"network_id": network})).await;
    }

    let (plan, _) = shell.ends("adopt Pod1 --project demo --dry-run", 3).await;
    has(&plan, "Project demo cannot be adopted from Pod1.");
    has(&plan, "is project alt's, which is not adopted");
    has(&plan, &format!("Run `trefoil adopt Pod1 --project {}` first.", users[1].project_id));
    has(
        &shell.run("adopt Pod1 --all-projects --dry-run").await,
        "Project alt can be adopted from Pod1.",
    );
    assert_eq!(top.admin().get("/admin/v1.0/adoptions").await.expect(200)["adoptions"], json!([]));

    let done = shell.run("adopt Pod1 --all-projects").await;
    has(&done, "It has: network 1, port 1, rbac_policy 1,");
    has(&done, "Project alt is adopted from Pod1.");
    assert_eq!(users[0].list("networks").await.len(), 2);
    has(&shell.ends("release Pod1 --project demo", 3).await.0, "on one of this project's networks");
    shell.fails("release Pod1 --project admin", 4, "is not adopted from Pod1").await;
    shell.fails("adopt Pod1 --project service", 2, "service project").await;
    shell.fails("adopt Pod1", 2, "--all-projects").await;
}

#[tokio::test]
async fn the_old_regions_clients_come_to_the_top_until_it_is_handed_back() {
    let top = Federation::start(2).await;
    let (shell, demo) = (Shell::at(&top).await, top.demo());
    let stack = Stack::build(&top, &demo, "Pod1").await;
    let catalog = async |top: &Federation, action: &str| {
        let mut command = top.command(&["catalog", action, "Pod1"]);
        let output = command.env("TREFOIL_API__PUBLIC_URL", top.url()).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        squeezed(&String::from_utf8(output.stdout).unwrap())
    };
    let urls = async |top: &Federation| top.app().cloud.public_urls("Pod1").await.unwrap();
    let before = urls(&top).await;
    let early = top.command(&["catalog", "take-over", "Pod1"]).output().await.unwrap();
    has(
        &squeezed(&String::from_utf8_lossy(&early.stdout)),
        "would lack what they have there: demo",
    );
    assert_eq!((early.status.code(), &urls(&top).await), (Some(3), &before));
    shell.run("adopt Pod1 --project demo").await;

    has(&catalog(&top, "take-over").await, "updated endpoint network public");
    assert!(!catalog(&top, "take-over").await.contains("updated"));

    let taken = urls(&top).await;
    for kind in ["network", "compute", "volumev3"] {
        assert!(taken[kind].starts_with(top.url()), "{taken:?}");
    }
    assert_eq!(taken["image"], before["image"]);
    // One that reads the catalog afresh calls the pod, and not itself.
    let top = top.restart(async |_| ()).await;
    let server = top.demo().nova().boot(on(&stack.network, "az1")).await;
    assert_eq!(top.sim.pod("Pod1").get("servers", &server).as_ref().map(id), Some(&*server));

    catalog(&top, "hand-back").await;
    assert_eq!(urls(&top).await, before);
    let released: Value = Shell::at(&top).await.json("release Pod1 --project demo").await;
    assert_eq!(released["state"], "releasing");
}
