//! Quotas that hold over all pods together.

use futures::future::join_all;
use serde_json::json;

use crate::harness::{Cinder, Federation, inside};

#[tokio::test]
async fn concurrent_creations_in_several_pods_stop_at_the_limit() {
    let top = Federation::start(3).await;
    let (cinder, project) = (top.demo().cinder(), top.demo().project_id);
    top.admin().cinder().set_quota(&project, json!({"volumes": 5})).await.expect(200);

    let attempts = (0..15).map(|n| cinder.try_create(inside(&format!("az{}", n % 3 + 1))));
    let mut statuses: Vec<_> = join_all(attempts).await.iter().map(|reply| reply.status).collect();

    statuses.sort_unstable();
    assert_eq!(statuses, [[202; 5], [413; 5], [413; 5]].concat());
    assert_eq!(top.sim.pods().iter().map(|pod| pod.list("volumes").len()).sum::<usize>(), 5);
}

#[tokio::test]
async fn every_way_to_take_more_is_limited() {
    let top = Federation::start(2).await;
    let (admin, cinder, project) =
        (top.admin().cinder(), top.demo().cinder(), top.demo().project_id);
    admin.create_type(json!({"name": "ssd"})).await;
    let limits =
        json!({"gigabytes": 10, "snapshots": 1, "per_volume_gigabytes": 6, "volumes_ssd": 1});
    admin.set_quota(&project, limits).await.expect(200);
    let small = cinder.create(inside("az1")).await;
    cinder.create(json!({"availability_zone": "az2", "volume_type": "ssd", "size": 4})).await;
    cinder.snapshot(&small).await;

    for (reply, named) in [
        (cinder.try_create(json!({"size": 5})).await, "for gigabytes"),
        (cinder.try_create(json!({"size": 7})).await, "per_volume_gigabytes"),
        (cinder.try_create(json!({"volume_type": "ssd"})).await, "volumes_ssd"),
        (cinder.try_snapshot(&small).await, "snapshots"),
        (cinder.act(&small, json!({"os-extend": {"new_size": 6}})).await, "for gigabytes"),
        (cinder.act(&small, json!({"os-retype": {"new_type": "ssd"}})).await, "volumes_ssd"),
    ] {
        let message = reply.refused(413, "overLimit");
        assert!(message.contains(named), "{message}");
    }
    cinder.act(&small, json!({"os-extend": {"new_size": 5}})).await.expect(202);
    let limits = cinder.get("limits").await.expect(200)["limits"]["absolute"].take();
    assert_eq!([&limits["totalGigabytesUsed"], &limits["maxTotalVolumeGigabytes"]], [10, 10]);
}

#[tokio::test]
async fn an_extension_counts_while_the_pod_works_on_it() {
    let top = Federation::start(1).await;
    let (cinder, pod) = (top.demo().cinder(), top.sim.pod("Pod1"));
    let volume = cinder.create(json!({})).await;
    let reply = pod.cinder().hold_next_reply("POST /volumes/*/action");
    let slow_down = async {
        reply.reached().await;
        pod.tamper("volumes", &volume, &json!({"status": "extending", "size": 1}));
        reply.release().await;
    };

    tokio::join!(cinder.act(&volume, json!({"os-extend": {"new_size": 9}})), slow_down);

    assert_eq!(cinder.usage().await, [1, 0, 9]);
    pod.tamper("volumes", &volume, &json!({"status": "error_extending"}));
    assert_eq!(cinder.usage().await, [1, 0, 1]);
}

#[tokio::test]
async fn a_deletion_behind_the_tops_back_frees_quota_for_the_next_request() {
    let top =
        Federation::start_with(1, |it| it.volume.terms.quotas.0.values_mut().for_each(|n| *n = 1))
            .await;
    let cinder = top.demo().cinder();
    let volume = cinder.create(json!({})).await;
    cinder.try_create(json!({})).await.refused(413, "overLimit");

    Cinder::in_pod(&top, &top.demo(), "Pod1")
        .delete(&format!("volumes/{volume}"))
        .await
        .expect(202);

    cinder.create(json!({})).await;
}

#[tokio::test]
async fn a_pods_quotas_are_raised_to_the_tops_if_the_operator_allows() {
    for (is_allowed, status) in [(true, 202), (false, 413)] {
        let top = Federation::start_with(1, |config| config.jobs.raise_quotas = is_allowed).await;
        let (cinder, project) = (top.demo().cinder(), top.demo().project_id);
        top.sim.pod("Pod1").use_stock_quotas();
        top.admin().cinder().set_quota(&project, json!({"gigabytes": -1})).await.expect(200);

        assert_eq!(cinder.try_create(json!({"size": 2000})).await.status, status);
    }
}

#[tokio::test]
async fn only_admins_set_quotas_and_not_below_what_is_used() {
    let top = Federation::start(1).await;
    let (admin, cinder, project) =
        (top.admin().cinder(), top.demo().cinder(), top.demo().project_id);
    let path = format!("os-quota-sets/{project}");
    cinder.create(json!({"size": 3})).await;

    cinder.set_quota(&project, json!({"volumes": 99})).await.refused(403, "forbidden");
    cinder.delete(&path).await.refused(403, "forbidden");
    top.alt().cinder().get(&path).await.refused(403, "forbidden");
    for limits in [json!({"gigabytes": 2}), json!({"volumes_nvme": 1})] {
        admin.set_quota(&project, limits).await.refused(400, "badRequest");
    }
    let mut shown = cinder.get(&path).await.expect(200)["quota_set"].take();
    shown["volumes"] = 3.into();
    admin.set_quota(&project, shown.clone()).await.expect(200);
    assert_eq!(cinder.get(&path).await.expect(200)["quota_set"], shown);
    admin.delete(&path).await.expect(200);
    assert_eq!(cinder.get(&path).await.expect(200)["quota_set"]["volumes"], 10);
}

#[tokio::test]
async fn a_format_suffix_does_not_get_an_action_past_the_quota() {
    let top = Federation::start(1).await;
    let (cinder, pod) = (top.demo().cinder(), top.sim.pod("Pod1").cinder());
    let volume = cinder.create(json!({})).await;
    pod.forget_calls();

    let extend = json!({"os-extend": {"new_size": 9000}});
    for (action, status) in [("action.json", 413), ("action.json.json", 404), ("action.xml", 404)] {
        cinder.post(&format!("volumes/{volume}/{action}"), extend.clone()).await.expect(status);
    }

    assert_eq!(pod.count("POST"), 0);
}

#[tokio::test]
async fn the_default_class_limits_every_project_without_a_limit_of_its_own() {
    let top = Federation::start(1).await;
    let (admin, path) = (top.admin().cinder(), "os-quota-class-sets/default");
    let none = json!({"quota_class_set": {"volumes": 0}});
    top.demo().cinder().put(path, none.clone()).await.refused(403, "forbidden");
    admin.put("os-quota-class-sets/gold", none.clone()).await.refused(400, "badRequest");
    admin.set_quota(&top.demo().project_id, json!({"volumes": 1})).await.expect(200);

    admin.put(path, none).await.expect(200);

    assert_eq!(admin.get(path).await.expect(200)["quota_class_set"]["volumes"], 0);
    top.demo().cinder().create(json!({})).await;
    top.alt().cinder().try_create(json!({})).await.refused(413, "overLimit");
}
