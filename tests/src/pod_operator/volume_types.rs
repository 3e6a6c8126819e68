//! A pod's own volume type gets only what was set through the top.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Operator, stock_pods};
use crate::harness::{Federation, texts};

fn copies(top: &Federation, name: &str) -> Vec<Value> {
    top.sim.pods().iter().flat_map(|pod| pod.find("types", "name", name)).collect()
}

#[tokio::test]
async fn the_catalog_and_its_copies_follow_the_pod_that_a_type_came_from() {
    let top = stock_pods(2).await;
    let Operator { cinder, project_id, .. } = Operator::of(&top, "Pod1");
    let path = format!("types/{}", cinder.create_type(json!({"name": "ssd"})).await);
    top.resync_and_settle("Pod1").await;
    let names = async || texts(&top.demo().cinder().list("types").await, "name").join(" ");

    let private =
        json!({"volume_type": {"name": "fast", "description": "own", "is_public": false}});
    cinder.send(Method::PUT, &path, private).await.expect(200);
    for (action, projects) in
        [("addProjectAccess", json!([project_id])), ("removeProjectAccess", json!([]))]
    {
        let body = json!({action: {"project": project_id}});
        cinder.post(&format!("{path}/action"), body).await.expect(202);
        top.resync_and_settle("Pod1").await;

        let look = |it: &Value| json!([it["description"], it["is_public"], it["_projects"]]);
        let found = Vec::from_iter(copies(&top, "fast").iter().map(look));
        assert_eq!(found, vec![json!(["own", false, projects]); 2]);
        assert_eq!(names().await.contains("fast"), projects != json!([]));
    }

    cinder.delete(&path).await.expect(202);
    top.resync_and_settle("Pod1").await;
    assert!(copies(&top, "fast").is_empty());
}

#[tokio::test]
async fn a_pod_whose_operator_has_closed_or_deleted_its_type_is_passed_over() {
    let top = stock_pods(3).await;
    let mut paths = Vec::new();
    for region in ["Pod1", "Pod2", "Pod3"] {
        let own = Operator::of(&top, region).cinder.create_type(json!({"name": "ssd"})).await;
        paths.push(format!("types/{own}"));
    }
    top.resync_and_settle("Pod3").await;

    Operator::of(&top, "Pod1").cinder.delete(&paths[0]).await.expect(202);
    let private = json!({"volume_type": {"is_public": false}});
    Operator::of(&top, "Pod2").cinder.send(Method::PUT, &paths[1], private).await.expect(200);
    top.resync_and_settle("Pod1").await;
    top.resync_and_settle("Pod2").await;

    let volume = top.demo().cinder().create(json!({"volume_type": "ssd"})).await;
    assert!(top.sim.pod("Pod3").get("volumes", &volume).is_some());
    let visibility = Vec::from_iter(copies(&top, "ssd").iter().map(|it| it["is_public"].clone()));
    assert_eq!(visibility, [false, true]);
}
