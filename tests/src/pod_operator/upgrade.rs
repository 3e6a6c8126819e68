//! A database from before trefoil recorded what it had set in the pods.

use sea_orm::ConnectionTrait;
use secrecy::ExposeSecret;
use serde_json::json;
use trefoil_store::value::JobKind;

use super::{Operator, limit_at_the_top, stock_pods, top_limits};
use crate::harness::{Federation, id, on};

/// Takes the records away, and has the migrations that introduced them run again.
async fn upgraded(top: Federation) -> Federation {
    top.settle().await;
    let top = top.restart(async |config| {
        let db = sea_orm::Database::connect(config.database_url.expose_secret()).await.unwrap();
        for statement in [
            "DROP TABLE pod_quotas",
            // They know the ledger by its earlier name.
            "CREATE VIEW routings AS SELECT * FROM copies",
            "ALTER TABLE flavors DROP COLUMN provenance",
            "ALTER TABLE volume_types DROP COLUMN provenance",
            "DELETE FROM seaql_migrations \
             WHERE version LIKE 'm0019%' OR version LIKE 'm0020%' OR version LIKE 'm0024%'",
        ] {
            db.execute_unprepared(statement).await.unwrap();
        }
        db.close().await.unwrap();
    });
    let top = top.await;
    top.settle_after_start().await;
    top
}

#[tokio::test]
async fn limits_that_were_raised_without_a_record_are_raised_further() {
    let top = stock_pods(1).await;
    let (operator, demo) = (Operator::of(&top, "Pod1"), top.demo());
    let network = demo.network("10.0.0.0/24").await;
    demo.nova().boot(on(&network, "az1")).await;
    limit_at_the_top(&top, json!({"instances": 11})).await;
    operator.limit_nova(json!({"instances": 11, "cores": 64, "server_groups": 0})).await;
    operator.limit_neutron(json!({"security_group": 11, "floatingip": 1})).await;
    operator.limit_cinder(json!({"gigabytes": 1500, "volumes": 40})).await;
    top.admin().cinder().set_quota(&demo.project_id, json!({"gigabytes": 1500})).await.expect(200);

    let top = upgraded(top).await;
    top.enqueue_pod_job(JobKind::Quotas, "Pod1").await;
    top.settle().await;

    let (admin, demo) = (top.admin(), top.demo());
    assert_eq!(top_limits(&top).await["cores"], 64);
    assert_eq!(demo.show("quotas", &demo.project_id).await["security_group"], 10);
    limit_at_the_top(&top, json!({"instances": 12})).await;
    admin.update("quotas", &demo.project_id, json!({"security_group": 20})).await;
    admin
        .cinder()
        .set_quota(&demo.project_id, json!({"gigabytes": 2000, "volumes": 50}))
        .await
        .expect(200);
    let mut groups = Vec::new();
    for _ in 0..12 {
        groups.push(json!({"name": id(&demo.create("security-groups", json!({})).await)}));
    }
    let eleven =
        json!({"min_count": 11, "networks": [{"uuid": network}], "security_groups": groups});

    demo.nova().boot(eleven).await;
    demo.cinder().create(json!({"size": 2000})).await;

    assert_eq!(operator.nova_limits().await["server_groups"], 0);
    assert_eq!(operator.neutron_limits().await["floatingip"], 1);
    assert_eq!(operator.cinder_limits().await["volumes"], 40);
}

#[tokio::test]
async fn a_flavor_is_its_pods_own_once_the_changes_that_were_waiting_have_arrived() {
    let top = stock_pods(2).await;
    let admin = top.admin().nova();
    let specs = json!({"extra_specs": {"old": "1"}});
    admin.post("flavors/1/os-extra_specs", specs).await.expect(200);
    top.settle().await;
    let top = upgraded(top).await;
    top.sim.pod("Pod2").tamper("flavors", "1", &json!({"extra_specs": {"stale": "1"}}));

    top.enqueue_pod_job(JobKind::Flavor, "Pod2").await;
    top.settle().await;
    top.resync_and_settle("Pod1").await;
    let specs = |region| top.sim.pod(region).get("flavors", "1").unwrap()["extra_specs"].take();
    assert_eq!(specs("Pod2"), json!({"old": "1"}));

    Operator::of(&top, "Pod1").nova.delete("/v2.1/flavors/1/os-extra_specs/old").await.expect(200);
    top.resync_and_settle("Pod1").await;
    assert_eq!(specs("Pod1"), json!({}));
}
