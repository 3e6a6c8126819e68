//! Quotas hold over all pods together.

use futures::future::join_all;
use serde_json::{Map, Value, json};

use crate::harness::{Federation, Reply, inside};

async fn set(top: &Federation, limits: Value) -> Reply {
    let path = format!("os-quota-sets/{}", top.demo().project_id);
    top.admin().nova().put(&path, json!({"quota_set": limits})).await
}

#[tokio::test]
async fn concurrent_boots_in_two_pods_share_one_quota() {
    let top = Federation::start(2).await;
    let nova = top.demo().nova();
    set(&top, json!({"instances": 5})).await.expect(200);

    let replies =
        join_all(["az1", "az2"].repeat(6).into_iter().map(|it| nova.try_boot(inside(it)))).await;

    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!((count(202), count(403)), (5, 7));
    set(&top, json!({"instances": 4})).await.refused(400, "badRequest");
    set(&top, json!({"instances": 4, "force": true})).await.expect(200);
}

#[tokio::test]
async fn a_resize_holds_the_larger_size_until_it_is_settled() {
    let top = Federation::start(1).await;
    let nova = top.demo().nova();
    let server = nova.boot(json!({})).await;
    let small = nova.usage().await;
    let resize = async |flavor| nova.act(&server, json!({"resize": {"flavorRef": flavor}})).await;
    set(&top, json!({"ram": small[2]})).await.expect(200);
    assert!(resize("2").await.refused(403, "forbidden").contains("ram"));
    set(&top, json!({"ram": -1})).await.expect(200);

    resize("2").await.expect(202);
    nova.act(&server, json!({"confirmResize": null})).await.expect(204);
    top.settle().await;
    let large = nova.usage().await;
    assert!(large[2] > small[2]);

    resize("1").await.expect(202);
    top.settle().await;
    assert_eq!(nova.usage().await, large);
    nova.act(&server, json!({"confirmResize": null})).await.expect(204);
    top.settle().await;
    assert_eq!(nova.usage().await, small);
}

#[tokio::test]
async fn a_pods_quotas_are_raised_to_the_tops() {
    let top = Federation::start(1).await;
    let nova = top.demo().nova();
    top.sim.pod("Pod1").use_stock_quotas();
    set(&top, json!({"instances": 12})).await.expect(200);
    let items = |count| (0..count).map(|n: u32| (n.to_string(), json!(""))).collect::<Map<_, _>>();

    nova.boot(json!({"min_count": 11})).await;
    nova.try_boot(json!({"metadata": items(129)})).await.refused(403, "forbidden");
    let server = nova.boot(json!({"metadata": items(128)})).await;

    let one_more = json!({"metadata": {"x": ""}});
    nova.post(&format!("servers/{server}/metadata"), one_more).await.refused(403, "forbidden");
    assert_eq!(top.sim.pod("Pod1").list("servers").len(), 12);
}

#[tokio::test]
async fn only_an_admin_changes_quotas_or_sees_another_projects() {
    let top = Federation::start(1).await;
    let (nova, path) = (top.demo().nova(), format!("os-quota-sets/{}", top.demo().project_id));
    let cores = async |below| {
        nova.get(&format!("{path}{below}")).await.expect(200)["quota_set"]["cores"].take()
    };
    nova.put(&path, json!({"quota_set": {"cores": 99}})).await.refused(403, "forbidden");
    top.alt().nova().get(&path).await.refused(403, "forbidden");
    for bad in [json!({"cores": -2}), json!({"cores": "x"}), json!({"floating_ips": 3})] {
        set(&top, bad).await.refused(400, "badRequest");
    }

    set(&top, json!({"cores": "3"})).await.expect(200);
    nova.boot(json!({})).await;
    assert_eq!(cores("/detail").await, json!({"limit": 3, "in_use": 1, "reserved": 0}));
    assert_eq!(cores("/defaults").await, 20);
    top.admin().nova().delete(&path).await.expect(202);
    assert_eq!(cores("").await, 20);
}

#[tokio::test]
async fn a_boot_of_several_stops_at_the_port_quota() {
    let top = Federation::start(1).await;
    let demo = top.demo();
    demo.network("10.0.0.0/24").await;
    top.admin().update("quotas", &demo.project_id, json!({"port": 2})).await;

    demo.nova().boot(json!({"networks": "auto", "min_count": 1, "max_count": 5})).await;

    assert_eq!(top.sim.pod("Pod1").list("servers").len(), 2);
}

#[tokio::test]
async fn the_default_class_limits_every_project_without_a_limit_of_its_own() {
    let top = Federation::start(1).await;
    let (admin, path) = (top.admin().nova(), "os-quota-class-sets/default");
    let none = json!({"quota_class_set": {"instances": 0}});
    top.demo().nova().put(path, none.clone()).await.refused(403, "forbidden");
    admin.put("os-quota-class-sets/gold", none.clone()).await.refused(400, "badRequest");
    set(&top, json!({"instances": 1})).await.expect(200);

    admin.put(path, none).await.expect(200);

    assert_eq!(admin.get(path).await.expect(200)["quota_class_set"]["instances"], 0);
    top.demo().nova().boot(json!({})).await;
    let refusal = top.alt().nova().try_boot(json!({"networks": "none"})).await;
    assert!(refusal.refused(403, "forbidden").contains("instances"));
}

async fn set_for_demo(top: &Federation, limits: Value) -> Reply {
    top.admin().nova().put(&demos_own(top, ""), json!({"quota_set": limits})).await
}

fn demos_own(top: &Federation, below: &str) -> String {
    format!("os-quota-sets/{}{below}?user_id={}", top.demo().project_id, top.sim.user_id("demo"))
}

#[tokio::test]
async fn a_users_quota_holds_over_all_pods_and_spares_the_other_users() {
    let top = Federation::start(2).await;
    top.sim.add_user("mate", "demo", &["member"]);
    let (nova, mate) = (top.demo().nova(), top.user("mate", "demo").nova());
    mate.boot(inside("az1")).await;
    set_for_demo(&top, json!({"instances": 2, "key_pairs": 0})).await.expect(200);

    let replies =
        join_all(["az1", "az2"].repeat(3).into_iter().map(|it| nova.try_boot(inside(it)))).await;

    assert_eq!(replies.iter().filter(|reply| reply.status == 202).count(), 2);
    mate.boot(inside("az2")).await;
    let key = json!({"keypair": {"name": "mine"}});
    assert!(nova.post("os-keypairs", key).await.refused(403, "forbidden").contains("key_pairs"));
    let shown = nova.get(&demos_own(&top, "/detail")).await.expect(200)["quota_set"].take();
    assert_eq!(shown["instances"], json!({"limit": 2, "in_use": 2, "reserved": 0}));
    assert_eq!(shown["cores"]["limit"], 20);
    top.admin().nova().delete(&demos_own(&top, "")).await.expect(202);
    nova.boot(inside("az1")).await;
}

#[tokio::test]
async fn a_users_quota_stays_between_its_usage_and_the_projects() {
    let top = Federation::start(1).await;
    let (admin, project) = (top.admin().nova(), format!("os-quota-sets/{}", top.demo().project_id));
    top.demo().nova().boot(json!({})).await;
    let limit =
        async || admin.get(&demos_own(&top, "")).await.expect(200)["quota_set"]["instances"].take();

    set_for_demo(&top, json!({"instances": 0})).await.refused(400, "badRequest");
    set_for_demo(&top, json!({"instances": 11})).await.refused(400, "badRequest");
    assert_eq!(limit().await, 10);
    set_for_demo(&top, json!({"instances": 6})).await.expect(200);
    let more = json!({"quota_set": {"instances": 5}});
    admin.put(&format!("{project}?user_id=mate"), more.clone()).await.refused(400, "badRequest");
    admin.put(&project, more.clone()).await.refused(400, "badRequest");
    top.demo().nova().put(&demos_own(&top, ""), more).await.refused(403, "forbidden");

    assert_eq!(limit().await, 6);
    admin.delete(&project).await.expect(202);
    assert_eq!(limit().await, 10);
}

#[tokio::test]
async fn the_tops_quota_of_injected_files_holds_in_place_of_the_pods() {
    let top = Federation::start(1).await;
    let (nova, admin) = (top.demo().nova().at(56), top.admin().nova().at(56));
    let path = format!("os-quota-sets/{}", top.demo().project_id);
    let limits = json!({"injected_files": 7, "injected_file_content_bytes": 4});
    set(&top, limits.clone()).await.refused(400, "badRequest");
    admin.put(&path, json!({"quota_set": limits})).await.expect(200);
    let files = |count, contents| {
        let file = json!({"path": "/etc/motd", "contents": contents});
        json!({"networks": "none", "personality": vec![file; count]})
    };

    nova.try_boot(files(7, "Zm91cg==")).await.expect(202);

    let refusal = nova.try_boot(files(8, "Zm91cg==")).await.refused(403, "forbidden");
    assert!(refusal.contains("injected_files"), "{refusal}");
    let refusal = nova.try_boot(files(1, "Zml2ZSE=")).await.refused(403, "forbidden");
    assert!(refusal.contains("injected_file_content_bytes"), "{refusal}");
}
